"""What all detectors of one project share."""

import math

from whyred.judge.attribution import Blames
from whyred.judge.findings.lifecycle import Lifecycle
from whyred.judge.findings.store import FindingStore
from whyred.judge.history.indexes import Indexes
from whyred.judge.history.lineage import Lineage
from whyred.judge.history.pace import Pace
from whyred.judge.history.rates import Rates
from whyred.judge.history.timeline import Timeline
from whyred.judge.stats import even_sample
from whyred.settings import Settings
from whyred.store.entities import Failure, RunPart
from whyred.store.expiry import Expired
from whyred.store.results import Arrival, ResultStore


class JudgeState:
    """The store, the findings, the blames and the estimates that the detectors read.

    `proof` is the evidence that opens a finding, as the natural log of the odds.
    """

    def __init__(self, store: ResultStore, findings: FindingStore, settings: Settings) -> None:
        self.store, self.findings, self.settings = store, findings, settings
        self.proof = math.log(settings.judge.odds)
        self.blames = Blames()
        self.indexes = Indexes(store)
        self.lineage = Lineage(store)
        self.timeline = Timeline()
        self.pace = Pace(store, settings.judge.slowdown)
        self.rates = Rates(store, self.indexes, self.blames)
        self.lifecycle = Lifecycle(findings, store, self.indexes, settings.judge)
        self.in_outage: set[RunPart] = set()
        self.red: dict[RunPart, float] = {}
        """Run parts that failed more than usual, each with its log likelihood ratio."""

    def notice(self, arrival: Arrival) -> None:
        self.indexes.notice(arrival)
        self.lineage.notice(arrival.parts, self.indexes.new_parts)
        self.timeline.notice(arrival.parts)
        self.pace.notice(arrival.rows)

    def forget(self, expired: Expired) -> None:
        self.blames.forget(expired.failures)
        self.indexes.forget(expired)
        self.lineage.forget(expired)
        self.timeline.forget(expired)
        self.pace.forget(expired)
        self.rates.refit(force=True)
        self.in_outage.difference_update(expired.parts)
        for part in expired.parts:
            self.red.pop(part, None)

    def is_mass(self, failed: int, part: RunPart) -> bool:
        """Return whether so many failed tests are clearly over `mass_failure` of the part's."""
        least = self.settings.judge.mass_failure * self.indexes.trials(part)
        return failed >= 3 and failed - 1.5 * math.sqrt(failed) >= least

    def accident(self, part: RunPart) -> float:
        """Return the chance that a part fails for a reason other than its host or its tests."""
        return self.settings.judge.mishaps if part.mainline else self.settings.judge.bad_changes

    def passed_on_same_code(self, failure: Failure) -> bool:
        """Return whether the test passed on a retry, or elsewhere at this commit and platform."""
        return self.indexes.passed_on_retry(failure) or self.indexes.passed_on_commit(failure)

    def code_is_cleared(self, failures: list[Failure]) -> bool:
        """Return whether a fair share of these failures, from one part, passed on that code."""
        sample = even_sample(failures, 32)
        if 5 * sum(map(self.indexes.passed_on_retry, sample)) > len(sample):
            return True
        sample = even_sample(sample, 4)
        return 2 * sum(map(self.passed_on_same_code, sample)) > len(sample)
