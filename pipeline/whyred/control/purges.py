"""What one project's purges remove from names, messages and events."""

from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from whyred.control.days import pack, unpack
from whyred.control.records import ClosedDay, ControlRecord, Correction, Drain, Overrule, Purge
from whyred.events.model import UNTRUSTED, Event
from whyred.events.wire import encode_event

S = TypeVar("S", bound=Struct)
# These say what a record is and whose, and hold no free text.
_UNMASKED = frozenset(("project", "type", "kind", "outcome", "status", "cause", "digest", "salt"))
_UNMASKED |= {"outcomes", "causes"}
# Without these, a drained machine could not be released.
_UNMASKED |= {"fleet", "node", "card", "mark", "stage"}


class Purges:
    """`epoch` counts the purges of the whole project. `ids` are those of the others."""

    def __init__(self, purges: Iterable[Purge] = ()) -> None:
        purges = list(purges)
        self.whole = [each for each in purges if each.target == "project"]
        self.epoch = len(self.whole)
        self.ids = frozenset(each.id for each in purges if each.target != "project")
        self.runs = [each.run for each in purges if each.run]
        self.texts = [each.text for each in purges if each.text]

    def first_offset(self, partition: int) -> int:
        """Return the offset in the raw results at which the project starts."""
        ends = (each.offsets[partition] for each in self.whole if partition < len(each.offsets))
        return max(ends, default=0)

    def has_run(self, run: str) -> bool:
        """A run's name stands for the untrusted run of that name too."""
        names = run, run.removeprefix(UNTRUSTED)
        return any(each.matches(name) for each in self.runs for name in names)

    def masked_text(self, text: str) -> str:
        for each in self.texts:
            text = each.masked(text)
        return text

    def masked(self, value: Any) -> Any:
        """Return plain data with every text in it masked."""
        if isinstance(value, str):
            return self.masked_text(value)
        if isinstance(value, list | tuple):
            return type(value)(map(self.masked, value))
        if isinstance(value, dict):
            return {self.masked(key): self.masked(item) for key, item in value.items()}
        return self.masked_struct(value) if isinstance(value, Struct) else value

    def masked_struct(self, struct: S) -> S:
        """Return the same object if it holds no purged text."""
        if not self.texts:
            return struct
        fields = msgspec.structs.asdict(struct)
        masked = {name: self.masked(fields[name]) for name in fields.keys() - _UNMASKED}
        changes = {name: value for name, value in masked.items() if value != fields[name]}
        return msgspec.structs.replace(struct, **changes) if changes else struct

    def masked_day(self, record: ClosedDay) -> ClosedDay:
        """Return the same object if it holds no purged text."""
        if not self.texts:
            return record
        masked = self.masked_struct(totals := unpack(record.totals))
        return record if masked is totals else msgspec.structs.replace(record, totals=pack(masked))

    def masked_line(self, line: bytes, event: Event) -> bytes:
        """Return the event's line without any purged text, even in a field that no event has."""
        text = line.decode(errors="replace")
        # With an escape, JSON can spell a text in other ways.
        if self.texts and ("\\" in text or self.masked_text(text) != text):
            return encode_event(self.masked_struct(event))
        return line


NO_PURGES = Purges()


def purged_records(
    records: list[ControlRecord], purge: Purge
) -> tuple[list[ControlRecord], list[str]]:
    """Return those of a project's control records that a purge changes, and the ids it deletes."""
    purges = Purges([purge])
    removed = [
        each.id
        for each in records
        if (purges.epoch and isinstance(each, Overrule | ClosedDay))
        or (isinstance(each, Correction) and purges.has_run(each.run))
    ]
    pairs = ((each, _without_purged(each, purges)) for each in records)
    return [masked for each, masked in pairs if masked is not each], removed


def _without_purged(record: ControlRecord, purges: Purges) -> ControlRecord:
    if purges.epoch and isinstance(record, Drain):
        return msgspec.structs.replace(record, summary="Its reason was purged.")
    if isinstance(record, ClosedDay):
        return purges.masked_day(record)
    return purges.masked_struct(record)
