"""The judge of one project: it reads the stored results, and writes findings."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import methodcaller
from typing import TypeVarTuple

from whyred.control.records import Correction
from whyred.events.finding import Verdict
from whyred.judge.attribution.corrections import Corrections
from whyred.judge.attribution.failure_causes import attribute
from whyred.judge.attribution.reasons import verdict_on
from whyred.judge.attribution.untrusted import explain_untrusted
from whyred.judge.attribution.waits import origin_of, verdict_on_wait
from whyred.judge.detectors.host import probations_of
from whyred.judge.detectors.probation import Probation
from whyred.judge.errors import EXPIRY, EXPLANATION, HEALTH, SHARED, JudgeErrors
from whyred.judge.findings.registry import REPORTERS
from whyred.judge.findings.renamed import move_findings
from whyred.judge.findings.reporter import Reporter
from whyred.judge.findings.store import FindingStore
from whyred.judge.health import Health, HealthSurvey
from whyred.judge.history.renames import Renames
from whyred.judge.policy import name_cause
from whyred.judge.state import JudgeState
from whyred.settings import Settings
from whyred.slices import pause
from whyred.store.entities import Failure
from whyred.store.expiry import NOTHING_EXPIRED, Expired
from whyred.store.results import Arrival, ResultStore
from whyred.store.rows import NO_ROWS

_NO_VERDICT = Verdict("unknown", "The judge has an internal error, so it cannot say.")

Arguments = TypeVarTuple("Arguments")


class Judge:
    """No method raises: an exception is recorded in `errors`.

    A reporter that raised is left out from then on. After an error in what the reporters share,
    all of them are. Only a new judge brings them back. A new judge of a store that is not empty
    starts with `resume`.
    """

    def __init__(
        self,
        store: ResultStore,
        findings: FindingStore,
        settings: Settings,
        errors: JudgeErrors,
        corrections: Sequence[Correction] = (),
    ) -> None:
        self._corrections = Corrections(corrections, store)
        self._state = JudgeState(store, findings, settings, self._corrections.known_errors())
        self._reporters = [reporter(self._state) for reporter in REPORTERS]
        self._health = HealthSurvey(self._state)
        self._errors = errors
        self._arrived = False
        self.health: list[Health] = []
        """The observed and expected failures of each host and card, over the last day."""

    @property
    def renames(self) -> Renames:
        return self._state.renames

    def notice(self, arrival: Arrival) -> None:
        """Take note of what the store just gained."""
        state, has_news = self._state, arrival.parts or arrival.resets or arrival.new_tests
        if not (has_news or arrival.ended):
            return
        self._run_shared(state.notice, arrival)
        if state.is_renamed:
            self._run_shared(move_findings, state)
            self._run_reporters(lambda each: each.forget(NOTHING_EXPIRED))
        if state.refiled:
            self._run_reporters(lambda each: each.reconsider(state.refiled))
            arrival = replace(arrival, failures=[*state.refiled, *arrival.failures])
        if has_news or state.is_renamed:
            self._tell_reporters(arrival)

    def resume(self, unjudged: int) -> None:
        """Read the whole store, and take up the findings that an earlier judge left.

        So many of the newest rows are judged as if they had just arrived.
        """
        store, state = self._state.store, self._state
        self._run_shared(state.derive_again)
        self._run_shared(move_findings, state)
        self._run_shared(state.count, names := Arrival(NO_ROWS, [], list(store.tests)))
        self._tell_reporters(names)
        for arrival in store.as_arrivals(0, store.table.end - unjudged):
            self._run_shared(state.count, arrival)
            self._run_reporters(methodcaller("recall", arrival))
        for arrival in store.as_arrivals(store.table.end - unjudged, store.table.end):
            self._run_shared(state.count, arrival)
            self._tell_reporters(arrival)
        self._run_shared(self._watch_open_findings)
        self._run_reporters(lambda each: each.resume())

    def review(self, clock: float) -> None:
        """Judge the subjects that changed, and close what has recovered or lapsed."""
        self._run_shared(self._review, clock)

    def forget(self, expired: Expired) -> None:
        """Drop what was derived from entities that left the store."""
        self._run_shared(self._state.forget, expired)
        self._run_shared(move_findings, self._state)
        self._run_reporters(lambda each: each.forget(expired))

    def discard(self) -> None:
        """Free its memory now, as another judge is about to take its place."""
        self._state.trials.discard()

    def explain(self, failure: Failure) -> Verdict:
        """Return why it failed, as known now."""
        pause()
        if self._stopped:
            return _NO_VERDICT
        try:
            origin = origin_of(self._state, failure)
            if origin and not self._corrections.stated(failure):
                return verdict_on_wait(self._state, failure, origin, self._as_corrected(origin))
            return self._as_corrected(failure)
        except Exception as error:
            self._errors.record(EXPLANATION, error)
            return _NO_VERDICT

    def waited_for(self, failure: Failure) -> Failure | None:
        """Return the failure of another rank that this one only waited for, if any."""
        try:
            return None if self._stopped else origin_of(self._state, failure)
        except Exception as error:
            self._errors.record(EXPLANATION, error)
            return None

    def probations(self, host: str) -> list[Probation]:
        """Return those of a host and its cards, over or not."""
        pause()
        try:
            return [] if self._stopped else probations_of(self._state, host)
        except Exception as error:
            self._errors.record(EXPLANATION, error)
            return []

    def survey(self, clock: float) -> None:
        """Bring `health` up to date."""
        try:
            self.health = [] if self._stopped else self._health.at(clock)
        except Exception as error:
            self.health = []
            self._errors.record(HEALTH, error)

    @property
    def _stopped(self) -> bool:
        return SHARED in self._errors.current or EXPIRY in self._errors.current

    def _as_corrected(self, failure: Failure) -> Verdict:
        stated = self._corrections.stated(failure)
        return stated or self._corrections.revised(failure, self._explain_own(failure))

    def _explain_own(self, failure: Failure) -> Verdict:
        if not failure.part.run.is_trusted:
            return explain_untrusted(self._state, failure)
        if explain := self._state.claims.poisoned.get(failure):
            return explain(failure)
        found = attribute(self._state, failure)
        return verdict_on(self._state, found, name_cause(found.probabilities))

    def _tell_reporters(self, arrival: Arrival) -> None:
        self._arrived = True
        if (trials := self._state.trials).waits:
            arrival = replace(arrival, failures=list(filter(trials.is_own, arrival.failures)))
        self._run_reporters(lambda each: each.notice(arrival))

    def _watch_open_findings(self) -> None:
        for kind in (kind for reporter in self._reporters for kind in reporter.kinds):
            for finding in self._state.findings.open_findings(kind):
                self._state.lifecycle.watch(finding)

    def _review(self, clock: float) -> None:
        self._run_reporters(lambda each: each.assess())
        self._run_reporters(lambda each: each.publish(clock))
        self._state.lifecycle.sweep(clock, arrived=self._arrived)
        self._arrived = False

    def _run_shared(self, step: Callable[[*Arguments], None], *arguments: *Arguments) -> None:
        if not self._stopped:
            try:
                step(*arguments)
            except Exception as error:
                self._errors.record(SHARED, error)

    def _run_reporters(self, step: Callable[[Reporter], None]) -> None:
        for reporter in () if self._stopped else self._reporters:
            pause()
            if reporter.name not in self._errors.current:
                try:
                    step(reporter)
                except Exception as error:
                    self._errors.record(reporter.name, error)
