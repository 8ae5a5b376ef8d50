"""Streaks of failures on one card, and whether one test starts them."""

import math
from collections import Counter
from functools import partial
from statistics import fmean
from typing import NamedTuple

import numpy as np

from whyred.events.finding import Json, Verdict
from whyred.judge.attribution import Claim, Rank
from whyred.judge.detectors.base import Detector
from whyred.judge.detectors.order.search import FALSE_ALARMS
from whyred.judge.detectors.order.sequences import Growing, Seat, seats
from whyred.judge.findings import evidence
from whyred.judge.findings.fix_proof import CONFIDENCE_TO_CLOSE, clean_runs_needed
from whyred.judge.findings.lifecycle import Sighting
from whyred.judge.state import Case
from whyred.judge.stats import binomial_surprise
from whyred.store.arrays import Array
from whyred.store.entities import Failure, Leg, Test
from whyred.store.expiry import Expired
from whyred.store.results import Arrival, Ledger

# A failure and two more make a cascade.
LEAST_LENGTH = 3
LEAST_CASCADES = 3
# Some tests survive a poisoned card, such as those that never touch it.
_PASSES_BRIDGED = 2
# Past this share of failures on the other cards, the trouble is the whole run's.
_MOST_ELSEWHERE = 0.25
_COMPARED = 30


class Streak(NamedTuple):
    """Tests that failed one after another. `span` has their ids and those of passes between."""

    leg: Leg
    tests: tuple[Test, ...]
    span: Array
    opens_run: bool

    @property
    def is_cascade(self) -> bool:
        """A card that fails from its very first test was bad before the run."""
        return len(self.tests) >= LEAST_LENGTH and not self.opens_run


def streaks_of(ledger: Ledger, leg: Leg) -> list[Streak]:
    """On each card or, where cards are unknown, each worker."""
    found = seats(ledger, leg)
    cards = [seat for (scope, _), seat in found.items() if scope == "card"]
    chosen = cards or list(found.values())
    failures = [int(np.count_nonzero(seat.failed)) for seat in chosen]
    all_failures, all_results = sum(failures), sum(len(seat.tests) for seat in chosen)
    streaks: list[Streak] = []
    for seat, own in zip(chosen, failures, strict=True):
        if own > 1 and all_failures - own <= _MOST_ELSEWHERE * (all_results - len(seat.tests)):
            streaks += _streaks_on(seat, ledger, leg)
    return streaks


def _streaks_on(seat: Seat, ledger: Ledger, leg: Leg) -> list[Streak]:
    groups: list[list[int]] = []
    for place in np.flatnonzero(seat.failed).tolist():
        if groups and place - groups[-1][-1] <= _PASSES_BRIDGED + 1:
            groups[-1].append(place)
        else:
            groups.append([place])
    return [
        Streak(
            leg,
            tests=tuple(ledger.tests[seat.tests.item(place)] for place in group),
            span=seat.tests[group[0] : group[-1] + 1].copy(),
            opens_run=group[0] == 0,
        )
        for group in groups
        if len(group) > 1
    ]


def starts_cascades(test: Test, streaks: list[Streak], tests_in_project: int) -> bool:
    """`streaks` are those that it is in.

    On a bad card, or in a broken suite that is shuffled, any test in a streak is as likely to be
    its first. So the test must be first more often than chance allows, and its victims must vary.
    """
    cascades = {streak.leg: streak for streak in streaks if streak.is_cascade}.values()
    started = [streak for streak in cascades if streak.tests[0] is test]
    if len(started) < LEAST_CASCADES:
        return False
    changes = {streak.leg.change_name for streak in started}
    if len(changes) == 1 and "" not in changes:
        return False
    chance = fmean(1 / len(streak.tests) for streak in cascades)
    surprise = binomial_surprise(len(started), len(cascades), chance)
    return surprise >= math.log(tests_in_project / FALSE_ALARMS) and _victims_vary(started)


def _victims_vary(cascades: list[Streak]) -> bool:
    """Several of them each failed tests that, in the others' runs, ran elsewhere unharmed."""
    distinct: list[tuple[set[int], set[int]]] = []
    for streak in cascades[-_COMPARED:]:
        victims = {test.id for test in streak.tests}
        touched = {failure.test.id for failure in streak.leg.failures}.union(streak.span.tolist())
        if all(
            len(victims - others_touched) > 1 and len(others - touched) > 1
            for others, others_touched in distinct
        ):
            distinct.append((victims, touched))
            if len(distinct) == LEAST_CASCADES:
                return True
    return False


KIND = "card_poisoned"
# A leg that still runs is read again when its failures have grown by this factor.
_GROWTH = 1.1
_LEGS_AFTER_RESTART = 5000


class CardPoisoned(Detector):
    rank = Rank.CASCADE
    kinds = (KIND,)

    def __init__(self, case: Case) -> None:
        super().__init__(case)
        self._growing = Growing()
        self._streaks: dict[Leg, list[Streak]] = {}
        self._started: Counter[Test] = Counter()
        # The tests that poison, each with the number of its rows when it was last published.
        self._poisoners: dict[Test, int] = {}
        # The growing legs in which one of them failed, with their failures when last read.
        self._watched: dict[Leg, int] = {}

    def notice(self, arrival: Arrival) -> None:
        self._growing.notice(arrival)
        for failure in arrival.failures if self._poisoners else ():
            if failure.test in self._poisoners:
                self._watched.setdefault(failure.leg, 0)

    def assess(self) -> None:
        due = [leg for leg, read in self._watched.items() if len(leg.failures) > _GROWTH * read]
        self._watched |= {leg: len(leg.failures) for leg in due}
        for leg in self._growing.settle():
            self._watched.pop(leg, None)
            if len(leg.failures) >= LEAST_LENGTH or self._has_poisoner(leg):
                due.append(leg)
        legs = dict.fromkeys(due)
        for leg in legs:
            self._file(leg, streaks_of(self.case.ledger, leg))
        firsts = [streak.tests[0] for leg in legs for streak in self._streaks.get(leg, ())]
        for test in dict.fromkeys(firsts):
            if test not in self._poisoners and self._is_poisoner(test):
                self._poisoners[test] = 0
                # Legs with few failures were not worth reading until now.
                for leg in dict.fromkeys(failure.leg for failure in test.failures):
                    self._file(leg, streaks_of(self.case.ledger, leg))

    def publish(self, clock: float) -> None:
        self._growing.clock = max(self._growing.clock, clock)
        for test, rows in self._poisoners.items():
            if len(test.rows) != rows:
                self._poisoners[test] = len(test.rows)
                self._report(test, clock)

    def forget(self, expired: Expired) -> None:
        self._growing.forget(expired.legs)
        for leg in [leg for leg in self._streaks if leg.last_time < expired.horizon]:
            self._file(leg, [])
        for leg in {failure.leg for failure in expired.failures}:
            self._file(leg, streaks_of(self.case.ledger, leg) if leg in self._streaks else [])
            self._watched.pop(leg, None)
        self._started = +self._started
        self._poisoners = {
            test: 0
            for test in self._poisoners
            if self._started[test] or self.case.book.current(KIND, test.subject)
        }

    def resume(self) -> None:
        for finding in self.case.book.findings.values():
            if finding.kind == KIND and (test := self.case.docket.test_of(finding.subject)):
                self._poisoners[test] = 0
        # Older legs were read as they came, and are read again once a test is found to poison.
        older = list(self._growing.legs)[:-_LEGS_AFTER_RESTART]
        self._growing.forget([leg for leg in older if not self._has_poisoner(leg)])

    def _has_poisoner(self, leg: Leg) -> bool:
        return any(failure.test in self._poisoners for failure in leg.failures)

    def _poisoner_in(self, streak: Streak) -> Test | None:
        return next((test for test in streak.tests[:-1] if test in self._poisoners), None)

    def _is_poisoner(self, test: Test) -> bool:
        if self._started[test] < LEAST_CASCADES:
            return False
        return starts_cascades(test, self._streaks_with(test), len(self.case.ledger.tests))

    def _streaks_with(self, test: Test) -> list[Streak]:
        legs = sorted({failure.leg for failure in test.failures}, key=lambda leg: leg.first_time)
        return [each for leg in legs for each in self._streaks.get(leg, ()) if test in each.tests]

    def _file(self, leg: Leg, streaks: list[Streak]) -> None:
        """Replace the leg's streaks, and claim what followed a poisoner in them."""
        old = self._streaks.pop(leg, [])
        if not old and not streaks:
            return
        if streaks:
            self._streaks[leg] = streaks
        self._started.subtract(streak.tests[0] for streak in old if streak.is_cascade)
        self._started.update(streak.tests[0] for streak in streaks if streak.is_cascade)
        blamed: dict[Test, Test] = {}
        for streak in streaks:
            if first := self._poisoner_in(streak):
                blamed |= dict.fromkeys(_victims(streak, first), first)
                self._poisoners[first] = 0
        claims = self.case.claims
        claims.release((each for each in leg.failures if each.test not in blamed), self.rank)
        for failure in leg.failures if blamed else ():
            if first := blamed.get(failure.test):
                claims.take([failure], Claim(self.rank, partial(self._explain, first)))

    def _explain(self, first: Test, failure: Failure) -> Verdict:
        reason = (
            f"{evidence.label(first)} failed before it on the same {_seat(failure)} "
            "and left that unusable, so this test was not really tried."
        )
        return Verdict(
            "host", reason, self.case.docket.finding_id(KIND, first.subject, failure.time)
        )

    def _report(self, test: Test, clock: float) -> None:
        streaks = [each for each in self._streaks_with(test) if self._poisoner_in(each) is test]
        # A short streak, or one that it only joined, neither starts nor prolongs a finding.
        legs = {s.leg for s in streaks if s.tests[0] is test and len(s.tests) >= LEAST_LENGTH}
        starts = sorted(f.time for f in test.failures if f.leg in legs and f.attempt == 1)
        docket = self.case.docket
        if not starts:
            docket.close(KIND, test.subject, "lapsed", clock)
            return
        since = min(failure.time for failure in test.failures if failure.leg is streaks[0].leg)
        sighting = Sighting(since, starts[-1], len(streaks))
        docket.report(KIND, test.subject, clock, sighting, lambda: _describe(test, streaks))
        rows = self.case.ledger.rows_of_test(test)
        times = rows.time[(rows.passed | rows.failed) & (rows.attempt == 1)]
        clean = int(np.count_nonzero(times > starts[-1]))
        runs = int(np.count_nonzero(times >= starts[0])) - clean
        if clean >= clean_runs_needed(len(starts), runs, CONFIDENCE_TO_CLOSE):
            docket.close(KIND, test.subject, "recovered", clock)


def _victims(streak: Streak, first: Test) -> list[Test]:
    return [test for test in streak.tests[streak.tests.index(first) :] if test is not first]


def _seat(failure: Failure) -> str:
    return "card" if failure.lane.devices else "worker"


def _describe(test: Test, streaks: list[Streak]) -> tuple[str, Json]:
    harmed = {(streak.leg, victim) for streak in streaks for victim in _victims(streak, test)}
    legs = dict.fromkeys(streak.leg for streak in streaks)
    own = [failure for failure in test.failures if failure.leg in legs]
    victims = [each for leg in legs for each in leg.failures if (leg, each.test) in harmed]
    facts = evidence.about(own) | evidence.about_tests(victims)
    facts |= {"cascades": len(legs), "victims": len(harmed), "shared": _seat(own[-1])}
    summary = (
        f"{evidence.label(test)} failed and took down the tests after it on the same "
        f"{facts['shared']}: {evidence.count(len(harmed), 'failure')} in "
        f"{evidence.count(len(legs), 'run')} on {evidence.count(facts['host_count'], 'host')}."
    )
    return summary, facts
