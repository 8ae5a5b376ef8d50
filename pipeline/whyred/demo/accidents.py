"""Rare accidents that end a job. They have no common cause, so they should raise no finding."""

from random import Random

from whyred.demo.model import Attempt
from whyred.events.error_line import shorten_output

# For each test that starts, so about one run in a hundred has an accident.
_RATE = 1 / 6000


def strike(attempt: Attempt) -> None:
    if attempt.outcome == "pass" and attempt.chance(_RATE):
        attempt.rng.choice((_out_of_memory, _plugin_error, _lost_host))(attempt)


def exited(status: int, tail: str) -> str:
    """Return the message that `whyred run` gives a command which failed outside its tests."""
    return shorten_output(f"The command exited with status {status}, and no test failed.\n\n{tail}")


def _out_of_memory(attempt: Attempt) -> None:
    process = attempt.rng.randrange(2000, 60_000)
    last = f"ci/test.sh: line 31: {process} Killed                  pytest -n 8 tests"
    attempt.kill_job(exited(137, f"{_progress(attempt.rng)}\n{last}"))


def _plugin_error(attempt: Attempt) -> None:
    path = f"/opt/ci/kestrel/.timings.{attempt.rng.getrandbits(32):08x}"
    lines = (
        "Traceback (most recent call last):",
        '  File "/opt/ci/kestrel/tests/conftest.py", line 88, in pytest_runtest_logfinish',
        "    timings.flush()",
        '  File "/opt/ci/kestrel/tests/timings.py", line 42, in flush',
        "    self._database.commit()",
        f"sqlite3.OperationalError: database is locked: {path}",
    )
    internal = "\n".join(f"INTERNALERROR> {line}" for line in lines)
    attempt.kill_job(exited(3, f"{_progress(attempt.rng)}\n{internal}"))


def _lost_host(attempt: Attempt) -> None:
    attempt.ending = "lost"


def _progress(rng: Random) -> str:
    return (
        f"{' test session starts ':=^80}\n"
        "platform linux -- Python 3.12.7, pytest-8.3.4, pluggy-1.5.0\n"
        "rootdir: /opt/ci/kestrel\n"
        "created: 8/8 workers\n"
        "8 workers [60 items]\n\n" + "." * rng.randrange(5, 50)
    )
