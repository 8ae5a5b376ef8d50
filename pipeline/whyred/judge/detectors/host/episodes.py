"""How much one leg says against its host."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from whyred.judge.attribution import Rank
from whyred.judge.concentration import loyalty
from whyred.judge.detectors.host.cards import Cards, find_cards
from whyred.judge.detectors.outage import is_hit
from whyred.judge.state import Case
from whyred.judge.stats import log_add
from whyred.store.entities import Failure, Host, Leg, Test

_MOST_WEIGHED = 200
_FITTED_RATE = 1.0  # the price of choosing the rate that fits best
_LEAST = 1.0
_FEW = 3  # where more failures are expected, one or two extra ones say nothing
_SIBLINGS = 16


@dataclass(slots=True)
class Symptom:
    """`surprise` is the log likelihood ratio of a sick host against the tests' usual rates."""

    surprise: float
    failures: list[Failure]
    _cleared: bool = False
    _checked_at: int = -1

    def code_is_cleared(self, case: Case) -> bool:
        """Asked again only when its change has had more results."""
        legs = case.ledger.changes[self.failures[0].leg.change_name]
        results = sum(leg.results for leg in legs[-_SIBLINGS:]) + len(legs)
        if not self._cleared and self._checked_at != results:
            self._cleared, self._checked_at = case.code_is_cleared(self.failures), results
        return self._cleared


def symptom_of(case: Case, leg: Leg) -> Symptom | None:
    """None if the leg failed no more than its tests usually do."""
    failures = [] if leg in case.in_outage else case.claims.left_for(Rank.MACHINE, leg.failures)
    if not failures:
        return None
    trials = case.record.trials(leg) - (len(leg.failures) - len(failures))
    expected = trials * case.rates.mean
    step = len(failures) // _MOST_WEIGHED + 1
    if expected > _FEW and len(failures) < expected + 2 * math.sqrt(expected):
        return None
    sample = failures[::step]
    times = Counter(failure.test for failure in sample)
    loose = Counter(failure.test for failure in case.claims.held_at(Rank.NOBODY, sample))
    rates = {test: case.rates.usual(test, without=loose[test]) for test in times}
    unusual = step * sum(rate < len(times) * step / trials for rate in rates.values())
    extra = min(unusual, trials) / (trials + 1)  # the rate that a sickness would add

    surprise = 0.0
    if extra:
        surprise = step * sum(math.log1p(extra * (1 - rate) / rate) for rate in rates.values())
        surprise += (trials - len(failures)) * math.log1p(-extra) - _FITTED_RATE
    kept_here = {test: loyalty(case, test, leg.host) or 0 for test in list(times)[:8]}
    loyal = {test for test, weight in kept_here.items() if weight >= case.proof / 2}
    surprise = max(surprise, sum(kept_here[test] for test in loyal))
    if surprise < _LEAST:
        return None
    telling = [f for f in sample if rates[f.test] < extra or f.test in loyal]
    return Symptom(surprise, telling or sample)


# A sick host still passes some runs, and more of those from jobs that have not shown the fault.
_PASSED_SAME_JOB = -math.log(0.35)
_PASSED_OTHER_JOB = -math.log(0.7)
# Real tests fail in clusters, so the ratio that takes them as independent claims too much.
_OVERDISPERSION = 2
_TESTS_COMPARED = 6
_PEER_RESULTS = 60
_LEGS_READ = 12


class Accidents(NamedTuple):
    """The chance that a leg on a healthy host is red all the same."""

    mainline: float
    change: float


class Comparison(NamedTuple):
    """What some of the failing tests did on other hosts meanwhile."""

    failures: int
    results: int
    has_peers: bool
    others_ran_well: bool


@dataclass(eq=False)
class Sickness:
    """`legs` run from its first red leg on. `cards` is None while it could be a card or not."""

    host: Host
    legs: list[Leg]
    red: list[Leg]
    cards: Cards | None
    elsewhere: Comparison
    ended: bool

    @property
    def is_confirmed(self) -> bool:
        """The tests must be seen to pass elsewhere, if any other host runs them."""
        failures, results, has_peers, others_ran_well = self.elsewhere
        passes = results - failures
        return not has_peers or (others_ran_well and passes >= 2 and passes > failures)


class Examination:
    """A cumulative sum over one host's legs, in which no leg counts for more than one accident."""

    def __init__(
        self, case: Case, host: Host, symptoms: Mapping[Leg, Symptom], accidents: Accidents
    ) -> None:
        self._case, self._host = case, host
        self._symptoms, self._accidents = symptoms, accidents

    def of(self, legs: list[Leg]) -> list[Sickness]:
        found: list[Sickness] = []
        for part, was_reset in self._between_resets(legs):
            while onset := self._onset(part):
                part = part[onset[0] :]
                sickness = self._follow(part, onset[1] - onset[0])
                part = part[len(sickness.legs) :]
                sickness.ended |= was_reset
                found.append(sickness)
        return found

    def _between_resets(self, legs: list[Leg]) -> list[tuple[list[Leg], bool]]:
        """A card's reset parts the record too, if the failures before it were that card's."""
        parts = []
        resets = self._case.ledger.resets
        mine = [(time, card) for (host, card), time in resets.items() if host == self._host.name]
        for time, card in sorted(mine):
            before = [leg for leg in legs if leg.first_time < time]
            red = [leg for leg in before if leg in self._symptoms]
            if not card or self._cards(red) == (card,):
                parts.append((before, True))
                legs = legs[len(before) :]
        return [*parts, (legs, False)]

    def _onset(self, legs: list[Leg]) -> tuple[int, int] | None:
        """Where the sum last rose from zero, and where it reached proof."""
        total, start = 0.0, 0
        red: list[Leg] = []
        for place, leg in enumerate(legs):
            if leg in self._symptoms:
                if total <= 0:
                    total, start, red = 0.0, place, []
                total += self._weight(leg, red, _OVERDISPERSION)
                red.append(leg)
                if total >= self._case.proof:
                    return start, place
            elif total > 0:
                same_job = any(leg.job == each.job for each in red)
                penalty = _PASSED_SAME_JOB if same_job else _PASSED_OTHER_JOB
                total -= penalty * self._size(leg, red[-1])
        return None

    def _follow(self, legs: list[Leg], proven_at: int) -> Sickness:
        """Extend it until clean legs are too many for a host as sick as this."""
        red = [leg for leg in legs[: proven_at + 1] if leg in self._symptoms]
        cards = self._cards(red)
        last, recovery, ended = proven_at, 0.0, False
        pending: list[Leg] = []
        for place in range(proven_at + 1, len(legs)):
            leg = legs[place]
            if leg in self._symptoms:
                pending.append(leg)
                recovery -= self._weight(leg, [])
                if recovery <= 0:
                    red += pending
                    last, recovery, pending = place, 0.0, []
            elif self._tries(cards, leg):
                recovery -= math.log1p(-len(red) / (last + 3)) * self._size(leg, red[-1])
                if ended := recovery >= self._case.proof:
                    break
        own = legs[: last + 1] if ended else legs
        return Sickness(self._host, own, red, self._cards(red), self._compare(red), ended)

    def _weight(self, leg: Leg, earlier: list[Leg], dispersion: float = 1) -> float:
        case, symptom = self._case, self._symptoms[leg]
        suspect = not leg.mainline and not symptom.code_is_cleared(case)
        if any(each.run is leg.run for each in earlier):
            return 0.0
        if suspect and any(each.change_name == leg.change_name for each in earlier):
            return 0.0
        accident = self._accidents.change if suspect else self._accidents.mainline
        return -log_add(math.log(accident), math.log1p(-accident) - symptom.surprise / dispersion)

    def _size(self, leg: Leg, like: Leg) -> float:
        """A leg that was cut short, or has just begun, has had less chance to fail."""
        trials = self._case.record.trials
        return min(1.0, 2 * trials(leg) / max(trials(like), 1))

    def _tries(self, cards: Cards | None, leg: Leg) -> bool:
        """A card that was taken out of use is not shown to be well by the others' passes."""
        subjects = [{"host": self._host.name, "device": card} for card in cards or ()]
        return all(self._case.docket.heard(subject) >= leg.first_time for subject in subjects)

    def _cards(self, red: list[Leg]) -> Cards | None:
        return find_cards(
            self._case, {leg: self._symptoms[leg].failures for leg in red[-_LEGS_READ:]}
        )

    def _compare(self, red: list[Leg]) -> Comparison:
        case, red = self._case, red[-_LEGS_READ:]
        tests = dict.fromkeys(self._symptoms[leg].failures[0].test for leg in reversed(red))
        code_time = case.lineage.code_time(red[0])
        failures = results = 0
        has_peers = False
        for test in list(tests)[:_TESTS_COMPARED]:
            for leg, failed in self._on_peers(test, red):
                has_peers = True
                if leg.last_time >= red[0].first_time and case.lineage.code_time(leg) >= code_time:
                    failures, results = failures + failed, results + 1
        return Comparison(failures, results, has_peers, self._others_ran_well(red))

    def _on_peers(self, test: Test, red: list[Leg]) -> list[tuple[Leg, bool]]:
        """Its results on the platform's other hosts, up to soon after the last red leg."""
        case = self._case
        rows = case.record.rows_since(test, red[0].first_time, earlier=100)
        away = case.record.leg_host[rows.leg] != self._host.id
        rows = rows[(rows.passed | rows.failed) & away].by_time()
        end = int(rows.time.searchsorted(red[-1].last_time)) + _TESTS_COMPARED
        rows = rows[max(0, end - _PEER_RESULTS) : end]
        legs = map(case.ledger.legs.__getitem__, rows.leg.tolist())
        results = zip(legs, rows.failed.tolist(), strict=True)
        return [(leg, failed) for leg, failed in results if leg.platform == red[0].platform]

    def _others_ran_well(self, red: list[Leg]) -> bool:
        """The first runs of an outage may all happen to be on one host."""
        since = red[max(0, min(len(red) - 2, len(red) // 2))].first_time
        return any(
            leg.host is not self._host and not is_hit(self._case, leg)
            for leg in self._case.timeline.since(since)[:_PEER_RESULTS]
        )
