"""The interface of a detector. A new one is a subclass and a line in `registry.py`."""

from whyred.judge.attribution import Rank
from whyred.judge.state import JudgeState
from whyred.store.entities import Failure
from whyred.store.expiry import Expired
from whyred.store.results import Arrival


class Detector:
    """Finds one kind of fault in the stored results, whatever their order of arrival.

    `notice` and `reconsider` only note what changed. `assess` decides which failures the fault
    explains, and may run several times in a review. `publish` then runs once, to open, revise and
    close findings. Both must cost next to nothing when nothing changed.

    After any of them raises an exception, this instance is never called again.
    """

    name: str
    """Names it in logs and metrics. It is the kind of its findings, if it has any."""

    rank = Rank.NOBODY
    """The rank of its blames. It is told of every failure that a better rank takes or gives up."""

    kinds: tuple[str, ...] = ()
    """The kinds of its findings that lapse when their subject falls silent."""

    def __init__(self, state: JudgeState) -> None:
        self.state = state

    def resume(self) -> None:
        """Take up the stored findings. A restart calls it after `notice` and before any review."""

    def notice(self, arrival: Arrival) -> None:
        """Note what the store gained, which may be only names or a reset."""

    def reconsider(self, failures: list[Failure]) -> None:
        """Note that a detector of a better rank took these failures, or gave them up."""

    def assess(self) -> None:
        """Take the failures that the fault explains, and release those that it no longer does."""

    def publish(self, clock: float) -> None:
        """Bring the findings up to date."""

    def forget(self, expired: Expired) -> None:
        """Drop what was derived from entities that left the store."""
