"""One stage on one partition, from its takeover until it is given up.

`DedupPartition` reads the results topic and writes evidence. `JudgePartition` reads that evidence
and writes findings. Both checkpoint their stage to a changelog.
"""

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
from whyred.cluster.checkpoints import Changelog, RecoveredCheckpoint
from whyred.cluster.control_topic import ControlTopic
from whyred.cluster.dead_letters import entry_for
from whyred.cluster.findings_topic import FindingsWriter
from whyred.cluster.log import Brokers, Fetched
from whyred.cluster.memory import trimming
from whyred.cluster.placement import LayoutTopic
from whyred.cluster.stored import REBUILD
from whyred.cluster.watchdog import Watchdog
from whyred.events.errors import WhyredError
from whyred.kafka.producer import append_lines
from whyred.kafka.topics import Topics
from whyred.kafka.writer import Entry
from whyred.metrics.instruments import Instruments
from whyred.settings import Settings
from whyred.stages.dedup.stage import DedupOutput, DedupStage
from whyred.stages.judge import JudgeStage
from whyred.stages.records import DeadLetter, Record, Stage, StageName
from whyred.store.batch.columns import Batch

_CHECK_SECONDS = 0.25
_LOG_APPEND_TIME = 1
log = logging.getLogger(__name__)


@dataclass
class WorkerContext:
    """What a worker's partitions share. `url` is where `serve` reaches this worker."""

    settings: Settings
    topics: Topics
    brokers: Brokers
    layout: LayoutTopic
    control: ControlTopic
    instruments: Instruments
    watchdog: Watchdog
    restorer: Executor
    url: str = ""


class Partition(ABC):
    """Call `take_over`, and then `run_timers` for as long as the partition is ours."""

    name: ClassVar[StageName]
    stage: Stage

    def __init__(self, context: WorkerContext, partition: int, source: str, changelog: str) -> None:
        self.partition, self.source = partition, source
        self.changelog = Changelog(context.brokers.log(changelog, partition))
        self.owned = False
        # Asks for a checkpoint even with no change, which shows whether another worker has claimed.
        self.must_confirm_claim = False
        self.saved_offset = 0
        self._context = context
        self._saving = asyncio.Lock()
        self._failure: Exception | None = None

    @property
    def is_full(self) -> bool:
        """Whether its records should wait on the topic until the stage has caught up."""
        return False

    async def take_over(self) -> None:
        started = time.monotonic()
        if saved := await self.changelog.claim(self._context.url):
            # On a thread, so that the worker still answers, and stays in its group.
            loop = asyncio.get_running_loop()
            await loop.run_in_executor(self._context.restorer, self._restore, saved)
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
        with self._disabled_on_error():
            await self._process(records)

    async def save(self) -> None:
        """Store a checkpoint if one is due. Raises FencedError."""
        async with self._saving:
            if self._failure:
                raise self._failure
            if not (self.stage.changed or self.must_confirm_claim):
                return
            started, self.must_confirm_claim = time.monotonic(), False
            try:
                with self._disabled_on_error(), self._context.watchdog.waiting_for("a checkpoint"):
                    size = await self._checkpoint()
            except Exception:
                self._context.instruments.checkpoint_failed(self.name)
                raise
            self._context.instruments.checkpointed(self.name, size, time.monotonic() - started)

    @abstractmethod
    async def run_timers(self) -> None:
        """Do the periodic work, such as checkpoints, until cancelled. Raises FencedError.

        It returns if the state must be restored from its checkpoint again.
        """

    async def _begin(self) -> None:
        """Store a first checkpoint, which confirms the claim and deletes what others left."""
        self.must_confirm_claim = True
        await self.save()

    @abstractmethod
    async def _process(self, records: Sequence[Fetched]) -> None: ...

    @abstractmethod
    async def _checkpoint(self) -> int:
        """Store a checkpoint, and return its size."""

    @abstractmethod
    def _note_gap(self, start: int, first: int) -> None:
        """React to a fetch from `start` whose first record is at the later offset `first`."""

    @contextmanager
    def _disabled_on_error(self) -> Iterator[None]:
        """After an error in the block, refuse every checkpoint: the state may be half changed."""
        try:
            yield
        except Exception as error:
            self.owned, self._failure = False, error
            raise

    def _restore(self, saved: RecoveredCheckpoint) -> None:
        def blobs() -> Iterator[tuple[int, bytes]]:
            for blob in trimming(saved.blobs):
                self._context.watchdog.progress()
                yield blob

        self.stage.restore(saved.head, blobs())


class DedupPartition(Partition):
    """The dedup stage on one partition of the results topic."""

    name = "test"
    stage: DedupStage

    def __init__(self, context: WorkerContext, partition: int) -> None:
        super().__init__(context, partition, context.topics.results, context.topics.test_changelog)
        partitions, control = context.layout.partitions, context.control.state
        self.stage = DedupStage(context.settings, partition, partitions, control)
        self._delivery: asyncio.Task[None] | None = None

    async def run_timers(self) -> None:
        while True:
            await asyncio.sleep(self._context.settings.kafka.checkpoint_seconds)
            await self.save()

    async def _process(self, records: Sequence[Fetched]) -> None:
        """Process records, and send the output in the background while other partitions run."""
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
            log.warning("results expired unread, were damaged, or were aborted", extra=facts)

    async def _delivered(self) -> None:
        if self._delivery:
            await asyncio.shield(self._delivery)

    async def _deliver(self, output: DedupOutput, records: list[Record]) -> None:
        context = self._context
        sends = [self._send_evidence(batch) for batch in output.evidence]
        if output.forwards:
            sends.append(append_lines(context.brokers.writer, self.source, output.forwards))
        if output.dead:
            sends.append(self._send_dead_letters(output.dead, records))
        with context.watchdog.waiting_for("Kafka to confirm evidence"):
            await asyncio.gather(*sends)
        accepted = sum(len(b.rows) + len(b.duplicates) + len(b.notices) for b in output.evidence)
        context.instruments.received("topic", accepted, len(output.dead))
        context.instruments.forwarded(sum(map(len, output.forwards.values())))
        context.instruments.dead_lettered(len(output.dead))

    async def _send_evidence(self, batch: Batch) -> None:
        partition = await self._context.layout.partition_of(batch.project)
        evidence = self._context.brokers.log(self._context.topics.evidence, partition)
        # One at a time: the judge stage would skip for good a record that the next overtook.
        for value in encode_records(batch):
            await evidence.append([Entry(batch.project.encode(), value)])

    async def _send_dead_letters(self, letters: list[DeadLetter], records: list[Record]) -> None:
        arrived = {record.offset: record.arrived for record in records}
        entries = (entry_for(dead, self.partition, arrived[dead.offset]) for dead in letters)
        await self._context.brokers.log(self._context.topics.dead_letters).append(entries)


def _arrival(record: Fetched, now: float) -> float:
    """Return the broker's timestamp, or else `now`. A sender's own is not trusted."""
    return min(record.timestamp / 1000, now) if record.timestamp_type == _LOG_APPEND_TIME else now


class JudgePartition(Partition):
    """The judge stage on one partition of the evidence topic."""

    name = "fleet"
    stage: JudgeStage

    def __init__(self, context: WorkerContext, partition: int) -> None:
        super().__init__(
            context, partition, context.topics.evidence, context.topics.fleet_changelog
        )
        self.stage = JudgeStage(context.settings, context.control.state)

    @property
    def is_full(self) -> bool:
        return self.stage.is_full

    async def run_timers(self) -> None:
        saved = time.monotonic()
        interval = self._context.settings.kafka.checkpoint_seconds
        while True:
            await asyncio.sleep(min(_CHECK_SECONDS, interval))
            # A new project cannot be asked about until it has been published.
            if time.monotonic() - saved >= interval or not self._findings.has_projects(
                self.stage.projects
            ):
                saved = time.monotonic()
                await self.save()
            if any(map(self.stage.awaits_purge, self.stage.projects)):
                self.owned = False
                return await self.save()

    async def _begin(self) -> None:
        findings = self._context.brokers.log(self._context.topics.findings, self.partition)
        self._findings = FindingsWriter(findings, self.changelog.generation, self._context.url)
        everything = {
            (name, finding.id): finding
            for name, project in self.stage.projects.items()
            for finding in project.findings.by_id.values()
        }
        self._findings.draft(self.stage.projects, everything)
        await super()._begin()

    async def _process(self, records: Sequence[Fetched]) -> None:
        now = time.time()
        self.stage.process([Record(r.offset, r.value, now) for r in records if r.value], now)
        self.stage.next_offset = max(self.stage.next_offset, records[-1].offset + 1)

    async def _checkpoint(self) -> int:
        checkpoint, offset = self.stage.checkpoint(), self.stage.next_offset
        self._findings.draft(self.stage.projects, self.stage.take_finding_updates())
        await self.changelog.store(checkpoint)
        self.saved_offset = offset
        await self._findings.publish()
        return checkpoint.size

    def _note_gap(self, start: int, first: int) -> None:
        raise WhyredError(
            f"offsets {start} to {first - 1} of {self.source}, partition {self.partition}, "
            f"expired before they were counted: {REBUILD}"
        )
