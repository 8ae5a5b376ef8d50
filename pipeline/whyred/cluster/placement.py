"""The layout topic: which topics the state was built on, and where each project is judged.

Records are only added, under keys of their own, and the first to say a thing decides it.
"""

import asyncio
import secrets
from collections.abc import Mapping
from contextlib import aclosing

from whyred.cluster.log import Brokers, Log
from whyred.cluster.stored import REBUILD, Stored, decode, encode
from whyred.events.errors import WhyredError
from whyred.kafka.admin import Description, administering
from whyred.kafka.topics import Topics
from whyred.kafka.writer import Entry

_TOPICS, _PROJECT = b"topics/", b"project/"


class Foundation(Stored):
    """The id of each topic that the state refers to, and their number of partitions."""

    ids: dict[str, str]
    partitions: int


class Registration(Stored):
    project: str


class Layout:
    def __init__(self, brokers: Brokers) -> None:
        self._brokers = brokers
        self._topics = Topics.of(brokers.settings)
        self._log = brokers.log(self._topics.layout)
        self._next_offset = 0
        self._foundation: Foundation | None = None
        self._ranks: dict[str, int] = {}
        self._registering = asyncio.Lock()

    @property
    def partitions(self) -> int:
        assert self._foundation, "the layout is not open"
        return self._foundation.partitions

    async def open(self, found: Mapping[str, Description]) -> None:
        """Record the topics on first use, and refuse any that changed since."""
        await self._read()
        if not self._foundation:
            await self._found_on(found)
        self._compare(found)

    async def verify(self) -> None:
        async with administering(self._brokers.servers, self._brokers.settings) as admin:
            self._compare(await admin.describe(self._topics))

    async def partition_of(self, project: str) -> int:
        """Projects are dealt out in the order they appear: a hash would bunch a handful up."""
        if project not in self._ranks:
            async with self._registering:
                if project not in self._ranks:
                    await self._add(_PROJECT, Registration(project=project))
        return self._ranks[project] % self.partitions

    async def _found_on(self, found: Mapping[str, Description]) -> None:
        partitions = found[self._topics.results].partitions
        self._compare_partitions(found, partitions)
        if await self._has_state(partitions):
            await self._read()  # another worker may have got ahead of us
            if not self._foundation:
                raise WhyredError(f"the topic {self._topics.layout} was emptied: {REBUILD}")
            return
        ids = {name: found[name].id for name in (self._topics.results, *self._topics.derived)}
        await self._add(_TOPICS, Foundation(ids=ids, partitions=partitions))

    async def _has_state(self, partitions: int) -> bool:
        """Every owner starts by claiming its changelog."""
        changelogs = (self._topics.test_changelog, self._topics.fleet_changelog)
        logs = [self._brokers.log(name, i) for name in changelogs for i in range(partitions)]
        return any(await asyncio.gather(*map(_has_records, logs)))

    def _compare(self, found: Mapping[str, Description]) -> None:
        assert self._foundation
        for name, known_id in self._foundation.ids.items():
            if name not in found or found[name].id != known_id:
                raise WhyredError(
                    f"the topic {name} was deleted or created again, "
                    f"so the stored state does not match it: {REBUILD}"
                )
        self._compare_partitions(found, self.partitions)

    def _compare_partitions(self, found: Mapping[str, Description], partitions: int) -> None:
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
        if key.startswith(_TOPICS) and not self._foundation:
            self._foundation = decode(value, Foundation, self._log.topic)
        elif key.startswith(_PROJECT):
            project = decode(value, Registration, self._log.topic).project
            self._ranks.setdefault(project, len(self._ranks))


async def _has_records(log: Log) -> bool:
    async with aclosing(log.read()) as batches:
        return await anext(batches, None) is not None
