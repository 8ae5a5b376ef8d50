"""`change_failing`: a change's failures follow it from host to host."""

import math
from collections import Counter, defaultdict
from functools import partial
from typing import NamedTuple

from whyred.events.finding import Json, Verdict
from whyred.judge.attribution import Blame, Rank
from whyred.judge.concentration import share_of_runs
from whyred.judge.detectors.base import Detector
from whyred.judge.findings import evidence
from whyred.judge.findings.evidence import count
from whyred.judge.findings.lifecycle import Observation
from whyred.judge.history.lineage import source
from whyred.judge.history.rates import NOISE
from whyred.judge.state import JudgeState
from whyred.store.arrays import distinct
from whyred.store.entities import Failure, Host, RunPart, Test
from whyred.store.expiry import Expired
from whyred.store.results import Arrival

KIND = "change_failing"
_READ = 24
_MANY = 10
_NEARBY = 8  # parts of one host


class Regression(NamedTuple):
    failures: list[Failure]
    passes: int
    mended: bool

    @property
    def results(self) -> int:
        return len(self.failures) + self.passes


def fails_everything(state: JudgeState, part: RunPart) -> bool:
    return _MANY <= len(part.failures) == state.indexes.trials(part) and part not in state.in_outage


def wiped_out(state: JudgeState, change: str) -> set[RunPart]:
    """Return the change's parts in which every test failed, if they are on several hosts.

    Each shard may have run on one host only, so that no test is seen to fail on two.
    """
    parts = {part for part in state.store.changes.get(change, []) if fails_everything(state, part)}
    return parts if len({part.host for part in parts}) >= 2 and len(parts) >= 3 else set()


class RegressionTest:
    """Decides whether one change makes a test fail.

    It compares the failures with the test's usual rate, and with the rest of each run.
    """

    def __init__(self, state: JudgeState, change: str) -> None:
        self._state, self._change = state, change
        self._parts = state.store.changes.get(change, [])
        self._wiped_out = wiped_out(state, change)
        self._scatter: dict[RunPart, float] = {}
        # A change has many tests that it could break, and each is a chance to be wrong.
        self._needed = state.proof - math.log(state.settings.judge.bad_changes)

    def of(self, test: Test) -> Regression | None:
        state = self._state
        failures = state.blames.left_for(Rank.CHANGE, state.indexes.in_change(self._change, test))
        witnesses = [failure for failure in failures if failure.part not in state.in_outage]
        if any(failure.part in self._wiped_out for failure in witnesses):
            return self._wipeout(test, failures)
        if len({failure.part for failure in witnesses}) < 2:
            return None
        rate = state.rates.usual(test, without=len(state.blames.held_at(Rank.NOBODY, failures)))
        if -len(witnesses) * math.log(rate) < self._needed or self._fails_on_base(witnesses[0]):
            return None
        passes = state.indexes.passes_in(test, self._parts)
        platforms = {failure.part.platform for failure in witnesses}
        for scope in (platforms, *({each} for each in sorted(platforms) if len(platforms) > 1)):
            within = [failure for failure in witnesses if failure.part.platform in scope]
            passed, later = _split(passes, within, scope)
            if self._surprise(within, passed, rate) >= self._needed:
                # A test that failed every time is mended by one pass; an erratic one needs more.
                mended = later > state.proof * passed / len(within)
                return Regression([f for f in failures if f.part.platform in scope], passed, mended)
        return None

    def _wipeout(self, test: Test, failures: list[Failure]) -> Regression | None:
        if self._fails_on_base(failures[0]):
            return None
        passes = self._state.indexes.passes_in(test, self._parts)
        passed, later = _split(passes, failures, {failure.part.platform for failure in failures})
        return None if passed else Regression(failures, 0, mended=later > 0)

    def _surprise(self, failures: list[Failure], passes: int, rate: float) -> float:
        test = failures[0].test
        by_host: dict[Host, float] = defaultdict(float)
        parts = Counter(failure.part for failure in failures)
        for part, times in parts.items():
            if not self._fails_there_anyway(test, part):
                by_host[part.host] -= math.log(
                    max(rate ** min(times, _MANY), self._scatter_in(part))
                )
        # One sick host would explain all of its own failures, unless no other runs the test.
        lone = len(by_host) == 1 and share_of_runs(self._state, test, failures[0].part.host) == 1
        most = math.inf if lone else -math.log(NOISE)
        surprise = sum(min(weight, most) for weight in by_host.values())
        if passes:
            ways = math.log(math.comb(len(failures) + passes, passes))
            surprise += math.log(self._state.settings.judge.bad_changes) - ways
        return surprise

    def _scatter_in(self, part: RunPart) -> float:
        """The share of the part's other tests that failed, and not on any other host."""
        if part not in self._scatter:
            state = self._state
            tests = {failure.test for failure in state.blames.left_for(Rank.CHANGE, part.failures)}
            alone = sum(
                all(
                    each.part.host is part.host
                    for each in state.indexes.in_change(self._change, test)
                )
                for test in tests
            )
            self._scatter[part] = alone / (
                state.indexes.trials(part) - len(part.failures) + alone + 1
            )
        return self._scatter[part]

    def _fails_there_anyway(self, test: Test, part: RunPart) -> bool:
        """Whether the part's host is sick, and fails this test on other code too."""
        state = self._state
        sick = [
            failure.part
            for failure in state.blames.held_at(Rank.MACHINE, test.failures[-_READ:])
            if failure.part.host is part.host and source(failure.part) != self._change
        ]
        around = state.timeline.since(part.first_time, part.host, _NEARBY) if sick else []
        return not set(sick).isdisjoint(around[: 2 * _NEARBY])

    def _fails_on_base(self, witness: Failure) -> bool:
        """Return whether the test failed, and never passed, at the commit under the change."""
        state, base = self._state, witness.part.base
        failed = any(
            each.part.mainline and each.part.commit == base
            for each in witness.test.failures[-_READ:]
            if state.blames.rank(each) not in (Rank.FLEET, Rank.MACHINE)
        )
        if not base or not failed:
            return False
        return not state.indexes.passes_in(witness.test, state.lineage.parts_of(base, witness.part))


def _split(
    passes: Counter[RunPart], failures: list[Failure], platforms: set[str]
) -> tuple[int, int]:
    """The passes on the commits that failed, and those on later ones."""
    commits = {failure.part.commit for failure in failures}
    first = min(failure.part.first_time for failure in failures)
    last = max(failure.time for failure in failures)
    # When the newest failing commit first failed: an older one may be run again after its mend.
    began: dict[object, float] = {}
    for part in sorted({failure.part for failure in failures}, key=lambda part: part.first_time):
        began.setdefault(part.commit or part, part.first_time)
    newest = max(began.values())
    same = later = 0
    for part, times in passes.items():
        if part.platform not in platforms:
            continue
        if part.commit in commits if part.commit else first <= part.first_time <= last:
            same += times
        elif part.first_time > newest:
            later += times
    return same, later


class ChangeFailing(Detector):
    name = KIND
    rank = Rank.CHANGE
    kinds = (KIND,)

    def __init__(self, state: JudgeState) -> None:
        super().__init__(state)
        self._regressions: dict[str, dict[Test, Regression]] = {}
        self._stale: dict[str, set[Test]] = defaultdict(set)
        self._changed: set[str] = set()
        self._blame = Blame(self.rank, self._explain)

    def resume(self) -> None:
        self._changed.update(
            each.subject["change"] for each in self.state.findings.open_findings(KIND)
        )

    def notice(self, arrival: Arrival) -> None:
        self.reconsider(arrival.failures)
        for name in {
            part.change_name for part in arrival.parts if fails_everything(self.state, part)
        }:
            for part in wiped_out(self.state, name):
                unattributed = self.state.blames.left_for(Rank.FLEET, part.failures)
                self._stale[name].update(failure.test for failure in unattributed)
        for part in arrival.parts:
            if regressions := self._regressions.get(part.change_name):
                tests = distinct(arrival.rows.test[arrival.rows.part == part.id]).tolist()
                ran = map(self.state.store.tests.__getitem__, tests)
                self._stale[part.change_name].update(regressions.keys() & ran)

    def reconsider(self, failures: list[Failure]) -> None:
        for failure in failures:
            name = failure.part.change_name
            again = len(self.state.indexes.in_change(name, failure.test)) > 1
            if again or failure.test in self._regressions.get(name, ()):
                self._stale[name].add(failure.test)

    def assess(self) -> None:
        if not self._stale:
            return
        stale, self._stale = self._stale, defaultdict(set)
        for name, tests in stale.items():
            trial = RegressionTest(self.state, name)
            for test in sorted(tests, key=lambda test: test.id):
                self._decide(name, test, trial.of(test))

    def publish(self, clock: float) -> None:
        changed, self._changed = self._changed, set()
        for name in sorted(changed):
            subject, regressions = {"change": name}, self._regressions.get(name, {})
            standing = [each for each in regressions.values() if not each.mended]
            if standing:
                times = [failure.time for each in standing for failure in each.failures]
                observation = Observation(min(times), max(times), len(times))
                describe = partial(self._describe, name, standing)
                self.state.lifecycle.report(KIND, subject, clock, observation, describe)
            elif regressions:
                self.state.lifecycle.close(KIND, subject, "recovered", clock)
            else:
                self.state.lifecycle.close(KIND, subject, "explained", clock)

    def forget(self, expired: Expired) -> None:
        for failure in expired.failures:
            if failure.test in self._regressions.get(failure.part.change_name, ()):
                self._stale[failure.part.change_name].add(failure.test)

    def _decide(self, name: str, test: Test, regression: Regression | None) -> None:
        blames, failures = self.state.blames, self.state.indexes.in_change(name, test)
        if regression:
            self._regressions.setdefault(name, {})[test] = regression
            blames.take(regression.failures, self._blame)
            blames.release(set(failures).difference(regression.failures), self.rank)
        elif self._regressions.get(name, {}).pop(test, None):
            blames.release(failures, self.rank)
            if not self._regressions[name]:
                del self._regressions[name]
        else:
            return
        self._changed.add(name)

    def _explain(self, failure: Failure) -> Verdict:
        name = failure.part.change_name
        regression = self._regressions[name][failure.test]
        hosts = len({each.part.host for each in regression.failures})
        flakes, trials = self.state.rates.counts(failure.test)
        return Verdict(
            "change",
            f"It failed {len(regression.failures):,} of {regression.results:,} times with change "
            f"{name}, on {count(hosts, 'host')}, and {flakes:,} of "
            f"{max(flakes, trials - regression.passes):,} times without it.",
            self.state.lifecycle.finding_id(KIND, {"change": name}, failure.time),
        )

    def _describe(self, name: str, regressions: list[Regression]) -> tuple[str, Json]:
        failures = [failure for each in regressions for failure in each.failures]
        counts = [self.state.rates.counts(each.failures[0].test) for each in regressions]
        flakes = sum(flakes for flakes, _ in counts)
        trials = sum(trials for _, trials in counts) - sum(each.passes for each in regressions)
        facts = evidence.about(failures) | evidence.about_tests(failures)
        facts |= {
            "results": sum(each.results for each in regressions),
            "commits": sorted({failure.part.commit for failure in failures} - {""}),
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
