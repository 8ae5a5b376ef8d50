"""Reading a log that is still being written."""

import os
import queue
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from whyred.readers.reading import STDIN

_QUIET_SECONDS = 0.3
_CHUNK_BYTES = 2**16


class LogTail:
    """A live stream for `read_stream`. A file ends on `stop`, or once it has long been idle."""

    def __init__(self, path: str, idle_seconds: float | None) -> None:
        self._source = _Pipe() if path == STDIN else _GrowingFile(Path(path))
        self._idle_seconds = idle_seconds
        self._last_data = time.monotonic()
        self._stopping = False

    def stop(self) -> None:
        """End the stream once what has been written so far is read."""
        self._stopping = True

    def read(self, size: int, /) -> bytes | None:
        stopping = self._stopping
        data = self._source.read(size)
        if data is not None:
            self._last_data = time.monotonic()
            return data
        idle = self._idle_seconds and time.monotonic() - self._last_data > self._idle_seconds
        return b"" if stopping or idle else None

    def close(self) -> None:
        if isinstance(self._source, _GrowingFile):
            self._source.close()


class _GrowingFile:
    """A file that may not exist yet, and may be emptied or replaced, as when a log rotates."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: BinaryIO | None = None

    def read(self, size: int) -> bytes | None:
        if data := self._read(size):
            return data
        time.sleep(_QUIET_SECONDS)
        return self._read(size) or None

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _read(self, size: int) -> bytes:
        if self._file and (data := self._file.read(size)):
            return data
        with suppress(FileNotFoundError):
            if self._file is None or self._was_replaced(self._file):
                file = self._path.open("rb", buffering=0)
                self.close()
                self._file = file
                return file.read(size)
        return b""

    def _was_replaced(self, file: BinaryIO) -> bool:
        now = self._path.stat()
        shrank = file.seekable() and now.st_size < file.tell()
        return shrank or not os.path.samestat(now, os.fstat(file.fileno()))


class _Pipe:
    """Standard input, read by a thread, since Windows cannot poll a pipe."""

    def __init__(self) -> None:
        self._chunks: queue.Queue[bytes] = queue.Queue(maxsize=64)
        threading.Thread(target=self._fill, name="whyred-stdin", daemon=True).start()

    def read(self, _size: int) -> bytes | None:
        try:
            return self._chunks.get(timeout=_QUIET_SECONDS)
        except queue.Empty:
            return None

    def _fill(self) -> None:
        with suppress(OSError):
            while chunk := os.read(sys.stdin.fileno(), _CHUNK_BYTES):
                self._chunks.put(chunk)
        self._chunks.put(b"")
