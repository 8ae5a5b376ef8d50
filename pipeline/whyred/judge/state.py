"""What all detectors of one project share."""

import math

from whyred.judge.attribution import Claims
from whyred.judge.findings.lifecycle import Docket
from whyred.judge.findings.store import Book
from whyred.judge.history.indexes import Record
from whyred.judge.history.lineage import Lineage
from whyred.judge.history.pace import Pace
from whyred.judge.history.rates import Rates
from whyred.judge.history.timeline import Timeline
from whyred.judge.stats import even_sample
from whyred.settings import Settings
from whyred.store.entities import Failure, Leg
from whyred.store.expiry import Expired
from whyred.store.results import Arrival, Ledger


class Case:
    """`proof` is the evidence that opens a finding, as the natural log of the odds."""

    def __init__(self, ledger: Ledger, book: Book, settings: Settings) -> None:
        self.ledger, self.book, self.settings = ledger, book, settings
        self.proof = math.log(settings.judge.odds)
        self.claims = Claims()
        self.record = Record(ledger)
        self.lineage = Lineage(ledger)
        self.timeline = Timeline()
        self.pace = Pace(ledger, settings.judge.slowdown)
        self.rates = Rates(ledger, self.record, self.claims)
        self.docket = Docket(book, ledger, self.record, settings.judge)
        self.in_outage: set[Leg] = set()
        self.red: dict[Leg, float] = {}
        """Legs that failed more than their tests usually do, each with its log likelihood ratio."""

    def notice(self, arrival: Arrival) -> None:
        self.record.notice(arrival)
        self.lineage.notice(arrival.legs, self.record.new_legs)
        self.timeline.notice(arrival.legs)
        self.pace.notice(arrival.rows)

    def forget(self, expired: Expired) -> None:
        self.claims.forget(expired.failures)
        self.record.forget(expired)
        self.lineage.forget(expired)
        self.timeline.forget(expired)
        self.pace.forget(expired)
        self.rates.refit(force=True)
        self.in_outage.difference_update(expired.legs)
        for leg in expired.legs:
            self.red.pop(leg, None)

    def is_mass(self, failed: int, leg: Leg) -> bool:
        """Whether so many failed tests are clearly over `mass_failure` of the leg's."""
        least = self.settings.judge.mass_failure * self.record.trials(leg)
        return failed >= 3 and failed - 1.5 * math.sqrt(failed) >= least

    def accident(self, leg: Leg) -> float:
        """The chance that a leg fails for a reason of its own, whatever its host or its tests."""
        return self.settings.judge.mishaps if leg.mainline else self.settings.judge.bad_changes

    def passed_on_same_code(self, failure: Failure) -> bool:
        """On a retry, or in another run of the commit on the same platform."""
        return self.record.passed_on_retry(failure) or self.record.passed_on_commit(failure)

    def code_is_cleared(self, failures: list[Failure]) -> bool:
        """Whether a fair part of one leg's failures passed on the same code."""
        sample = even_sample(failures, 32)
        if 5 * sum(map(self.record.passed_on_retry, sample)) > len(sample):
            return True
        sample = even_sample(sample, 4)
        return 2 * sum(map(self.passed_on_same_code, sample)) > len(sample)
