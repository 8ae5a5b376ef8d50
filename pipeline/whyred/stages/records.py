"""What drivers and stages hand each other."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, Protocol

from whyred.checkpoint.blobs import Checkpoint

StageName = Literal["test", "fleet"]


class Record(NamedTuple):
    """One record of a partition. `arrived` is when the log took it, in seconds since the epoch."""

    offset: int
    value: bytes
    arrived: float


class DeadLetter(NamedTuple):
    """A line that is no event, with its record's offset and its number in that record."""

    offset: int
    line: int
    reason: str
    value: bytes


class Stage(Protocol):
    """A stage owns one partition's state. It skips records below `next_offset`."""

    next_offset: int

    @property
    def changed(self) -> bool:
        """Whether a checkpoint now would differ from the last."""

    def checkpoint(self) -> Checkpoint: ...

    def restore(self, head: bytes, blobs: Iterable[tuple[int, bytes]]) -> None: ...


def unread(records: Sequence[Record], next_offset: int) -> list[Record]:
    """The records that move the offset forward."""
    fresh = []
    for record in records:
        if record.offset >= next_offset:
            fresh.append(record)
            next_offset = record.offset + 1
    return fresh
