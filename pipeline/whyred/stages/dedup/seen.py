"""Which results a partition has seen: eight bytes each, in sorted segments by day."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from whyred.checkpoint.blobs import BlobStore, Delta, DeltaLog
from whyred.checkpoint.envelope import BlobKind, seal, unseal
from whyred.events.times import DAY
from whyred.store.arrays import Array, distinct
from whyred.store.batch.columns import Batch
from whyred.store.hashing import identities

_FULL_SEGMENT = 2**16


class Segment(NamedTuple):
    """`runs` holds the low bits of its runs' hashes, so that other runs skip the segment."""

    project: str
    day: int
    results: Array
    runs: Array


class _StoredSegment(Struct):
    project: str
    day: int
    results: bytes
    runs: bytes


def _encode_segment(segment: Segment) -> bytes:
    results, runs = segment.results.astype("<u8"), segment.runs.astype("<u4")
    return seal(
        BlobKind.SEEN,
        _StoredSegment(segment.project, segment.day, results.tobytes(), runs.tobytes()),
    )


def decode_segment(blob: bytes) -> Segment:
    stored = unseal(blob, BlobKind.SEEN, _StoredSegment)
    results, runs = np.frombuffer(stored.results, "<u8"), np.frombuffer(stored.runs, "<u4")
    return Segment(stored.project, stored.day, results, runs)


def _merge(segments: Sequence[Segment]) -> Segment:
    return segments[0]._replace(
        results=np.sort(np.concatenate([segment.results for segment in segments])),
        runs=distinct(np.concatenate([segment.runs for segment in segments])),
    )


def _size(segment: Segment) -> int:
    return len(segment.results)


def _among(values: Array, sorted_values: Array) -> Array:
    found: Array = sorted_values.take(sorted_values.searchsorted(values), mode="clip") == values
    return found


@dataclass
class _Day:
    growing: DeltaLog[Segment]
    full: list[Delta[Segment]] = field(default_factory=list)


class Seen:
    """The results of one project that this partition has seen."""

    def __init__(self, blob_store: BlobStore) -> None:
        self._blob_store = blob_store
        self._days: dict[int, _Day] = {}

    def drop_duplicates(self, batch: Batch) -> Batch:
        """Remember the batch's results, and move those that came before to its `duplicates`."""
        if not len(batch.rows):
            return batch
        runs, results = identities(batch)
        runs = runs.astype(np.uint32)
        results, first_rows = np.unique(results, return_index=True)
        distinct_runs = distinct(runs)
        for segment in self._segments():
            if _among(distinct_runs, segment.runs).any():
                new = ~_among(results, segment.results)
                results, first_rows = results[new], first_rows[new]

        days = (batch.rows["time"][first_rows] // DAY).astype(np.int64)
        for day in distinct(days).tolist():
            on_day = days == day
            day_runs = distinct(runs[first_rows[on_day]])
            self._remember(Segment(batch.project, day, results[on_day], day_runs))

        keep = np.zeros(len(batch.rows), bool)
        keep[first_rows] = True
        return replace(batch.where(keep), duplicates=batch.rows["position"][~keep])

    def expire(self, horizon: float) -> None:
        for day in [day for day in self._days if day * DAY < horizon]:
            expired = self._days.pop(day)
            expired.growing.clear()
            for delta in expired.full:
                self._blob_store.remove(delta.blob_id)

    def adopt(self, blob_id: int, segment: Segment) -> None:
        day = self._day(segment.day)
        if full := day.growing.adopt(blob_id, segment):
            day.full.append(full)

    def _remember(self, segment: Segment) -> None:
        day = self._day(segment.day)
        if full := day.growing.append(segment):
            day.full.append(full)

    def _day(self, day: int) -> _Day:
        if day not in self._days:
            growing = DeltaLog(self._blob_store, _merge, _encode_segment, _size, _FULL_SEGMENT)
            self._days[day] = _Day(growing)
        return self._days[day]

    def _segments(self) -> Iterator[Segment]:
        for day in self._days.values():
            for delta in day.full + day.growing.deltas:
                yield delta.value
