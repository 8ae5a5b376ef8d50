"""Taking purged runs and texts out of batches, and out of the judge stage's stored blobs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache

import msgspec
import numpy as np

from whyred.checkpoint import batches, findings, results
from whyred.checkpoint.envelope import BlobKind, is_kind
from whyred.control.purges import Purges
from whyred.events.finding import Finding
from whyred.events.model import Notice, Reset
from whyred.store.arrays import Array
from whyred.store.batch.columns import Batch, Detail, PartKey
from whyred.store.rows import outcomes_of
from whyred.store.summaries import GROUP

_BLANK_DETAIL = Detail("", "", None, ())
_BLANK_NOTICE = Reset(project="-", host="-", time=0.0)


def without_purged(batch: Batch, purges: Purges) -> Batch:
    """Return new evidence as it is to be counted."""
    if not purges.ids:
        return batch
    notices = [each for each in batch.notices if not _is_of_run(each[1], purges)]
    return _masked(replace(batch.where(~_rows_of_runs(batch, purges)), notices=notices), purges)


class BlobPurge:
    """Rewrites the blobs of the projects in `purges`, as they pass on their way to a restore.

    A purged run's rows are blanked and dated 1970, so they have expired. Deleting them would change
    the blobs' sizes, which say how a restore treats each. `summarized` is by project, as in
    `StoredResults`.
    """

    def __init__(self, purges: Mapping[str, Purges], summarized: Mapping[str, int]) -> None:
        self.replaced: dict[int, bytes] = {}
        self.outcomes: dict[str, list[Array]] = defaultdict(list)
        """By project, those of the results that were removed."""
        self._purges, self._summarized = purges, summarized

    def rewrite(self, blobs: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
        rest = iter(blobs)
        for blob_id, blob in rest:
            group = {blob_id: blob}
            if is_kind(blob, BlobKind.FINDINGS):
                self._findings(blob_id, blob)
            elif is_kind(blob, BlobKind.SUMMARY):
                self._summary(blob_id, blob)
            elif is_kind(blob, BlobKind.BATCH):
                batch = batches.decode_batch(blob)
                if blanked := self._blanked(blob_id, batch):
                    self._replace(blob_id, blob, batches.encode_batch(blanked))
            elif is_kind(blob, BlobKind.DETAILS):
                group |= self._details(blob_id, blob, rest)
            yield from ((key, self.replaced.get(key, value)) for key, value in group.items())

    def _replace(self, blob_id: int, old: bytes, new: bytes) -> None:
        if new != old:
            self.replaced[blob_id] = new

    def _details(
        self, blob_id: int, blob: bytes, rest: Iterator[tuple[int, bytes]]
    ) -> dict[int, bytes]:
        """Return the blob of its rows, which follows it unless they are in a summary."""
        batch, newest = batches.decode_details(blob)
        rows = {} if blob_id <= self._summarized[batch.project] else dict([next(rest, (0, b""))])
        for stored in rows.values():
            batch = batches.with_rows(batch, stored)
        if blanked := self._blanked(blob_id, batch):
            self._replace(blob_id, blob, batches.encode_details(blanked, newest))
            for rows_id, stored in rows.items():
                self._replace(rows_id, stored, batches.encode_rows(blanked))
        return rows

    def _blanked(self, blob_id: int, batch: Batch) -> Batch | None:
        if not (purges := self._purges.get(batch.project)):
            return None
        gone, rows, details = _rows_of_runs(batch, purges), batch.rows, batch.details
        if blob_id > self._summarized[batch.project]:
            self.outcomes[batch.project].append(rows["outcome"][gone])
        rows["time"][gone], rows["test"][gone] = 0, 0
        for row in np.flatnonzero(gone & details.astype(bool)).tolist():
            details[row] = _BLANK_DETAIL
        notices = [
            (place, _BLANK_NOTICE if _is_of_run(notice, purges) else notice)
            for place, notice in batch.notices
        ]
        blanked = replace(batch, parts=_blank_parts(batch.parts, purges), notices=notices)
        return _masked(blanked, purges)

    def _summary(self, blob_id: int, blob: bytes) -> None:
        stored = results.decode_summary(blob)
        if not (purges := self._purges.get(stored.project)):
            return
        contents = results.contents_of(stored)
        groups = np.frombuffer(contents.groups, GROUP).copy()
        gone = _of_runs(contents.parts, purges)[groups["part"]]
        outcomes = outcomes_of(groups["flags"][gone]).repeat(groups["results"][gone])
        self.outcomes[stored.project].append(outcomes)
        groups["seconds"][gone] = 0
        contents.groups, contents.slots = groups.tobytes(), purges.masked(contents.slots)
        contents.parts = purges.masked(_blank_parts(contents.parts, purges))
        summary = results.encode_summary(stored.project, stored.is_trusted, contents)
        self._replace(blob_id, blob, summary)

    def _findings(self, blob_id: int, blob: bytes) -> None:
        project, changes = findings.decode_findings(blob)
        if purges := self._purges.get(project):
            purged = {key: each and _purged_finding(each, purges) for key, each in changes.items()}
            self._replace(blob_id, blob, findings.encode_findings(project, purged))


def _purged_finding(stored: bytes, purges: Purges) -> bytes | None:
    """One that cites a purged run is dropped, for the judge to open again if it still holds."""
    finding = msgspec.json.decode(stored, type=Finding)
    if any(map(purges.has_run, _runs_in(finding.evidence, is_run=False))):
        return None
    return msgspec.json.encode(purges.masked_struct(finding))


def _runs_in(value: object, *, is_run: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _runs_in(item, is_run=key.rpartition("_")[2] in ("run", "runs"))
    elif isinstance(value, list):
        for item in value:
            yield from _runs_in(item, is_run=is_run)
    elif is_run and isinstance(value, str):
        yield value


def _of_runs(parts: list[PartKey], purges: Purges) -> Array:
    return np.array([purges.has_run(part[0]) for part in parts], bool)


def _rows_of_runs(batch: Batch, purges: Purges) -> Array:
    return _of_runs(batch.parts, purges).take(batch.rows["part"])


def _blank_parts(parts: list[PartKey], purges: Purges) -> list[PartKey]:
    return [("",) * len(part) if purges.has_run(part[0]) else part for part in parts]


def _is_of_run(notice: Notice, purges: Purges) -> bool:
    return not isinstance(notice, Reset) and purges.has_run(notice.run)


def _masked(batch: Batch, purges: Purges) -> Batch:
    if not purges.texts:
        return batch
    details, masked_message = batch.details.copy(), cache(purges.masked_text)
    for row in np.flatnonzero(details).tolist():
        detail = details[row]
        rest = purges.masked_struct(msgspec.structs.replace(detail, message=""))
        details[row] = msgspec.structs.replace(rest, message=masked_message(detail.message))
    return replace(
        batch,
        details=details,
        parts=purges.masked(batch.parts),
        slots=purges.masked(batch.slots),
        names=purges.masked(batch.names),
        notices=purges.masked(batch.notices),
    )
