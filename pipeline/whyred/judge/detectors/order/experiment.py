"""One test's runs as an experiment: does it fail more when a given test ran before it?"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from whyred.judge.detectors.order.sequences import Predecessors, Shared
from whyred.judge.state import JudgeState
from whyred.store.arrays import Array, number
from whyred.store.entities import Failure, RunPart, Slot, Test

# With no more, even the smallest chance fits a float.
MOST_TRIALS = 1000
_LOG_FACTORIAL = np.array([math.lgamma(n + 1) for n in range(MOST_TRIALS + 1)])
# "Far more often": this share of the runs after the other test, and this many times the rest.
_LEAST_RATE = 0.2
_LEAST_RATIO = 3
# An order that changed with a commit or two cannot be told from what else they changed.
_LEAST_SWITCHES = 6
_STAGES = 4


class Link(NamedTuple):
    """`first` ran earlier on the same worker or card or, if `next_only`, just before."""

    first: Test
    scope: Shared
    next_only: bool

    def holds(self, failure: Failure, predecessors: Predecessors) -> bool:
        before = predecessors.of(failure.test, failure.part, failure.slot, self.scope)
        return self.first.id in (before[-1:] if self.next_only else before)


class OrderTrial(NamedTuple):
    time: float
    part: RunPart
    slot: Slot
    failure: Failure | None


class Dependence(NamedTuple):
    """Counts run from the first hit to the last; `clean` runs came after `first` since."""

    link: Link
    surprise: float
    hits: list[Failure]
    runs_after: int
    failed_otherwise: int
    runs_otherwise: int
    clean: int
    last_tried: float
    suspects: tuple[Test, ...] = ()


class Experiment:
    """`trials` are in time order. `counted` marks those that no accepted link accounts for."""

    def __init__(
        self, test: Test, trials: list[OrderTrial], state: JudgeState, predecessors: Predecessors
    ) -> None:
        self._test, self._trials = test, trials
        self._store, self._predecessors = state.store, predecessors
        self._counted: Array = np.ones(len(trials), bool)
        self._failed = np.array([trial.failure is not None for trial in trials], bool)
        self._parts = np.array([trial.part.id for trial in trials], np.intp)
        parts = [trial.part for trial in trials]
        kinds = [(part.job, part.platform, state.lineage.branch(part)) for part in parts]
        self._strata = number(kinds, {})
        self._befores: dict[Shared, tuple[Array, Array]] = {}

    def set_aside(self, link: Link) -> None:
        self._counted &= ~self._exposed(link)

    def measure(self, link: Link) -> Dependence | None:
        """None unless the test fails far more often after the other, in an order that varies."""
        exposed = self._exposed(link) & self._counted
        hits = np.flatnonzero(exposed & self._failed)
        if len(hits) < 2:
            return None
        during = self._counted.copy()
        during[: hits[0]] = during[hits[-1] + 1 :] = False
        runs_after, runs_otherwise = int((during & exposed).sum()), int((during & ~exposed).sum())
        failed_otherwise = int((during & ~exposed & self._failed).sum())
        usual = failed_otherwise / max(runs_otherwise, 1)
        if len(hits) / runs_after < max(_LEAST_RATE, _LEAST_RATIO * usual):
            return None
        if self._switches(exposed, during) < _LEAST_SWITCHES:
            return None
        return Dependence(
            link=link,
            surprise=self._surprise(link, exposed, hits[0]),
            hits=[failure for i in hits.tolist() if (failure := self._trials[i].failure)],
            runs_after=runs_after,
            failed_otherwise=failed_otherwise,
            runs_otherwise=runs_otherwise,
            clean=int(exposed[hits[-1] + 1 :].sum()),
            last_tried=self._trials[np.flatnonzero(exposed)[-1]].time,
        )

    def _surprise(self, link: Link, exposed: Array, first_hit: int) -> float:
        strata = self._strata * _STAGES + self._stages(link.scope)
        both_ran = np.isin(self._parts, self._store.rows_of_test(link.first).part)

        def over(among: Array) -> float:
            # It must hold in all runs, as some stop at a failure, and in those that ran both
            # tests, as some choose their tests by what a change touches.
            choices = (among,) if both_ran.all() else (among, among & both_ran)
            return min(_fisher(exposed[each], self._failed[each], strata[each]) for each in choices)

        # The fault may be new. Its first hit is picked for being one, and so is no evidence.
        recent = self._counted.copy()
        recent[: first_hit + 1] = recent[np.flatnonzero(self._failed)[-1] + 1 :] = False
        return max(over(self._counted), over(recent)) - math.log(2)

    def _stages(self, scope: Shared) -> Array:
        """How late in its run each trial came: one that fails when late follows every test."""
        places = np.diff(self._before(scope)[1], prepend=0)
        last = places.max()
        stages: Array = places * _STAGES // (last + 1) * (last >= 2 * _STAGES)
        return stages

    def _before(self, scope: Shared) -> tuple[Array, Array]:
        """Every trial's predecessors, end to end, and where each trial's end."""
        if scope not in self._befores:
            befores = [
                self._predecessors.of(self._test, trial.part, trial.slot, scope)
                for trial in self._trials
            ]
            self._befores[scope] = np.concatenate(befores), np.cumsum(list(map(len, befores)))
        return self._befores[scope]

    def _exposed(self, link: Link) -> Array:
        tests, ends = self._before(link.scope)
        places = np.flatnonzero(tests == link.first.id)
        trials = ends.searchsorted(places, side="right")
        exposed = np.zeros(len(self._trials), bool)
        exposed[trials[ends[trials] == places + 1] if link.next_only else trials] = True
        return exposed

    def _switches(self, exposed: Array, during: Array) -> int:
        order = self._by_code[during[self._by_code]]
        same_stratum = np.diff(self._strata[order]) == 0
        return int(np.count_nonzero(np.diff(exposed[order]) & same_stratum))

    @cached_property
    def _by_code(self) -> Array:
        """The trials by stratum, then by the age of the mainline code under them."""
        bases = [trial.part.base or trial.part.commit or trial.part for trial in self._trials]
        return np.lexsort((number(bases, {}), self._strata))


def _fisher(exposed: Array, failed: Array, strata: Array) -> float:
    """The surprise by Fisher's exact test, which compares runs only within their stratum."""
    chances = np.ones(1)
    for stratum in np.unique(strata[failed]).tolist():
        inside = strata == stratum
        runs, after, failures = inside.sum(), exposed[inside].sum(), failed[inside].sum()
        hits = np.arange(max(0, after + failures - runs), min(after, failures) + 1)
        ways = _log_choose(after, hits) + _log_choose(runs - after, failures - hits)
        spread = np.zeros(hits[-1] + 1)
        spread[hits] = np.exp(ways - _log_choose(runs, failures))
        chances = np.convolve(chances, spread)
    return max(0.0, -math.log(chances[np.count_nonzero(exposed & failed) :].sum()))


def _log_choose(total: Array, chosen: Array) -> Array:
    ways: Array = _LOG_FACTORIAL[total] - _LOG_FACTORIAL[chosen] - _LOG_FACTORIAL[total - chosen]
    return ways
