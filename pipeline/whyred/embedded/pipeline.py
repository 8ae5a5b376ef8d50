"""The single-process pipeline. The stages run on the event loop, and the disk on one thread."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar, TypeVarTuple

from msgspec.structs import replace

from whyred.checkpoint.blobs import Checkpoint
from whyred.control.purges import purged_records
from whyred.control.records import ControlRecord, Purge
from whyred.embedded.database import Database
from whyred.embedded.engine import Engine, gathered
from whyred.embedded.log_writer import LogWriter
from whyred.embedded.purging import purged_value
from whyred.events.errors import OverloadedError, UnavailableError
from whyred.events.finding import Finding
from whyred.events.partitioning import Routed
from whyred.events.times import span_seconds
from whyred.metrics.instruments import Instruments
from whyred.queries.names import HeldNames, Names, held_names
from whyred.settings import Settings
from whyred.stages.records import Record, StageName
from whyred.web.scheduler import Scheduler

_REPORT_SECONDS = 0.25
_CHECKPOINT_SECONDS = 2
# About a second of work.
_BACKLOG_BYTES = 32 * 2**20
T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")
log = logging.getLogger(__name__)


class EmbeddedPipeline:
    """An event is safe once it is in the log. Checkpoints only shorten the next start."""

    def __init__(
        self, folder: Path, settings: Settings, clock: Callable[[], float] = time.time
    ) -> None:
        self.engine = Engine(settings)
        self.instruments, self.control = Instruments(), self.engine.control
        self._folder, self._settings, self._clock = folder, settings, clock
        self._scheduler = Scheduler(lambda: [self.engine.judge_stage], clock)
        self._keep_seconds = span_seconds(settings.storage.keep_results)
        self._disk = ThreadPoolExecutor(1, "whyred-disk")
        self._backlog: deque[Record] = deque()
        self._backlog_bytes = 0
        self._logged = asyncio.Event()
        # A purge holds the first throughout, and the others while it replaces the engine.
        self._purging, self._applying, self._saving = (asyncio.Lock() for _ in range(3))
        self._unsaved: dict[StageName, Checkpoint] = {}
        self._unsaved_offset = 0
        self._disk_trouble, self._troubled_until = "", 0.0
        self._tasks: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        self._database = Database(self._folder)
        try:
            self.engine.recover(self._database)
        except BaseException:
            self._database.close()
            raise
        self._writer = LogWriter(self._store, self.engine.dedup_stage.next_offset, self._clock)
        loops = (
            *(self._writer.run, self._keep_applying, self._scheduler.run),
            *(self._keep_reporting, self._keep_saving, self._keep_storing_days),
        )
        self._tasks = [asyncio.create_task(loop()) for loop in loops]
        with suppress(UnavailableError):  # a disk that is full now, and the next start tries again
            await self._erase_purged()

    async def stop(self) -> None:
        # After a failure the stages may be half way through a batch, so must not be saved.
        sound = not any(task.done() for task in self._tasks)
        while sound and self._backlog:
            self._apply_some()
        if sound:
            await self._scheduler.catch_up()
            sound = not any(task.done() for task in self._tasks)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if sound:
            while self._backlog:
                self._apply_some()
            await self._save()  # one that was interrupted, if any
            await self._save()
        await self._on_disk(self._database.close)
        self._disk.shutdown()

    async def failure(self) -> BaseException:
        done, _ = await asyncio.wait(self._tasks, return_when=asyncio.FIRST_COMPLETED)
        return done.pop().exception() or RuntimeError("the pipeline stopped")

    def unready(self) -> str | None:
        return self._disk_trouble if time.monotonic() < self._troubled_until else None

    async def stand_to_lead(self) -> None:
        """The data folder's lock has made it the only one."""

    def leads(self) -> bool:
        return True

    async def publish(self, batch: Routed) -> None:
        if self._backlog_bytes > _BACKLOG_BYTES:
            raise OverloadedError("results are arriving faster than they can be judged")
        await self._writer.write(batch.lines)
        self.instruments.received("topic", len(batch.lines))

    def check_room(self, project: str) -> None:
        known = self.engine.judge_stage.projects.get(project)
        if known and known.backlog.is_full:
            raise OverloadedError(f"results of {project!r} arrive faster than they can be judged")

    async def held_names(self, project: str, names: Names) -> HeldNames:
        return held_names(self._scheduler.find(project)[1], names)

    def projects(self) -> list[str]:
        return sorted(self.engine.judge_stage.projects)

    def findings(self, project: str | None = None) -> list[Finding]:
        projects = self.engine.judge_stage.projects
        names = [name for name in projects if project in (None, name)]
        return [finding for name in names for finding in projects[name].findings.by_id.values()]

    async def window_metrics(self) -> bytes:
        return await self._scheduler.window_metrics(self._settings.alerting)

    async def ask(self, project: str, question: str, parameters: Mapping[str, str]) -> bytes:
        return await self._scheduler.ask(project, question, parameters)

    async def keep(self, records: Sequence[ControlRecord], removed: Sequence[str] = ()) -> None:
        await self._on_disk(self._database.keep, records, removed)
        for record in records:
            self.control.put(record)
        for record_id in removed:
            self.control.remove(record_id)

    async def purge(self, purge: Purge) -> None:
        async with self._purging:
            await self.keep([replace(purge, offsets=(self._writer.next_offset,))])
            await self._replace_engine()
            await self._erase_purged()

    async def _replace_engine(self) -> None:
        """Restore a checkpoint into new stages, which is how a run or a text leaves the state."""
        async with self._applying, self._saving:
            stage = self.engine.judge_stage
            stage.follow_control(self._clock())
            if any(map(stage.awaits_purge, stage.projects)):
                await self._save_all()
                engine = Engine(self._settings, self.control)
                await self._on_disk(engine.restore, self._database)
                self.engine = engine

    async def _erase_purged(self) -> None:
        """Take what was purged off the disk. After a kill, the next start does it again."""
        purges = [each for each in self.control.records() if isinstance(each, Purge)]
        if not (due := [each for each in purges if not each.is_erased]):
            return
        async with self._saving:
            self.engine.judge_stage.follow_control(self._clock())
            await self._save_all()
        for purge in due:
            # A day may have been stored while the purge was on its way.
            days: list[ControlRecord] = [*self.control.days(purge.project)]
            if purge.text and (masked := purged_records(days, purge)[0]):
                await self.keep(masked)
        offset: int | None = 0
        rewrite = partial(purged_value, control=self.control)
        while offset is not None:
            offset = await self._on_disk(self._database.rewrite_log, offset, rewrite)
        await self._on_disk(self._database.erase_deleted)
        await self.keep([replace(each, is_erased=True) for each in due])

    async def _store(self, records: list[Record]) -> None:
        await self._on_disk(self._database.append, records)
        self._backlog += records
        self._backlog_bytes += sum(len(record.value) for record in records)
        self._logged.set()

    async def _keep_applying(self) -> None:
        while True:
            await self._logged.wait()
            self._logged.clear()
            while self._backlog:
                async with self._applying:
                    self._apply_some()
                await asyncio.sleep(0)

    def _apply_some(self) -> None:
        self.engine.process(next(gathered(self._take_backlog())), self._clock())

    def _take_backlog(self) -> Iterator[Record]:
        while self._backlog:
            record = self._backlog.popleft()
            self._backlog_bytes -= len(record.value)
            yield record

    async def _keep_reporting(self) -> None:
        while True:
            await asyncio.sleep(_REPORT_SECONDS)
            # There is no topic to publish them on: findings are read where they are.
            self.engine.judge_stage.take_finding_updates()
            self.instruments.set_lag("test", len(self._backlog))
            self.instruments.set_lag("fleet", 0)

    async def _keep_saving(self) -> None:
        while True:
            await asyncio.sleep(_CHECKPOINT_SECONDS)
            async with self._saving:
                await self._save()

    async def _keep_storing_days(self) -> None:
        while True:
            await asyncio.sleep(_CHECKPOINT_SECONDS)
            async with self._purging:
                records, expired = self.engine.judge_stage.closed_days.to_store()
                with suppress(UnavailableError):
                    if records:
                        await self.keep(records, expired)

    async def _save_all(self) -> None:
        """Store the state as it is now, or raise UnavailableError."""
        await self._save()  # one that had failed, if any
        await self._save()
        if self._unsaved:
            raise UnavailableError(self._disk_trouble)

    async def _save(self) -> None:
        """A checkpoint holds only changes, so a failed one is retried before another is taken."""
        if not self._unsaved:
            if not self.engine.changed:
                return
            self._unsaved = self.engine.checkpoint()
            self._unsaved_offset = self.engine.dedup_stage.next_offset
        started = time.monotonic()
        try:
            await self._on_disk(self._database.save, self._unsaved)
            for stage, checkpoint in self._unsaved.items():
                self.instruments.checkpointed(stage, checkpoint.size, time.monotonic() - started)
            self._unsaved = {}
            too_old = self._clock() - self._keep_seconds
            await self._on_disk(self._database.trim_log, too_old, self._unsaved_offset)
        except UnavailableError as error:
            for stage in self._unsaved:
                self.instruments.checkpoint_failed(stage)
            log.warning("the checkpoint will be tried again", extra={"reason": str(error)})

    async def _on_disk(self, work: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._disk, work, *arguments)
        except UnavailableError as error:
            # It wears off, or a load balancer would never send the write that shows recovery.
            self._disk_trouble = str(error)
            self._troubled_until = time.monotonic() + 2 * _CHECKPOINT_SECONDS
            raise
