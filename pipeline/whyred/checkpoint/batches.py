"""A batch as bytes, for the evidence topic and for checkpoints alike."""

import zlib
from collections.abc import Iterator
from dataclasses import replace

import msgspec
import numpy as np
from msgspec import Struct

from whyred.checkpoint.envelope import FIRST_VERSION, JOBS_VERSION, VERSION, BlobKind, seal, unseal
from whyred.events.model import JobStatus, Notice
from whyred.events.wire import RECORD_BYTES
from whyred.store.arrays import Array
from whyred.store.batch.columns import (
    ROW,
    TICKS_PER_SECOND,
    Announcement,
    Batch,
    Detail,
    PartKey,
    SlotKey,
)

# Each column of whole numbers by its stored name, which is part of the format.
_WHOLE_NUMBERS = {
    "position": "position",
    "test": "test",
    "leg": "part",
    "lane": "slot",
    "attempt": "attempt",
    "repeat": "repeat",
    "outcome": "outcome",
}
_FIRST_FIELDS = 11  # of a part's key
_ROWS_PER_RECORD = RECORD_BYTES // 30


class _Column(Struct, array_like=True):
    """Whole numbers as their least and what each adds to it, in as few bytes as that needs."""

    least: int
    width: int
    rest: bytes


class _Tables(Struct, rename={"parts": "legs", "slots": "lanes"}):
    parts: list[PartKey]
    slots: list[SlotKey]
    names: dict[int, Announcement]
    details: dict[int, Detail]
    notices: list[tuple[int, Notice]]
    # The rest of each part's key. It stands apart, so that older workers can read the record.
    part_ends: list[PartKey] = []


class _StoredBatch(Struct, omit_defaults=True):
    project: str
    source: int
    count: int
    columns: dict[str, _Column]
    repeat_count: int  # of duplicates, whose column is "repeats"
    tables: bytes  # deflated
    epoch: int = 0


class _StoredDetails(Struct):
    batch: _StoredBatch
    newest: float


class _StoredRows(Struct):
    count: int
    columns: dict[str, _Column]


_decode_tables = msgspec.msgpack.Decoder(_Tables).decode


def encode_batch(batch: Batch) -> bytes:
    return seal(BlobKind.BATCH, _stored(batch), _version(batch, FIRST_VERSION))


def decode_batch(blob: bytes) -> Batch:
    return _batch(unseal(blob, BlobKind.BATCH, _StoredBatch))


def encode_details(batch: Batch, newest: float) -> bytes:
    """Encode all of a batch but its plain rows. With `encode_rows`, it gives the batch back."""
    index = np.flatnonzero(batch.details)
    rows = batch.rows.take(index)
    rows["position"] = index
    detailed = _stored(replace(batch, rows=rows, details=batch.details.take(index)))
    return seal(BlobKind.DETAILS, _StoredDetails(detailed, newest), _version(batch, VERSION))


def decode_details(blob: bytes) -> tuple[Batch, float]:
    """Return the rows that have details, with every part and slot, and the batch's newest time."""
    stored = unseal(blob, BlobKind.DETAILS, _StoredDetails)
    return _batch(stored.batch), stored.newest


def encode_rows(batch: Batch) -> bytes:
    return seal(BlobKind.ROWS, _StoredRows(len(batch.rows), _pack_rows(batch.rows)), VERSION)


def with_rows(details: Batch, blob: bytes) -> Batch:
    stored = unseal(blob, BlobKind.ROWS, _StoredRows)
    all_details = np.empty(stored.count, object)
    all_details[details.rows["position"]] = details.details
    return replace(details, rows=_unpack_rows(stored.columns, stored.count), details=all_details)


def encode_records(batch: Batch) -> Iterator[bytes]:
    """The batch as records that each fit in Kafka. They must be delivered in this order."""
    if len(batch.rows) <= _ROWS_PER_RECORD and len(blob := encode_batch(batch)) <= RECORD_BYTES:
        yield blob
        return
    for half in _halves(batch):
        yield from encode_records(half)


def _halves(batch: Batch) -> tuple[Batch, Batch]:
    """Names go ahead of the rows that need them."""
    places = np.sort(batch.positions())
    if batch.names and len(places):
        first = Batch(batch.project, batch.source, names=batch.names, epoch=batch.epoch)
        return first, replace(batch, names={})
    if batch.names:
        names = list(batch.names.items())
        cut = len(names) // 2
        return replace(batch, names=dict(names[:cut])), replace(batch, names=dict(names[cut:]))
    middle = int(places[(len(places) - 1) // 2])
    return batch.between(-1, middle), batch.between(middle, int(places[-1]))


def _version(batch: Batch, least: int) -> int:
    return JOBS_VERSION if any(isinstance(each, JobStatus) for _, each in batch.notices) else least


def _stored(batch: Batch) -> _StoredBatch:
    columns = _pack_rows(batch.rows) | {"repeats": _pack(batch.duplicates)}
    details = {row: batch.details[row] for row in np.flatnonzero(batch.details).tolist()}
    starts = [part[:_FIRST_FIELDS] for part in batch.parts]
    ends = [part[_FIRST_FIELDS:] for part in batch.parts]
    tables = _Tables(starts, batch.slots, batch.names, details, batch.notices, ends)
    deflated = zlib.compress(msgspec.msgpack.encode(tables), 1)
    count, duplicates = len(batch.rows), len(batch.duplicates)
    return _StoredBatch(
        batch.project, batch.source, count, columns, duplicates, deflated, batch.epoch
    )


def _batch(stored: _StoredBatch) -> Batch:
    tables = _decode_tables(zlib.decompress(stored.tables))
    ends = tables.part_ends or [("", "")] * len(tables.parts)
    details = np.empty(stored.count, object)
    for row, detail in tables.details.items():
        details[row] = detail
    return Batch(
        project=stored.project,
        source=stored.source,
        rows=_unpack_rows(stored.columns, stored.count),
        details=details,
        parts=[start + end for start, end in zip(tables.parts, ends, strict=True)],
        slots=tables.slots,
        names=tables.names,
        duplicates=_unpack(stored.columns["repeats"], stored.repeat_count).astype(np.int64),
        notices=tables.notices,
        epoch=stored.epoch,
    )


def _pack_rows(rows: Array) -> dict[str, _Column]:
    columns = {key: _pack(rows[name]) for key, name in _WHOLE_NUMBERS.items()}
    columns["time"] = _pack((rows["time"] * TICKS_PER_SECOND).astype(np.int64))
    columns["duration"] = _pack(rows["duration"].view(np.uint16))
    return columns


def _unpack_rows(columns: dict[str, _Column], count: int) -> Array:
    rows = np.empty(count, ROW)
    for key, name in _WHOLE_NUMBERS.items():
        rows[name] = _unpack(columns[key], count)
    rows["time"] = _unpack(columns["time"], count) / TICKS_PER_SECOND
    rows["duration"].view(np.uint16)[:] = _unpack(columns["duration"], count)
    return rows


def _pack(values: Array) -> _Column:
    if not len(values):
        return _Column(0, 0, b"")
    least = values.min()
    spread = int(values.max() - least)
    if not spread:
        return _Column(int(least), 0, b"")
    width = np.min_scalar_type(spread).itemsize
    return _Column(int(least), width, (values - least).astype(f"<u{width}").tobytes())


def _unpack(column: _Column, count: int) -> Array:
    if not column.width:
        return np.full(count, column.least, np.uint64)
    return np.frombuffer(column.rest, f"<u{column.width}").astype(np.uint64) + np.uint64(
        column.least
    )
