"""Weighing whether one change makes one test fail."""

import math
from collections import Counter, defaultdict
from functools import partial
from typing import NamedTuple

from whyred.events.finding import Json, Verdict
from whyred.judge.attribution import Claim, Rank
from whyred.judge.concentration import share_of_runs
from whyred.judge.detectors.base import Detector
from whyred.judge.findings import evidence
from whyred.judge.findings.evidence import count
from whyred.judge.findings.lifecycle import Sighting
from whyred.judge.history.lineage import source
from whyred.judge.history.rates import NOISE
from whyred.judge.state import Case
from whyred.store.arrays import distinct
from whyred.store.entities import Failure, Host, Leg, Test
from whyred.store.expiry import Expired
from whyred.store.results import Arrival

_READ = 24
_MANY = 10
_NEARBY = 8  # legs of one host


class Regression(NamedTuple):
    failures: list[Failure]
    passes: int
    mended: bool

    @property
    def results(self) -> int:
        return len(self.failures) + self.passes


def fails_everything(case: Case, leg: Leg) -> bool:
    return _MANY <= len(leg.failures) == case.record.trials(leg) and leg not in case.in_outage


def wiped_out(case: Case, change: str) -> set[Leg]:
    """Its legs in which every test failed, if they are on several hosts.

    Each shard may have run on one host only, so that no test is seen to fail on two.
    """
    legs = {leg for leg in case.ledger.changes.get(change, []) if fails_everything(case, leg)}
    return legs if len({leg.host for leg in legs}) >= 2 and len(legs) >= 3 else set()


class RegressionTest:
    """Compares the failures with the test's usual rate, and with the rest of each run."""

    def __init__(self, case: Case, change: str) -> None:
        self._case, self._change = case, change
        self._legs = case.ledger.changes.get(change, [])
        self._wiped_out = wiped_out(case, change)
        self._scatter: dict[Leg, float] = {}
        # A change has many tests that it could break, and each is a chance to be wrong.
        self._needed = case.proof - math.log(case.settings.judge.bad_changes)

    def of(self, test: Test) -> Regression | None:
        case = self._case
        failures = case.claims.left_for(Rank.CHANGE, case.record.in_change(self._change, test))
        witnesses = [failure for failure in failures if failure.leg not in case.in_outage]
        if any(failure.leg in self._wiped_out for failure in witnesses):
            return self._wipeout(test, failures)
        if len({failure.leg for failure in witnesses}) < 2:
            return None
        rate = case.rates.usual(test, without=len(case.claims.held_at(Rank.NOBODY, failures)))
        if -len(witnesses) * math.log(rate) < self._needed or self._fails_on_base(witnesses[0]):
            return None
        passes = case.record.passes_in(test, self._legs)
        platforms = {failure.leg.platform for failure in witnesses}
        for scope in (platforms, *({each} for each in sorted(platforms) if len(platforms) > 1)):
            within = [failure for failure in witnesses if failure.leg.platform in scope]
            passed, later = _split(passes, within, scope)
            if self._surprise(within, passed, rate) >= self._needed:
                # A test that failed every time is mended by one pass; an erratic one needs more.
                mended = later > case.proof * passed / len(within)
                return Regression([f for f in failures if f.leg.platform in scope], passed, mended)
        return None

    def _wipeout(self, test: Test, failures: list[Failure]) -> Regression | None:
        if self._fails_on_base(failures[0]):
            return None
        passes = self._case.record.passes_in(test, self._legs)
        passed, later = _split(passes, failures, {failure.leg.platform for failure in failures})
        return None if passed else Regression(failures, 0, mended=later > 0)

    def _surprise(self, failures: list[Failure], passes: int, rate: float) -> float:
        test = failures[0].test
        by_host: dict[Host, float] = defaultdict(float)
        legs = Counter(failure.leg for failure in failures)
        for leg, times in legs.items():
            if not self._fails_there_anyway(test, leg):
                by_host[leg.host] -= math.log(max(rate ** min(times, _MANY), self._scatter_in(leg)))
        # One sick host would explain all of its own failures, unless no other runs the test.
        lone = len(by_host) == 1 and share_of_runs(self._case, test, failures[0].leg.host) == 1
        most = math.inf if lone else -math.log(NOISE)
        surprise = sum(min(weight, most) for weight in by_host.values())
        if passes:
            ways = math.log(math.comb(len(failures) + passes, passes))
            surprise += math.log(self._case.settings.judge.bad_changes) - ways
        return surprise

    def _scatter_in(self, leg: Leg) -> float:
        """The share of the leg's other tests that failed, and not on any other host."""
        if leg not in self._scatter:
            case = self._case
            tests = {failure.test for failure in case.claims.left_for(Rank.CHANGE, leg.failures)}
            alone = sum(
                all(each.leg.host is leg.host for each in case.record.in_change(self._change, test))
                for test in tests
            )
            self._scatter[leg] = alone / (case.record.trials(leg) - len(leg.failures) + alone + 1)
        return self._scatter[leg]

    def _fails_there_anyway(self, test: Test, leg: Leg) -> bool:
        """Whether the leg's host is sick, and fails this test on other code too."""
        case = self._case
        sick = [
            failure.leg
            for failure in case.claims.held_at(Rank.MACHINE, test.failures[-_READ:])
            if failure.leg.host is leg.host and source(failure.leg) != self._change
        ]
        around = case.timeline.since(leg.first_time, leg.host, _NEARBY) if sick else []
        return not set(sick).isdisjoint(around[: 2 * _NEARBY])

    def _fails_on_base(self, witness: Failure) -> bool:
        """A breakage that is too young to be proven is still not this change's."""
        case, base = self._case, witness.leg.base
        failed = any(
            each.leg.mainline and each.leg.commit == base
            for each in witness.test.failures[-_READ:]
            if case.claims.rank(each) not in (Rank.FLEET, Rank.MACHINE)
        )
        if not base or not failed:
            return False
        return not case.record.passes_in(witness.test, case.lineage.legs_of(base, witness.leg))


def _split(passes: Counter[Leg], failures: list[Failure], platforms: set[str]) -> tuple[int, int]:
    """The passes on the commits that failed, and those on later ones."""
    commits = {failure.leg.commit for failure in failures}
    first = min(failure.leg.first_time for failure in failures)
    last = max(failure.time for failure in failures)
    # When the newest failing commit first failed: an older one may be run again after its mend.
    began: dict[object, float] = {}
    for leg in sorted({failure.leg for failure in failures}, key=lambda leg: leg.first_time):
        began.setdefault(leg.commit or leg, leg.first_time)
    newest = max(began.values())
    same = later = 0
    for leg, times in passes.items():
        if leg.platform not in platforms:
            continue
        if leg.commit in commits if leg.commit else first <= leg.first_time <= last:
            same += times
        elif leg.first_time > newest:
            later += times
    return same, later


KIND = "change_failing"


class ChangeFailing(Detector):
    rank = Rank.CHANGE
    kinds = (KIND,)

    def __init__(self, case: Case) -> None:
        super().__init__(case)
        self._regressions: dict[str, dict[Test, Regression]] = {}
        self._stale: dict[str, set[Test]] = defaultdict(set)
        self._changed: set[str] = set()
        self._claim = Claim(self.rank, self._explain)

    def resume(self) -> None:
        self._changed.update(each.subject["change"] for each in self.case.book.open_findings(KIND))

    def notice(self, arrival: Arrival) -> None:
        self.reconsider(arrival.failures)
        for name in {leg.change_name for leg in arrival.legs if fails_everything(self.case, leg)}:
            for leg in wiped_out(self.case, name):
                loose = self.case.claims.left_for(Rank.FLEET, leg.failures)
                self._stale[name].update(failure.test for failure in loose)
        for leg in arrival.legs:
            if regressions := self._regressions.get(leg.change_name):
                tests = distinct(arrival.rows.test[arrival.rows.leg == leg.id]).tolist()
                ran = map(self.case.ledger.tests.__getitem__, tests)
                self._stale[leg.change_name].update(regressions.keys() & ran)

    def reconsider(self, failures: list[Failure]) -> None:
        for failure in failures:
            name = failure.leg.change_name
            again = len(self.case.record.in_change(name, failure.test)) > 1
            if again or failure.test in self._regressions.get(name, ()):
                self._stale[name].add(failure.test)

    def assess(self) -> None:
        if not self._stale:
            return
        stale, self._stale = self._stale, defaultdict(set)
        for name, tests in stale.items():
            trial = RegressionTest(self.case, name)
            for test in sorted(tests, key=lambda test: test.id):
                self._decide(name, test, trial.of(test))

    def publish(self, clock: float) -> None:
        changed, self._changed = self._changed, set()
        for name in sorted(changed):
            subject, regressions = {"change": name}, self._regressions.get(name, {})
            standing = [each for each in regressions.values() if not each.mended]
            if standing:
                times = [failure.time for each in standing for failure in each.failures]
                sighting = Sighting(min(times), max(times), len(times))
                describe = partial(self._describe, name, standing)
                self.case.docket.report(KIND, subject, clock, sighting, describe)
            elif regressions:
                self.case.docket.close(KIND, subject, "recovered", clock)
            else:
                self.case.docket.close(KIND, subject, "explained", clock)

    def forget(self, expired: Expired) -> None:
        for failure in expired.failures:
            if failure.test in self._regressions.get(failure.leg.change_name, ()):
                self._stale[failure.leg.change_name].add(failure.test)

    def _decide(self, name: str, test: Test, regression: Regression | None) -> None:
        claims, failures = self.case.claims, self.case.record.in_change(name, test)
        if regression:
            self._regressions.setdefault(name, {})[test] = regression
            claims.take(regression.failures, self._claim)
            claims.release(set(failures).difference(regression.failures), self.rank)
        elif self._regressions.get(name, {}).pop(test, None):
            claims.release(failures, self.rank)
            if not self._regressions[name]:
                del self._regressions[name]
        else:
            return
        self._changed.add(name)

    def _explain(self, failure: Failure) -> Verdict:
        name = failure.leg.change_name
        regression = self._regressions[name][failure.test]
        hosts = len({each.leg.host for each in regression.failures})
        flakes, trials = self.case.rates.counts(failure.test)
        return Verdict(
            "change",
            f"It failed {len(regression.failures):,} of {regression.results:,} times with change "
            f"{name}, on {count(hosts, 'host')}, and {flakes:,} of "
            f"{max(flakes, trials - regression.passes):,} times without it.",
            self.case.docket.finding_id(KIND, {"change": name}, failure.time),
        )

    def _describe(self, name: str, regressions: list[Regression]) -> tuple[str, Json]:
        failures = [failure for each in regressions for failure in each.failures]
        counts = [self.case.rates.counts(each.failures[0].test) for each in regressions]
        flakes = sum(flakes for flakes, _ in counts)
        trials = sum(trials for _, trials in counts) - sum(each.passes for each in regressions)
        facts = evidence.about(failures) | evidence.about_tests(failures)
        facts |= {
            "results": sum(each.results for each in regressions),
            "commits": sorted({failure.leg.commit for failure in failures} - {""}),
            "elsewhere": {"failures": flakes, "results": max(flakes, trials)},
            "caveat": None,
        }
        if facts["host_count"] == 1:
            facts["caveat"] = "Only one host runs these tests, so no other could confirm it."
        tests = evidence.some_tests(facts)
        summary = (
            f"With change {name}, {tests} failed {len(failures):,} of {facts['results']:,} times "
            f"on {count(facts['host_count'], 'host')}, against {flakes:,} of "
            f"{max(flakes, trials):,} without it."
        )
        return summary, facts
