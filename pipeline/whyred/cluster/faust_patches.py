"""Where Faust must behave otherwise. This leans on its internals, so its version is pinned."""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, cast

import aiokafka.util
import faust
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import IllegalStateError, KafkaError
from faust.assignor import partition_assignor
from faust.types import TP, ConsumerMessage

from whyred.cluster.assignment import deal
from whyred.cluster.log import Fetched, stop_consumer
from whyred.kafka.connection import client_options
from whyred.kafka.patches import patch_client
from whyred.kafka.topics import group_of
from whyred.settings.kafka import Kafka

# Faust's driver imports this, which aiokafka 0.15 dropped, but calls it only for old brokers.
aiokafka.util.parse_kafka_version = None
from faust.transport.drivers import aiokafka as driver  # noqa: E402

# The broker gathers for us: it answers a fetch once it has this much, or has waited this long.
_GATHER_BYTES = 256 * 2**10
_GATHER_MILLISECONDS = 100
_PARTITION_FETCH_BYTES = 4 * 2**20
_POLL_SECONDS = 0.25
# A subclass would otherwise pass Faust's chatter off as ours.
FAUST_LOG = logging.getLogger("faust")


class Bundle(NamedTuple):
    """All that one fetch from `start` gave. Faust's cost is per message, so it is one message."""

    place: TP
    start: int
    records: Sequence[Fetched]


class GatedConsumer(driver.Consumer):
    """The only one to move the fetch positions.

    After a rebalance Faust resumes its inputs, then seeks them to the group's offsets, then
    empties the agents' queues, and so loses records. Here no input is fetched during a
    rebalance, and each is then read from where the app's `wanted` says that its state ends.
    """

    app: "App"
    logger = FAUST_LOG

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._positions: dict[TP, int] = {}
        self._recovery_seeks: dict[TP, int] = {}
        self._known_epoch = self._epoch()

    def rewind(self, place: TP) -> None:
        """Ask `wanted` again at the next fetch."""
        self._positions.pop(place, None)

    def lag(self, place: TP, next_offset: int) -> int:
        """Records that are unfetched, or fetched and still queued."""
        state = self._state(place)
        if not (state and state.has_valid_position and place in self._positions):
            return 0
        unfetched = max(0, (state.lso or 0) - int(state.position))
        return unfetched + max(0, self._positions[place] - next_offset)

    def silence(self, place: TP) -> float:
        """Seconds since a broker last answered a fetch of the partition."""
        state = self._state(place)
        return time.time() - state.timestamp / 1000 if state and state.timestamp else math.inf

    async def show_progress(self, offsets: Mapping[TP, int]) -> None:
        """Commit the group's offsets. They only let tools show lag, so a failure is harmless."""
        committed = {TopicPartition(*place): offset for place, offset in offsets.items()}
        with suppress(KafkaError):
            await self._thread.call_thread(self._thread._ensure_consumer().commit, committed)

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> Any:
        if self._epoch() != self._known_epoch:
            self._known_epoch, self._positions = self._epoch(), {}
        # A copy, as Faust changes its set in place; and never an empty one, which means all.
        starts = await self._position({p for p in active_partitions or () if self._is_open(p)})
        if not starts:
            await asyncio.sleep(_POLL_SECONDS / 5)
            return {}
        fetched = await super()._getmany(set(starts), _POLL_SECONDS)
        if self._epoch() != self._known_epoch:
            return {}
        bundles = {}
        for at, records in fetched.items():
            if (place := TP(*at)) in self._positions:
                bundles[place] = [Bundle(place, starts[place], records)]
                self._positions[place] = records[-1].offset + 1
        return bundles

    def _is_open(self, place: TP) -> bool:
        if self._is_changelog_tp(place):
            return place in self._positions or place in self._recovery_seeks
        return not self.app.rebalancing and self.app.wanted(place) is not None

    async def _position(self, places: set[TP]) -> dict[TP, int]:
        """Where the next fetch of each starts."""
        seeks = {}
        for place in places:
            if place in self._recovery_seeks:
                seeks[place] = self._recovery_seeks.pop(place)
            elif place not in self._positions:
                seeks[place] = self.app.wanted(place) or 0
        self._positions.update(seeks)
        starts = {place: self._positions[place] for place in places}
        try:
            if seeks:
                await super().seek_wait(seeks)
        except (IllegalStateError, AssertionError):  # a rebalance has taken them away
            self._positions.clear()
            return {}
        return starts

    def _epoch(self) -> tuple[int, int]:
        return self.app.rebalancing_count, self.app.consumer_generation_id

    def _state(self, place: TP) -> Any:
        subscription = self._thread._ensure_consumer()._subscription.subscription
        return (
            subscription and subscription.assignment and subscription.assignment.state_value(place)
        )

    def _to_message(self, tp: TP, record: Bundle) -> ConsumerMessage:
        message = super()._to_message(tp, record.records[-1])
        message.key, message.value = None, cast(bytes, record)
        return message

    def _new_consumer_thread(self) -> driver.AIOKafkaConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def seek_wait(self, partitions: Mapping[TP, int]) -> None:
        """Recovery's seeks wait for the next fetch: one that is under way would undo them."""
        self._recovery_seeks.update(partitions)

    async def perform_seek(self) -> None:
        """Faust may have dropped what was fetched, so start again from the state."""
        for place in [each for each in self._positions if not self._is_changelog_tp(each)]:
            self.rewind(place)

    def on_buffer_full(self, tp: TP) -> None:
        """A full queue holds the fetch loop back already."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """It expects acknowledgements, which we do not use. The watchdog does its job."""


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    app: "App"
    logger = FAUST_LOG

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        """Faust fixes the wait for a fetch at 1.5 s, during which a backlog goes unread."""
        session = int(self.app.kafka.session_seconds * 1000)
        consumer = AIOKafkaConsumer(
            **client_options(self.app.servers, self.app.kafka),
            group_id=self.app.conf.id,
            partition_assignment_strategy=[self.app.assignor],
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            fetch_min_bytes=_GATHER_BYTES,
            fetch_max_wait_ms=_GATHER_MILLISECONDS,
            max_partition_fetch_bytes=_PARTITION_FETCH_BYTES,
            session_timeout_ms=session,
            heartbeat_interval_ms=min(1000, session // 4),
            rebalance_timeout_ms=max(session, 30_000),
            request_timeout_ms=max(session, 30_000) + 10_000,
            retry_backoff_ms=250,
        )
        patch_client(consumer._client)
        return consumer

    async def on_thread_stop(self) -> None:
        if self._consumer:
            await stop_consumer(self._consumer)
        await super().on_thread_stop()


class _FaustTransport(driver.Transport):
    Consumer = GatedConsumer


class _Dealer:
    """Stands in for Faust's assignor, which would give one worker all the first partitions."""

    def __init__(self, cluster_asgn: Mapping[str, Any], num_partitions: int, **_: Any) -> None:
        self._members, self._partitions = cluster_asgn, num_partitions

    def get_assignment(self) -> Mapping[str, Any]:
        held = {name: member.actives for name, member in self._members.items()}
        for name, partitions in deal(self._partitions, held).items():
            self._members[name].actives = partitions
        return self._members


partition_assignor.CopartitionedAssignor = _Dealer  # type: ignore[assignment,attr-defined]


class App(faust.App):
    """`wanted` gives the next offset of an input partition, or None while it has no state."""

    consumer: GatedConsumer
    logger = FAUST_LOG

    class BootStrategy(faust.app.BootStrategy):
        # Faust's producer is not idempotent, and only logs a failed changelog write.
        enable_kafka_producer = False
        enable_web = False

    def __init__(self, servers: str, kafka: Kafka, wanted: Callable[[TP], int | None]) -> None:
        self.servers, self.kafka, self.wanted = servers, kafka, wanted
        super().__init__(
            group_of(kafka),
            loop=asyncio.get_running_loop(),
            topic_allow_declare=False,
            topic_disable_leader=True,
            table_standby_replicas=0,
            stream_buffer_maxsize=8,
            stream_recovery_delay=0,
            stream_wait_empty=False,
            broker_session_timeout=max(kafka.session_seconds, 30),
            key_serializer="raw",
            value_serializer="raw",
        )

    def _new_transport(self) -> _FaustTransport:
        return _FaustTransport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        """A worker keeps nothing on disk."""
