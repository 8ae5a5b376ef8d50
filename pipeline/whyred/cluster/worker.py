"""A worker's shards: taking them over, feeding them, and giving them up."""

import asyncio
import logging
from collections.abc import Coroutine
from contextlib import suppress

from faust.types import TP

from whyred.cluster.agents import make_app
from whyred.cluster.checkpoints import Changelog, DeposedError
from whyred.cluster.faust_patches import Bundle
from whyred.cluster.memory import keep_trimming, release_dropped_state
from whyred.cluster.partition import FleetShard, Shard, Surroundings, TestShard
from whyred.events.errors import UnavailableError
from whyred.kafka.connection import describe
from whyred.stages.judge import FleetStage
from whyred.stages.records import StageName

_REPORT_SECONDS = 0.25
_VERIFY_SECONDS = 5
_HANDOVER_SECONDS = 10
log = logging.getLogger(__name__)


class Worker:
    """`failure` is set by whatever goes wrong. The process must then end, and save nothing."""

    def __init__(self, around: Surroundings) -> None:
        self.failure: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        self._around = around
        topics = around.topics
        self._kinds = {topics.results: TestShard, topics.evidence: FleetShard}
        self._sources = {
            topics.test_changelog: topics.results,
            topics.fleet_changelog: topics.evidence,
        }
        self._app = make_app(around.brokers.servers, around.settings.kafka, self)
        self._shards: dict[TP, Shard] = {}
        self._tenures: dict[TP, asyncio.Task[None]] = {}
        self._chores: list[asyncio.Task[None]] = []
        self._stopping = False

    def start(self) -> None:
        chores = (self._run_app, self._keep_reporting, self._keep_verifying, self._keep_committing)
        self._chores = [self._spawn(chore()) for chore in (*chores, keep_trimming)]

    async def stop(self) -> None:
        """Checkpoint, unless something has failed, and leave the group."""
        self._stopping = True
        if not self.failure.done():
            await self._hand_over()
        tasks = [*self._chores, *self._tenures.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._app.stop()

    def unready(self) -> str | None:
        watchdog = self._around.watchdog
        if self._stopping or self.failure.done():
            return "stopping"
        if self._app.rebalancing or not self._app.tables.actives_ready:
            return "joining the other workers"
        for place, shard in self._shards.items():
            if not shard.owned:
                return f"taking over partition {place.partition} of {place.topic}"
            if self._app.consumer.silence(place) > watchdog.hiccup_seconds:
                return f"waiting to fetch partition {place.partition} of {place.topic}"
        return watchdog.overdue()

    def fleets(self) -> list[FleetStage]:
        return [shard.stage for shard in self._owned() if isinstance(shard, FleetShard)]

    def wanted(self, place: TP) -> int | None:
        shard = self._shards.get(place)
        return shard.stage.next_offset if shard and shard.owned and not self._stopping else None

    def changelog_offset(self, place: TP) -> int:
        changelog = self._changelog(place)
        return changelog.next_offset if changelog else 0

    def recover(self, bundle: Bundle) -> None:
        self._around.watchdog.progress()
        if changelog := self._changelog(bundle.place):
            changelog.absorb(bundle.start, bundle.records)

    def assigned(self, places: set[TP]) -> None:
        """Shards that stay ours keep their state."""
        lost = self._shards.keys() - places
        for place in lost:
            del self._shards[place]
            if place in self._tenures:
                self._tenures.pop(place).cancel()
        if lost:
            _release_soon()
        for place in places:
            if place in self._shards:
                self._shards[place].in_doubt = True
            elif place.topic in self._kinds and place.partition < self._around.layout.partitions:
                self._new_shard(place)

    async def recovered(self) -> None:
        for place in self._shards.keys() - self._tenures.keys():
            self._tenures[place] = self._spawn(self._hold(place))

    async def revoking(self) -> None:
        if not self.failure.done():
            await self._hand_over()

    async def take(self, bundle: Bundle) -> None:
        wanted = self.wanted(bundle.place)
        if wanted is None or bundle.start > wanted:
            self._app.consumer.rewind(bundle.place)
        elif not self.failure.done():
            await self._guarded(self._shards[bundle.place].take(bundle.start, bundle.records))

    def _changelog(self, place: TP) -> Changelog | None:
        shard = self._shards.get(TP(self._sources[place.topic], place.partition))
        return shard.changelog if shard else None

    def _owned(self) -> list[Shard]:
        return [shard for shard in self._shards.values() if shard.owned]

    def _new_shard(self, place: TP) -> None:
        self._shards[place] = self._kinds[place.topic](self._around, place.partition)

    async def _hold(self, place: TP) -> None:
        while True:
            with suppress(DeposedError):
                await self._shards[place].take_over()
                self._app.consumer.rewind(place)
                await self._shards[place].keep()
            log.warning("another worker has claimed a partition", extra=place._asdict())
            self._new_shard(place)
            _release_soon()
            # By then the group will have taken it from us, unless the other was the stale one.
            await asyncio.sleep(self._around.settings.kafka.session_seconds)

    async def _hand_over(self) -> None:
        """A last checkpoint spares the next owner some work, but is not worth a long wait."""
        if saves := [self._spawn(self._save(shard)) for shard in self._owned()]:
            await asyncio.wait(saves, timeout=_HANDOVER_SECONDS)

    async def _save(self, shard: Shard) -> None:
        with suppress(DeposedError):  # its own next checkpoint is refused too
            await shard.save()

    async def _run_app(self) -> None:
        await self._app.start()
        await self._app.wait_until_stopped()

    async def _keep_reporting(self) -> None:
        while True:
            if crash := self._app.crash_reason:
                raise crash
            self._around.watchdog.report(self.unready())
            lags: dict[StageName, int] = {"test": 0, "fleet": 0}
            for shard in self._owned():
                place = TP(shard.source, shard.partition)
                lags[shard.name] += self._app.consumer.lag(place, shard.stage.next_offset)
            for name, lag in lags.items():
                self._around.instruments.set_lag(name, lag)
            await asyncio.sleep(_REPORT_SECONDS)

    async def _keep_verifying(self) -> None:
        while True:
            await asyncio.sleep(_VERIFY_SECONDS)
            with suppress(UnavailableError):
                await self._around.layout.verify()

    async def _keep_committing(self) -> None:
        while True:
            await asyncio.sleep(_VERIFY_SECONDS)
            offsets = {TP(s.source, s.partition): s.saved_offset for s in self._owned()}
            if offsets and not self._app.rebalancing:
                await self._app.consumer.show_progress(offsets)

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
    """Once the tasks that used a shard have ended."""
    asyncio.get_running_loop().call_later(1, release_dropped_state)
