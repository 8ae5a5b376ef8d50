"""Working out a day's totals from the results that a project still holds."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from whyred.control.days import Cost, Costs, DayTotals
from whyred.events.outcomes import OUTCOMES
from whyred.events.times import DAY
from whyred.judge.judge import Judge
from whyred.judge.policy import gravest
from whyred.slices import paced
from whyred.stages.days.reruns import Reruns, Spent, retry_times, total
from whyred.store.arrays import Array, distinct
from whyred.store.entities import Failure, Run
from whyred.store.hashing import hash_texts
from whyred.store.results import ResultStore
from whyred.store.retries import passed_on_retry
from whyred.store.rows import Rows
from whyred.store.windows.tallies import named_outcomes

MOST_SUBJECTS = 100
"""Of each kind, in one day."""

_Runs = Iterable[tuple[ResultStore, Run]]
_Pace = Callable[[_Runs], _Runs]


class _Subject(NamedTuple):
    kind: str
    key: tuple[str, ...]


class DayCounter:
    """The days that have results or runs. It must not outlive a change of the stores.

    `counted` has the keys of the runs that an earlier day has counted.
    """

    def __init__(
        self, stores: Sequence[ResultStore], judge: Judge, counted: Collection[int]
    ) -> None:
        self._stores, self._judge = stores, judge
        self._reruns: dict[ResultStore, Reruns] = {}
        self._outcomes: dict[int, Array] = defaultdict(lambda: np.zeros(len(OUTCOMES), np.int64))
        self._runs: dict[int, list[tuple[ResultStore, Run]]] = defaultdict(list)
        for store in stores:
            for rows in paced(store.table.chunks()):
                self._count_outcomes(rows, np.ones(len(rows)))
            for rows in paced(store.summaries.groups.chunks()):
                self._count_outcomes(rows, rows.column("results"))
            for run in paced(sorted(store.runs.values(), key=_start)):
                if not (counted and _key(run) in counted):
                    self._runs[int(_start(run) // DAY)].append((store, run))
        self.days = sorted(self._outcomes.keys() | self._runs.keys())

    def failures_in(self, day: int) -> int:
        return sum(len(part.failures) for _, run in self._runs[day] for part in run.parts)

    def runs_across(self, time: float) -> frozenset[int]:
        """Return the keys of the runs that have something at or after this time, but no start."""
        uncounted = {run for day in self.days if day * DAY >= time for _, run in self._runs[day]}
        runs = (run for store in self._stores for run in paced(store.runs.values()))
        return frozenset(_key(run) for run in runs if run not in uncounted and _end(run) >= time)

    def totals(self, day: int, pace: _Pace = paced) -> DayTotals:
        costs: dict[_Subject, Cost] = defaultdict(Cost)
        texts: dict[str, str] = {}
        for store, run in pace(self._runs[day]):
            if any(part.failures for part in run.parts):
                self._count_run(store, run, costs, texts)
        lists: dict[str, Costs] = defaultdict(list)
        for (kind, key), cost in sorted(costs.items(), key=lambda each: _dearest_first(*each)):
            lists[kind].append(((*key, texts[key[0]]) if kind == "errors" else key, cost))
        return DayTotals(
            outcomes=named_outcomes(self._outcomes[day]),
            runs=len(self._runs[day]),
            is_cut=any(len(each) > MOST_SUBJECTS for each in lists.values()),
            **{kind: each[:MOST_SUBJECTS] for kind, each in lists.items()},
        )

    def _count_outcomes(self, rows: Rows, results: Array) -> None:
        days = rows.column("seconds") // DAY
        for day in distinct(days).tolist():
            own = days == day
            counts = np.bincount(rows.outcome[own], results[own], len(OUTCOMES))
            self._outcomes[day] += counts.astype(np.int64)

    def _count_run(
        self, store: ResultStore, run: Run, costs: dict[_Subject, Cost], texts: dict[str, str]
    ) -> None:
        """A run counts once for its gravest cause, and once for each subject that failed in it."""
        causes, reddening = set(), set()
        for failure, is_standing, spent in self._failures_of(store, run):
            cause = self._judge.explain(failure).cause
            origin = self._judge.waited_for(failure) or failure
            texts.setdefault(origin.error.signature, origin.error.text)
            subjects = _subjects(origin, cause)
            for subject in (_Subject("causes", (cause,)), *subjects):
                costs[subject].add(Cost(0, 1, *spent))
            if is_standing:
                causes.add(cause)
                reddening.update(subjects)
        for subject in (_Subject("causes", (gravest(causes),)), *reddening) if causes else ():
            costs[subject].runs += 1

    def _failures_of(self, store: ResultStore, run: Run) -> Iterator[tuple[Failure, bool, Spent]]:
        """Yield each failure, whether no retry passed it, and its share of the time run again."""
        rows = {part: store.rows_of_part(part) for part in run.parts}
        retried, retries = passed_on_retry(rows), retry_times(store, rows)
        failures = sorted((f for part in run.parts for f in part.failures), key=lambda f: f.time)
        standing = [each for each in failures if each not in retried]
        if standing and store not in self._reruns:
            self._reruns[store] = Reruns(store)
        rerun = self._reruns[store].after(standing[0]) if standing else Spent()
        share = Spent(*(each / max(len(standing), 1) for each in rerun))
        for failure in failures:
            is_standing, own = failure not in retried, retries.pop(failure.test.id, Spent())
            yield failure, is_standing, total([own, share]) if is_standing else own


def _subjects(failure: Failure, cause: str) -> list[_Subject]:
    test, subjects = failure.test, [_Subject("errors", (failure.error.signature,))]
    if cause == "flaky":
        subjects.append(_Subject("tests", (test.suite, test.name, test.variant)))
    if cause == "host":
        subjects.append(_Subject("hosts", (failure.part.host.name,)))
    return subjects


def _dearest_first(subject: _Subject, cost: Cost) -> tuple[object, ...]:
    return -cost.runs, -cost.card_hours, -cost.hours, -cost.failures, subject


def _key(run: Run) -> int:
    return hash_texts((run.name,))


def _start(run: Run) -> float:
    times = [part.first_time for part in run.parts] or [end.time for end in run.ends.values()]
    return min(times)


def _end(run: Run) -> float:
    times = [part.last_time for part in run.parts] + [end.time for end in run.ends.values()]
    return max(times, default=-math.inf)
