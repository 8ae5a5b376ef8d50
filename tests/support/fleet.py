"""A small history with a flaky test and a sick host, for tests of what people do about them."""

import time

from tests.support.events import result, run_end

FLAKE = "ConnectionResetError: the cache closed the socket"
FULL_DISK = "OSError: [Errno 28] No space left on device"
RUNS, TESTS = 60, 12


def one_run(run, failures=None, at=None, host="h0", **shared):
    """Every test passes, but for `failures`, which has a message by test."""
    failures, at = failures or {}, at or time.time()
    where = {"run": run, "host": host, "time": at}
    events = [
        result(suite="ops", test=test, devices=[str(place % 2)], **where, **shared)
        | ({"outcome": "fail", "message": failures[test]} if test in failures else {})
        for place, test in enumerate(f"t{n}" for n in range(TESTS))
    ]
    project = {"project": shared.get("project", "p")}
    return [*events, run_end(**where, **project, results=TESTS)]


def troubled_history(**shared):
    """Up to an hour ago. t0 is flaky, and h3 has had a full disk since half way."""
    events, start = [], time.time() - 3600 - RUNS * 600
    for run in range(RUNS):
        failures = {"t0": FLAKE} if run % 5 == 0 and run % 4 != 3 else {}
        if run > RUNS // 2 and run % 4 == 3:
            failures = {f"t{n}": FULL_DISK for n in range(TESTS)}
        code = {"commit": f"c{run // 3}", "branch": "main", **shared}
        events += one_run(f"run-{run}", failures, start + run * 600, f"h{run % 4}", **code)
    return events


def of_change(change, run, failures, **more):
    return one_run(run, failures, change=change, commit=f"head-{change}", branch="topic", **more)
