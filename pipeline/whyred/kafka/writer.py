"""An idempotent producer that waits for every in-sync replica."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError, KafkaTimeoutError

from whyred.events.errors import UnavailableError
from whyred.kafka.connection import client_options, connect, describe
from whyred.kafka.patches import abort_producer, patch_producer
from whyred.kafka.topics import MESSAGE_BYTES
from whyred.settings.kafka import Kafka


class Entry(NamedTuple):
    """A record to write. With no value it is a tombstone."""

    key: bytes | None
    value: bytes | None


class Writer:
    """It retries for as long as the brokers are away. After an error, close it and make another."""

    def __init__(self, servers: str, settings: Kafka) -> None:
        self._servers, self._settings = servers, settings
        self._producer = AIOKafkaProducer(
            **client_options(servers, settings),
            enable_idempotence=True,
            acks="all",
            # A batch must fit the broker's limit whole, with room for its header.
            max_batch_size=MESSAGE_BYTES - 1000,
            max_request_size=MESSAGE_BYTES,
            metadata_max_age_ms=30_000,
            retry_backoff_ms=250,
        )
        patch_producer(self._producer)

    async def start(self) -> None:
        try:
            await connect(self._producer.start, self._servers, self._settings)
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        """Stop at once. Whatever is unconfirmed fails."""
        await abort_producer(self._producer)

    async def partitions(self, topic: str) -> int:
        try:
            return len(await self._producer.partitions_for(topic))
        except KafkaError as error:
            raise self._failure(topic, error) from None

    async def append(self, topic: str, partition: int, entries: Iterable[Entry]) -> list[int]:
        """Write in order, and return the offsets once all are durable."""
        sent = []
        try:
            for entry in entries:
                sent.append(await self._enqueue(topic, partition, entry))
                sent[-1].add_done_callback(_mark_as_seen)
            return [(await confirmation).offset for confirmation in sent]
        except KafkaError as error:
            raise self._failure(topic, error) from None

    async def _enqueue(self, topic: str, partition: int, entry: Entry) -> "asyncio.Future[Any]":
        while True:
            with suppress(KafkaTimeoutError):  # the queue stayed full, and the entry is not in it
                confirmation: asyncio.Future[Any] = await self._producer.send(
                    topic, entry.value, entry.key, partition
                )
                return confirmation

    def _failure(self, topic: str, error: KafkaError) -> UnavailableError:
        return UnavailableError(f"cannot write to {topic} at {self._servers}: {describe(error)}")


def _mark_as_seen(confirmation: "asyncio.Future[object]") -> None:
    """Keep asyncio from logging a failed send. `append` raises only the first."""
    if not confirmation.cancelled():
        confirmation.exception()
