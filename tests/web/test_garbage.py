import subprocess
import sys

PROGRAM = """
import gc, weakref
from whyred.web.garbage import tune_garbage_collector, collect_all_garbage

class State: ...

tune_garbage_collector()
state = State()
state.cycle = state
alive = weakref.ref(state)
gc.collect()
del state
gc.collect()
print(alive() is not None)
collect_all_garbage()
print(alive() is not None)
"""


def test_old_state_is_skipped_until_all_garbage_is_collected():
    assert subprocess.check_output([sys.executable, "-c", PROGRAM]).split() == [b"True", b"False"]
