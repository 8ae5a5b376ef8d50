"""Storing a stage's checkpoints in one partition of a changelog topic, and recovering the newest.

A worker becomes the partition's owner by writing a claim. That fences every earlier owner, whose
next checkpoint raises FencedError. The records are:

| Key                         | Value                                              |
| --------------------------- | -------------------------------------------------- |
| `claim`                     | A new owner. The record's offset is its generation |
| `blob/GENERATION/ID/PART`   | A part of one of the stage's blobs                 |
| `head/GENERATION/N/PART`    | A further part of a long manifest                  |
| `commit/GENERATION`         | Closes a checkpoint, and holds its manifest        |
"""

from collections.abc import Iterator, Sequence
from contextlib import aclosing
from typing import NamedTuple

import msgspec
from msgspec import Struct

from whyred.checkpoint.blobs import Checkpoint
from whyred.cluster.log import Fetched, Log
from whyred.cluster.stored import REBUILD, Stored, decode, encode
from whyred.events.errors import StoredFormatError
from whyred.kafka.writer import Entry

CLAIM = b"claim"
COMMIT = b"commit/"
# A commit holds one part in base64, and still fits a record.
PART_BYTES = 700_000


class FencedError(Exception):
    """Another worker has claimed the partition since this one did."""


class ClaimRecord(Stored):
    worker: str


class RecoveredCheckpoint(NamedTuple):
    """The arguments of a stage's `restore`."""

    head: bytes
    blobs: Iterator[tuple[int, bytes]]


class BlobLocation(NamedTuple):
    """Which generation wrote a blob, and in how many parts."""

    generation: int
    parts: int


class Manifest(Struct):
    """The stage's head, and each of its live blobs by id."""

    head: bytes
    blobs: dict[int, BlobLocation]


class Commit(Stored):
    """The record that makes a checkpoint whole.

    `parent` is the generation whose state this one took over, and `number` counts checkpoints.
    """

    generation: int
    parent: int | None
    number: int
    further_parts: int
    manifest: bytes


def blob_keys(blob_id: int, location: BlobLocation) -> list[bytes]:
    return [
        b"blob/%d/%d/%d" % (location.generation, blob_id, part) for part in range(location.parts)
    ]


def head_keys(commit: Commit) -> list[bytes]:
    stem = b"head/%d/%d" % (commit.generation, commit.number)
    return [b"%s/%d" % (stem, part) for part in range(commit.further_parts)]


class Recovery:
    """The last value of each key, for all offsets below `next_offset`."""

    def __init__(self, topic: str) -> None:
        self.next_offset = 0
        self.last_claim = -1
        self.values: dict[bytes, bytes] = {}
        self._topic = topic

    def absorb(self, start: int, records: Sequence[Fetched]) -> None:
        """Take in what a read from `start` gave, unless that would leave a hole."""
        if start > self.next_offset:
            return
        for record in records:
            if record.offset < self.next_offset:
                continue
            self.next_offset = record.offset + 1
            if record.key == CLAIM:
                self.last_claim = record.offset
            elif record.value is None:
                self.values.pop(record.key or b"", None)
            elif record.key:
                self.values[record.key] = record.value

    def newest_commit(self) -> Commit | None:
        """Return the highest generation's commit, as a fenced owner may have written last."""
        commits = [
            decode(value, Commit, self._topic)
            for key, value in self.values.items()
            if key.startswith(COMMIT)
        ]
        return max(commits, key=lambda commit: commit.generation, default=None)

    def manifest(self, commit: Commit) -> Manifest:
        return msgspec.msgpack.decode(
            commit.manifest + self._take(head_keys(commit)), type=Manifest
        )

    def take_blobs(self, manifest: Manifest) -> Iterator[tuple[int, bytes]]:
        """Yield each blob and drop it here, so that the state is never held twice."""
        for blob_id in sorted(manifest.blobs):
            yield blob_id, self._take(blob_keys(blob_id, manifest.blobs[blob_id]))

    def _take(self, keys: list[bytes]) -> bytes:
        try:
            return b"".join([self.values.pop(key) for key in keys])
        except KeyError as error:
            lost = error.args[0].decode()
            raise StoredFormatError(f"{self._topic} has lost {lost}: {REBUILD}") from None


class Changelog:
    """One worker's hold on a changelog partition.

    ClaimRecord it once, then store checkpoints one at a time. After any error, make a new one.
    """

    def __init__(self, log: Log, part_bytes: int = PART_BYTES) -> None:
        self.generation = -1
        self._log, self._part_bytes = log, part_bytes
        self._recovery: Recovery | None = Recovery(log.topic)
        self._next_offset = 0
        self._parent: int | None = None
        self._number = 0
        self._blobs: dict[int, BlobLocation] = {}
        # To be removed once the next commit is confirmed.
        self._garbage: list[bytes] = []

    @property
    def next_offset(self) -> int:
        """The first offset that has yet to be read."""
        return self._recovery.next_offset if self._recovery else self._next_offset

    def absorb(self, start: int, records: Sequence[Fetched]) -> None:
        """Take records that were read elsewhere, which `claim` then need not read."""
        if self._recovery:
            self._recovery.absorb(start, records)

    async def claim(self, worker: str) -> RecoveredCheckpoint | None:
        """Become the owner, and return the newest checkpoint. Raises FencedError."""
        recovery = self._recovery
        assert recovery, "a changelog is claimed once"
        read_before = recovery.next_offset
        (self.generation,) = await self._log.append(
            [Entry(CLAIM, encode(ClaimRecord(worker=worker)))]
        )
        if read_before < self.generation:
            await self._read_to_the_end(recovery)
        if recovery.last_claim > self.generation:
            raise FencedError
        self._recovery, self._next_offset = None, self.generation + 1
        return self._adopt_newest(recovery)

    async def store(self, checkpoint: Checkpoint) -> None:
        """Write a checkpoint whose outputs have been delivered. Raises FencedError."""
        # 1. The new blobs, under keys that no other owner writes.
        entries: list[Entry] = []
        for blob_id, blob in checkpoint.added.items():
            parts = self._split(blob)
            if blob_id in self._blobs:  # from an earlier generation, so its keys differ
                self._garbage += blob_keys(blob_id, self._blobs[blob_id])
            self._blobs[blob_id] = BlobLocation(self.generation, len(parts))
            entries += map(Entry, blob_keys(blob_id, self._blobs[blob_id]), parts)
        for blob_id in checkpoint.removed:
            self._garbage += blob_keys(blob_id, self._blobs.pop(blob_id))
        first, *further = self._split(
            msgspec.msgpack.encode(Manifest(checkpoint.head, self._blobs))
        )
        self._number += 1
        commit = Commit(self.generation, self._parent, self._number, len(further), first)
        entries += map(Entry, head_keys(commit), further)
        await self._append(entries)
        # 2. The commit, which confirms that nobody claimed the partition before it.
        await self._append([Entry(b"%s%d" % (COMMIT, self.generation), encode(commit))])
        # 3. Every later owner will start from here or later, so the rest can go.
        garbage, self._garbage = self._garbage, head_keys(commit)
        await self._append([Entry(key, None) for key in garbage])

    def _adopt_newest(self, recovery: Recovery) -> RecoveredCheckpoint | None:
        unneeded = set(recovery.values)
        saved = None
        if commit := recovery.newest_commit():
            manifest = recovery.manifest(commit)
            self._parent, self._blobs = commit.generation, dict(manifest.blobs)
            for blob_id, location in manifest.blobs.items():
                unneeded.difference_update(blob_keys(blob_id, location))
            saved = RecoveredCheckpoint(manifest.head, recovery.take_blobs(manifest))
        self._garbage = sorted(unneeded)
        return saved

    async def _read_to_the_end(self, recovery: Recovery) -> None:
        """Read until nothing is new, since compaction may have dropped a record for a later one."""
        start = -1
        while start < recovery.next_offset and recovery.last_claim <= self.generation:
            start = recovery.next_offset
            async for records in self._log.read(start):
                recovery.absorb(start, records)

    async def _append(self, entries: list[Entry]) -> None:
        if not entries:
            return
        offsets = await self._log.append(entries)
        if offsets[-1] != self._next_offset + len(entries) - 1:
            await self._raise_if_fenced()
        self._next_offset = offsets[-1] + 1

    async def _raise_if_fenced(self) -> None:
        """Raise FencedError if the other writer is a successor, not an earlier owner that woke."""
        start, position = -1, self._next_offset
        while start < position:
            start = position
            async with aclosing(self._log.read(start)) as batches:
                async for records in batches:
                    if any(record.key == CLAIM for record in records):
                        raise FencedError
                    position = records[-1].offset + 1

    def _split(self, blob: bytes) -> list[bytes]:
        return [blob[at : at + self._part_bytes] for at in range(0, len(blob), self._part_bytes)]
