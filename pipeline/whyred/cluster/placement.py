"""The layout topic: which topics the state was built on, and where each project is judged.

Records are only added, under keys of their own, and the first record on a subject wins.
"""

import asyncio
import secrets
from collections.abc import Mapping
from contextlib import aclosing

from whyred.cluster.log import Brokers, Log
from whyred.cluster.stored import REBUILD, Stored, decode, encode
from whyred.events.errors import WhyredError
from whyred.kafka.admin import TopicDescription, administering
from whyred.kafka.topics import Topics
from whyred.kafka.writer import Entry

_TOPICS, _PROJECT = b"topics/", b"project/"


class TopicsRecord(Stored):
    """The id of each topic that the state refers to, and their number of partitions."""

    ids: dict[str, str]
    partitions: int


class ProjectRecord(Stored):
    project: str


class LayoutTopic:
    """A worker's view of the layout topic. Call `open` first."""

    def __init__(self, brokers: Brokers) -> None:
        self._brokers = brokers
        self._topics = Topics.of(brokers.settings)
        self._log = brokers.log(self._topics.layout)
        self._next_offset = 0
        self._recorded: TopicsRecord | None = None
        self._project_numbers: dict[str, int] = {}
        self._registering = asyncio.Lock()

    @property
    def partitions(self) -> int:
        assert self._recorded, "the layout topic is not open"
        return self._recorded.partitions

    async def open(self, found: Mapping[str, TopicDescription]) -> None:
        """Record the topics on first use, and refuse any that changed since."""
        await self._read()
        if not self._recorded:
            await self._record_topics(found)
        self._compare(found)

    async def verify(self) -> None:
        """Raise WhyredError if a topic was replaced or resized since it was recorded."""
        async with administering(self._brokers.servers, self._brokers.settings) as admin:
            self._compare(await admin.describe(self._topics))

    async def partition_of(self, project: str) -> int:
        """Return the project's partition, and record the project if it is new.

        Projects take the partitions in turn, since a hash would spread a handful of them unevenly.
        """
        if project not in self._project_numbers:
            async with self._registering:
                if project not in self._project_numbers:
                    await self._add(_PROJECT, ProjectRecord(project=project))
        return self._project_numbers[project] % self.partitions

    async def _record_topics(self, found: Mapping[str, TopicDescription]) -> None:
        partitions = found[self._topics.results].partitions
        self._compare_partitions(found, partitions)
        if await self._has_state(partitions):
            await self._read()  # another worker may have got ahead of us
            if not self._recorded:
                raise WhyredError(f"the topic {self._topics.layout} was emptied: {REBUILD}")
            return
        ids = {name: found[name].id for name in (self._topics.results, *self._topics.derived)}
        await self._add(_TOPICS, TopicsRecord(ids=ids, partitions=partitions))

    async def _has_state(self, partitions: int) -> bool:
        """Return whether any worker has owned a partition, which leaves a claim in a changelog."""
        changelogs = (self._topics.test_changelog, self._topics.fleet_changelog)
        logs = [self._brokers.log(name, i) for name in changelogs for i in range(partitions)]
        return any(await asyncio.gather(*map(_has_records, logs)))

    def _compare(self, found: Mapping[str, TopicDescription]) -> None:
        assert self._recorded
        for name, known_id in self._recorded.ids.items():
            if name not in found or found[name].id != known_id:
                raise WhyredError(
                    f"the topic {name} was deleted or created again, "
                    f"so the stored state does not match it: {REBUILD}"
                )
        self._compare_partitions(found, self.partitions)

    def _compare_partitions(self, found: Mapping[str, TopicDescription], partitions: int) -> None:
        for name in self._topics.aligned:
            if found[name].partitions != partitions:
                raise WhyredError(
                    f"the topic {name} has {found[name].partitions} partitions, "
                    f"and the state is laid out for {partitions}: {REBUILD}"
                )

    async def _add(self, kind: bytes, record: Stored) -> None:
        await self._log.append([Entry(kind + secrets.token_hex(8).encode(), encode(record))])
        await self._read()

    async def _read(self) -> None:
        async for records in self._log.read(self._next_offset):
            for record in records:
                self._take(record.key or b"", record.value or b"")
            self._next_offset = records[-1].offset + 1

    def _take(self, key: bytes, value: bytes) -> None:
        if key.startswith(_TOPICS) and not self._recorded:
            self._recorded = decode(value, TopicsRecord, self._log.topic)
        elif key.startswith(_PROJECT):
            project = decode(value, ProjectRecord, self._log.topic).project
            self._project_numbers.setdefault(project, len(self._project_numbers))


async def _has_records(log: Log) -> bool:
    async with aclosing(log.read()) as batches:
        return await anext(batches, None) is not None
