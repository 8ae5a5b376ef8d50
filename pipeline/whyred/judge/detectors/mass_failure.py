"""A run that fails many tests at once is one event, so it counts against none of them."""

from functools import cache, partial

from whyred.events.finding import Verdict
from whyred.judge.attribution import Blame, Rank
from whyred.judge.detectors.base import Detector
from whyred.judge.state import JudgeState
from whyred.judge.unattributed import suspected_host, suspected_outage
from whyred.store.entities import Failure, RunPart
from whyred.store.expiry import Expired
from whyred.store.results import Arrival


class MassFailure(Detector):
    """Raises no finding. It holds such a run's failures until some fault explains them."""

    name = "mass_failure"
    rank = Rank.MASS_FAILURE

    def __init__(self, state: JudgeState) -> None:
        super().__init__(state)
        self._parts: set[RunPart] = set()
        self._blame = Blame(self.rank, self._explain)
        # The same for all of a part's failures, until an arrival, a review or an expiry.
        self._suspected_outage = cache(partial(suspected_outage, state))

    def notice(self, arrival: Arrival) -> None:
        self._suspected_outage.cache_clear()
        # At once, so that the other detectors never see them in a test's usual rate.
        self._update(arrival.parts, arrival.failures)

    def reconsider(self, failures: list[Failure]) -> None:
        self._update(list({failure.part for failure in failures}), failures)

    def assess(self) -> None:
        self._suspected_outage.cache_clear()

    def forget(self, expired: Expired) -> None:
        self._suspected_outage.cache_clear()
        self._parts.difference_update(expired.parts)

    def _update(self, parts: list[RunPart], failures: list[Failure]) -> None:
        blames = self.state.blames
        for part in parts:
            is_mass = part not in self.state.in_outage and self.state.is_mass(
                self._unexplained(part), part
            )
            if is_mass and part not in self._parts:
                self._parts.add(part)
                blames.take(part.failures, self._blame)
            elif not is_mass and part in self._parts:
                self._parts.remove(part)
                blames.release(part.failures, self.rank)
        blames.take((failure for failure in failures if failure.part in self._parts), self._blame)

    def _unexplained(self, part: RunPart) -> int:
        return self.state.indexes.first_attempts_failed[part] - self.state.blames.explained[part]

    def _explain(self, failure: Failure) -> Verdict:
        part = failure.part
        if suspected := self._suspected_outage(part) or suspected_host(self.state, failure):
            return suspected
        what = f"{self._unexplained(part):,} tests failed at once in this run"
        if part.change_name and not self.state.passed_on_same_code(failure):
            return Verdict(
                "change",
                f"{what} of change {part.change_name}, and no host or outage explains that.",
            )
        return Verdict("unknown", f"{what}, which is one event and too little to blame anything.")
