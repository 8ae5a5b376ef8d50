"""True time, even while freezegun or time-machine is active.

freezegun replaces the clock functions that it finds among a module's attributes, and time-machine
changes the wall clock itself. So the wall clock is read once, on import, and a monotonic clock,
held where neither looks, counts on from there.
"""

import time
from collections.abc import Callable


def _anchored_clock() -> Callable[[], float]:
    counter = time.perf_counter
    epoch = time.time() - counter()
    return lambda: epoch + counter()


now = _anchored_clock()
