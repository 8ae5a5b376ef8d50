"""Our topics: their names, creating them, and checking those that an administrator made."""

import logging
from collections.abc import Awaitable, Callable
from typing import NamedTuple, Self, TypeVar

from aiokafka.errors import KafkaError

from whyred.events.errors import UnavailableError, WhyredError
from whyred.events.times import DAY, MINUTE, span_seconds
from whyred.kafka.admin import Admin, TopicDescription, TopicSpec, administering
from whyred.retry import Retry, RetryPolicy
from whyred.settings import Settings
from whyred.settings.kafka import Kafka

log = logging.getLogger(__name__)
T = TypeVar("T")

# Every record that we write fits a broker's default limit.
MESSAGE_BYTES = 1_000_000
_RETRY = RetryPolicy(tries=5, first_pause=1, longest_pause=1)

# A changelog is read whole at each takeover, so the part not yet compacted must stay short.
_COMPACTED = {
    "cleanup.policy": "compact",
    "segment.ms": str(10 * MINUTE * 1000),
    "segment.bytes": str(64 * 2**20),
    "delete.retention.ms": str(10 * MINUTE * 1000),
    "min.compaction.lag.ms": "0",
    "min.cleanable.dirty.ratio": "0.2",
}
_HISTORY_KEYS = ("segment.ms", "delete.retention.ms")
_TIMESTAMPS = "message.timestamp.type"


class Topics(NamedTuple):
    results: str
    test_changelog: str
    evidence: str
    fleet_changelog: str
    findings: str
    layout: str
    dead_letters: str

    @classmethod
    def of(cls, settings: Kafka) -> Self:
        return cls(*(f"{settings.prefix}-{role.replace('_', '-')}" for role in cls._fields))

    @property
    def control(self) -> str:
        """It is no field, since the pipeline runs without it and a rebuild leaves it alone."""
        return self.results.removesuffix("results") + "control"

    @property
    def aligned(self) -> tuple[str, ...]:
        """The topics that have the same number of partitions."""
        return self.results, self.test_changelog, self.evidence, self.fleet_changelog, self.findings

    @property
    def derived(self) -> tuple[str, ...]:
        """The topics that can be computed again from the results."""
        return *self.aligned[1:], self.layout


def group_of(settings: Kafka) -> str:
    return f"{settings.prefix}-workers"


async def ensure_topics(servers: str, settings: Settings) -> dict[str, TopicDescription]:
    """Create the topics that are missing, and verify them all. Raises WhyredError."""
    return await _retrying(_ensure, servers, settings)


async def ensure_control_topic(servers: str, settings: Settings) -> None:
    """Raises WhyredError, and not UnavailableError, if Kafka refuses it."""
    await _retrying(_ensure_control, servers, settings)


async def _retrying(
    ensure: Callable[[Admin, Settings], Awaitable[T]], servers: str, settings: Settings
) -> T:
    async with administering(servers, settings.kafka) as admin:
        # Brokers learn one by one of a topic that another process has just created.
        retry = Retry(_RETRY)
        while True:
            try:
                return await ensure(admin, settings)
            except (UnavailableError, KafkaError):
                if not await retry.wait_async():
                    raise


async def _ensure_control(admin: Admin, settings: Settings) -> None:
    topics = Topics.of(settings.kafka)
    if not await admin.describe([topics.control]):
        await admin.create({topics.control: (await default_specs(admin, settings))[topics.layout]})
    for name, config in (await admin.configs([topics.control])).items():
        _verify(name, config.effective, _COMPACTED)


async def _ensure(admin: Admin, settings: Settings) -> dict[str, TopicDescription]:
    topics = Topics.of(settings.kafka)
    # The results topic goes first, as the others take its number of partitions.
    for names in ([topics.results], topics):
        found = await admin.describe(names)
        if missing := [name for name in names if name not in found]:
            specs = await default_specs(admin, settings)
            await admin.create({name: specs[name] for name in missing})
            copies = specs[topics.results].replication
            log.info("created topics", extra={"topics": missing, "replication": copies})
    wanted = _configs(settings)
    for name, config in (await admin.configs(topics)).items():
        _verify(name, config.effective, wanted[name])
    if len(found := await admin.describe(topics)) < len(topics):
        raise UnavailableError(f"Kafka has no topic {min(set(topics) - set(found))} yet")
    return found


async def default_specs(admin: Admin, settings: Settings) -> dict[str, TopicSpec]:
    topics = Topics.of(settings.kafka)
    results = (await admin.describe([topics.results])).get(topics.results)
    partitions = results.partitions if results else settings.kafka.partitions
    replication = settings.kafka.replication or min(3, await admin.brokers())
    safety = {"min.insync.replicas": "2"} if replication >= 3 else {}
    return {
        name: TopicSpec(partitions if name in topics.aligned else 1, replication, config | safety)
        for name, config in _configs(settings).items()
    }


def _configs(settings: Settings) -> dict[str, dict[str, str]]:
    topics = Topics.of(settings.kafka)
    kept = _expiring(span_seconds(settings.storage.keep_results))
    configs = dict.fromkeys(topics, _COMPACTED)
    configs[topics.results] = kept | {_TIMESTAMPS: "LogAppendTime"}
    configs[topics.evidence] = _expiring(7 * DAY)
    configs[topics.dead_letters] = kept
    return configs


def _expiring(seconds: int) -> dict[str, str]:
    return {"cleanup.policy": "delete", "retention.ms": str(seconds * 1000)}


def _verify(name: str, actual: dict[str, str], wanted: dict[str, str]) -> None:
    policy = wanted["cleanup.policy"]
    if "cleanup.policy" not in actual:
        raise WhyredError(
            f"Kafka does not show the cleanup.policy of the topic {name}, "
            f"and any but {policy} would lose data"
        )
    if actual["cleanup.policy"] != policy:
        raise WhyredError(
            f"the topic {name} has cleanup.policy={actual['cleanup.policy']}, "
            f"which would lose data: set it to {policy}"
        )
    if int(actual.get("max.message.bytes", MESSAGE_BYTES)) < MESSAGE_BYTES:
        raise WhyredError(
            f"the topic {name} has max.message.bytes={actual['max.message.bytes']}: "
            f"set it to {MESSAGE_BYTES} or more"
        )
    if hidden := [key for key in ("max.message.bytes", *wanted) if key not in actual]:
        log.warning("cannot check %s of the topic %s: Kafka omits it", ", ".join(hidden), name)
    for key, value in wanted.items():
        found = actual.get(key, value)
        too_long = key in _HISTORY_KEYS and int(found) > int(value)
        if too_long or (key == _TIMESTAMPS and found != value):
            log.warning("the topic %s has %s=%s; %s suits it", name, key, found, value)
