"""One stage on one partition, from its takeover until it is given up."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

from whyred.checkpoint.batches import encode_records
from whyred.cluster.checkpoints import Changelog, Saved
from whyred.cluster.dead_letters import entry_for
from whyred.cluster.findings_topic import Publisher
from whyred.cluster.log import Brokers, Fetched
from whyred.cluster.memory import trimming
from whyred.cluster.placement import Layout
from whyred.cluster.stored import REBUILD
from whyred.cluster.watchdog import Watchdog
from whyred.events.errors import WhyredError
from whyred.kafka.producer import append_lines
from whyred.kafka.topics import Topics
from whyred.kafka.writer import Entry
from whyred.metrics.instruments import Instruments
from whyred.settings import Settings
from whyred.stages.dedup.stage import Sifted, TestStage
from whyred.stages.judge import FleetStage
from whyred.stages.records import DeadLetter, Record, Stage, StageName
from whyred.store.batch.columns import Batch

log = logging.getLogger(__name__)


@dataclass
class Surroundings:
    """What a worker's shards share. `url` is where `serve` reaches this worker."""

    settings: Settings
    topics: Topics
    brokers: Brokers
    layout: Layout
    instruments: Instruments
    watchdog: Watchdog
    restorer: Executor
    url: str = ""


class Shard(ABC):
    """Call `take_over`, and then `keep` for as long as the partition is ours."""

    name: ClassVar[StageName]
    stage: Stage

    def __init__(self, around: Surroundings, partition: int, source: str, changelog: str) -> None:
        self.partition, self.source = partition, source
        self.changelog = Changelog(around.brokers.log(changelog, partition))
        self.owned = False
        # A checkpoint is also how a shard finds out that someone else has had its partition.
        self.in_doubt = False
        self.saved_offset = 0
        self._around = around
        self._saving = asyncio.Lock()
        self._failure: Exception | None = None

    async def take_over(self) -> None:
        started = time.monotonic()
        if saved := await self.changelog.claim(self._around.url):
            # On a thread, so that the worker still answers, and stays in its group.
            loop = asyncio.get_running_loop()
            await loop.run_in_executor(self._around.restorer, self._restore, saved)
        await self._begin()
        self.owned = True
        facts = {"stage": self.name, "partition": self.partition, "offset": self.stage.next_offset}
        log.info("took over", extra=facts | {"seconds": round(time.monotonic() - started, 2)})

    async def take(self, start: int, records: Sequence[Fetched]) -> None:
        """Process what a fetch from `start` gave."""
        if records[0].offset < start:
            raise WhyredError(
                f"partition {self.partition} of {self.source} is shorter than when it was read, "
                f"so Kafka has lost records: {REBUILD}"
            )
        if records[0].offset > start:
            self._note_gap(start, records[0].offset)
        with self._spoiled_by_errors():
            await self._process(records)

    async def save(self) -> None:
        """Store a checkpoint if one is due. Raises DeposedError."""
        async with self._saving:
            if self._failure:
                raise self._failure
            if not (self.stage.changed or self.in_doubt):
                return
            started, self.in_doubt = time.monotonic(), False
            try:
                with self._spoiled_by_errors(), self._around.watchdog.waiting_for("a checkpoint"):
                    size = await self._checkpoint()
            except Exception:
                self._around.instruments.checkpoint_failed(self.name)
                raise
            self._around.instruments.checkpointed(self.name, size, time.monotonic() - started)

    @abstractmethod
    async def keep(self) -> None:
        """Do what is done by the clock. Raises DeposedError."""

    async def _begin(self) -> None:
        """The first checkpoint settles who the owner is, and clears what others left."""
        self.in_doubt = True
        await self.save()

    @abstractmethod
    async def _process(self, records: Sequence[Fetched]) -> None: ...

    @abstractmethod
    async def _checkpoint(self) -> int:
        """Returns its size."""

    @abstractmethod
    def _note_gap(self, start: int, first: int) -> None: ...

    @contextmanager
    def _spoiled_by_errors(self) -> Iterator[None]:
        """No checkpoint may follow a batch half applied, or a checkpoint half stored."""
        try:
            yield
        except Exception as error:
            self.owned, self._failure = False, error
            raise

    def _restore(self, saved: Saved) -> None:
        def blobs() -> Iterator[tuple[int, bytes]]:
            for blob in trimming(saved.blobs):
                self._around.watchdog.progress()
                yield blob

        self.stage.restore(saved.head, blobs())


_TICK_SECONDS = 0.25
_LOG_APPEND_TIME = 1


class TestShard(Shard):
    __test__ = False  # not for pytest to collect
    name = "test"
    stage: TestStage

    def __init__(self, around: Surroundings, partition: int) -> None:
        super().__init__(around, partition, around.topics.results, around.topics.test_changelog)
        self.stage = TestStage(around.settings, partition, around.layout.partitions)
        self._delivery: asyncio.Task[None] | None = None

    async def keep(self) -> None:
        while True:
            await asyncio.sleep(self._around.settings.kafka.checkpoint_seconds)
            await self.save()

    async def _process(self, records: Sequence[Fetched]) -> None:
        """Other partitions are processed while this one's output is on its way."""
        await self._delivered()
        now = time.time()
        # A null value reads as JSON's null, and so becomes a dead letter.
        batch = [
            Record(each.offset, b"null" if each.value is None else each.value, _arrival(each, now))
            for each in records
        ]
        self._delivery = asyncio.create_task(self._deliver(self.stage.process(batch), batch))

    async def _checkpoint(self) -> int:
        checkpoint, offset = self.stage.checkpoint(), self.stage.next_offset
        await self._delivered()
        await self.changelog.store(checkpoint)
        self.saved_offset = offset
        return checkpoint.size

    def _note_gap(self, start: int, first: int) -> None:
        # A producer's transaction ends with a marker, which takes one offset.
        if start and first - start > 1:
            facts = {"partition": self.partition, "first": start, "last": first - 1}
            log.warning("results expired unread, or their transaction was aborted", extra=facts)

    async def _delivered(self) -> None:
        if self._delivery:
            await asyncio.shield(self._delivery)

    async def _deliver(self, sifted: Sifted, records: list[Record]) -> None:
        around = self._around
        sends = [self._send_evidence(batch) for batch in sifted.evidence]
        if sifted.forwards:
            sends.append(append_lines(around.brokers.writer, self.source, sifted.forwards))
        if sifted.dead:
            sends.append(self._send_dead_letters(sifted.dead, records))
        with around.watchdog.waiting_for("Kafka to confirm evidence"):
            await asyncio.gather(*sends)
        accepted = sum(len(b.rows) + len(b.repeats) + len(b.notices) for b in sifted.evidence)
        around.instruments.received("topic", accepted, len(sifted.dead))
        around.instruments.forwarded(sum(map(len, sifted.forwards.values())))
        around.instruments.dead_lettered(len(sifted.dead))

    async def _send_evidence(self, batch: Batch) -> None:
        partition = await self._around.layout.partition_of(batch.project)
        evidence = self._around.brokers.log(self._around.topics.evidence, partition)
        # One at a time: the fleet stage would skip for good a record that the next overtook.
        for value in encode_records(batch):
            await evidence.append([Entry(batch.project.encode(), value)])

    async def _send_dead_letters(self, letters: list[DeadLetter], records: list[Record]) -> None:
        arrived = {record.offset: record.arrived for record in records}
        entries = (entry_for(dead, self.partition, arrived[dead.offset]) for dead in letters)
        await self._around.brokers.log(self._around.topics.dead_letters).append(entries)


def _arrival(record: Fetched, now: float) -> float:
    """Only the broker's own stamp says when a record came. A sender's may say anything."""
    return min(record.timestamp / 1000, now) if record.timestamp_type == _LOG_APPEND_TIME else now


class FleetShard(Shard):
    name = "fleet"
    stage: FleetStage

    def __init__(self, around: Surroundings, partition: int) -> None:
        super().__init__(around, partition, around.topics.evidence, around.topics.fleet_changelog)
        self.stage = FleetStage(around.settings)

    async def keep(self) -> None:
        saved = time.monotonic()
        interval = self._around.settings.kafka.checkpoint_seconds
        while True:
            await asyncio.sleep(min(_TICK_SECONDS, interval))
            self.stage.tick(time.time())
            # A new project cannot be asked about until it has been posted.
            if time.monotonic() - saved >= interval or not self._posts.knows(self.stage.projects):
                saved = time.monotonic()
                await self.save()

    async def _begin(self) -> None:
        findings = self._around.brokers.log(self._around.topics.findings, self.partition)
        self._posts = Publisher(findings, self.changelog.generation, self._around.url)
        everything = {
            (name, finding.id): finding
            for name, project in self.stage.projects.items()
            for finding in project.book.findings.values()
        }
        self._posts.draft(self.stage.projects, everything)
        await super()._begin()

    async def _process(self, records: Sequence[Fetched]) -> None:
        now = time.time()
        self.stage.process([Record(r.offset, r.value, now) for r in records if r.value], now)
        self.stage.next_offset = max(self.stage.next_offset, records[-1].offset + 1)

    async def _checkpoint(self) -> int:
        self.stage.tick(time.time())
        checkpoint, offset = self.stage.checkpoint(), self.stage.next_offset
        self._posts.draft(self.stage.projects, self.stage.take_finding_updates())
        await self.changelog.store(checkpoint)
        self.saved_offset = offset
        await self._posts.publish()
        return checkpoint.size

    def _note_gap(self, start: int, first: int) -> None:
        raise WhyredError(
            f"offsets {start} to {first - 1} of {self.source}, partition {self.partition}, "
            f"expired before they were counted: {REBUILD}"
        )
