"""Choosing the one server that acts: the member of a consumer group that has the control topic."""

from contextlib import suppress
from time import monotonic

from aiokafka import ConsumerRebalanceListener

from whyred.cluster.log import consuming
from whyred.events.errors import UnavailableError
from whyred.kafka.topics import Topics
from whyred.retry import Retry, RetryPolicy
from whyred.settings.kafka import Kafka

_RECONNECT = RetryPolicy.steady(1)


class Leader(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, servers: str, settings: Kafka) -> None:
        self._servers, self._settings = servers, settings
        self._until, self._rebalances, self._is_rebalancing = 0.0, 0, False

    @property
    def leads(self) -> bool:
        return monotonic() < self._until

    async def run(self) -> None:
        """Stand for it until cancelled."""
        retry = Retry(_RECONNECT)
        while True:
            with suppress(UnavailableError):
                await self._stand()
            await retry.wait_async()

    async def _stand(self) -> None:
        settings, session = self._settings, self._settings.session_seconds
        async with consuming(
            self._servers,
            settings,
            group_id=f"{settings.prefix}-servers",
            enable_auto_commit=False,
            session_timeout_ms=int(session * 1000),
            heartbeat_interval_ms=int(session * 1000 / 6),
        ) as consumer:
            consumer.subscribe([Topics.of(settings).control], listener=self)
            try:
                while True:
                    await consumer.getmany(timeout_ms=int(session * 1000 / 12))
                    if owned := consumer.assignment():
                        # Only a member of the current generation can commit. So a server that was
                        # frozen or cut off stops before the group can choose another.
                        asked, rebalances = monotonic(), self._rebalances
                        await consumer.commit(dict.fromkeys(owned, 0))
                        if rebalances == self._rebalances and not self._is_rebalancing:
                            self._until = asked + session / 2
            finally:
                self._until = 0.0

    def on_partitions_revoked(self, revoked: object) -> None:
        self._until, self._is_rebalancing = 0.0, True

    def on_partitions_assigned(self, assigned: object) -> None:
        self._rebalances, self._is_rebalancing = self._rebalances + 1, False
