"""A run that fails many tests at once is one event, so it counts against none of them."""

from functools import cache, partial

from whyred.events.finding import Verdict
from whyred.judge.attribution import Claim, Rank
from whyred.judge.detectors.base import Detector
from whyred.judge.state import Case
from whyred.judge.unattributed import suspected_host, suspected_outage
from whyred.store.entities import Failure, Leg
from whyred.store.expiry import Expired
from whyred.store.results import Arrival


class MassFailure(Detector):
    """Raises no finding: it holds such a run's failures until some fault explains them."""

    rank = Rank.MASS_FAILURE

    def __init__(self, case: Case) -> None:
        super().__init__(case)
        self._legs: set[Leg] = set()
        self._claim = Claim(self.rank, self._explain)
        # The same for all of a leg's failures, until an arrival, a review or an expiry.
        self._suspected_outage = cache(partial(suspected_outage, case))

    def notice(self, arrival: Arrival) -> None:
        self._suspected_outage.cache_clear()
        # At once, so that the other detectors never see them in a test's usual rate.
        self._update(arrival.legs, arrival.failures)

    def reconsider(self, failures: list[Failure]) -> None:
        self._update(list({failure.leg for failure in failures}), failures)

    def assess(self) -> None:
        self._suspected_outage.cache_clear()

    def forget(self, expired: Expired) -> None:
        self._suspected_outage.cache_clear()
        self._legs.difference_update(expired.legs)

    def _update(self, legs: list[Leg], failures: list[Failure]) -> None:
        claims = self.case.claims
        for leg in legs:
            is_mass = leg not in self.case.in_outage and self.case.is_mass(
                self._unexplained(leg), leg
            )
            if is_mass and leg not in self._legs:
                self._legs.add(leg)
                claims.take(leg.failures, self._claim)
            elif not is_mass and leg in self._legs:
                self._legs.remove(leg)
                claims.release(leg.failures, self.rank)
        claims.take((failure for failure in failures if failure.leg in self._legs), self._claim)

    def _unexplained(self, leg: Leg) -> int:
        return self.case.record.first_attempts_failed[leg] - self.case.claims.explained[leg]

    def _explain(self, failure: Failure) -> Verdict:
        leg = failure.leg
        if suspected := self._suspected_outage(leg) or suspected_host(self.case, failure):
            return suspected
        what = f"{self._unexplained(leg):,} tests failed at once in this run"
        if leg.change_name and not self.case.passed_on_same_code(failure):
            return Verdict(
                "change",
                f"{what} of change {leg.change_name}, and no host or outage explains that.",
            )
        return Verdict("unknown", f"{what}, which is one event and too little to blame anything.")
