"""A cheap look at a test's latest runs, for the few predecessors that are worth an experiment."""

import math
from collections.abc import Collection

import numpy as np

from whyred.judge.detectors.order.experiment import MOST_TRIALS, Dependence, Experiment, Link, Trial
from whyred.judge.detectors.order.sequences import SCOPES, Growing, Predecessors, Scope, places
from whyred.judge.state import Case
from whyred.judge.stats import binomial_surprise
from whyred.store.arrays import Array
from whyred.store.entities import Failure, Test
from whyred.store.results import Ledger

LEAST_HITS = 4
_RUNS = 24
_CANDIDATES = 8
# A test that also came before all of this many passes is in a fixed order.
_FIRST_PASSES = 3


class Screen:
    """`failures` are one test's, in time order."""

    def __init__(self, ledger: Ledger, predecessors: Predecessors, growing: Growing) -> None:
        self._ledger, self._predecessors, self._growing = ledger, predecessors, growing

    def scopes(self, failures: list[Failure]) -> list[Scope]:
        """Those that its results name, but only the worker where that has its card to itself."""
        named: set[Scope] = set()
        for failure in failures[-LEAST_HITS:]:
            worker, card = (self._predecessors.order(failure.leg, failure.lane, s) for s in SCOPES)
            named.update(s for s, _ in places(failure.lane) if s == "worker" or card is not worker)
        return [scope for scope in SCOPES if scope in named]

    def links(self, test: Test, failures: list[Failure], scope: Scope) -> list[Link]:
        failures = failures[-_RUNS:]
        befores = [self._predecessors.of(test, f.leg, f.lane, scope) for f in failures]
        leg, lane = failures[-1].leg, failures[-1].lane
        same_seat = len(self._predecessors.order(leg, lane, scope)) / leg.results
        needed = math.log(len(self._ledger.tests)) + 2
        links = []
        for next_only, by_chance in ((False, min(same_seat, 0.5)), (True, 1 / leg.results)):
            # First against mere chance, which takes no look at the passes.
            counts = _tally(befores, next_only)
            most = int(counts.max(initial=0))
            if most < LEAST_HITS or binomial_surprise(most, len(befores), by_chance or 1) < needed:
                continue
            suspects = np.flatnonzero(counts >= LEAST_HITS)
            for first, hits, rate in self._leading(test, scope, next_only, suspects, counts):
                if binomial_surprise(hits, len(befores), rate) >= needed:
                    links.append(Link(self._ledger.tests[first], scope, next_only))
        return links

    def passes(self, test: Test, last: int) -> list[Trial]:
        """Among its `last` results to arrive."""
        ledger = self._ledger
        rows = ledger.rows_of_test(test, last)
        first = rows.passed & (rows.attempt == 1) & ~rows.repeated
        columns = (column[first].tolist() for column in (rows.time, rows.leg, rows.lane))
        return [
            Trial(time, leg, ledger.lanes[lane_id], None)
            for time, leg_id, lane_id in zip(*columns, strict=True)
            if (leg := ledger.legs[leg_id]) not in self._growing.legs
        ]

    def _leading(
        self, test: Test, scope: Scope, next_only: bool, suspects: Array, counts: Array
    ) -> list[tuple[int, int, float]]:
        """The suspects that favour failures most: id, failures, and share of the passes."""
        for sample in (_FIRST_PASSES, _RUNS):
            passes = self._latest_passes(test, sample)
            befores = [self._predecessors.of(test, each.leg, each.lane, scope) for each in passes]
            usual = _tally(befores, next_only, len(counts))[suspects]
            if usual.min() == len(passes):
                return []
        hits, rates = counts[suspects], (usual + 1) / (len(passes) + 2)
        best = np.argsort(rates - hits / hits.max(), kind="stable")[:_CANDIDATES]
        return list(zip(*(each[best].tolist() for each in (suspects, hits, rates)), strict=True))

    def _latest_passes(self, test: Test, count: int) -> list[Trial]:
        passes = self.passes(test, count + count // 2 + 1)
        return (passes if len(passes) >= count else self.passes(test, 10 * _RUNS))[-count:]


def _tally(befores: list[Array], next_only: bool, size: int = 0) -> Array:
    """How often each test id is among these predecessors."""
    chosen = [before[-1:] for before in befores] if next_only else befores
    return np.bincount(np.concatenate(chosen) if chosen else np.empty(0, np.intp), minlength=size)


# The chance that any pair in a project looks dependent by luck.
FALSE_ALARMS = 0.05
_LINKS_PER_PAIR = 2 * len(SCOPES)
_SURPRISE_TO_STAY = math.log(100)
# Another test is a rival if it ran before this share of the same failures, and is as surprising.
_RIVALRY = 0.7
_TWINS = 0.95


def pairs_tried(ledger: Ledger) -> int:
    return len(ledger.tests) ** 2 * _LINKS_PER_PAIR


class Search:
    def __init__(self, case: Case, predecessors: Predecessors, growing: Growing) -> None:
        self._case, self._ledger = case, case.ledger
        self._predecessors, self._growing = predecessors, growing
        self._screen = Screen(case.ledger, predecessors, growing)

    def run(self, test: Test, failures: list[Failure], known: Collection[Test]) -> list[Dependence]:
        """Only `failures` count against it. The `known` tests need less evidence to stay."""
        growing = self._growing.legs
        failures = [f for f in failures if f.attempt == f.repeat == 1 and f.leg not in growing]
        if not known and not self.could_prove(test, len(failures)):
            return []
        failures.sort(key=lambda failure: failure.time)
        scopes = self._screen.scopes(failures)
        links = [link for scope in scopes for link in self._screen.links(test, failures, scope)]
        links += [
            Link(first, scope, next_only)
            for first in known
            for scope in scopes
            for next_only in (False, True)
        ]
        if not links:
            return []
        failed = [Trial(failure.time, failure.leg, failure.lane, failure) for failure in failures]
        trials = sorted(
            failed + self._screen.passes(test, MOST_TRIALS), key=lambda trial: trial.time
        )
        experiment = Experiment(test, trials[-MOST_TRIALS:], self._case, self._predecessors)
        return self._accept(experiment, list(dict.fromkeys(links)), known)

    def could_prove(self, test: Test, failures: int) -> bool:
        """Whether it would be proof if one test had come before every failure and no pass."""
        trials = min(len(test.rows), MOST_TRIALS)
        ways = math.comb(trials, min(failures, trials // 2))
        return failures >= LEAST_HITS and ways >= pairs_tried(self._ledger) / FALSE_ALARMS

    def _accept(
        self, experiment: Experiment, links: list[Link], known: Collection[Test]
    ) -> list[Dependence]:
        """The strongest link, then the strongest in the runs that it leaves, and so on."""
        accepted = []
        while found := self._strongest(experiment, links, known):
            accepted.append(found)
            experiment.set_aside(found.link)
            links = [link for link in links if link.first is not found.link.first]
        return accepted

    def _strongest(
        self, experiment: Experiment, links: list[Link], known: Collection[Test]
    ) -> Dependence | None:
        ranked = sorted(filter(None, map(experiment.measure, links)), key=lambda d: -d.surprise)
        by_test: dict[Test, Dependence] = {}
        for dependence in ranked:
            by_test.setdefault(dependence.link.first, dependence)
        needed = math.log(pairs_tried(self._ledger) / FALSE_ALARMS)
        if ranked and ranked[0].surprise >= needed and _beyond_one_change(ranked[0]):
            best = ranked[0]
            tied = [each for each in by_test.values() if _rivals(each, best, _RIVALRY)]
            chosen = next((each for each in tied if each.link.first in known), best)
            others = tuple(each.link.first for each in tied if each is not chosen)
            if not others or (best.surprise >= 2 * needed and _run_together(tied, best)):
                return chosen._replace(suspects=others)
        staying = (each for first, each in by_test.items() if first in known)
        return next((each for each in staying if each.surprise >= _SURPRISE_TO_STAY), None)


def _beyond_one_change(dependence: Dependence) -> bool:
    """What fails in one change alone is that change's fault."""
    changes = {failure.leg.change_name for failure in dependence.hits}
    return "" in changes or len(changes) > 1


def _rivals(other: Dependence, best: Dependence, share: float) -> bool:
    shared = len(set(other.hits) & set(best.hits))
    return shared >= share * len(best.hits) and other.surprise >= _RIVALRY * best.surprise


def _run_together(tied: list[Dependence], best: Dependence) -> bool:
    """Where whole suites are shuffled, more runs will never tell one suite's tests apart."""
    suite = best.link.first.suite
    return all(each.link.first.suite == suite and _rivals(each, best, _TWINS) for each in tied)
