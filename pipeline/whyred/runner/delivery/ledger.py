"""What the producers of one run on one host know of each other.

It gives a test that runs in two sessions a `repeat` for each, and tells `whyred run` what the
plugin has reported under it. It is one file of JSON lines, `[parent, kind, keys]`.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import blake2b
from io import FileIO
from typing import Literal

import orjson

from whyred.runner.context.job import Context
from whyred.runner.delivery.journal import whole_lines
from whyred.runner.delivery.locks import Lock
from whyred.runner.delivery.spool import Spool

# `excused`: the failure does not fail the job. `stalled`: the server made a producer wait.
Kind = Literal["claimed", "failed", "excused", "stalled"]
_LOCK_TRIES = 200


def key_of(*names: str) -> str:
    """A short stand-in for a test's suite, name and variant."""
    return blake2b("\x1f".join(names).encode(errors="replace"), digest_size=8).hexdigest()


class Ledger:
    """Where the disk fails it, it goes on with what this process knows."""

    def __init__(self, spool: Spool, context: Context, parent: str = "") -> None:
        self._parent = parent
        self._total: dict[str, Counter[str]] = defaultdict(Counter)
        self._by_parent: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        self._lock: Lock | None = None
        self._file: FileIO | None = None
        self._offset = 0
        with suppress(OSError):
            folder = spool.ledger_folder(key_of(context.project, context.run, context.host))
            self._lock = Lock(folder / "lock")
            self._file = FileIO(folder / "notes", "a+")
        self.refresh()

    def total(self, kind: Kind) -> Counter[str]:
        return self._total[kind]

    def under(self, parent: str, kind: Kind) -> Counter[str]:
        """The notes of the producers that one `whyred run` started."""
        return self._by_parent[parent, kind]

    def claim(self, keys: list[str]) -> list[int]:
        """A `repeat` for each key that no other execution in the run has."""
        with self._exclusive():
            self.refresh()
            claimed = self._total["claimed"]
            repeats = []
            for key in keys:
                claimed[key] = repeat = claimed.get(key, 0) + 1
                repeats.append(repeat)
            self._append("claimed", keys)
        return repeats

    def note(self, kind: Kind, key: str = "") -> None:
        with self._exclusive():
            self.refresh()
            self._total[kind][key] += 1
            self._append(kind, [key])

    def refresh(self) -> None:
        """Read what others have noted since the last time."""
        if self._file is None:
            return
        with suppress(OSError):
            self._file.seek(self._offset)
            data = self._file.read()
            self._offset += data.rfind(b"\n") + 1
            for line in filter(None, whole_lines(data)):
                # A full disk tears a line.
                with suppress(ValueError, TypeError):
                    parent, kind, keys = orjson.loads(line)
                    self._total[kind].update(keys)
                    if parent:
                        self._by_parent[parent, kind].update(keys)

    def close(self) -> None:
        for held in (self._file, self._lock):
            if held:
                held.close()
        self._file = self._lock = None

    def _append(self, kind: Kind, keys: list[str]) -> None:
        if self._file:
            with suppress(OSError):
                self._file.write(b"\n%b\n" % orjson.dumps([self._parent, kind, keys]))
                self._offset = self._file.tell()

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        lock = self._lock
        # A holder that is frozen must not stop this job too.
        with suppress(OSError):
            for _ in range(_LOCK_TRIES):
                if lock is None or lock.try_acquire():
                    break
                time.sleep(0.005)
            else:
                self.close()
        try:
            yield
        finally:
            if lock:
                lock.release()
