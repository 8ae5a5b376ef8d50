"""One project's results in a checkpoint.

New results are small batches, which are merged until one is full. A full batch is two blobs: its
details (failures, measurements, names and notices), which stay until they expire, and its rows,
which stay until a summary takes their place. An earlier release stored a full batch as one blob,
which is kept whole until it expires.
"""

import math
import zlib
from collections import deque
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from whyred.checkpoint.batches import encode_batch, encode_details, encode_rows
from whyred.checkpoint.blobs import BlobStore, DeltaLog
from whyred.checkpoint.envelope import VERSION, BlobKind, seal, unseal
from whyred.checkpoint.shared_sets import SetBlobs, StoredMasks
from whyred.events.times import DAY
from whyred.store.batch.columns import Batch, PartKey, SlotKey, concatenate
from whyred.store.summaries import GROUP, Summary

_FULL_BATCH = 2**15
_DETAIL_WEIGHT = 8
_ROWS_PER_SUMMARY = 2**18


class RowEnds(NamedTuple):
    """How many full rows a project's two stores have been given."""

    trusted: int = 0
    untrusted: int = 0


class StoredSummary(Struct):
    project: str
    is_trusted: bool
    contents: bytes  # deflated


class SummaryContents(Struct):
    groups: bytes
    tests: StoredMasks
    parts: list[PartKey]
    slots: list[SlotKey]
    last_times: list[float]


def decode_summary(blob: bytes) -> StoredSummary:
    return unseal(blob, BlobKind.SUMMARY, StoredSummary)


def contents_of(stored: StoredSummary) -> SummaryContents:
    return msgspec.msgpack.decode(zlib.decompress(stored.contents), type=SummaryContents)


def encode_summary(project: str, is_trusted: bool, contents: SummaryContents) -> bytes:
    deflated = zlib.compress(msgspec.msgpack.encode(contents), 1)
    return seal(BlobKind.SUMMARY, StoredSummary(project, is_trusted, deflated), VERSION)


class _FullBatch(NamedTuple):
    last_blob: int
    rows_blob: int | None
    ends: RowEnds


class StoredResults:
    """`summarized` is the id of the last blob whose rows are in a summary."""

    def __init__(self, project: str, blob_store: BlobStore, full_results: int) -> None:
        self.summarized = -1
        self.sets = SetBlobs(project, blob_store)
        self._project, self._blob_store, self._full_results = project, blob_store, full_results
        self._step = min(_ROWS_PER_SUMMARY, full_results // 4)
        full = min(_FULL_BATCH, self._step)
        self._growing = DeltaLog(blob_store, concatenate, encode_batch, _size, full)
        self._newest: dict[int, float] = {}  # of each blob that will not be merged again
        self._unsummarized: deque[_FullBatch] = deque()
        self._ends = self._summarized_ends = RowEnds()

    def add_batch(self, batch: Batch) -> None:
        """Its rows must be given to the stores, in the same order."""
        # Positions have done their work, and a column of zeros takes no room.
        batch.rows["position"] = 0
        self._count(batch)
        if _size(batch) and (full := self._growing.append(batch)):
            self._blob_store.remove(full.blob_id)
            newest = newest_of(full.value)
            details = self._blob_store.put(partial(encode_details, full.value, newest), VERSION)
            rows = self._blob_store.put(partial(encode_rows, full.value), VERSION)
            self._keep_full(details, rows, newest)

    def adopt_batch(self, blob_id: int, batch: Batch, entered: Batch) -> None:
        """Take back a batch that is one blob. `entered` is what the stores were given of it."""
        self._count(entered)
        if full := self._growing.adopt(blob_id, batch):
            # With a lower `full_results` than before, smaller ones may have come first.
            while self._growing.deltas:
                earlier = self._growing.deltas.pop()
                self.adopt_blob(earlier.blob_id, newest_of(earlier.value))
            self._keep_full(blob_id, None, newest_of(full.value))

    def adopt_rows(self, details_id: int, rows_id: int, newest: float, entered: Batch) -> None:
        self._count(entered)
        self._keep_full(details_id, rows_id, newest)

    def adopt_blob(self, blob_id: int, newest: float) -> None:
        """Take back a blob that only waits to expire."""
        self._newest[blob_id] = newest

    def adopt_summary(self, blob_id: int, stored: StoredSummary) -> Summary:
        contents = contents_of(stored)
        self.adopt_blob(blob_id, newest := max(contents.last_times))
        groups, tests = (
            np.frombuffer(contents.groups, GROUP),
            self.sets.load(contents.tests, newest),
        )
        return Summary(groups, tests, contents.parts, contents.slots, contents.last_times)

    def due(self, entered: RowEnds) -> RowEnds | None:
        """Return how far the stores should be summarized next, if they have rows to spare."""
        for batch in self._unsummarized:
            if sum(entered) - sum(batch.ends) < self._full_results:
                break
            if sum(batch.ends) - sum(self._summarized_ends) >= self._step:
                return batch.ends
        return None

    def replace_rows(self, ends: RowEnds, summaries: dict[bool, Summary]) -> None:
        """Store summaries, by whether they are of trusted results, for the rows up to `ends`."""
        self._summarized_ends = ends
        while self._unsummarized and sum(self._unsummarized[0].ends) <= sum(ends):
            self.summarized, rows_blob, _ = self._unsummarized.popleft()
            if rows_blob is not None and self._newest.pop(rows_blob, None) is not None:
                self._blob_store.remove(rows_blob)
        self._blob_store.version = VERSION
        for is_trusted, summary in summaries.items():
            tests = self.sets.store(summary.tests, summary.newest)
            contents = SummaryContents(summary.groups.tobytes(), tests, *summary[2:])
            encode = partial(encode_summary, self._project, is_trusted, contents)
            self._newest[self._blob_store.put(encode, VERSION)] = summary.newest

    def expire(self, horizon: float = math.inf) -> None:
        for blob_id in [blob_id for blob_id, newest in self._newest.items() if newest < horizon]:
            del self._newest[blob_id]
            self._blob_store.remove(blob_id)
        while self._unsummarized and self._unsummarized[0].last_blob not in self._newest:
            self._summarized_ends = self._unsummarized.popleft().ends
        if all(newest_of(delta.value) < horizon for delta in self._growing.deltas):
            self._growing.clear()
        self.sets.expire(horizon)

    def _count(self, batch: Batch) -> None:
        trusted, ends = int(np.count_nonzero(batch.trusted())), self._ends
        self._ends = RowEnds(ends.trusted + trusted, ends.untrusted + len(batch.rows) - trusted)

    def _keep_full(self, blob_id: int, rows_blob: int | None, newest: float) -> None:
        self._newest[blob_id] = newest
        if rows_blob is not None:
            self._newest[rows_blob] = newest
        self._unsummarized.append(_FullBatch(blob_id, rows_blob, self._ends))


def newest_of(batch: Batch) -> float:
    announced = max((name[0] * DAY for name in batch.names.values()), default=0)
    noticed = max((notice.time for _, notice in batch.notices), default=0)
    return float(batch.rows["time"].max(initial=max(announced, noticed)))


def _size(batch: Batch) -> int:
    details = int(np.count_nonzero(batch.details))
    return len(batch.rows) + _DETAIL_WEIGHT * details + len(batch.names) + len(batch.notices)
