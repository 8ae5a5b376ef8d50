"""One producer's events on disk: a folder in the spool.

    lock                  held by the process that writes or delivers the journal
    url                   the server that the events are for
    open.json             there until the producer has written its `run_end`
    000000000000.ndjson   events, one a line; the number is how many came before this file
    sent                  a file's name and an offset in it: all before that is delivered

A line `#KEY TEST` marks a test as running (`recovery.Running`), and `#KEY` takes the mark back.
"""

import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import NamedTuple, Self

from whyred.runner.delivery.locks import Lock

SEGMENT_BYTES = 2**20
MARK = b"#"


class Batch(NamedTuple):
    lines: list[bytes]
    segment: str
    end: int
    is_newest: bool


def segments(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.suffix == ".ndjson")


def whole_lines(data: bytes) -> list[bytes]:
    """A last line with no end is being written, or was torn by a full disk."""
    return data.split(b"\n")[:-1]


def count_waiting(folder: Path) -> int:
    """How many events a journal has yet to deliver. It needs no lock."""
    sent, offset = _read_sent(folder)
    count = 0
    with suppress(OSError):
        for segment in segments(folder):
            data = segment.read_bytes()[offset if segment.name == sent else 0 :]
            count += sum(not line.startswith(MARK) for line in whole_lines(data))
    return count


def _read_sent(folder: Path) -> tuple[str, int]:
    try:
        segment, offset = (folder / "sent").read_text().split()
        return segment, int(offset)
    except (OSError, ValueError):
        # Sending an event twice is harmless.
        return "", 0


class Journal:
    """A journal whose lock this process holds. One thread may deliver while another writes."""

    def __init__(self, folder: Path, lock: Lock) -> None:
        self.folder = folder
        self.opening = folder / "open.json"
        self._lock = lock
        self._sent = _read_sent(folder)
        self._unconfirmed: Batch | None = None
        self._closed = False
        self._closing = threading.Lock()

    @classmethod
    def take(cls, folder: Path) -> Self | None:
        """None if another process has it. Raises OSError if it is gone or unreadable."""
        lock = Lock(folder / "lock")
        try:
            if lock.try_acquire():
                return cls(folder, lock)
        except OSError:
            lock.close()
            raise
        lock.close()
        return None

    def next_batch(self) -> Batch | None:
        """The oldest lines that are not confirmed, or None if there are none.

        Until it is confirmed the same batch is given again, less the lines taken from it.
        """
        if self._unconfirmed:
            return self._unconfirmed._replace(is_newest=False)
        self._unconfirmed = self._read_batch()
        return self._unconfirmed

    def _read_batch(self) -> Batch | None:
        sent, offset = self._sent
        # Listed first: a segment that has a successor is whole by the time it is read.
        listed = segments(self.folder)
        for segment in listed:
            start = offset if segment.name == sent else 0
            with segment.open("rb") as file:
                file.seek(start)
                data = file.read()
            if end := data.rfind(b"\n") + 1:
                lines = [line for line in whole_lines(data) if not line.startswith(MARK)]
                return Batch(lines, segment.name, start + end, segment == listed[-1])
            if segment != listed[-1]:
                segment.unlink()
        return None

    def confirm(self, batch: Batch) -> None:
        self._sent, self._unconfirmed = (batch.segment, batch.end), None
        with self._closing, suppress(OSError):
            if not self._closed:
                (self.folder / "sent").write_text(f"{batch.segment} {batch.end}")

    def beat(self) -> None:
        """Leave a sign of life, which dates a crash."""
        with suppress(OSError):
            (self.folder / "lock").touch()

    def last_beat(self) -> float:
        return max(path.stat().st_mtime for path in self.folder.iterdir())

    def release(self) -> None:
        with self._closing:
            self._closed = True
            self._lock.close()

    def remove(self) -> None:
        # Windows cannot delete an open lock file. Without its URL, nobody else takes the journal.
        with suppress(OSError):
            (self.folder / "url").unlink()
        self.release()
        shutil.rmtree(self.folder, ignore_errors=True)


class Writer:
    """Appends to a journal, unbuffered: what is written outlives the process.

    `make_room` is called before each new segment. It and every method may raise OSError.
    """

    def __init__(self, folder: Path, make_room: Callable[[], None]) -> None:
        self._folder = folder
        self._make_room = make_room
        self._events = 0
        self._marks: dict[bytes, bytes] = {}
        self._start_segment()

    def append(self, lines: list[bytes], unmark: bytes = b"") -> None:
        """Write events, and in the same stroke take back the mark that stood in for them."""
        data = b"\n".join(lines) + b"\n"
        if self._marks.pop(unmark, None):
            data += b"#%b\n" % unmark
        self._write(data)
        self._events += len(lines)

    def mark(self, key: bytes, test: bytes) -> None:
        self._marks[key] = line = b"#%b %b\n" % (key, test)
        self._write(line)

    def close(self) -> None:
        self._file.close()

    def _write(self, data: bytes) -> None:
        if self._size >= SEGMENT_BYTES and self._events > self._events_before_segment:
            self.close()
            self._start_segment()
            # The last segment alone must tell what was running.
            data = b"".join(self._marks.values()) + data
        self._size += len(data)
        while data:
            data = data[self._file.write(data) :]

    def _start_segment(self) -> None:
        self._make_room()
        self._file = FileIO(self._folder / f"{self._events:012}.ndjson", "ab")
        self._size, self._events_before_segment = 0, self._events
