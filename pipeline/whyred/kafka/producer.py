"""Sending events to the results topic."""

import asyncio
from collections.abc import Mapping
from typing import NamedTuple, Self

from whyred.events.errors import UnavailableError
from whyred.events.partitioning import Routed, lines_by_partition
from whyred.events.wire import pack_lines
from whyred.kafka.admin import administering
from whyred.kafka.topics import Topics
from whyred.kafka.writer import Entry, Writer
from whyred.settings.kafka import Kafka


class _Pending(NamedTuple):
    batch: Routed
    delivered: "asyncio.Future[None]"


class ResultProducer:
    """Writes one record a partition for each batch, a line an event.

    Whatever is sent while one batch is under way makes up the next, so many small senders
    share records. It connects again after a failure, and is an async context manager.
    """

    def __init__(self, servers: str, settings: Kafka | None = None, timeout: float = 20) -> None:
        self._servers, self._settings, self._timeout = servers, settings or Kafka(), timeout
        self._topic = Topics.of(self._settings).results
        self._writer: Writer | None = None
        self._waiting: list[_Pending] = []
        self._sender: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    async def start(self) -> None:
        """Connect now, not at the first `send`. Raises WhyredError if the topic is out of reach."""
        await self._connected()

    async def stop(self) -> None:
        """Finish the sends that are still awaited."""
        if self._sender:
            await self._sender
        await self._disconnect()

    async def send(self, batch: Routed) -> None:
        """Returns once the lines are durable.

        Raises UnavailableError if they may not be. Sending them again is harmless.
        """
        pending = _Pending(batch, asyncio.get_running_loop().create_future())
        self._waiting.append(pending)
        if self._sender is None or self._sender.done():
            self._sender = asyncio.create_task(self._deliver_waiting())
        await pending.delivered

    async def _deliver_waiting(self) -> None:
        while queued := self._take_waiting():
            failure: Exception | None = None
            try:
                await self._deliver(queued)
            except Exception as error:
                failure = error
                await self._disconnect()
            for pending in queued:
                if pending.delivered.cancelled():
                    continue
                if failure:
                    pending.delivered.set_exception(failure)
                else:
                    pending.delivered.set_result(None)

    def _take_waiting(self) -> list[_Pending]:
        queued, self._waiting = self._waiting, []
        return [pending for pending in queued if not pending.delivered.cancelled()]

    async def _deliver(self, queued: list[_Pending]) -> None:
        try:
            async with asyncio.timeout(self._timeout):
                writer = await self._connected()
                by_partition = lines_by_partition(
                    [pending.batch for pending in queued],
                    await writer.partitions(self._topic),
                )
                await append_lines(writer, self._topic, by_partition)
        except TimeoutError:
            raise UnavailableError(
                f"Kafka at {self._servers} confirmed nothing for {self._timeout:g} s"
            ) from None

    async def _connected(self) -> Writer:
        if self._writer is None:
            async with administering(self._servers, self._settings) as admin:
                if not await admin.describe([self._topic]):
                    raise UnavailableError(
                        f"Kafka at {self._servers} has no topic {self._topic}: "
                        "check the prefix, or start `whyred worker`, which creates it"
                    )
            writer = Writer(self._servers, self._settings)
            await writer.start()
            self._writer = writer
        return self._writer

    async def _disconnect(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            await writer.close()


async def append_lines(writer: Writer, topic: str, by_partition: Mapping[int, list[bytes]]) -> None:
    """Write each partition's lines in as few records as hold them."""
    appends = [
        writer.append(topic, partition, (Entry(None, value) for value in pack_lines(lines)))
        for partition, lines in by_partition.items()
    ]
    await asyncio.gather(*appends)
