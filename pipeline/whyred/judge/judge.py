"""The judge of one project: it reads the stored results, and writes findings."""

from collections.abc import Callable
from functools import partial
from typing import TypeVarTuple

from whyred.events.finding import Verdict
from whyred.judge.detectors.base import Detector
from whyred.judge.detectors.registry import DETECTORS
from whyred.judge.errors import EXPIRY, EXPLANATION, HEALTH, SHARED, JudgeErrors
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
_NO_VERDICT = Verdict("unknown", "The judge has an internal error, so it cannot say.")

Arguments = TypeVarTuple("Arguments")


class Judge:
    """No method raises: an exception is recorded in `errors`.

    A detector that raised is left out from then on. After an error in what the detectors share,
    all of them are. Only a new judge brings them back. Give it the whole store through `notice`,
    and then call `resume`.
    """

    def __init__(
        self, store: ResultStore, findings: FindingStore, settings: Settings, errors: JudgeErrors
    ) -> None:
        self._state = JudgeState(store, findings, settings)
        self._detectors = [detector(self._state) for detector in DETECTORS]
        self._health = HealthSurvey(self._state)
        self._errors = errors
        self._arrived = False

    def notice(self, arrival: Arrival) -> None:
        """Take note of what the store just gained."""
        if arrival.parts or arrival.resets or arrival.new_tests:
            self._arrived = True
            self._run_shared(self._state.notice, arrival)
            self._run_detectors(lambda each: each.notice(arrival))

    def resume(self) -> None:
        """Take up the findings that an earlier judge left."""
        self._run_shared(self._watch_open_findings)
        self._run_detectors(lambda each: each.resume())

    def review(self, clock: float) -> None:
        """Judge the subjects that changed, and close what has recovered or lapsed."""
        self._run_shared(self._review, clock)

    def forget(self, expired: Expired) -> None:
        """Drop what was derived from entities that left the store."""
        self._run_shared(self._state.forget, expired)
        self._run_detectors(lambda each: each.forget(expired))

    def explain(self, failure: Failure) -> Verdict:
        """Return why it failed, as known now."""
        if self._stopped:
            return _NO_VERDICT
        try:
            if blame := self._state.blames.get(failure):
                return blame.explain(failure)
            return explain_unattributed(self._state, failure)
        except Exception as error:
            self._errors.record(EXPLANATION, error)
            return _NO_VERDICT

    def health(self, clock: float) -> list[Health]:
        """Return the observed and expected failures of each host and card, over the last day."""
        try:
            return [] if self._stopped else self._health.at(clock)
        except Exception as error:
            self._errors.record(HEALTH, error)
            return []

    @property
    def _stopped(self) -> bool:
        return SHARED in self._errors.current or EXPIRY in self._errors.current

    def _watch_open_findings(self) -> None:
        for kind in (kind for detector in self._detectors for kind in detector.kinds):
            for finding in self._state.findings.open_findings(kind):
                self._state.lifecycle.watch(finding)

    def _review(self, clock: float) -> None:
        self._state.rates.refit()
        for _ in range(_ROUNDS):
            moved = False
            for detector in self._detectors:
                self._run_detector(detector, lambda each: each.assess())
                moved |= self._tell_of_moves()
            if not moved:
                break
        self._run_detectors(lambda each: each.publish(clock))
        self._state.lifecycle.sweep(clock, arrived=self._arrived)
        self._arrived = False

    def _tell_of_moves(self) -> bool:
        """Tell the detectors which failures changed hands, and return whether any did."""
        blames = self._state.blames
        if not blames.moved:
            return False
        moves, blames.moved = blames.moved, []
        for detector in self._detectors:
            if failures := [failure for failure, rank in moves if rank < detector.rank]:
                self._run_detector(detector, partial(type(detector).reconsider, failures=failures))
        return True

    def _run_shared(self, step: Callable[[*Arguments], None], *arguments: *Arguments) -> None:
        if not self._stopped:
            try:
                step(*arguments)
            except Exception as error:
                self._errors.record(SHARED, error)

    def _run_detectors(self, step: Callable[[Detector], None]) -> None:
        for detector in () if self._stopped else self._detectors:
            self._run_detector(detector, step)

    def _run_detector(self, detector: Detector, step: Callable[[Detector], None]) -> None:
        if detector.name not in self._errors.current:
            try:
                step(detector)
            except Exception as error:
                self._errors.record(detector.name, error)
