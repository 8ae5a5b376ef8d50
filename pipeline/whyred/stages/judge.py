"""The judge stage: applies each project's evidence exactly once, and has it judged."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from whyred.checkpoint.batches import decode_batch, decode_details, with_rows
from whyred.checkpoint.blobs import BlobStore, Checkpoint
from whyred.checkpoint.envelope import BlobKind, is_kind, seal, unseal, version_of
from whyred.checkpoint.findings import StoredFindings, decode_findings
from whyred.checkpoint.purging import BlobPurge, without_purged
from whyred.checkpoint.results import StoredResults, decode_summary, newest_of
from whyred.checkpoint.shared_sets import decode_sets
from whyred.control.records import ClosedDay
from whyred.control.state import ControlState
from whyred.events.finding import Finding
from whyred.events.times import DAY
from whyred.settings import Settings
from whyred.slices import one_by_one
from whyred.stages.days.closed import ClosedDays
from whyred.stages.project import Project
from whyred.stages.records import Record, unread
from whyred.store.batch.columns import Batch, concatenate
from whyred.store.windows.totals import SavedTotals

# A window's oldest day is kept whole, so by then nothing is left of a silent project.
_DROPPED_AFTER_WINDOWS = 2 * DAY

# By project and finding id; None for one that expired.
FindingUpdates = dict[tuple[str, str], Finding | None]


class _SavedProject(Struct):
    clock: float
    newest: float
    heard: float
    marks: dict[int, int]
    totals: SavedTotals
    summarized: int = -1
    unjudged: int = 0
    epoch: int = 0
    purged: frozenset[str] = frozenset()
    expired_before: float | None = None
    counted_runs: frozenset[int] = frozenset()


class _JudgeHead(Struct):
    next_offset: int
    next_blob: int
    now: float
    projects: dict[str, _SavedProject]
    days: list[ClosedDay] = []


@dataclass
class _ProjectCheckpoint:
    """`marks` has the last position that was applied from each source partition.

    `purged` says, as `Purges.ids` does, which purges the state has had.
    """

    results: StoredResults
    findings: StoredFindings
    purged: frozenset[str]
    marks: dict[int, int] = field(default_factory=dict)
    unsaved_findings: set[str] = field(default_factory=set)


class JudgeStage:
    """Drivers give it the real time as `now`. A few times a second they call `advance`, and then
    `review` for each project. A checkpoint may be taken, and evidence applied, while a review is
    paused.

    `heard` holds the real time at which each project last sent anything. Drivers store what
    `closed_days` has for the control records.
    """

    def __init__(self, settings: Settings, control: ControlState | None = None) -> None:
        self._control = control or ControlState()
        self.next_offset = 0
        self.projects: dict[str, Project] = {}
        self.heard: dict[str, float] = {}
        self.now = 0.0
        self.closed_days = ClosedDays(self._control)
        self._settings = settings
        self._blob_store = BlobStore()
        self._checkpoints: dict[str, _ProjectCheckpoint] = {}
        self._updates: FindingUpdates = {}
        self._head_changed = False

    @property
    def changed(self) -> bool:
        self._collect_findings()
        unsaved = any(each.unsaved_findings for each in self._checkpoints.values())
        return self._head_changed or unsaved or self._blob_store.changed

    @property
    def is_full(self) -> bool:
        return any(project.backlog.is_full for project in self.projects.values())

    def awaits_purge(self, name: str) -> bool:
        """Return whether it holds a purged run or text, which only a restore takes out."""
        return not self._control.purges_of(name).ids <= self._checkpoints[name].purged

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
            name, purges = batch.project, self._control.purges_of(batch.project)
            if self._drop_before(name, max(batch.epoch, purges.epoch)):
                fresh.pop(name, None)
            known = self.projects.get(name)
            if batch.epoch >= (known.epoch if known else purges.epoch):
                self._project(name, batch.epoch)
                fresh[name].append(without_purged(self._past_mark(batch), purges))
        for name, own in fresh.items():
            kept = self.projects[name].accept(concatenate(own), now)
            self._checkpoints[name].results.add_batch(kept)
            self.heard[name] = now
            self._head_changed = True

    def advance(self, now: float) -> None:
        """Run the clocks on, follow the control records, and drop projects that have left."""
        self._run_clocks_on(now)
        self._drop_silent(now)
        self.follow_control(now)

    def follow_control(self, now: float) -> None:
        self._head_changed |= self.closed_days.tidy()
        for name in list(self.projects):
            if not self._drop_before(name, self._control.purges_of(name).epoch):
                self.projects[name].overrule(self._control.overrules(name, now), now)

    def review(self, project: Project) -> None:
        """Judge what the project has accepted, and summarize or let go of what is old."""
        expired_before, results = project.expired_before, self._checkpoints[project.name].results
        unjudged = project.unjudged
        project.review()
        self._head_changed |= project.unjudged < unjudged
        if project.expired_before != expired_before:
            results.expire(project.expired_before)
            self._head_changed = True
        self._summarize(project)

    def tick(self, now: float) -> None:
        """Advance and review all at once, for a driver that has nothing else to do meanwhile."""
        self.advance(now)
        for project in self.projects.values():
            self.review(project)
        self._drop_silent(now)

    def take_finding_updates(self) -> FindingUpdates:
        """Take these with a checkpoint, and publish them once it is stored: then none is undone."""
        self._collect_findings()
        updates, self._updates = self._updates, {}
        return updates

    def checkpoint(self) -> Checkpoint:
        self._collect_findings()
        projects = {}
        for name, project in self.projects.items():
            stored, live = self._checkpoints[name], project.findings.by_id
            if unsaved := stored.unsaved_findings:
                stored.findings.add({key: live.get(key) for key in unsaved}, live)
                unsaved.clear()
            projects[name] = _SavedProject(
                clock=project.clock,
                newest=project.newest,
                heard=self.heard[name],
                marks=stored.marks,
                totals=project.totals.save(),
                summarized=stored.results.summarized,
                unjudged=project.unjudged,
                epoch=project.epoch,
                purged=stored.purged,
                expired_before=project.expired_before,
                counted_runs=project.counted_runs,
            )
        self._head_changed, blobs = False, self._blob_store
        days = list(self.closed_days.unstored.values())
        head = _JudgeHead(self.next_offset, blobs.next_id, self.now, projects, days)
        return blobs.checkpoint(seal(BlobKind.JUDGE_HEAD, head, blobs.version))

    def restore(self, head: bytes, blobs: Iterable[tuple[int, bytes]]) -> None:
        saved = unseal(head, BlobKind.JUDGE_HEAD, _JudgeHead)
        self.next_offset, self.now = saved.next_offset, saved.now
        self._blob_store.next_id, self._blob_store.version = saved.next_blob, version_of(head)
        self.closed_days.now = saved.now
        self.closed_days.unstored = {each.id: each for each in saved.days}
        for name, state in saved.projects.items():
            project = self._project(name, state.epoch)
            project.begin_restore(state.clock, state.newest, state.expired_before)
            project.counted_runs = state.counted_runs
            project.totals.load(state.totals)
            self.heard[name], self._checkpoints[name].marks = state.heard, state.marks
            self._checkpoints[name].results.summarized = state.summarized
        due = {
            name: purges
            for name, state in saved.projects.items()
            if not (purges := self._control.purges_of(name)).ids <= state.purged
        }
        purge = BlobPurge(due, {name: state.summarized for name, state in saved.projects.items()})
        blobs = purge.rewrite(blobs) if due else iter(blobs)
        for blob_id, blob in blobs:
            self._restore_blob(blob_id, blob, blobs)
        self._blob_store.replace(purge.replaced)
        self._head_changed |= self.closed_days.tidy() or bool(due)
        for name, project in self.projects.items():
            for outcomes in purge.outcomes[name]:
                project.totals.remove(outcomes)
            self._summarize(project)
            # Without a purged run, any finding may have to be opened again.
            unjudged = project.store.table.end if name in due else saved.projects[name].unjudged
            project.restore_findings(self._checkpoints[name].findings.findings(), unjudged)
            project.backlog.add(Batch(name), self.now)
            self._checkpoints[name].results.expire(project.expired_before)

    def _restore_blob(self, blob_id: int, blob: bytes, rest: Iterator[tuple[int, bytes]]) -> None:
        if is_kind(blob, BlobKind.FINDINGS):
            name, changes = decode_findings(blob)
            self._checkpoints[name].findings.adopt(blob_id, changes)
        elif is_kind(blob, BlobKind.TEST_SETS):
            sets = decode_sets(blob)
            self._checkpoints[sets.project].results.sets.adopt(blob_id, sets.sets)
        elif is_kind(blob, BlobKind.SUMMARY):
            stored = decode_summary(blob)
            summary = self._checkpoints[stored.project].results.adopt_summary(blob_id, stored)
            self.projects[stored.project].load_summary(summary, is_trusted=stored.is_trusted)
        else:
            self._restore_batch(blob_id, blob, rest)

    def _restore_batch(self, blob_id: int, blob: bytes, rest: Iterator[tuple[int, bytes]]) -> None:
        if is_split := is_kind(blob, BlobKind.DETAILS):
            batch, newest = decode_details(blob)
        else:
            newest = newest_of(batch := decode_batch(blob))
        project, results = self.projects[batch.project], self._checkpoints[batch.project].results
        if blob_id <= results.summarized:
            project.load_details(batch)
            results.adopt_blob(blob_id, newest)
        elif is_split:
            rows_id, rows = next(rest, (0, b""))
            results.adopt_rows(blob_id, rows_id, newest, project.load(with_rows(batch, rows)))
        else:
            results.adopt_batch(blob_id, batch, project.load(batch))

    def _summarize(self, project: Project) -> None:
        results = self._checkpoints[project.name].results
        due = iter(lambda: None if project.damaged else results.due(project.row_ends), None)
        for ends in one_by_one(due):
            results.replace_rows(ends, project.summarize(ends))
            self._head_changed = True

    def _project(self, name: str, epoch: int) -> Project:
        if name not in self.projects:
            self.projects[name] = Project(name, self._settings, self.closed_days)
            self.projects[name].epoch = epoch
            self._checkpoints[name] = _ProjectCheckpoint(
                StoredResults(name, self._blob_store, self._settings.history.full_results),
                StoredFindings(name, self._blob_store),
                self._control.purges_of(name).ids,
            )
        return self.projects[name]

    def _drop_silent(self, now: float) -> None:
        """A review must have closed a project's last days first."""
        silent_since = now - self._settings.history.longest - _DROPPED_AFTER_WINDOWS
        for name in [name for name, heard in self.heard.items() if heard < silent_since]:
            project = self.projects[name]
            if project.damaged or project.expired_before >= project.horizon:
                self._drop(name)

    def _drop_before(self, name: str, epoch: int) -> bool:
        """Drop the project if its state is from before a purge of all of it."""
        if is_old := name in self.projects and self.projects[name].epoch < epoch:
            self._drop(name)
        return is_old

    def _drop(self, name: str) -> None:
        findings, stored = self.projects.pop(name).findings, self._checkpoints.pop(name)
        self.heard.pop(name, None)
        stored.results.expire()
        stored.findings.clear()
        self._updates |= {(name, key): None for key in findings.by_id | findings.take_changes()}
        self._head_changed = True

    def _collect_findings(self) -> None:
        for name, project in self.projects.items():
            for finding_id, finding in project.findings.take_changes().items():
                self._updates[name, finding_id] = finding
                self._checkpoints[name].unsaved_findings.add(finding_id)

    def _past_mark(self, batch: Batch) -> Batch:
        positions = batch.positions()
        if not len(positions):
            return batch
        marks = self._checkpoints[batch.project].marks
        mark, last = marks.get(batch.source, -1), int(positions.max())
        marks[batch.source] = max(mark, last)
        return batch if positions.min() > mark else batch.between(mark, last)

    def _run_clocks_on(self, now: float) -> None:
        if now > self.now:
            for project in self.projects.values():
                project.run_on(now - self.now, now)
            self.now = self.closed_days.now = now
