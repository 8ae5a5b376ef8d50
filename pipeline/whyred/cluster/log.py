"""One partition of a topic, written and read outside any consumer group."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from typing import Protocol, Self

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from whyred.events.errors import UnavailableError
from whyred.kafka.connection import client_options, connect, describe
from whyred.kafka.patches import patch_consumer, stop_consumer
from whyred.kafka.writer import Entry, Writer
from whyred.retry import Retry, RetryPolicy
from whyred.settings.kafka import Kafka

_FETCH_BYTES = 8 * 2**20
# Each has connections of its own, and a takeover starts one for every partition.
_READERS = 8
_RETRY_PAUSE_SECONDS = 0.5


class Fetched(Protocol):
    """A record as aiokafka hands it over. `timestamp` is in milliseconds."""

    offset: int
    key: bytes | None
    value: bytes | None
    timestamp: int
    timestamp_type: int


class Log(Protocol):
    @property
    def topic(self) -> str: ...

    async def append(self, entries: Iterable[Entry]) -> list[int]:
        """Write in order, and return the offsets once all are durable."""

    def read(self, start: int = 0) -> AsyncGenerator[Sequence[Fetched], None]:
        """Yield batches of records, at least as far as the log went when reading began."""


class Brokers:
    """The writer and the readers that a process's logs share. It is an async context manager.

    A read that fails is tried again until it has made no progress for `retry_seconds`.
    """

    def __init__(self, servers: str, settings: Kafka, retry_seconds: float = 10) -> None:
        self.servers, self.settings, self.retry_seconds = servers, settings, retry_seconds
        self.writer = Writer(servers, settings)
        self.readers = asyncio.Semaphore(_READERS)

    async def __aenter__(self) -> Self:
        await self.writer.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.writer.close()

    def log(self, topic: str, partition: int = 0) -> Log:
        return _KafkaLog(self, topic, partition)


@asynccontextmanager
async def consuming(
    servers: str, settings: Kafka, **options: object
) -> AsyncIterator[AIOKafkaConsumer]:
    """Start a consumer. Within the block, Kafka's errors become UnavailableError."""
    consumer = AIOKafkaConsumer(
        **client_options(servers, settings),
        **options,
        auto_offset_reset="earliest",
        max_partition_fetch_bytes=_FETCH_BYTES,
        fetch_max_wait_ms=250,
        request_timeout_ms=20_000,
        retry_backoff_ms=250,
    )
    patch_consumer(consumer)
    try:
        await connect(consumer.start, servers, settings)
        yield consumer
    except (KafkaError, TimeoutError) as error:
        raise UnavailableError(f"cannot read from Kafka at {servers}: {describe(error)}") from None
    finally:
        await stop_consumer(consumer)


@dataclass
class _KafkaLog:
    brokers: Brokers
    topic: str
    partition: int

    async def append(self, entries: Iterable[Entry]) -> list[int]:
        return await self.brokers.writer.append(self.topic, self.partition, entries)

    async def read(self, start: int = 0) -> AsyncGenerator[Sequence[Fetched], None]:
        retry = Retry(RetryPolicy.steady(_RETRY_PAUSE_SECONDS, self.brokers.retry_seconds))
        while True:
            try:
                async with aclosing(self._read_once(start)) as batches:
                    async for records in batches:
                        start = records[-1].offset + 1
                        retry.restart()
                        yield records
                return
            except UnavailableError:
                if not await retry.wait_async():
                    raise

    async def _read_once(self, start: int) -> AsyncGenerator[Sequence[Fetched], None]:
        tp = TopicPartition(self.topic, self.partition)
        brokers = self.brokers
        async with brokers.readers, consuming(brokers.servers, brokers.settings) as consumer:
            end = (await consumer.end_offsets([tp]))[tp]
            if start >= end:
                return
            consumer.assign([tp])
            consumer.seek(tp, start)
            while await consumer.position(tp) < end:
                if fetched := await consumer.getmany(timeout_ms=1000):
                    yield fetched[tp]
                else:
                    await consumer.end_offsets([tp])  # raises if the broker has gone
