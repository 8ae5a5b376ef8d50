"""Kestrel's commits, from nine days ago and on for ever, and the events that they bring."""

import heapq
from collections.abc import Iterator
from hashlib import sha1
from itertools import count, takewhile, tee
from random import Random

from whyred.demo import accidents
from whyred.demo.kestrel import MACHINES, PROJECT, TESTS, WHEEL_TEST
from whyred.demo.model import Revision
from whyred.demo.planted import FAILING_CHANGE, LOOSENING_CHANGE, STALE_CHANGE, strike
from whyred.demo.simulator import Fleet
from whyred.events.model import Event
from whyred.events.times import DAY, HOUR, MINUTE

HISTORY_DAYS = 9
# From each time on, the mean seconds between pushes. The present is busy, to be worth watching.
_PACE = ((-HISTORY_DAYS * DAY, 80 * MINUTE), (-DAY, 15 * MINUTE), (-HOUR, 5 * MINUTE), (-120, 40))
_PLANTED_PUSHES = (
    (-8.5 * DAY, STALE_CHANGE),
    (-7 * HOUR, FAILING_CHANGE),
    (-6 * HOUR, FAILING_CHANGE),
    (-2 * HOUR, FAILING_CHANGE),
    (-90 * MINUTE, LOOSENING_CHANGE),
)
_MERGE_EVERY = 3
_RED_RUNS_REPEATED = 0.6


def events(now: float, seed: int = 1) -> Iterator[Event]:
    """An endless stream in time order. The seed fixes everything but dates and names of runs."""
    rng = Random(seed)
    tests, faults = list(TESTS.values()), [strike, accidents.strike]
    fleet = Fleet(PROJECT, MACHINES, tests, faults, rng, origin=now, reruns=_RED_RUNS_REPEATED)
    builders = MACHINES[:3]
    wheel = Fleet(PROJECT, builders, [WHEEL_TEST], [strike], Random(seed), origin=now, job="wheel")
    commits, copies = tee(_commits(now, rng))
    merges = (commit for commit in copies if not commit.change)
    return heapq.merge(fleet.play(commits), wheel.play(merges), key=lambda event: event.time)


def history(now: float, seed: int = 1) -> list[Event]:
    return list(takewhile(lambda event: event.time <= now, events(now, seed)))


def _commits(now: float, rng: Random) -> Iterator[Revision]:
    head = None
    for time, change in heapq.merge(_ordinary_pushes(rng), _PLANTED_PUSHES):
        sha = sha1(f"{now + time}".encode(), usedforsecurity=False).hexdigest()
        commit = Revision(sha, time, change, base=head if change else None)
        if not change:
            head = commit
        yield commit


def _ordinary_pushes(rng: Random) -> Iterator[tuple[float, str]]:
    """Each push's time and change; no change is a merge to mainline."""
    planted = {change for _, change in _PLANTED_PUSHES}
    changes = (str(number) for number in count(int(STALE_CHANGE)) if str(number) not in planted)
    time: float = _PACE[0][0]
    for serial in count():
        yield time, next(changes) if serial % _MERGE_EVERY else ""
        gap = min(gap for start, gap in _PACE if start <= time) * rng.uniform(0.5, 1.5)
        time = min([time + gap, *(start for start, _ in _PACE if start > time)])
