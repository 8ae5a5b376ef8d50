"""The findings topic, where each owner of a judge partition publishes what `serve` needs.

Workers write it with `FindingsWriter`, and `serve` reads it with `FindingsConsumer`.

A key is a JSON array that starts with the owner's generation, so an owner that was replaced
cannot overwrite its successor. Readers follow the newest generation that has an `owner` record.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

import msgspec
from aiokafka import AIOKafkaConsumer, TopicPartition
from msgspec.structs import replace

from whyred.cluster.log import Fetched, Log, consuming
from whyred.cluster.stored import Stored, decode, encode
from whyred.events.errors import UnavailableError
from whyred.events.finding import Finding
from whyred.events.wire import RECORD_BYTES
from whyred.kafka.admin import Admin, TopicDescription, administering
from whyred.kafka.topics import Topics
from whyred.kafka.writer import Entry
from whyred.retry import Retry, RetryPolicy
from whyred.settings.kafka import Kafka

_RECONNECT = RetryPolicy.steady(1)
_CHECK_SECONDS = 2
_TIMEOUT_SECONDS = 10
_CATCHING_UP = "catching up with the findings"
log = logging.getLogger(__name__)


class OwnerRecord(Stored):
    url: str


class FindingRecord(Stored):
    finding: Finding


class _Key(msgspec.Struct, array_like=True):
    generation: int
    kind: str
    project: str = ""
    finding: str = ""


def _parse_key(key: bytes | None) -> _Key | None:
    try:
        return msgspec.json.decode(key or b"", type=_Key)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None


class FindingsWriter:
    """One owner's side. `draft` encodes changes as they are now, and `publish` writes them."""

    def __init__(self, log: Log, generation: int, url: str) -> None:
        self._log, self._generation, self._url = log, generation, url
        self._projects: set[str] = set()
        self._drafts: list[Entry] = []
        self._announced = False

    def has_projects(self, projects: Collection[str]) -> bool:
        """Return whether exactly these projects have been drafted."""
        return self._projects == set(projects)

    def draft(
        self, projects: Collection[str], findings: Mapping[tuple[str, str], Finding | None]
    ) -> None:
        for project in self._projects.symmetric_difference(projects):
            value = encode(Stored()) if project in projects else None
            self._drafts.append(Entry(self._key("project", project), value))
        self._projects = set(projects)
        for names, finding in findings.items():
            value = _encode_finding(finding) if finding else None
            self._drafts.append(Entry(self._key("finding", *names), value))

    async def publish(self) -> None:
        """Write the drafts. The first call must have everything, as readers then switch to it."""
        drafts, self._drafts = self._drafts, []
        await self._log.append(drafts)
        if not self._announced:
            await self._log.append([Entry(self._key("owner"), encode(OwnerRecord(url=self._url)))])
            await self._log.append([Entry(key, None) for key in await self._earlier_keys()])
            self._announced = True

    async def _earlier_keys(self) -> set[bytes | None]:
        keys = set()
        async for records in self._log.read():
            for record in records:
                if record.value is None:
                    keys.discard(record.key)
                elif (key := _parse_key(record.key)) and key.generation < self._generation:
                    keys.add(record.key)
        return keys

    def _key(self, kind: str, *names: str) -> bytes:
        return msgspec.json.encode([self._generation, kind, *names])


def _encode_finding(finding: Finding) -> bytes:
    value = encode(FindingRecord(finding=replace(finding, memo={})))
    if len(value) > RECORD_BYTES:
        return encode(FindingRecord(finding=replace(finding, memo={}, evidence={})))
    return value


@dataclass
class Snapshot:
    """What one generation has published."""

    url: str = ""
    projects: set[str] = field(default_factory=set)
    findings: dict[tuple[str, str], Finding] = field(default_factory=dict)


class FindingsView:
    """A reader's view of one partition."""

    def __init__(self, topic: str) -> None:
        self._topic = topic
        self._snapshots: dict[int, Snapshot] = defaultdict(Snapshot)
        self._generation = -1

    @property
    def current(self) -> Snapshot:
        return self._snapshots[self._generation]

    def absorb(self, records: Iterable[Fetched]) -> None:
        for record in records:
            if (key := _parse_key(record.key)) and key.generation >= self._generation:
                self._take(key, record.value)

    def _take(self, key: _Key, value: bytes | None) -> None:
        snapshot = self._snapshots[key.generation]
        if value is None:
            snapshot.findings.pop((key.project, key.finding), None)
            if key.kind == "project":
                snapshot.projects.discard(key.project)
        elif key.kind == "finding":
            snapshot.findings[key.project, key.finding] = decode(
                value, FindingRecord, self._topic
            ).finding
        elif key.kind == "project":
            snapshot.projects.add(key.project)
        elif key.kind == "owner":
            snapshot.url = decode(value, OwnerRecord, self._topic).url
            self._generation = key.generation
            for earlier in [each for each in self._snapshots if each < key.generation]:
                del self._snapshots[earlier]


class FindingsConsumer:
    """Reads every partition. While Kafka is away it keeps its findings, so no alert resolves."""

    def __init__(self, servers: str, settings: Kafka) -> None:
        self.trouble: str | None = _CATCHING_UP
        self._servers, self._settings = servers, settings
        self._topic = Topics.of(settings).findings
        self._views: list[FindingsView] | None = None
        self._waiting: list[asyncio.Event] = []

    def snapshots(self) -> list[Snapshot]:
        """Return one for each partition. Raises UnavailableError until it has caught up."""
        if self._views is None:
            raise UnavailableError(_CATCHING_UP)
        return [view.current for view in self._views]

    async def catch_up(self) -> None:
        """Wait until it has all that was published before. Raises UnavailableError."""
        self._waiting.append(caught_up := asyncio.Event())
        try:
            await asyncio.wait_for(caught_up.wait(), _TIMEOUT_SECONDS)
        except TimeoutError:
            raise UnavailableError(_CATCHING_UP) from None

    async def run(self) -> None:
        """Follow the topic until cancelled, and connect again after each error."""
        retry = Retry(_RECONNECT)
        while True:
            try:
                async with (
                    administering(self._servers, self._settings) as admin,
                    consuming(self._servers, self._settings) as consumer,
                ):
                    await self._follow(admin, consumer)
            except UnavailableError as error:
                if self.trouble != str(error):
                    log.warning("cannot follow the findings", extra={"reason": str(error)})
                self.trouble = str(error)
                await retry.wait_async()

    async def _follow(self, admin: Admin, consumer: AIOKafkaConsumer) -> None:
        """Read the topic from its start, and return if it is deleted and created again."""
        topic = await self._describe(admin)
        tps = [TopicPartition(self._topic, i) for i in range(topic.partitions)]
        views = [FindingsView(self._topic) for _ in tps]
        consumer.assign(tps)
        behind = await consumer.end_offsets(tps)
        checked = time.monotonic()
        waiting: list[asyncio.Event] = []
        while True:
            if self._waiting:
                waiting, self._waiting = waiting + self._waiting, []
                behind = await consumer.end_offsets(tps)
            for tp, records in (await consumer.getmany(timeout_ms=250)).items():
                views[tp.partition].absorb(records)
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                behind = {
                    at: end for at, end in behind.items() if await consumer.position(at) < end
                }
                if time.monotonic() - checked > _CHECK_SECONDS:
                    if (await self._describe(admin)).id != topic.id:
                        return
                    checked = time.monotonic()
            if not behind:
                self._views, self.trouble = views, None
                while waiting:
                    waiting.pop().set()

    async def _describe(self, admin: Admin) -> TopicDescription:
        if topic := (await admin.describe([self._topic])).get(self._topic):
            return topic
        raise UnavailableError(f"the topic {self._topic} is missing")
