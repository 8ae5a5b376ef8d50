"""The interface of one kind of finding. A new kind is one subclass and one line in `kinds.py`."""

from whyred.judge.attribution import Rank
from whyred.judge.state import JudgeState
from whyred.store.entities import Failure
from whyred.store.expiry import Expired
from whyred.store.results import Arrival


class Detector:
    """Derives what it knows from the store, in event time, whatever the order of arrival.

    `notice` and `reconsider` only note what changed. `assess` settles who answers for which
    failure, and may run several times in a review. `publish` then runs once, to open, revise and
    close findings. Both must cost next to nothing when nothing changed.
    """

    rank = Rank.NOBODY
    """The rank of its blames. It is told of every failure that a better rank takes or gives up."""

    kinds: tuple[str, ...] = ()
    """Its kinds of finding that lapse when their subject falls silent."""

    def __init__(self, state: JudgeState) -> None:
        self.state = state

    def resume(self) -> None:
        """After a restart, before the first review: the store and the findings are filled again."""

    def notice(self, arrival: Arrival) -> None:
        """The store gained rows."""

    def reconsider(self, failures: list[Failure]) -> None:
        """A better explanation took these failures, or gave them up."""

    def assess(self) -> None:
        """Take and release blames."""

    def publish(self, clock: float) -> None:
        """Bring the findings up to date."""

    def forget(self, expired: Expired) -> None:
        """Drop what was derived from entries that left the store."""
