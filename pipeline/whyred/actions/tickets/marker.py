"""What a ticket remembers, in a hidden line of its body. The server stores nothing of it."""

import re
from dataclasses import dataclass
from hashlib import blake2b

import msgspec
from msgspec import Struct

from whyred.actions.forges.comments import as_written
from whyred.actions.forges.forge import Ticket
from whyred.events.finding import Finding

# No test's name or error begins a line of ours, so none can pass for it.
_MARKER = re.compile(r"^<!-- whyred ticket (\{.*\}) -->$", re.MULTILINE)


class TicketMarker(Struct, kw_only=True, frozen=True):
    """It holds hashes and no names. Tickets outlive releases, so its keys must keep their meaning.

    `tests` has the id of each test's finding, by the test's key, and `ended` has the keys of those
    that need no more proof. `seen` is the project's time of the newest failure or closing that the
    ticket knows of. `state` is what we last made of it, so a difference is a person's doing, as is
    a difference from the digests `title` and `text`.
    """

    project: str
    state: str = "open"
    tests: dict[str, str] = {}
    ended: list[str] = []
    seen: float = 0.0
    written: float = 0.0
    title: str = ""
    text: str = ""
    is_overflow: bool = False

    def above(self, text: str) -> str:
        return f"<!-- whyred ticket {msgspec.json.encode(self).decode()} -->\n\n{text}"


@dataclass(eq=False)
class MarkedTicket:
    """`text` is its body without the marker."""

    ticket: Ticket
    marker: TicketMarker
    text: str

    @property
    def is_open(self) -> bool:
        return self.ticket.closed is None

    @property
    def is_as_written(self) -> bool:
        return digest(self.text) == self.marker.text


def read_marker(ticket: Ticket) -> MarkedTicket | None:
    body = as_written(ticket.body)
    if not (found := _MARKER.search(body)):
        return None
    try:
        marker = msgspec.json.decode(found[1], type=TicketMarker)
    except msgspec.DecodeError:
        return None
    return MarkedTicket(ticket, marker, (body[: found.start()] + body[found.end() :]).strip())


def digest(*texts: str) -> str:
    return blake2b(msgspec.json.encode(texts), digest_size=5).hexdigest()


def key_of(finding: Finding, suite: str | None = None) -> str:
    """The same for every finding of one kind about one test. Its end tells only the suite."""
    subject = finding.subject
    name = digest(finding.kind, *(subject.get(key, "") for key in ("test", "variant", "branch")))
    return f"{name}.{digest(subject.get('suite', '') if suite is None else suite)}"
