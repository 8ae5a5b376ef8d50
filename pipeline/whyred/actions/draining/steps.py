"""The changes to one machine. Each is stored before it is made, so a kill loses none."""

import asyncio
import secrets
import time
from collections import defaultdict
from collections.abc import Callable

from msgspec.structs import replace

from whyred.actions.actor import ActionError, Verdicts
from whyred.actions.draining.way import DrainWay
from whyred.control.records import Drain, DrainStage


class FleetLocks:
    """What the actors of one server share, so that no two take the same room or node at once."""

    def __init__(self) -> None:
        self.share = asyncio.Lock()
        self.fleets: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)


class DrainSteps:
    def __init__(self, way: DrainWay, verdicts: Verdicts, locks: FleetLocks) -> None:
        self._way, self._verdicts, self._locks = way, verdicts, locks

    async def begin(self, record: Drain, has_room: Callable[[], bool]) -> None:
        async with self._locks.fleets[record.fleet]:
            async with self._locks.share:
                if not has_room():
                    raise ActionError(f"another drain has taken the room for {record.node}")
                marks = (each.mark for each in self.on_same_node(record) if each.is_out)
                mark = next(marks, secrets.token_hex(8))
                record = replace(record, mark=mark, time=time.time())
                await self.store(record)
            await self._drain(record)

    async def finish(self, record: Drain) -> None:
        async with self._locks.fleets[record.fleet]:
            await self._drain(record)

    async def release(self, record: Drain) -> None:
        """The machine stays out while another card's or project's drain holds it."""
        async with self._locks.fleets[record.fleet]:
            if record not in self._verdicts.control.drains():
                await self.store(record)
            if not self.other_holders(record):
                await self._way.release(record)
            await self._enter(record, "released")

    async def leave(self, record: Drain) -> None:
        async with self._locks.fleets[record.fleet]:
            await self._way.release(record)  # only its annotations are still ours
            await self._enter(record, "left")

    async def store(self, record: Drain) -> None:
        purges = self._verdicts.control.purges_of(record.project)
        await self._verdicts.keep([purges.masked_struct(record)])

    async def forget(self, record: Drain) -> None:
        await self._verdicts.keep([], [record.id])

    def on_same_node(self, record: Drain) -> list[Drain]:
        """Return the records of every project for this node and card, its own included."""
        place = record.fleet, record.node, record.card
        known = self._verdicts.control.drains()
        return [each for each in known if (each.fleet, each.node, each.card) == place]

    def other_holders(self, record: Drain) -> list[Drain]:
        return [e for e in self.on_same_node(record) if e.is_holding and e.id != record.id]

    async def _drain(self, record: Drain) -> None:
        await self._enter(record, "drained" if await self._way.drain(record) else "left")

    async def _enter(self, record: Drain, stage: DrainStage) -> None:
        await self.store(replace(record, stage=stage, time=time.time()))
