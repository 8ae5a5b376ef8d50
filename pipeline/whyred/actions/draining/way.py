"""What each way to drain must do."""

from typing import Protocol

from whyred.control.records import Drain
from whyred.events.limits import shorten
from whyred.events.text import printable

_LONGEST_REASON = 500


class DrainWay(Protocol):
    """Each call may be repeated after a kill, and raises ActionError if it is to be tried again."""

    def node_of(self, host: str) -> str:
        """Return the host's name as the other system spells it."""

    def refusal(self, node: str, card: str) -> str:
        """Return why these names cannot be used, or ""."""

    async def survey(self) -> dict[str, bool] | None:
        """Return whether each node is out of service, or None if that cannot be seen."""

    async def was_overridden(self, record: Drain) -> bool:
        """Return whether someone has lifted this drain, or has made it their own."""

    async def drain(self, record: Drain) -> bool:
        """Return False if the machine is someone else's to decide about."""

    async def release(self, record: Drain) -> None:
        """Undo what is left of this drain, and nothing that someone else did."""

    async def close(self) -> None: ...


def reason_of(record: Drain) -> str:
    """Return one line for the other system to show."""
    words = " ".join(f"{record.summary} (project {record.project})".split())
    return shorten(printable(words), _LONGEST_REASON)
