"""`test_crashing`: it kills its worker."""

from functools import partial

from whyred.events.finding import Json
from whyred.judge.attribution import Rank
from whyred.judge.detectors.base import Detector
from whyred.judge.detectors.wakeups import Wakeups
from whyred.judge.findings import evidence
from whyred.judge.findings.evidence import count
from whyred.judge.findings.lifecycle import Observation
from whyred.judge.state import JudgeState
from whyred.store.entities import Failure, Test
from whyred.store.expiry import Expired
from whyred.store.results import Arrival

KIND = "test_crashing"
# A crash that one of these answers for is not the test's doing.
_EXCUSES = (Rank.CHANGE, Rank.FLEET, Rank.MACHINE, Rank.MASS_FAILURE, Rank.CASCADE)
_CLEAN_RECORD = 10  # results


class TestCrashing(Detector):
    """A finding takes crashes on two occasions, or one on mainline in a test with few results."""

    __test__ = False  # not for pytest to collect
    name = KIND
    kinds = (KIND,)

    def __init__(self, state: JudgeState) -> None:
        super().__init__(state)
        self._crashes: dict[Test, list[Failure]] = {}
        self._wakeups = Wakeups(state)

    def notice(self, arrival: Arrival) -> None:
        self._wakeups.notice(arrival)
        for failure in arrival.failures:
            if failure.outcome == "crash":
                self._crashes.setdefault(failure.test, []).append(failure)
                self._wakeups.now(failure.test)

    def reconsider(self, failures: list[Failure]) -> None:
        for failure in failures:
            if failure.outcome == "crash":
                self._wakeups.now(failure.test)

    def publish(self, clock: float) -> None:
        for test in self._wakeups.take():
            self._judge(test, clock)

    def forget(self, expired: Expired) -> None:
        self._wakeups.forget(expired)
        for test in {failure.test for failure in expired.failures} & self._crashes.keys():
            if kept := [each for each in self._crashes.pop(test) if each.time >= expired.horizon]:
                self._crashes[test] = kept

    def _judge(self, test: Test, clock: float) -> None:
        state = self.state
        crashes = [f for f in self._crashes.get(test, []) if state.blames.rank(f) not in _EXCUSES]
        trials = int(state.indexes.test_trials[test.id])
        occasions = len({crash.part.change_name or crash.part.run for crash in crashes})
        unblemished = trials >= _CLEAN_RECORD or not all(crash.part.mainline for crash in crashes)
        if occasions < (2 if unblemished else 1):
            if len(crashes) < len(self._crashes.get(test, [])):
                state.lifecycle.close(KIND, test.subject, "explained", clock)
            if not state.findings.current(KIND, test.subject):
                return
        times = [crash.time for crash in crashes] or [0.0]
        rows = state.indexes.rows_since(test, min(times))
        tried = rows.time[(rows.passed | rows.failed) & (rows.time >= min(times))]
        clean = int((tried > max(times)).sum())
        rate = max(len(crashes) - 1, 1) / max(len(tried) - clean - 1, 1)
        needed = int(state.proof / rate)
        if clean >= needed:
            state.lifecycle.close(KIND, test.subject, "recovered", clock)
            return
        self._wakeups.after(test, needed - clean)
        if crashes:
            observation = Observation(min(times), max(times), len(crashes))
            describe = partial(_describe, test, crashes, len(tried))
            state.lifecycle.report(KIND, test.subject, clock, observation, describe)


def _describe(test: Test, crashes: list[Failure], results: int) -> tuple[str, Json]:
    facts: Json = evidence.about(crashes) | {"results": results, "caveat": None}
    if len(crashes) == 1:
        facts["caveat"] = "It has crashed only once, which may not have been its own fault."
    summary = (
        f"{evidence.label(test)} killed its worker {len(crashes):,} of {results:,} times, "
        f"in {count(facts['run_count'], 'run')} on {count(facts['host_count'], 'host')}."
    )
    return summary, facts
