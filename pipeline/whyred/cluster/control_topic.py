"""The control topic, which every worker and server follows. Each record's key is its id."""

import asyncio
import logging
from collections.abc import Sequence

from aiokafka import TopicPartition
from msgspec.structs import replace

from whyred.cluster.log import Brokers, Fetched, consuming
from whyred.control.records import ControlRecord, Purge, decode_record, encode_record
from whyred.control.state import ControlState
from whyred.events.errors import UnavailableError, WhyredError
from whyred.kafka.admin import administering
from whyred.kafka.topics import Topics, ensure_control_topic
from whyred.kafka.writer import Entry
from whyred.retry import Retry, RetryPolicy
from whyred.settings import Settings

_RECONNECT = RetryPolicy.steady(1)
_LOOK_AGAIN_SECONDS = 30
_WAIT_SECONDS = 10
log = logging.getLogger(__name__)


class ControlTopic:
    """Call `open`, and then keep `follow` running.

    A Kafka user who may not create the topic gets all else that an earlier release gave.
    """

    def __init__(self, servers: str, settings: Settings) -> None:
        self.state = ControlState()
        self.next_offset = 0
        self._servers, self._settings = servers, settings
        self._topics = Topics.of(settings.kafka)
        self._results_id = self._trouble = ""
        self._moved = asyncio.Condition()

    async def open(self, results_id: str) -> None:
        """Read all that the topic holds. `results_id` is the id of the results topic."""
        self._results_id = results_id
        if await self._exists():
            await self._read()
        else:
            log.warning("nothing can be overruled or purged", extra={"reason": self._trouble})

    async def follow(self) -> None:
        """Run until cancelled. Raises StoredFormatError."""
        retry = Retry(_RECONNECT)
        while True:
            try:
                while self._trouble and not await self._exists():
                    await asyncio.sleep(_LOOK_AGAIN_SECONDS)
                async with consuming(self._servers, self._settings.kafka) as consumer:
                    consumer.assign([place := TopicPartition(self._topics.control, 0)])
                    consumer.seek(place, self.next_offset)
                    while True:
                        for records in (await consumer.getmany(timeout_ms=1000)).values():
                            await self._take(records)
            except UnavailableError:
                await retry.wait_async()

    async def write(self, records: Sequence[ControlRecord], removed: Sequence[str] = ()) -> None:
        """Return once they are durable, and in `state`. Raises UnavailableError."""
        if self._trouble:
            raise WhyredError(f"there is no topic {self._topics.control}: {self._trouble}")
        entries = [Entry(each.id.encode(), encode_record(each)) for each in records]
        entries += [Entry(each.encode(), None) for each in removed]
        try:
            async with (
                asyncio.timeout(_WAIT_SECONDS),
                Brokers(self._servers, self._settings.kafka) as brokers,
            ):
                offsets = await brokers.log(self._topics.control).append(entries)
        except TimeoutError:
            raise UnavailableError(f"Kafka did not confirm {self._topics.control}") from None
        await self.reach(max(offsets, default=-1) + 1)

    async def reach(self, offset: int) -> None:
        """Wait until `state` has all records before this offset. Raises UnavailableError."""
        try:
            async with asyncio.timeout(_WAIT_SECONDS), self._moved:
                await self._moved.wait_for(lambda: self.next_offset >= offset)
        except TimeoutError:
            raise UnavailableError(f"catching up with {self._topics.control}") from None

    async def placed(self, purge: Purge) -> Purge:
        """Return the purge with the place where the raw results end now."""
        servers, kafka, name = self._servers, self._settings.kafka, self._topics.results
        async with administering(servers, kafka) as admin, consuming(servers, kafka) as consumer:
            if not (topic := (await admin.describe([name])).get(name)):
                raise UnavailableError(f"the topic {name} is missing")
            places = [TopicPartition(name, each) for each in range(topic.partitions)]
            ends = await consumer.end_offsets(places)
        return replace(purge, offsets=tuple(ends[each] for each in places), topic=topic.id)

    async def _exists(self) -> bool:
        try:
            await ensure_control_topic(self._servers, self._settings)
        except UnavailableError:
            raise
        except WhyredError as error:
            self._trouble = str(error)
        else:
            self._trouble = ""
        return not self._trouble

    async def _read(self) -> None:
        async with Brokers(self._servers, self._settings.kafka) as brokers:
            async for records in brokers.log(self._topics.control).read():
                await self._take(records)

    async def _take(self, records: Sequence[Fetched]) -> None:
        for each in records:
            if each.value is None:
                self.state.remove((each.key or b"").decode())
                continue
            record = decode_record(each.value, self._topics.control)
            if isinstance(record, Purge) and record.topic != self._results_id:
                record = replace(record, offsets=())  # they were those of an earlier topic
            if record:
                self.state.put(record)
        self.next_offset = records[-1].offset + 1
        async with self._moved:
            self._moved.notify_all()
