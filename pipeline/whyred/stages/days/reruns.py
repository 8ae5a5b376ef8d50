"""The time spent on running tests again: retries within a run, and later runs of the same code."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from whyred.events.outcomes import JOB_TEST
from whyred.events.times import HOUR
from whyred.slices import paced
from whyred.store.entities import Failure, RunPart
from whyred.store.results import ResultStore
from whyred.store.rows import Rows

# A run in another build that starts later than this is more likely a scheduled one.
_NEW_BUILD_SECONDS = 12 * HOUR


class Spent(NamedTuple):
    hours: float = 0.0
    card_hours: float = 0.0


def total(spent: Iterable[Spent]) -> Spent:
    return Spent(*map(sum, zip(*spent, strict=True)))


def retry_times(store: ResultStore, rows_by_part: Mapping[RunPart, Rows]) -> dict[int, Spent]:
    """Return what each test's later attempts in a run took, by the test's id."""
    attempts: dict[tuple[int, RunPart, int], Spent] = {}
    for part, rows in rows_by_part.items():
        again = rows[rows.attempt > 1]
        columns = again.test, again.attempt, again.slot, np.nan_to_num(again.duration, posinf=0)
        for test, attempt, slot, seconds in zip(*(each.tolist() for each in columns), strict=True):
            hours, known = seconds / HOUR, attempts.get((test, part, attempt), Spent())
            # Ranks run one attempt side by side, each on its own cards.
            card_hours = known.card_hours + hours * len(store.slots[slot].devices)
            attempts[test, part, attempt] = Spent(max(known.hours, hours), card_hours)
    by_test = defaultdict(list)
    for (test, _, _), spent in attempts.items():
        by_test[test].append(spent)
    return {test: total(spent) for test, spent in by_test.items()}


class Reruns:
    """Finds the run that repeated a red one. No run is given out twice."""

    def __init__(self, store: ResultStore) -> None:
        self._store = store
        self._alike: dict[tuple[str, ...], list[RunPart]] = defaultdict(list)
        self._taken: set[RunPart] = set()
        for part in paced(sorted(store.parts, key=lambda each: each.first_time)):
            self._alike[_work_of(part)].append(part)

    def after(self, failure: Failure) -> Spent:
        """Return what it took to run this failure's job again, or nothing if it was not."""
        for part in self._later(failure.part):
            tests = self._store.rows_of_part(part).test
            died = any(each.test.name == JOB_TEST for each in part.failures)
            if died or failure.test.name == JOB_TEST or (tests == failure.test.id).any():
                parts = [each for each in part.run.parts if _work_of(each) == _work_of(part)]
                self._taken.update(parts)
                return total(map(self._time_of, parts))
        return Spent()

    def _later(self, red: RunPart) -> Iterator[RunPart]:
        if not (red.head or red.commit or red.build):
            return
        for part in self._alike[_work_of(red)]:
            wait = part.first_time - red.last_time
            if wait <= 0 or part.run is red.run or part in self._taken:
                continue
            if not red.build or red.build != part.build:
                if wait <= _NEW_BUILD_SECONDS:
                    yield part
            elif red.job_attempt is None or red.job_attempt != part.job_attempt:
                yield part

    def _time_of(self, part: RunPart) -> Spent:
        rows = self._store.rows_of_part(part)
        durations = np.nan_to_num(rows.duration.astype(float), posinf=0)
        slots, slot_of = np.unique(rows.slot, return_inverse=True)
        # A report may give all of its results one time.
        busiest = np.bincount(slot_of, durations).max()
        hours = float(max(part.last_time - (rows.time - durations).min(), busiest)) / HOUR
        cards = {card for slot in slots.tolist() for card in self._store.slots[slot].devices}
        return Spent(hours, hours * len(cards))


def _work_of(part: RunPart) -> tuple[str, ...]:
    return part.job, part.platform, part.change_name, part.head or part.commit or part.build
