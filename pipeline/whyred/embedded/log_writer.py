"""Group commit: whatever senders hand in during one write goes to disk together in the next."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from whyred.events.errors import UnavailableError
from whyred.events.wire import pack_lines
from whyred.stages.records import Record


@dataclass
class _Group:
    lines: list[bytes] = field(default_factory=list)
    written: asyncio.Event = field(default_factory=asyncio.Event)
    error: str | None = None


class LogWriter:
    """`store` makes records durable, or raises UnavailableError."""

    def __init__(
        self,
        store: Callable[[list[Record]], Awaitable[None]],
        next_offset: int,
        clock: Callable[[], float],
    ) -> None:
        self._store, self.next_offset, self._clock = store, next_offset, clock
        self._group = _Group()
        self._waiting = asyncio.Event()

    async def write(self, lines: list[bytes]) -> None:
        group = self._group
        group.lines += lines
        self._waiting.set()
        await group.written.wait()
        if group.error:
            raise UnavailableError(group.error)

    async def run(self) -> None:
        while True:
            await self._waiting.wait()
            self._waiting.clear()
            group, self._group = self._group, _Group()
            now = self._clock()
            values = enumerate(pack_lines(group.lines), self.next_offset)
            records = [Record(offset, value, now) for offset, value in values]
            try:
                await self._store(records)
                self.next_offset += len(records)
            except UnavailableError as error:
                group.error = str(error)
            group.written.set()
