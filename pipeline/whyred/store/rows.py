"""Every result in the longest window, in arrival order, at 15 to 20 bytes each."""

from functools import cached_property

import numpy as np

from whyred.store.arrays import Array
from whyred.store.batch.columns import FIRST_FAILURE, FIRST_SKIP, TICKS_PER_SECOND

# One byte holds the outcome, whether `repeat` is above 1, and the attempt.
_OUTCOME_MASK = 0b111
_REPEATED = 0b1000
_ATTEMPT_SHIFT = 4
_LAST_ATTEMPT = 15
_CHUNK = 2**20


class RowTable:
    """A column of ids starts one byte wide, and widens when an id no longer fits."""

    def __init__(self) -> None:
        self.count = 0
        kinds = {"seconds": "u4", "ticks": "u2", "duration": "f2", "flags": "u1"}
        kinds |= {"test": "u1", "part": "u1", "slot": "u1"}
        self.columns: dict[str, Array] = {name: np.empty(0, kind) for name, kind in kinds.items()}

    def append(self, rows: Array, tests: Array, parts: Array, slots: Array) -> "Rows":
        """Add a batch's rows under the store's ids."""
        seconds = np.floor(rows["time"])
        attempts = np.minimum(rows["attempt"], _LAST_ATTEMPT)
        flags = rows["outcome"] | (rows["repeat"] > 1) * _REPEATED | attempts << _ATTEMPT_SHIFT
        ids = {"test": tests, "part": parts, "slot": slots}
        values = {
            "seconds": seconds,
            "ticks": (rows["time"] - seconds) * TICKS_PER_SECOND,
            "duration": rows["duration"],
            "flags": flags,
            **ids,
        }
        start, end = self.count, self.count + len(rows)
        for name, column in self.columns.items():
            kind = column.dtype
            if name in ids:
                kind = np.promote_types(kind, np.min_scalar_type(int(ids[name].max(initial=0))))
            if end > len(column) or kind != column.dtype:
                # Room that is never written to takes no memory.
                self.columns[name] = np.empty(2 * end, kind)
                self.columns[name][:start] = column[:start]
            self.columns[name][start:end] = values[name]
        self.count = end
        return Rows(self, slice(start, end))

    def chunks(self, start: int = 0) -> list["Rows"]:
        """The rows from `start` on, in parts small enough for cheap temporaries."""
        starts = range(start, self.count, _CHUNK)
        return [Rows(self, slice(first, min(first + _CHUNK, self.count))) for first in starts]

    def drop_before(self, time: float) -> tuple[Array, Array]:
        """Close up over older rows. Returns the numbers that they had, and their parts."""
        dropped, parts = [np.empty(0, np.intp)], [np.empty(0, np.intp)]
        end = 0
        for chunk in self.chunks():
            keep = chunk.column("seconds") >= time
            dropped.append(chunk.numbers[~keep])
            parts.append(chunk.part[~keep])
            for name, column in self.columns.items():
                kept = chunk.column(name)[keep]
                column[end : end + len(kept)] = kept
            end += int(keep.sum())
        self.count = end
        return np.concatenate(dropped), np.concatenate(parts)


class Rows:
    """Some rows, each column gathered when first read. Good only until the store next expires.

    `test`, `part` and `slot` are ids in the store's catalogues, in the narrowest unsigned type:
    widen them before arithmetic.
    """

    def __init__(self, table: RowTable, index: Array | slice) -> None:
        self._table, self._index = table, index

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, selection: Array | slice) -> "Rows":
        return Rows(self._table, self.numbers[selection])

    def column(self, name: str) -> Array:
        return self._table.columns[name][self._index]

    def by_time(self) -> "Rows":
        return self[np.argsort(self.time, kind="stable")]

    @cached_property
    def numbers(self) -> Array:
        index = self._index
        return np.arange(index.start, index.stop) if isinstance(index, slice) else index

    @cached_property
    def test(self) -> Array:
        return self.column("test")

    @cached_property
    def part(self) -> Array:
        return self.column("part")

    @cached_property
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
        return self.column("flags") & _OUTCOME_MASK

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
