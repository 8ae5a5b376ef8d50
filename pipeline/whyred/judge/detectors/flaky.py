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
from whyred.judge.findings.lifecycle import Sighting
from whyred.judge.history.rates import NOISE
from whyred.judge.state import Case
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
    kinds = (KIND,)

    def __init__(self, case: Case) -> None:
        super().__init__(case)
        self._wakeups = Wakeups(case)
        self._open: dict[Test, Finding] = {}
        self._flaked: set[Test] = set()
        self._refused: dict[Test, int] = {}  # its loose failures when it was last found wanting
        self._looks: dict[Test, int] = {}
        self._crowd = 0

    def resume(self) -> None:
        """Tests that failed only longer ago were judged then, and are again when they next fail."""
        self._flaked = {each.test for each in self.case.ledger.failures[-_FAILURES_AFTER_RESTART:]}
        for finding in self.case.book.open_findings(KIND):
            if test := self.case.docket.test_of(finding.subject):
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
            loose, trials = self.case.rates.counts(test)
            finding = self._finding(test)
            known = finding.memo["size"] if finding else self._refused.get(test, 0)
            if abs(loose - known) > self._tolerance * min(loose, known) or not self._crowd:
                if finding or loose >= _FLAKES_NEEDED:
                    self._wakeups.now(test)
            elif finding:
                self._wakeups.after(test, self._needed(loose, trials))
        for test in self._wakeups.take():
            loose_failures = self.case.claims.left_for(Rank.NOBODY, test.failures)
            flakes = [failure for failure in loose_failures if failure.outcome != "crash"]
            if self._finding(test) or self._is_flaky(test, flakes):
                self._refused.pop(test, None)
                self._follow(test, flakes, clock)
            else:
                self._await_proof(test, len(loose_failures))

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
        return int(self.case.proof / max(wilson_interval(flakes, trials)[0], NOISE))

    @property
    def _tolerance(self) -> float:
        return min(0.01 * (1 + self._crowd), 0.5)

    def _await_proof(self, test: Test, loose: int) -> None:
        """The pass that proves it may be on its way, so look again a few times."""
        looks = self._looks.pop(test, 0) if self._refused.get(test) == loose else 0
        self._refused[test] = loose
        if looks < (1 if self._crowd else _LOOKS):
            self._looks[test] = looks + 1
            self._wakeups.after(test, 2**looks + min(self._crowd, 2**_LOOKS))

    def _follow(self, test: Test, flakes: list[Failure], clock: float) -> None:
        case = self.case
        if len(flakes) < 2:
            claimed = len(flakes) < len(test.failures)
            case.docket.close(KIND, test.subject, "explained" if claimed else "recovered", clock)
            return
        last = max(flake.time for flake in flakes)
        rows = case.record.rows_since(test, last)
        clean = int((rows.passed & (rows.time > last)).sum())
        trials = case.rates.counts(test)[1]
        needed = self._needed(len(flakes), trials - clean)
        if clean >= needed:
            case.docket.close(KIND, test.subject, "recovered", clock)
            return
        sighting = Sighting(min(flake.time for flake in flakes), last, len(flakes))
        describe = partial(self._describe, test, flakes, trials)
        if len(flakes) >= _FLAKES_NEEDED:
            case.docket.report(KIND, test.subject, clock, sighting, describe, self._tolerance)
        if finding := case.book.current(KIND, test.subject):
            self._open[test] = finding
            proof = fix_proof(len(flakes), trials - clean, clean)
            if finding.evidence.get("fix_proof") != proof:
                finding.evidence["fix_proof"] = proof
                case.book.revised(finding)
            self._wakeups.after(test, min(needed - clean, 1 + clean // 50 + self._crowd))

    def _is_flaky(self, test: Test, flakes: list[Failure]) -> bool:
        case = self.case
        ended = [each.memo["last"] for each in case.book.episodes(KIND, test.subject)[-1:]]
        recent = [flake for flake in flakes[-_READ:] if flake.time > max(ended, default=0)]
        recent = [flake for flake in recent if not is_abnormal(case, flake)]
        if len(recent) < _FLAKES_NEEDED:
            return False
        if binomial_surprise(len(flakes), case.rates.counts(test)[1], NOISE) < case.proof:
            return False
        return self._has_flaked_often(test, recent) and not self._is_one_hosts(test, recent)

    def _has_flaked_often(self, test: Test, flakes: list[Failure]) -> bool:
        """On separate occasions. One in a change counts only if the same code also passed."""
        weights: dict[object, float] = {}
        mainline = [flake for flake in flakes if flake.leg.mainline]
        if len(mainline) > 1:
            rows = self.case.ledger.rows_of_test(test, _READ)
            passed = rows.time[rows.passed].max(initial=0)
            legs = (flake.leg for flake in mainline if flake.time < passed)
            weights = {leg.commit or leg.run: _UNPROVEN_WEIGHT for leg in legs}
        for flake in flakes:
            if sum(weights.values()) >= _FLAKES_NEEDED:
                break
            if self.case.passed_on_same_code(flake):
                weights.pop(flake.leg.commit, None)
                weights[flake.leg.change_name or flake.leg.run] = 1
        return sum(weights.values()) >= _FLAKES_NEEDED

    def _is_one_hosts(self, test: Test, flakes: list[Failure]) -> bool:
        """Whether it fails on one host only, though others run it."""
        hosts = {flake.leg.host for flake in flakes}
        return len(hosts) == 1 and share_of_runs(self.case, test, flakes[0].leg.host) < 0.9

    def _describe(self, test: Test, flakes: list[Failure], trials: int) -> tuple[str, Json]:
        rate, (low, high) = len(flakes) / trials, wilson_interval(len(flakes), trials)
        proven = any(map(self.case.passed_on_same_code, flakes[-_READ // 2 :]))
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
