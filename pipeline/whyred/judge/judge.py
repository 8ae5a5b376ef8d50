"""The judge of one project: it reads the ledger and writes findings in the book."""

from whyred.events.finding import Verdict
from whyred.judge.detectors.registry import DETECTORS
from whyred.judge.findings.store import Book
from whyred.judge.health import Health, HealthSurvey
from whyred.judge.state import Case
from whyred.judge.unattributed import explain_loose
from whyred.settings import Settings
from whyred.store.entities import Failure
from whyred.store.expiry import Expired
from whyred.store.results import Arrival, Ledger

# One detector's claims can change another's. What is unsettled then waits for the next review.
_ROUNDS = 4


class Judge:
    """After a restart the whole ledger comes again through `notice`; then comes `resume`."""

    def __init__(self, ledger: Ledger, book: Book, settings: Settings) -> None:
        self._case = Case(ledger, book, settings)
        self._detectors = [detector(self._case) for detector in DETECTORS]
        self._health = HealthSurvey(self._case)
        self._arrived = False

    def notice(self, arrival: Arrival) -> None:
        """Take note of what the ledger just gained."""
        if not arrival.legs and not arrival.resets:
            return
        self._arrived = True
        self._case.notice(arrival)
        for detector in self._detectors:
            detector.notice(arrival)

    def resume(self) -> None:
        """Take up the findings that the book holds from before a restart."""
        for detector in self._detectors:
            detector.resume()
            for kind in detector.kinds:
                for finding in self._case.book.open_findings(kind):
                    self._case.docket.watch(finding)

    def review(self, clock: float) -> None:
        """Judge the subjects that changed, and close what has recovered or lapsed."""
        self._settle()
        for detector in self._detectors:
            detector.publish(clock)
        self._case.docket.sweep(clock, arrived=self._arrived)
        self._arrived = False

    def explain(self, failure: Failure) -> Verdict:
        """Why it failed, as known now."""
        if claim := self._case.claims.get(failure):
            return claim.explain(failure)
        return explain_loose(self._case, failure)

    def forget(self, expired: Expired) -> None:
        """Drop what was derived from entries that left the ledger."""
        self._case.forget(expired)
        for detector in self._detectors:
            detector.forget(expired)

    def health(self, clock: float) -> list[Health]:
        """Observed against expected failures of each host and card, over the last day."""
        return self._health.at(clock)

    def _settle(self) -> None:
        self._case.rates.refit()
        for _ in range(_ROUNDS):
            moved = False
            for detector in self._detectors:
                detector.assess()
                moved |= self._tell_of_moves()
            if not moved:
                return

    def _tell_of_moves(self) -> bool:
        claims = self._case.claims
        if not claims.moved:
            return False
        moves, claims.moved = claims.moved, []
        for detector in self._detectors:
            if failures := [failure for failure, rank in moves if rank < detector.rank]:
                detector.reconsider(failures)
        return True
