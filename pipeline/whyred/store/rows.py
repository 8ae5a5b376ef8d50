"""Results in narrow columns, in arrival order, at 15 to 20 bytes each."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from whyred.store.arrays import Array
from whyred.store.batch.columns import FIRST_FAILURE, FIRST_SKIP, TICKS_PER_SECOND

# One byte holds the outcome, whether `repeat` is above 1, and the attempt.
_OUTCOME_MASK = 0b111
_REPEATED = 0b1000
_ATTEMPT_SHIFT = 4
_LAST_ATTEMPT = 15
CHUNK = 2**16

FACTS = {"seconds": "<u4", "ticks": "<u2", "duration": "<f2", "flags": "u1"}
"""The columns that hold no id. They are stored as they are, in summaries."""


def facts_of(rows: Array) -> dict[str, Array]:
    """Return those columns for a batch's rows."""
    seconds = np.floor(rows["time"])
    attempts = np.minimum(rows["attempt"], _LAST_ATTEMPT)
    return {
        "seconds": seconds,
        "ticks": (rows["time"] - seconds) * TICKS_PER_SECOND,
        "duration": rows["duration"],
        "flags": rows["outcome"] | (rows["repeat"] > 1) * _REPEATED | attempts << _ATTEMPT_SHIFT,
    }


def outcomes_of(flags: Array) -> Array:
    """Return places in OUTCOMES."""
    return flags & _OUTCOME_MASK


class RowTable:
    """Rows are added at the end and dropped from the start, so each keeps its number for good.

    The numbers run from `start` to `end`. A row older than `horizon` has expired, and is passed
    over until all before it can be dropped too. Each of the `counters` is a column of whole
    numbers, which starts one byte wide and widens when it must.
    """

    def __init__(self, *counters: str) -> None:
        self.start = self.end = 0
        self.horizon = 0.0
        self._counters = counters
        kinds = FACTS | dict.fromkeys(counters, "u1")
        self._columns: dict[str, Array] = {name: np.empty(0, kind) for name, kind in kinds.items()}
        self._has_expired = False

    @property
    def count(self) -> int:
        return self.end - self.start

    def append(self, values: Mapping[str, Array]) -> "Rows":
        first, last = self.count, self.count + len(values["flags"])
        columns = dict(self._columns)
        for name, column in self._columns.items():
            kind = column.dtype
            if name in self._counters:
                kind = np.promote_types(kind, np.min_scalar_type(int(values[name].max(initial=0))))
            if last > len(column) or kind != column.dtype:
                # Room that is never written to takes no memory.
                columns[name] = np.empty(last + last // 2, kind)
                columns[name][:first] = column[:first]
            columns[name][first:last] = values[name]
        self._columns, self.end = columns, self.start + last
        self._has_expired |= bool(values["seconds"].min(initial=2**32 - 1) < self.horizon)
        return self._at(slice(first, last))

    def places(self, numbers: Array) -> Array:
        """Return how far from `start` rows are. Indexes keep only 32 bits of their numbers."""
        places: Array = (numbers - np.uint32(self.start % 2**32)).astype(np.intp)
        return places

    def numbered(self, numbers: Array) -> "Rows":
        return self._at(self.places(numbers))

    def between(self, start: int, end: int) -> "Rows":
        """Return those in this range of numbers that have not expired."""
        span = self._span(start, end)
        if not self._has_expired:
            return self._at(span)
        return self._at(span.start + np.flatnonzero(self._columns["seconds"][span] >= self.horizon))

    def of_part(self, part: int, start: int, end: int) -> Array:
        """Return the 32-bit numbers of a part's rows in this range that have not expired."""
        span = self._span(start, end)
        places = span.start + np.flatnonzero(self._columns["part"][span] == part)
        if self._has_expired:
            places = places[self._columns["seconds"][places] >= self.horizon]
        numbers: Array = (places + self.start).astype(np.uint32)
        return numbers

    def chunks(self, start: int = 0, end: int = sys.maxsize) -> Iterator["Rows"]:
        """Yield the rows in this range, few enough at a time for the processor's cache."""
        for first in range(max(start, self.start), min(end, self.end), CHUNK):
            yield self.between(first, min(first + CHUNK, end))

    def expire(self, horizon: float) -> None:
        live = self._columns["seconds"][: self.count] >= horizon
        first = int(live.argmax()) if live.any() else self.count
        self.horizon, self._has_expired = horizon, not live[first:].all()
        self.drop_until(self.start + first)

    def drop_until(self, end: int) -> None:
        """The room is given back when the columns next grow, or now if that is most of it."""
        if (dropped := end - self.start) > 0:
            self.start = end
            self._columns = {
                name: column[dropped:][: self.count].copy()
                if dropped >= self.count
                else column[dropped:]
                for name, column in self._columns.items()
            }

    def _span(self, start: int, end: int) -> slice:
        first = max(start - self.start, 0)
        return slice(first, max(first, min(end, self.end) - self.start))

    def _at(self, index: Array | slice) -> "Rows":
        columns = self._columns
        count = index.stop - index.start if isinstance(index, slice) else len(index)
        return Rows(count, lambda name: _gather(columns[name], index))


def _gather(column: Array, index: Array | slice) -> Array:
    return column[index] if isinstance(index, slice) else column.take(index)


class Rows:
    """Some rows, each column gathered when first read. Good only until the store next expires.

    `test`, `part` and `slot` are ids in the store's catalogues, in the narrowest unsigned type:
    widen them before arithmetic.
    """

    def __init__(self, count: int, gather: Callable[[str], Array]) -> None:
        self._count, self._gather = count, gather
        self._columns: dict[str, Array] = {}

    @classmethod
    def joined(cls, several: Sequence["Rows"]) -> "Rows":
        some = [each for each in several if len(each)] or [NO_ROWS]
        if len(some) == 1:
            return some[0]
        return cls(sum(map(len, some)), lambda name: np.concatenate([r.column(name) for r in some]))

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, selection: Array | slice) -> "Rows":
        index = np.arange(self._count)[selection]
        return Rows(len(index), lambda name: self.column(name)[index])

    def column(self, name: str) -> Array:
        if name not in self._columns:
            self._columns[name] = self._gather(name)
        return self._columns[name]

    def adding(self, **columns: Array) -> "Rows":
        """Return the same rows with further columns."""
        rows = Rows(self._count, self._gather)
        rows._columns = columns
        return rows

    def by_time(self) -> "Rows":
        return self[np.argsort(self.time, kind="stable")]

    @property
    def test(self) -> Array:
        return self.column("test")

    @property
    def part(self) -> Array:
        return self.column("part")

    @property
    def slot(self) -> Array:
        return self.column("slot")

    @cached_property
    def time(self) -> Array:
        return self.column("seconds") + self.column("ticks") / TICKS_PER_SECOND

    @cached_property
    def duration(self) -> Array:
        """Seconds, to three digits; NaN where unknown."""
        return self.column("duration").astype(np.float64)

    @cached_property
    def outcome(self) -> Array:
        """Places in OUTCOMES."""
        return outcomes_of(self.column("flags"))

    @cached_property
    def attempt(self) -> Array:
        """Capped at 15. A `Failure` has the true number."""
        return self.column("flags") >> _ATTEMPT_SHIFT

    @cached_property
    def repeated(self) -> Array:
        """Whether `repeat` is above 1."""
        return (self.column("flags") & _REPEATED).astype(bool)

    @cached_property
    def passed(self) -> Array:
        return self.outcome < FIRST_SKIP

    @cached_property
    def failed(self) -> Array:
        return self.outcome >= FIRST_FAILURE

    @property
    def passed_at_once(self) -> Array:
        """Whether it passed at its first attempt, and is no repeat."""
        at_once: Array = self.column("flags") - np.uint8(1 << _ATTEMPT_SHIFT) < FIRST_SKIP
        return at_once

    @property
    def has_retries(self) -> bool:
        return bool(self.column("flags").max(initial=0) >> _ATTEMPT_SHIFT > 1)

    @cached_property
    def tried(self) -> Array:
        """Whether it passed or failed, and so was not skipped."""
        tried: Array = self.passed | self.failed
        return tried


NO_ROWS = RowTable("test", "part", "slot").between(0, 0)
