"""Where a producer's events wait: in its journal, or in memory once the disk has failed it."""

from contextlib import suppress

from whyred.runner.delivery.courier import Courier
from whyred.runner.delivery.journal import Journal, Writer
from whyred.runner.delivery.spool import Spool

MEMORY_BYTES = 32 * 2**20


class Store:
    """One thread at a time writes, and another delivers. A bad disk never raises here."""

    def __init__(self, spool: Spool, url: str, opening: bytes | None) -> None:
        # Rises with each `put`, so that the sender knows what it has caught up with.
        self.revision = 0
        self.disk_trouble = ""
        self.dropped = 0
        self._journal: Journal | None = None
        self._writer: Writer | None = None
        self._memory: list[bytes] = []
        self._memory_bytes = 0
        try:
            self._journal = spool.new_journal(url)
            if opening:
                self._journal.opening.write_bytes(opening)
            self._writer = Writer(self._journal.folder, spool.make_room)
        except OSError as error:
            self._leave_disk(error)

    def put(self, lines: list[bytes], unmark: bytes = b"") -> None:
        if self._writer:
            try:
                self._writer.append(lines, unmark)
            except OSError as error:
                self._leave_disk(error)
        if not self._writer:
            self._remember(lines)
        self.revision += 1

    def mark(self, key: bytes, test: bytes) -> None:
        if self._writer:
            try:
                self._writer.mark(key, test)
            except OSError as error:
                self._leave_disk(error)

    def seal(self) -> None:
        """Nothing more will be written, so a death from here on is no crash."""
        with suppress(OSError):
            if self._writer:
                self._writer.close()
            if self._journal:
                self._journal.opening.unlink()
        self._writer = None

    def beat(self) -> None:
        if self._journal and self._writer:
            self._journal.beat()

    def deliver(self, courier: Courier) -> None:
        """Deliver at least what had been put before the call."""
        if self._journal:
            courier.deliver_journal(self._journal)
        courier.deliver(self._memory)

    def close(self, *, keep: bool) -> None:
        if self._journal and keep:
            self._journal.release()
        elif self._journal:
            self._journal.remove()

    def _leave_disk(self, error: OSError) -> None:
        self.disk_trouble = error.strerror or str(error)
        # Its marks can no longer be taken back, and must not be read as crashes.
        self.seal()

    def _remember(self, lines: list[bytes]) -> None:
        if not self._memory:
            self._memory_bytes = 0
        self._memory_bytes += sum(map(len, lines))
        if self._memory_bytes <= MEMORY_BYTES:
            self._memory.extend(lines)
        else:
            self.dropped += len(lines)
