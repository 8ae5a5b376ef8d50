"""Putting a backlog on a topic."""

import asyncio
from collections.abc import Mapping, Sequence

from aiokafka import AIOKafkaProducer
from aiokafka.producer.message_accumulator import BatchBuilder

from benchmarks.speed.workload import PARTITIONS, Keyed, batched, home
from tools.stack.process import Process
from whyred.kafka.topics import MESSAGE_BYTES
from whyred.kafka.writer import Entry

Backlog = Mapping[int, Sequence[Entry]]


def as_records(events: list[Keyed], per_record: int) -> Backlog:
    """A record of one event has its key, which the peers need."""
    if per_record > 1:
        values = batched(events, per_record)
        return {place: [Entry(None, value) for value in values[place]] for place in values}
    records: dict[int, list[Entry]] = {partition: [] for partition in range(PARTITIONS)}
    for key, line in events:
        records[home(key, PARTITIONS)].append(Entry(key, line))
    return records


def write(
    servers: str,
    topic: str,
    backlog: Backlog,
    freezing: Sequence[Process] = (),
    compression: str | None = None,
) -> None:
    """The readers in `freezing` are frozen before the first byte is sent, and stay so."""

    async def send() -> None:
        async with AIOKafkaProducer(
            bootstrap_servers=servers,
            enable_idempotence=True,
            compression_type=compression,
            max_batch_size=MESSAGE_BYTES - 1000,
        ) as producer:
            batches = {place: _pack(producer, records) for place, records in backlog.items()}
            for process in freezing:
                process.freeze()
            await asyncio.gather(*(_send(producer, topic, *each) for each in batches.items()))

    asyncio.run(send())


def _pack(producer: AIOKafkaProducer, records: Sequence[Entry]) -> list[BatchBuilder]:
    batches: list[BatchBuilder] = []
    for key, value in records:
        while not (batches and batches[-1].append(key=key, value=value, timestamp=None)):
            batches.append(producer.create_batch())
    return batches


async def _send(
    producer: AIOKafkaProducer, topic: str, partition: int, batches: list[BatchBuilder]
) -> None:
    for batch in batches:
        await (await producer.send_batch(batch, topic, partition=partition))
