"""Lines of the results topic that were not valid events, each with its reason."""

import time
from typing import NamedTuple

from msgspec.structs import replace

from whyred.cluster.control_topic import ControlTopic
from whyred.cluster.log import Brokers, Log
from whyred.cluster.stored import Stored, decode, encode
from whyred.events.errors import WhyredError
from whyred.events.partitioning import Routed
from whyred.events.wire import RECORD_BYTES, decode_lines
from whyred.kafka.admin import administering
from whyred.kafka.producer import ResultProducer
from whyred.kafka.topics import Topics
from whyred.kafka.writer import Entry
from whyred.settings import Settings
from whyred.stages.records import DeadLetter

# JSON may spell one character in six bytes.
_SURE_TO_FIT = RECORD_BYTES // 7


class DeadLetterRecord(Stored):
    """A dead letter as it is stored.

    `line` counts from 1 within the record at `partition` and `offset`, and `text` is that line.
    Unless `exact`, it was cut short or was not UTF-8, and cannot be replayed.
    """

    partition: int
    offset: int
    line: int
    arrived: float
    reason: str
    text: str
    exact: bool

    @property
    def id(self) -> str:
        return f"{self.partition}/{self.offset}/{self.line}"


class Replayed(NamedTuple):
    sent: int
    still_invalid: int


def entry_for(dead: DeadLetter, partition: int, arrived: float) -> Entry:
    """Return the record, keyed by its place so that one written twice is listed once."""
    text = dead.value.decode(errors="backslashreplace")
    exact = text.encode() == dead.value
    letter = DeadLetterRecord(partition, dead.offset, dead.line, arrived, dead.reason, text, exact)
    if len(value := encode(letter)) > RECORD_BYTES:
        value = encode(replace(letter, text=text[:_SURE_TO_FIT], exact=False))
    return Entry(letter.id.encode(), value)


async def list_dead_letters(servers: str, settings: Settings) -> list[DeadLetterRecord]:
    """Return those that were not replayed, oldest first, with every purged text masked."""
    async with Brokers(servers, settings.kafka) as brokers:
        letters = await _read(await _existing_log(brokers))
    control = ControlTopic(servers, settings)
    await control.open("")
    for purges in control.state.purges.values():
        letters = list(map(purges.masked_struct, letters))
    return letters


async def replay_dead_letters(servers: str, settings: Settings) -> Replayed:
    """Send again those that are valid now, such as results whose time has come."""
    async with Brokers(servers, settings.kafka) as brokers:
        log = await _existing_log(brokers)
        letters = await _read(log)
        whole = [letter for letter in letters if letter.exact]
        valid = decode_lines([letter.text.encode() for letter in whole], time.time())
        async with ResultProducer(servers, settings.kafka) as producer:
            await producer.send(Routed.of(valid))
        await log.append(Entry(whole[number - 1].id.encode(), None) for number in valid.numbers)
    return Replayed(len(valid.events), len(letters) - len(valid.events))


async def _existing_log(brokers: Brokers) -> Log:
    topic = Topics.of(brokers.settings).dead_letters
    async with administering(brokers.servers, brokers.settings) as admin:
        if not await admin.describe([topic]):
            raise WhyredError(f"Kafka at {brokers.servers} has no topic {topic}: check the prefix")
    return brokers.log(topic)


async def _read(log: Log) -> list[DeadLetterRecord]:
    letters: dict[bytes | None, DeadLetterRecord] = {}
    async for records in log.read():
        for record in records:
            if record.value is None:
                letters.pop(record.key, None)
            else:
                letters[record.key] = decode(record.value, DeadLetterRecord, log.topic)
    return sorted(letters.values(), key=lambda letter: (letter.arrived, letter.offset, letter.line))
