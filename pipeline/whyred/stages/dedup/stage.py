"""The dedup stage: validates one partition's results, drops duplicates, and passes on the rest."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from whyred.checkpoint.blobs import BlobStore, Checkpoint
from whyred.checkpoint.envelope import BlobKind, is_kind, seal, unseal, version_of
from whyred.checkpoint.shared_sets import decode_sets
from whyred.control.state import ControlState
from whyred.events.times import DAY
from whyred.events.wire import BULK_LINES, Decoded, decode_lines
from whyred.settings import Settings
from whyred.stages.dedup.seen import Seen
from whyred.stages.dedup.segments import decode_segment
from whyred.stages.records import DeadLetter, Record, unread
from whyred.store.arrays import Array
from whyred.store.batch.builder import BatchBuilder
from whyred.store.batch.columns import LINES_PER_RECORD, Batch, position


@dataclass
class DedupOutput:
    """The stage's output. All of it must be delivered before the next checkpoint is stored.

    `evidence` has one batch a project. `forwards` holds the lines that belong on other partitions.
    """

    evidence: list[Batch] = field(default_factory=list)
    forwards: dict[int, list[bytes]] = field(default_factory=lambda: defaultdict(list))
    dead: list[DeadLetter] = field(default_factory=list)


class _Progress(Struct):
    """A project's newest result on this partition, and when any last arrived."""

    newest: float = 0.0
    arrived: float = 0.0
    has_trusted: bool = False
    epoch: int = 0


class _DedupHead(Struct):
    next_offset: int
    next_blob: int
    projects: dict[str, _Progress]


@dataclass
class _ProjectState:
    seen: Seen
    progress: _Progress


class _Lines(NamedTuple):
    """The lines of some records, each with its record's offset and arrival, and its own number."""

    text: list[bytes]
    offsets: Array
    numbers: Array
    arrivals: Array


class DedupStage:
    """Its output depends only on its partition's records, so it can be run again after a crash."""

    __test__ = False  # not for pytest to collect

    def __init__(
        self,
        settings: Settings,
        partition: int = 0,
        partitions: int = 1,
        control: ControlState | None = None,
    ) -> None:
        self._partition, self._control = partition, control or ControlState()
        self.next_offset = 0
        self._history = settings.history
        self._builder = BatchBuilder(partition, partitions)
        self._blob_store = BlobStore()
        self._projects: dict[str, _ProjectState] = {}
        self._saved_offset = 0
        self._arrival_day = 0

    @property
    def changed(self) -> bool:
        return self.next_offset != self._saved_offset

    def process(self, records: Sequence[Record]) -> DedupOutput:
        """Each call has a fixed cost of some hundred microseconds: gather records first."""
        output = DedupOutput()
        records = unread(records, self.next_offset)
        if not records:
            return output
        self.next_offset = records[-1].offset + 1
        arrived = max(record.arrived for record in records)
        if arrived // DAY > self._arrival_day:
            # The judge stage may have dropped a silent project, and with it the names of its tests.
            self._arrival_day = int(arrived // DAY)
            self._builder.announce_again()
        self._forget_purged()
        lines = _split(records)
        valid = self._decode(lines, output.dead)
        batches, strays = self._builder.finish(position(lines.offsets, lines.numbers)[valid])
        for stray, home in strays.items():
            output.forwards[home] += decode_lines([lines.text[valid[stray]]], arrived).lines
        for batch in batches:
            output.evidence.append(self.drop_duplicates(batch, arrived))
            self._projects[batch.project].progress.arrived = arrived
        self._forget_projects(silent_since=arrived - 2 * self._history.longest)
        return output

    def _decode(self, lines: _Lines, dead: list[DeadLetter]) -> Array:
        """Hand the events to the builder, and return the index of each one's line."""
        valid = np.ones(len(lines.text), bool)
        for start in range(0, len(lines.text), BULK_LINES):
            some = slice(start, start + BULK_LINES)
            decoded = decode_lines(lines.text[some], float(lines.arrivals[some].min()), start)
            if decoded.rejections:
                # What is in the future depends on a line's own arrival, never on its neighbours'.
                decoded = Decoded()
                for at, line in enumerate(lines.text[some], start):
                    decoded.extend(decode_lines([line], float(lines.arrivals[at]), at))
            if self._control.purges:
                decoded = self._since_purges(decoded, lines.offsets)
            self._builder.add(decoded.events)
            if len(decoded.events) < len(valid[some]):
                valid[some] = False
                valid[decoded.numbers] = True
            for at, reason in decoded.rejections:
                place = int(lines.offsets[at]), int(lines.numbers[at])
                dead.append(DeadLetter(*place, reason, lines.text[at]))
        return np.flatnonzero(valid)

    def drop_duplicates(self, batch: Batch, arrived: float = math.inf) -> Batch:
        """A duplicate is known until its result leaves the windows. After that it is late."""
        state = self._project(batch.project)
        batch = state.seen.drop_duplicates(batch)
        progress = state.progress
        progress.has_trusted = progress.has_trusted or bool(batch.trusted().any())
        times = batch.clock_times(has_trusted=progress.has_trusted)
        progress.newest = max(progress.newest, min(float(times.max(initial=0)), arrived))
        state.seen.expire(self._history.horizon(progress.newest))
        batch.epoch = progress.epoch
        return batch

    def checkpoint(self) -> Checkpoint:
        self._saved_offset = self.next_offset
        progress = {project: state.progress for project, state in self._projects.items()}
        head = _DedupHead(self.next_offset, self._blob_store.next_id, progress)
        version = self._blob_store.version
        return self._blob_store.checkpoint(seal(BlobKind.DEDUP_HEAD, head, version))

    def restore(self, head: bytes, blobs: Iterable[tuple[int, bytes]]) -> None:
        saved = unseal(head, BlobKind.DEDUP_HEAD, _DedupHead)
        self.next_offset = self._saved_offset = saved.next_offset
        self._blob_store.next_id, self._blob_store.version = saved.next_blob, version_of(head)
        for project, progress in saved.projects.items():
            self._project(project).progress = progress
        for blob_id, blob in blobs:
            if is_kind(blob, BlobKind.TEST_SETS):
                sets = decode_sets(blob)
                self._projects[sets.project].seen.adopt_sets(blob_id, sets.sets)
            else:
                segment = decode_segment(blob)
                self._projects[segment.project].seen.adopt(blob_id, segment)

    def _project(self, project: str) -> _ProjectState:
        if project not in self._projects:
            progress = _Progress(epoch=self._control.purges_of(project).epoch)
            self._projects[project] = _ProjectState(Seen(project, self._blob_store), progress)
        return self._projects[project]

    def _forget_purged(self) -> None:
        """A purged project starts over: its results are new again, and so are its tests' names."""
        for project, purges in self._control.purges.items():
            if project in self._projects and self._projects[project].progress.epoch < purges.epoch:
                self._projects.pop(project).seen.expire(math.inf)
                self._builder.announce_again()

    def _since_purges(self, decoded: Decoded, offsets: Array) -> Decoded:
        """Leave out what a project sent before all of it was purged, as a rebuild meets it."""
        firsts = {
            project: first
            for project, purges in self._control.purges.items()
            if (first := purges.first_offset(self._partition)) > offsets[0]
        }
        if not firsts:
            return decoded
        pairs = zip(decoded.events, decoded.numbers, strict=True)
        kept = [pair for pair in pairs if offsets[pair[1]] >= firsts.get(pair[0].project, 0)]
        events, numbers = [each for each, _ in kept], [each for _, each in kept]
        return Decoded(events, numbers, rejections=decoded.rejections)

    def _forget_projects(self, silent_since: float) -> None:
        """Their clocks ran on meanwhile, so whatever they sent before would now be late."""
        for project, state in list(self._projects.items()):
            if state.progress.arrived < silent_since:
                self._projects.pop(project).seen.expire(math.inf)


def _split(records: list[Record]) -> _Lines:
    text: list[bytes] = []
    starts = []
    for record in records:
        starts.append(len(text))
        text += record.value.rstrip().split(b"\n", LINES_PER_RECORD - 1)
    counts = np.diff(starts, append=len(text))
    return _Lines(
        text,
        offsets=np.repeat([record.offset for record in records], counts),
        numbers=np.arange(1, len(text) + 1) - np.repeat(starts, counts),
        arrivals=np.repeat([record.arrived for record in records], counts),
    )
