"""`test_flaky`: it passes and fails on the same code, on healthy machines."""

from functools import partial

from whyred.events.finding import Finding, Json
from whyred.judge.attribution import Rank
from whyred.judge.concentration import share_of_runs
from whyred.judge.detectors.base import Detector
from whyred.judge.detectors.wakeups import Wakeups
from whyred.judge.findings import evidence
from whyred.judge.findings.evidence import count, percent
from whyred.judge.findings.fix_proof import fix_proof
from whyred.judge.findings.lifecycle import Observation
from whyred.judge.history.rates import NOISE
from whyred.judge.state import JudgeState
from whyred.judge.stats import binomial_surprise, wilson_interval
from whyred.judge.unattributed import is_abnormal
from whyred.store.entities import Failure, Test
from whyred.store.expiry import Expired
from whyred.store.results import Arrival

KIND = "test_flaky"
_FLAKES_NEEDED = 3
# A mainline failure between passes on other code may be a break that was mended at once.
_UNPROVEN_WEIGHT = 0.75
_UNPROVEN = "It was never seen to pass on a commit that it failed, so these may be short breaks."
_READ = 40
_LOOKS = 4
# Every finding is kept exact while few are open. With more, each is revised less often.
_KEPT_EXACT = 20
_FAILURES_AFTER_RESTART = 20_000


class TestFlaky(Detector):
    __test__ = False  # not for pytest to collect
    name = KIND
    kinds = (KIND,)

    def __init__(self, state: JudgeState) -> None:
        super().__init__(state)
        self._wakeups = Wakeups(state)
        self._open: dict[Test, Finding] = {}
        self._flaked: set[Test] = set()
        self._refused: dict[Test, int] = {}  # its unattributed failures when it last fell short
        self._looks: dict[Test, int] = {}
        self._crowd = 0

    def resume(self) -> None:
        """Look only at tests that failed lately. Others are judged when they next fail."""
        self._flaked = {each.test for each in self.state.store.failures[-_FAILURES_AFTER_RESTART:]}
        for finding in self.state.findings.open_findings(KIND):
            if test := self.state.lifecycle.test_of(finding.subject):
                self._open[test] = finding
                self._flaked.add(test)

    def notice(self, arrival: Arrival) -> None:
        self._wakeups.notice(arrival)
        self.reconsider(arrival.failures)

    def reconsider(self, failures: list[Failure]) -> None:
        self._flaked.update(failure.test for failure in failures)

    def publish(self, clock: float) -> None:
        flaked, self._flaked = self._flaked, set()
        self._crowd = (len(self._open) + len(self._refused)) // _KEPT_EXACT
        for test in flaked:
            unattributed, trials = self.state.rates.counts(test)
            finding = self._finding(test)
            known = finding.memo["size"] if finding else self._refused.get(test, 0)
            if (
                abs(unattributed - known) > self._tolerance * min(unattributed, known)
                or not self._crowd
            ):
                if finding or unattributed >= _FLAKES_NEEDED:
                    self._wakeups.now(test)
            elif finding:
                self._wakeups.after(test, self._needed(unattributed, trials))
        for test in self._wakeups.take():
            unattributed_failures = self.state.blames.left_for(Rank.NOBODY, test.failures)
            flakes = [failure for failure in unattributed_failures if failure.outcome != "crash"]
            if self._finding(test) or self._is_flaky(test, flakes):
                self._refused.pop(test, None)
                self._follow(test, flakes, clock)
            else:
                self._await_proof(test, len(unattributed_failures))

    def forget(self, expired: Expired) -> None:
        self._wakeups.forget(expired)
        self._flaked.difference_update(expired.tests)
        for failure in expired.failures:
            self._refused.pop(failure.test, None)
            self._looks.pop(failure.test, None)
        self._open = {test: each for test, each in self._open.items() if each.closed is None}

    def _finding(self, test: Test) -> Finding | None:
        finding = self._open.get(test)
        return finding if finding and finding.closed is None else None

    def _needed(self, flakes: int, trials: int) -> int:
        """The clean results that would be too many for a test as flaky as this."""
        return int(self.state.proof / max(wilson_interval(flakes, trials)[0], NOISE))

    @property
    def _tolerance(self) -> float:
        return min(0.01 * (1 + self._crowd), 0.5)

    def _await_proof(self, test: Test, unattributed: int) -> None:
        """Look at the test again a few times, since the pass that proves it may yet arrive."""
        looks = self._looks.pop(test, 0) if self._refused.get(test) == unattributed else 0
        self._refused[test] = unattributed
        if looks < (1 if self._crowd else _LOOKS):
            self._looks[test] = looks + 1
            self._wakeups.after(test, 2**looks + min(self._crowd, 2**_LOOKS))

    def _follow(self, test: Test, flakes: list[Failure], clock: float) -> None:
        state = self.state
        if len(flakes) < 2:
            attributed = len(flakes) < len(test.failures)
            state.lifecycle.close(
                KIND, test.subject, "explained" if attributed else "recovered", clock
            )
            return
        last = max(flake.time for flake in flakes)
        rows = state.indexes.rows_since(test, last)
        clean = int((rows.passed & (rows.time > last)).sum())
        trials = state.rates.counts(test)[1]
        needed = self._needed(len(flakes), trials - clean)
        if clean >= needed:
            state.lifecycle.close(KIND, test.subject, "recovered", clock)
            return
        observation = Observation(min(flake.time for flake in flakes), last, len(flakes))
        describe = partial(self._describe, test, flakes, trials)
        if len(flakes) >= _FLAKES_NEEDED:
            state.lifecycle.report(
                KIND, test.subject, clock, observation, describe, self._tolerance
            )
        if finding := state.findings.current(KIND, test.subject):
            self._open[test] = finding
            proof = fix_proof(len(flakes), trials - clean, clean)
            if finding.evidence.get("fix_proof") != proof:
                finding.evidence["fix_proof"] = proof
                state.findings.revised(finding)
            self._wakeups.after(test, min(needed - clean, 1 + clean // 50 + self._crowd))

    def _is_flaky(self, test: Test, flakes: list[Failure]) -> bool:
        state = self.state
        ended = [each.memo["last"] for each in state.findings.episodes(KIND, test.subject)[-1:]]
        recent = [flake for flake in flakes[-_READ:] if flake.time > max(ended, default=0)]
        recent = [flake for flake in recent if not is_abnormal(state, flake)]
        if len(recent) < _FLAKES_NEEDED:
            return False
        if binomial_surprise(len(flakes), state.rates.counts(test)[1], NOISE) < state.proof:
            return False
        return self._has_flaked_often(test, recent) and not self._is_one_hosts(test, recent)

    def _has_flaked_often(self, test: Test, flakes: list[Failure]) -> bool:
        """Return whether it flaked on enough separate occasions.

        A failure in a change counts only if the same code also passed.
        """
        weights: dict[object, float] = {}
        mainline = [flake for flake in flakes if flake.part.mainline]
        if len(mainline) > 1:
            rows = self.state.store.rows_of_test(test, _READ)
            passed = rows.time[rows.passed].max(initial=0)
            parts = (flake.part for flake in mainline if flake.time < passed)
            weights = {part.commit or part.run: _UNPROVEN_WEIGHT for part in parts}
        for flake in flakes:
            if sum(weights.values()) >= _FLAKES_NEEDED:
                break
            if self.state.passed_on_same_code(flake):
                weights.pop(flake.part.commit, None)
                weights[flake.part.change_name or flake.part.run] = 1
        return sum(weights.values()) >= _FLAKES_NEEDED

    def _is_one_hosts(self, test: Test, flakes: list[Failure]) -> bool:
        """Whether it fails on one host only, though others run it."""
        hosts = {flake.part.host for flake in flakes}
        return len(hosts) == 1 and share_of_runs(self.state, test, flakes[0].part.host) < 0.9

    def _describe(self, test: Test, flakes: list[Failure], trials: int) -> tuple[str, Json]:
        rate, (low, high) = len(flakes) / trials, wilson_interval(len(flakes), trials)
        proven = any(map(self.state.passed_on_same_code, flakes[-_READ // 2 :]))
        facts: Json = evidence.about(flakes) | {
            "results": trials,
            "rate": round(rate, 5),
            "interval": [round(low, 5), round(high, 5)],
            "proven": proven,
            "caveat": None if proven else _UNPROVEN,
        }
        summary = (
            f"{evidence.label(test)} fails {percent(rate)} of the time "
            f"({percent(low)} to {percent(high)}): {len(flakes):,} of {trials:,} results on "
            f"{count(facts['host_count'], 'host')}, with no host, change or outage to blame."
        )
        return summary, facts
