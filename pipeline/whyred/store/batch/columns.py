"""A batch: one project's results in columns. The evidence topic and checkpoints hold these."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from msgspec import Struct

from whyred.events.model import UNTRUSTED, Measurement, Notice
from whyred.events.outcomes import OUTCOMES
from whyred.store.arrays import Array, Key, number

# Outcome codes are places in OUTCOMES: passes, then skips, then failures.
FIRST_SKIP = OUTCOMES.index("skip")
FIRST_FAILURE = OUTCOMES.index("fail")
# Times are whole ticks, so that they come back from storage bit for bit.
TICKS_PER_SECOND = 2**16

# Run, job, platform and host; then build, url, branch, commit, change, target and base; then head
# and job_attempt.
PartKey = tuple[str, ...]
SlotKey = tuple[str, str, tuple[str, ...]]  # host, worker, devices
Announcement = tuple[int, str, str, str]  # day, suite, test, variant

ROW = np.dtype(
    [
        ("position", "<i8"),  # its place in the source partition; see `position`
        ("test", "<u8"),  # a hash of the name
        ("time", "<f8"),
        ("part", "<u4"),
        ("slot", "<u4"),
        ("attempt", "<u4"),
        ("repeat", "<u4"),
        ("duration", "<f2"),  # NaN when unknown
        ("outcome", "u1"),
    ],
    align=True,
)
_WHOLE_ROW = np.dtype((np.void, ROW.itemsize))
_LINE_BITS = 24
LINES_PER_RECORD = 2**_LINE_BITS - 1


def position(offset: Any, line: Any) -> Any:
    """One number that orders every line of every record in a partition. Takes arrays too."""
    return (offset << _LINE_BITS) + line


class Detail(Struct, array_like=True, gc=False):
    """What only failures and measured results carry."""

    id: str
    message: str
    labels: dict[str, str] | None
    measurements: tuple[Measurement, ...]
    selector: str = ""


@dataclass
class Batch:
    """`rows["part"]` and `rows["slot"]` index `parts` and `slots`, which hold no unused entry.

    A test's name is announced with its first result of each day, and is good until that day
    expires. `duplicates` holds the positions of results that were dropped as copies. `epoch` is
    how often the whole project had been purged when the batch was made.
    """

    project: str
    source: int = 0
    rows: Array = field(default_factory=lambda: np.empty(0, ROW))
    details: Array = field(default_factory=lambda: np.empty(0, object))
    parts: list[PartKey] = field(default_factory=list)
    slots: list[SlotKey] = field(default_factory=list)
    names: dict[int, Announcement] = field(default_factory=dict)
    duplicates: Array = field(default_factory=lambda: np.empty(0, np.int64))
    notices: list[tuple[int, Notice]] = field(default_factory=list)
    epoch: int = 0

    def take(self, index: Array) -> Self:
        """The same batch with only these rows, in this order."""
        rows = self.rows.take(index)
        parts, slots = _prune(self.parts, rows["part"]), _prune(self.slots, rows["slot"])
        return replace(self, rows=rows, details=self.details.take(index), parts=parts, slots=slots)

    def where(self, keep: Array) -> Self:
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def trusted(self) -> Array:
        """Return which rows a `write` token sent, or a sender that needs none."""
        parts = np.array([not part[0].startswith(UNTRUSTED) for part in self.parts], bool)
        return np.ones(len(self.rows), bool) if parts.all() else parts.take(self.rows["part"])

    def clock_times(self, *, has_trusted: bool) -> Array:
        """Return each row's time, or 0 if it may not move a project's clock.

        Untrusted rows move it only in a project that has no others.
        """
        trusted = self.trusted()
        times: Array = self.rows["time"] * (trusted if has_trusted or trusted.any() else 1)
        return times

    def positions(self) -> Array:
        noticed = np.array([place for place, _ in self.notices], np.int64)
        return np.concatenate([self.rows["position"], self.duplicates, noticed])

    def between(self, after: int, until: int) -> Self:
        """What came after one position, up to and including another. Names all stay."""
        places = self.rows["position"]
        return replace(
            self.where((places > after) & (places <= until)),
            duplicates=self.duplicates[(self.duplicates > after) & (self.duplicates <= until)],
            notices=[notice for notice in self.notices if after < notice[0] <= until],
        )


def concatenate(batches: Sequence[Batch]) -> Batch:
    """One batch with everything in these, which share a project, in order."""
    if len(batches) == 1:
        return batches[0]
    rows = np.empty(sum(len(batch.rows) for batch in batches), ROW)
    parts: dict[PartKey, int] = {}
    slots: dict[SlotKey, int] = {}
    names: dict[int, Announcement] = {}
    start = 0
    for batch in batches:
        own = rows[start : start + len(batch.rows)]
        # As opaque items, since NumPy copies a structure field by field.
        own.view(_WHOLE_ROW)[:] = batch.rows.view(_WHOLE_ROW)
        own["part"] = number(batch.parts, parts)[batch.rows["part"]]
        own["slot"] = number(batch.slots, slots)[batch.rows["slot"]]
        for test, announcement in batch.names.items():
            if test not in names or announcement[0] > names[test][0]:
                names[test] = announcement
        start += len(own)
    return replace(
        batches[0],
        rows=rows,
        details=np.concatenate([batch.details for batch in batches]),
        parts=list(parts),
        slots=list(slots),
        names=names,
        duplicates=np.concatenate([batch.duplicates for batch in batches]),
        notices=[notice for batch in batches for notice in batch.notices],
    )


def gathered(batches: Iterable[Batch], rows: int) -> Iterator[Batch]:
    """Each project's batches joined in order, with no more than about `rows` rows held back."""
    waiting: dict[str, list[Batch]] = defaultdict(list)
    held = 0
    for batch in batches:
        waiting[batch.project].append(batch)
        held += len(batch.rows)
        if held >= rows:
            held = 0
            while waiting:
                yield concatenate(waiting.popitem()[1])
    yield from map(concatenate, waiting.values())


def _prune(table: list[Key], column: Array) -> list[Key]:
    """The entries that `column` uses. Renumbers the column in place."""
    used = np.zeros(len(table), bool)
    used[column] = True
    column[:] = (used.cumsum() - 1)[column]
    return [table[i] for i in np.flatnonzero(used).tolist()]
