"""A worker's partitions: taking them over, feeding them, and giving them up."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from contextlib import suppress

from faust.types import TP

from whyred.cluster.agents import make_app
from whyred.cluster.checkpoints import Changelog, FencedError
from whyred.cluster.faust_patches import FetchedBatch
from whyred.cluster.memory import keep_trimming, release_dropped_state
from whyred.cluster.partition import DedupPartition, JudgePartition, Partition, WorkerContext
from whyred.events.errors import UnavailableError, WhyredError
from whyred.kafka.connection import describe
from whyred.stages.judge import JudgeStage
from whyred.stages.records import StageName
from whyred.web.scheduler import Scheduler

_REPORT_SECONDS = 0.25
_VERIFY_SECONDS = 5
_HANDOVER_SECONDS = 10
log = logging.getLogger(__name__)


class Worker:
    """The `PartitionOwner` of one process.

    Whatever goes wrong sets `failure`. The process must then end, and save nothing.
    """

    def __init__(self, context: WorkerContext) -> None:
        self.failure: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        self._context = context
        topics = context.topics
        self._kinds = {topics.results: DedupPartition, topics.evidence: JudgePartition}
        self._sources = {
            topics.test_changelog: topics.results,
            topics.fleet_changelog: topics.evidence,
        }
        self._app = make_app(context.brokers.servers, context.settings.kafka, self)
        self._partitions: dict[TP, Partition] = {}
        self._ownerships: dict[TP, asyncio.Task[None]] = {}
        self._tasks: list[asyncio.Task[None]] = []
        self._stopping = False
        self.scheduler = Scheduler(self.judge_stages, time.time)

    def start(self) -> None:
        loops = (self._run_app, self._keep_reporting, self._keep_verifying, self._keep_committing)
        control = (self._context.control.follow, self._keep_storing_days)
        others = (self.scheduler.run, *control, keep_trimming)
        self._tasks = [self._spawn(loop()) for loop in (*loops, *others)]

    async def stop(self) -> None:
        """Checkpoint, unless something has failed, and leave the group."""
        self._stopping = True
        if not self.failure.done():
            await self.scheduler.catch_up()
            await self._hand_over()
        tasks = [*self._tasks, *self._ownerships.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._app.stop()

    def unready(self) -> str | None:
        watchdog = self._context.watchdog
        if self._stopping or self.failure.done():
            return "stopping"
        if self._app.rebalancing or not self._app.tables.actives_ready:
            return "joining the other workers"
        for tp, partition in self._partitions.items():
            if not partition.owned:
                return f"taking over partition {tp.partition} of {tp.topic}"
            is_slow = self._app.consumer.seconds_since_fetch(tp) > watchdog.slow_seconds
            if is_slow and not partition.is_full:
                return f"waiting to fetch partition {tp.partition} of {tp.topic}"
        return watchdog.overdue()

    def judge_stages(self) -> list[JudgeStage]:
        return [
            partition.stage for partition in self._owned() if isinstance(partition, JudgePartition)
        ]

    def wanted(self, tp: TP) -> int | None:
        partition = self._partitions.get(tp)
        if not partition or not partition.owned or partition.is_full or self._stopping:
            return None
        return partition.stage.next_offset

    def changelog_offset(self, tp: TP) -> int:
        changelog = self._changelog(tp)
        return changelog.next_offset if changelog else 0

    def recover(self, fetch: FetchedBatch) -> None:
        self._context.watchdog.progress()
        if changelog := self._changelog(fetch.tp):
            changelog.absorb(fetch.start, fetch.records)

    def assigned(self, tps: set[TP]) -> None:
        """Drop the partitions that were lost, and add new ones. The others keep their state."""
        lost = self._partitions.keys() - tps
        for tp in lost:
            del self._partitions[tp]
            if tp in self._ownerships:
                self._ownerships.pop(tp).cancel()
        if lost:
            _release_soon()
        for tp in tps:
            if tp in self._partitions:
                self._partitions[tp].must_confirm_claim = True
            elif tp.topic in self._kinds and tp.partition < self._context.layout.partitions:
                self._new_partition(tp)

    async def recovered(self) -> None:
        for tp in self._partitions.keys() - self._ownerships.keys():
            self._ownerships[tp] = self._spawn(self._hold(tp))

    async def revoking(self) -> None:
        if not self.failure.done():
            await self._hand_over()

    async def take(self, fetch: FetchedBatch) -> None:
        wanted = self.wanted(fetch.tp)
        if wanted is None or fetch.start > wanted:
            self._app.consumer.rewind(fetch.tp)
        elif not self.failure.done():
            await self._guarded(self._partitions[fetch.tp].take(fetch.start, fetch.records))

    def _changelog(self, tp: TP) -> Changelog | None:
        partition = self._partitions.get(TP(self._sources[tp.topic], tp.partition))
        return partition.changelog if partition else None

    def _owned(self) -> list[Partition]:
        return [partition for partition in self._partitions.values() if partition.owned]

    def _new_partition(self, tp: TP) -> None:
        self._partitions[tp] = self._kinds[tp.topic](self._context, tp.partition)

    async def _hold(self, tp: TP) -> None:
        while True:
            pause = 0.0
            try:
                await self._partitions[tp].take_over()
                self._app.consumer.rewind(tp)
                await self._partitions[tp].run_timers()
            except FencedError:
                log.warning("another worker has claimed a partition", extra=tp._asdict())
                # By then the group will have taken it from us, unless the other was the stale one.
                pause = self._context.settings.kafka.session_seconds
            self._new_partition(tp)
            _release_soon()
            await asyncio.sleep(pause)

    async def _hand_over(self) -> None:
        """Try for a bounded time to store a last checkpoint, which spares the next owner work."""
        if saves := [self._spawn(self._save(partition)) for partition in self._owned()]:
            await asyncio.wait(saves, timeout=_HANDOVER_SECONDS)

    async def _save(self, partition: Partition) -> None:
        with suppress(FencedError):  # its own next checkpoint is refused too
            await partition.save()

    async def _run_app(self) -> None:
        await self._app.start()
        await self._app.wait_until_stopped()

    async def _keep_reporting(self) -> None:
        while True:
            if crash := self._app.crash_reason:
                raise crash
            self._context.watchdog.report(self.unready())
            lags: dict[StageName, int] = {"test": 0, "fleet": 0}
            for partition in self._owned():
                tp = TP(partition.source, partition.partition)
                lags[partition.name] += self._app.consumer.lag(tp, partition.stage.next_offset)
            for name, lag in lags.items():
                self._context.instruments.set_lag(name, lag)
            await asyncio.sleep(_REPORT_SECONDS)

    async def _keep_verifying(self) -> None:
        while True:
            await asyncio.sleep(_VERIFY_SECONDS)
            with suppress(UnavailableError):
                await self._context.layout.verify()

    async def _keep_committing(self) -> None:
        while True:
            await asyncio.sleep(_VERIFY_SECONDS)
            offsets = {TP(s.source, s.partition): s.saved_offset for s in self._owned()}
            if offsets and not self._app.rebalancing:
                await self._app.consumer.commit_offsets(offsets)

    async def _keep_storing_days(self) -> None:
        while True:
            await asyncio.sleep(_VERIFY_SECONDS)
            for stage in self.judge_stages():
                records, expired = stage.closed_days.to_store()
                with suppress(WhyredError):  # they stay in the checkpoint
                    if records:
                        await self._context.control.write(records, expired)

    def _spawn(self, work: Coroutine[None, None, None]) -> "asyncio.Task[None]":
        return asyncio.create_task(self._guarded(work))

    async def _guarded(self, work: Coroutine[None, None, None]) -> None:
        try:
            await work
        except Exception as error:
            if not self.failure.done():
                log.error("failed, and will exit", extra={"reason": describe(error)})
                self.failure.set_result(error)


def _release_soon() -> None:
    """Free a dropped partition's memory, once the tasks that used it have ended."""
    asyncio.get_running_loop().call_later(1, release_dropped_state)
