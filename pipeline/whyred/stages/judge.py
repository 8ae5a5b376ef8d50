"""The judge stage: applies each project's evidence exactly once, and has it judged."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from whyred.checkpoint.batches import decode_batch
from whyred.checkpoint.blobs import BlobStore, Checkpoint
from whyred.checkpoint.envelope import BlobKind, is_kind, seal, unseal
from whyred.checkpoint.project import ProjectCheckpoint, decode_findings
from whyred.events.errors import NotFoundError
from whyred.events.finding import Finding
from whyred.settings import Settings
from whyred.stages.project import Project
from whyred.stages.records import Record, unread
from whyred.store.batch.columns import Batch, concatenate, gathered
from whyred.store.windows.totals import SavedTotals

_ROWS_RESTORED_AT_ONCE = 2**19

# By project and finding id; None for one that expired.
FindingUpdates = dict[tuple[str, str], Finding | None]


class _SavedProject(Struct):
    clock: float
    newest: float
    heard: float
    marks: dict[int, int]
    totals: SavedTotals


class _JudgeHead(Struct):
    next_offset: int
    next_blob: int
    now: float
    projects: dict[str, _SavedProject]


class JudgeStage:
    """Drivers give it the real time as `now`, and call `tick` a few times a second.

    `heard` holds the real time at which each project last sent anything.
    """

    def __init__(self, settings: Settings) -> None:
        self.next_offset = 0
        self.projects: dict[str, Project] = {}
        self.heard: dict[str, float] = {}
        self._settings = settings
        self._blob_store = BlobStore()
        self._checkpoints: dict[str, ProjectCheckpoint] = {}
        # The last position applied from each source partition, by project.
        self._marks: dict[str, dict[int, int]] = defaultdict(dict)
        self._updates: FindingUpdates = {}
        self._unsaved: set[tuple[str, str]] = set()
        self._expired_before: dict[str, float] = {}
        self._now = 0.0
        self._applied = False

    @property
    def changed(self) -> bool:
        return self._applied or bool(self._unsaved) or self._blob_store.changed

    def process(self, records: Sequence[Record], now: float) -> None:
        """Apply records of the evidence topic. Gather them first, as for the dedup stage."""
        if records := unread(records, self.next_offset):
            self.apply([decode_batch(record.value) for record in records], now)
            self.next_offset = records[-1].offset + 1

    def apply(self, batches: Iterable[Batch], now: float) -> None:
        """Each source's batches must come in order, but may start over from any earlier point."""
        self._run_clocks_on(now)
        fresh: dict[str, list[Batch]] = defaultdict(list)
        for batch in batches:
            fresh[batch.project].append(self._past_mark(batch))
        for name, own in fresh.items():
            kept = self._project(name).apply(concatenate(own))
            self._checkpoints[name].add_batch(kept)
            self.heard[name] = now
            self._applied = True

    def tick(self, now: float) -> None:
        """Judge what changed, and let go of what left the windows."""
        self._run_clocks_on(now)
        for name, project in self.projects.items():
            project.review()
            if project.horizon != self._expired_before.get(name):
                self._expired_before[name] = project.horizon
                self._checkpoints[name].expire(project.horizon)
        self._collect_findings()

    def judged(self, name: str) -> Project:
        """The project, for a question: whatever it has counted, it has also judged."""
        if name not in self.projects:
            raise NotFoundError(f"the project {name!r} has sent nothing")
        if self.projects[name].unreviewed:
            self.projects[name].review()
        return self.projects[name]

    def take_finding_updates(self) -> FindingUpdates:
        """Take these with a checkpoint, and publish them once it is stored: then none is undone."""
        self._collect_findings()
        updates, self._updates = self._updates, {}
        return updates

    def checkpoint(self) -> Checkpoint:
        self._collect_findings()
        changes: dict[str, dict[str, Finding | None]] = defaultdict(dict)
        for name, finding_id in self._unsaved:
            changes[name][finding_id] = self.projects[name].findings.by_id.get(finding_id)
        for name, changed in changes.items():
            self._checkpoints[name].add_findings(changed, self.projects[name].findings.by_id)
        self._unsaved, self._applied = set(), False
        projects = {
            name: _SavedProject(
                clock=project.clock,
                newest=project.newest,
                heard=self.heard[name],
                marks=self._marks[name],
                totals=project.totals.save(),
            )
            for name, project in self.projects.items()
        }
        head = _JudgeHead(self.next_offset, self._blob_store.next_id, self._now, projects)
        return self._blob_store.checkpoint(seal(BlobKind.JUDGE_HEAD, head))

    def restore(self, head: bytes, blobs: Iterable[tuple[int, bytes]]) -> None:
        saved = unseal(head, BlobKind.JUDGE_HEAD, _JudgeHead)
        self.next_offset, self._now = saved.next_offset, saved.now
        self._blob_store.next_id = saved.next_blob
        for name, state in saved.projects.items():
            project = self._project(name)
            project.clock, project.newest = state.clock, state.newest
            project.totals.load(state.totals)
            self.heard[name], self._marks[name] = state.heard, state.marks
        for batch in gathered(self._adopt(blobs), _ROWS_RESTORED_AT_ONCE):
            self.projects[batch.project].enter(batch)
        for name, project in self.projects.items():
            project.restore_findings(self._checkpoints[name].stored_findings())

    def _adopt(self, blobs: Iterable[tuple[int, bytes]]) -> Iterator[Batch]:
        """Hand each blob to its project's checkpoint, and yield those that are evidence."""
        for blob_id, blob in blobs:
            if is_kind(blob, BlobKind.FINDINGS):
                name, changes = decode_findings(blob)
                self._checkpoints[name].adopt_findings(blob_id, changes)
            else:
                batch = decode_batch(blob)
                self._checkpoints[batch.project].adopt_batch(blob_id, batch)
                yield batch

    def _project(self, name: str) -> Project:
        if name not in self.projects:
            self.projects[name] = Project(name, self._settings)
            self._checkpoints[name] = ProjectCheckpoint(name, self._blob_store)
        return self.projects[name]

    def _collect_findings(self) -> None:
        for name, project in self.projects.items():
            for finding_id, finding in project.findings.take_changes().items():
                self._updates[name, finding_id] = finding
                self._unsaved.add((name, finding_id))

    def _past_mark(self, batch: Batch) -> Batch:
        positions = batch.positions()
        if not len(positions):
            return batch
        marks = self._marks[batch.project]
        mark, last = marks.get(batch.source, -1), int(positions.max())
        marks[batch.source] = max(mark, last)
        return batch if positions.min() > mark else batch.between(mark, last)

    def _run_clocks_on(self, now: float) -> None:
        if now > self._now:
            for project in self.projects.values():
                project.run_on(now - self._now, now)
            self._now = now
