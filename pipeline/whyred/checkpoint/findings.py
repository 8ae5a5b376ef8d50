"""One project's findings in a checkpoint: a log of their changes."""

import math
import zlib
from collections.abc import Sequence
from functools import partial

import msgspec
from msgspec import Struct

from whyred.checkpoint.blobs import BlobStore, DeltaLog
from whyred.checkpoint.envelope import BlobKind, seal, unseal
from whyred.events.finding import Finding

_SPARE_FINDINGS = 256

# By id, each as JSON; None for one that expired.
FindingChanges = dict[str, bytes | None]


class _FindingsBlob(Struct):
    project: str
    changes: bytes  # deflated


def decode_findings(blob: bytes) -> tuple[str, FindingChanges]:
    stored = unseal(blob, BlobKind.FINDINGS, _FindingsBlob)
    changes = msgspec.msgpack.decode(zlib.decompress(stored.changes), type=FindingChanges)
    return stored.project, changes


def encode_findings(project: str, changes: FindingChanges) -> bytes:
    deflated = zlib.compress(msgspec.msgpack.encode(changes), 1)
    return seal(BlobKind.FINDINGS, _FindingsBlob(project, deflated))


class StoredFindings:
    def __init__(self, project: str, blob_store: BlobStore) -> None:
        encode = partial(encode_findings, project)
        self._log = DeltaLog(blob_store, _merge_changes, encode, len, math.inf)

    def add(self, changes: dict[str, Finding | None], live: dict[str, Finding]) -> None:
        """Append the changes, or write the live findings afresh once most entries are stale."""
        encoded = {
            key: None if finding is None else msgspec.json.encode(finding)
            for key, finding in changes.items()
        }
        if self._log.size > 2 * len(live) + _SPARE_FINDINGS:
            encoded = {key: each for key, each in (self._latest() | encoded).items() if each}
            self._log.clear()
        if encoded:
            self._log.append(encoded)

    def adopt(self, blob_id: int, changes: FindingChanges) -> None:
        self._log.adopt(blob_id, changes)

    def findings(self) -> list[Finding]:
        """Oldest first."""
        latest = filter(None, self._latest().values())
        findings = [msgspec.json.decode(each, type=Finding) for each in latest]
        return sorted(findings, key=lambda finding: (finding.opened, finding.closed is None))

    def clear(self) -> None:
        self._log.clear()

    def _latest(self) -> FindingChanges:
        return _merge_changes([delta.value for delta in self._log.deltas])


def _merge_changes(deltas: Sequence[FindingChanges]) -> FindingChanges:
    return {key: value for delta in deltas for key, value in delta.items()}
