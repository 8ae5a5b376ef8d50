"""The judge of one project: it reads the store and writes findings in the findings."""

from whyred.events.finding import Verdict
from whyred.judge.detectors.registry import DETECTORS
from whyred.judge.findings.store import FindingStore
from whyred.judge.health import Health, HealthSurvey
from whyred.judge.state import JudgeState
from whyred.judge.unattributed import explain_unattributed
from whyred.settings import Settings
from whyred.store.entities import Failure
from whyred.store.expiry import Expired
from whyred.store.results import Arrival, ResultStore

# One detector's blames can change another's. What is unsettled then waits for the next review.
_ROUNDS = 4


class Judge:
    """After a restart the whole store comes again through `notice`; then comes `resume`."""

    def __init__(self, store: ResultStore, findings: FindingStore, settings: Settings) -> None:
        self._state = JudgeState(store, findings, settings)
        self._detectors = [detector(self._state) for detector in DETECTORS]
        self._health = HealthSurvey(self._state)
        self._arrived = False

    def notice(self, arrival: Arrival) -> None:
        """Take note of what the store just gained."""
        if not arrival.parts and not arrival.resets:
            return
        self._arrived = True
        self._state.notice(arrival)
        for detector in self._detectors:
            detector.notice(arrival)

    def resume(self) -> None:
        """Take up the findings that the findings holds from before a restart."""
        for detector in self._detectors:
            detector.resume()
            for kind in detector.kinds:
                for finding in self._state.findings.open_findings(kind):
                    self._state.lifecycle.watch(finding)

    def review(self, clock: float) -> None:
        """Judge the subjects that changed, and close what has recovered or lapsed."""
        self._settle()
        for detector in self._detectors:
            detector.publish(clock)
        self._state.lifecycle.sweep(clock, arrived=self._arrived)
        self._arrived = False

    def explain(self, failure: Failure) -> Verdict:
        """Why it failed, as known now."""
        if blame := self._state.blames.get(failure):
            return blame.explain(failure)
        return explain_unattributed(self._state, failure)

    def forget(self, expired: Expired) -> None:
        """Drop what was derived from entries that left the store."""
        self._state.forget(expired)
        for detector in self._detectors:
            detector.forget(expired)

    def health(self, clock: float) -> list[Health]:
        """Observed against expected failures of each host and card, over the last day."""
        return self._health.at(clock)

    def _settle(self) -> None:
        self._state.rates.refit()
        for _ in range(_ROUNDS):
            moved = False
            for detector in self._detectors:
                detector.assess()
                moved |= self._tell_of_moves()
            if not moved:
                return

    def _tell_of_moves(self) -> bool:
        blames = self._state.blames
        if not blames.moved:
            return False
        moves, blames.moved = blames.moved, []
        for detector in self._detectors:
            if failures := [failure for failure, rank in moves if rank < detector.rank]:
                detector.reconsider(failures)
        return True
