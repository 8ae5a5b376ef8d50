"""One project's share of a checkpoint: the batches that it applied, and its findings."""

import math
import zlib
from collections.abc import Sequence

import msgspec
import numpy as np
from msgspec import Struct

from whyred.checkpoint.batches import encode_batch
from whyred.checkpoint.blobs import BlobStore, Delta, DeltaLog
from whyred.checkpoint.envelope import BlobKind, seal, unseal
from whyred.events.finding import Finding
from whyred.events.times import DAY
from whyred.store.batch.columns import Batch, concatenate

_FULL_BATCH = 2**15
_DETAIL_WEIGHT = 8
_SPARE_FINDINGS = 256

# By id, each as JSON; None for one that expired.
FindingChanges = dict[str, bytes | None]


class _StoredFindings(Struct):
    project: str
    changes: bytes  # deflated


def decode_findings(blob: bytes) -> tuple[str, FindingChanges]:
    stored = unseal(blob, BlobKind.FINDINGS, _StoredFindings)
    changes = msgspec.msgpack.decode(zlib.decompress(stored.changes), type=FindingChanges)
    return stored.project, changes


class ProjectCheckpoint:
    def __init__(self, project: str, blob_store: BlobStore) -> None:
        self._project, self._blob_store = project, blob_store
        self._batches = DeltaLog(blob_store, concatenate, encode_batch, _size, _FULL_BATCH)
        self._full: dict[int, float] = {}  # the newest time in each full blob
        self._findings = DeltaLog(blob_store, _merge_changes, self._encode_findings, len, math.inf)

    def add_batch(self, batch: Batch) -> None:
        # Positions have done their work, and a column of zeros takes no room.
        batch.rows["position"] = 0
        if len(batch.rows) or batch.names or batch.notices:
            self._keep_full(self._batches.append(batch))

    def adopt_batch(self, blob_id: int, batch: Batch) -> None:
        self._keep_full(self._batches.adopt(blob_id, batch))

    def add_findings(self, changes: dict[str, Finding | None], live: dict[str, Finding]) -> None:
        """Append the changes, or write the live findings afresh once most entries are stale."""
        if self._findings.size > 2 * len(live) + _SPARE_FINDINGS:
            self._findings.clear()
            changes = dict(live)
        if changes:
            encoded = {
                key: None if finding is None else msgspec.json.encode(finding)
                for key, finding in changes.items()
            }
            self._findings.append(encoded)

    def adopt_findings(self, blob_id: int, changes: FindingChanges) -> None:
        self._findings.adopt(blob_id, changes)

    def stored_findings(self) -> list[Finding]:
        """Oldest first."""
        latest = _merge_changes([delta.value for delta in self._findings.deltas])
        findings = [msgspec.json.decode(each, type=Finding) for each in latest.values() if each]
        return sorted(findings, key=lambda finding: (finding.opened, finding.closed is None))

    def expire(self, horizon: float) -> None:
        for blob_id in [blob_id for blob_id, newest in self._full.items() if newest < horizon]:
            del self._full[blob_id]
            self._blob_store.remove(blob_id)
        if all(_newest(delta.value) < horizon for delta in self._batches.deltas):
            self._batches.clear()

    def _keep_full(self, delta: Delta[Batch] | None) -> None:
        if delta:
            self._full[delta.blob_id] = _newest(delta.value)

    def _encode_findings(self, changes: FindingChanges) -> bytes:
        deflated = zlib.compress(msgspec.msgpack.encode(changes), 1)
        return seal(BlobKind.FINDINGS, _StoredFindings(self._project, deflated))


def _merge_changes(deltas: Sequence[FindingChanges]) -> FindingChanges:
    return {key: value for delta in deltas for key, value in delta.items()}


def _size(batch: Batch) -> int:
    details = int(np.count_nonzero(batch.details))
    return len(batch.rows) + _DETAIL_WEIGHT * details + len(batch.names) + len(batch.notices)


def _newest(batch: Batch) -> float:
    announced = max((name[0] * DAY for name in batch.names.values()), default=0)
    noticed = max((notice.time for _, notice in batch.notices), default=0)
    return float(batch.rows["time"].max(initial=max(announced, noticed)))
