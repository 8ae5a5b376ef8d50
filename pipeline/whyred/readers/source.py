"""One file or stream, read once from start to end in bounded memory."""

import hashlib
import re
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import IO, Protocol

from whyred.events.errors import TooLargeError
from whyred.readers.compression import CHUNK_BYTES, CompressionError, decompressed
from whyred.readers.decoding import TextDecoder
from whyred.readers.options import ReadOptions
from whyred.readers.problems import Problem

HEAD_CHARACTERS = 2**16
_SIGNATURE_BYTES = 512
LINE_CHARACTERS = 2**20
_PUNCTUATION = bytes(byte for byte in range(128) if not chr(byte).isalnum())
_WHOLE_LINE = re.compile(r"\S.*+\n")


class Readable(Protocol):
    """A binary file. A live one may return None from `read` to say that it has nothing yet."""

    def read(self, size: int, /) -> bytes | None: ...


class Source:
    """The text of a file, with LF for every line end.

    A reader takes one of `text`, `chunks` and `lines`. In a live source an empty piece means
    that the writer has gone quiet.
    """

    def __init__(
        self,
        file: Readable,
        name: str,
        options: ReadOptions,
        *,
        modified: float | None = None,
        max_bytes: int | None = None,
        live: bool = False,
        on_read: Callable[[int], None] | None = None,
    ) -> None:
        self.name = name
        self.options = options
        self.live = live
        # Why the content ended early, if it did.
        self.damage = ""
        # The first bytes after gzip, once `head` has been read.
        self.signature = b""
        self._file = file
        self._modified = modified
        self._max_bytes = max_bytes
        seekable = getattr(file, "seekable", None)
        self._start: int | None = None
        if not live and seekable and seekable():
            self._start = file.tell()  # type: ignore[attr-defined]
        self._digest = hashlib.sha256()
        self._decoder = TextDecoder(name, options.encoding, live=live)
        self._rest = self._decoded(self._decoder, on_read, digest=self._start is None)
        self._ahead: deque[str] = deque()
        self._spill: IO[str] | None = None

    def close(self) -> None:
        if self._spill:
            self._spill.close()

    def take_problems(self) -> list[Problem]:
        """What decoding has had to guess or replace since the last call."""
        problems, self._decoder.problems = self._decoder.problems, []
        return problems

    def default_time(self) -> float:
        """The time of a result that has none."""
        if self.options.time is not None:
            return self.options.time
        now = time.time()
        return now if self._modified is None else max(0, min(self._modified, now))

    @cached_property
    def head(self) -> str:
        """The first `HEAD_CHARACTERS`, or a live source's first lines."""
        start = ""
        for text in self._rest:
            start += text
            if len(start) >= HEAD_CHARACTERS or (self.live and _WHOLE_LINE.search(start)):
                break
        self._ahead.append(start)
        return start[:HEAD_CHARACTERS]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the content, without ASCII spaces and punctuation, which editors change."""
        if self._start is not None:
            self._digest_file(self._start)
        elif not self.live:
            self._spill_rest()
        return self._digest.hexdigest()[:16]

    def text(self) -> Iterator[str]:
        """The text, in pieces of any size."""
        while self._ahead:
            yield self._ahead.popleft()
        # Not a for loop: asking for the fingerprint may replace the iterator.
        while (text := next(self._rest, None)) is not None:
            yield text

    def chunks(self) -> Iterator[bytes]:
        """The pieces of `text`, as UTF-8."""
        return (text.encode(errors="replace") for text in self.text())

    def lines(self) -> Iterator[str]:
        """Lines without their ends, each cut at `LINE_CHARACTERS`."""
        unfinished = ""
        for text in self.text():
            *lines, unfinished = (unfinished + text).split("\n")
            unfinished = unfinished[:LINE_CHARACTERS]
            yield from lines
        if unfinished and not self.damage:
            yield unfinished

    def _decoded(
        self, decoder: TextDecoder, on_read: Callable[[int], None] | None, *, digest: bool
    ) -> Iterator[str]:
        for text, content in decoder.decode(self._content(on_read), lambda: bool(self.damage)):
            if digest:
                self._digest.update(content.translate(None, _PUNCTUATION))
            if text or (self.live and not content):
                yield text

    def _content(self, on_read: Callable[[int], None] | None) -> Iterator[bytes]:
        size = 0
        try:
            for chunk in decompressed(self._stored(on_read)):
                if size < _SIGNATURE_BYTES:
                    self.signature = self.signature[:size] + chunk[: _SIGNATURE_BYTES - size]
                size += len(chunk)
                if self._max_bytes is not None and size > self._max_bytes:
                    raise TooLargeError(f"{self.name} is over {self._max_bytes} bytes uncompressed")
                yield chunk
        except CompressionError as error:
            self.damage = f"the gzip data is {error}"

    def _stored(self, on_read: Callable[[int], None] | None) -> Iterator[bytes]:
        # `read1` returns what a pipe has, where `read` would wait for a full chunk.
        read = getattr(self._file, "read1", self._file.read)
        while (chunk := read(CHUNK_BYTES)) != b"":
            if chunk and on_read:
                on_read(len(chunk))
            yield chunk or b""

    def _digest_file(self, start: int) -> None:
        """Read the whole file a second time, and go back to where the reader is."""
        file: IO[bytes] = self._file  # type: ignore[assignment]
        position, damage = file.tell(), self.damage
        file.seek(start)
        for _ in self._decoded(TextDecoder(self.name, self.options.encoding), None, digest=True):
            pass
        file.seek(position)
        self.damage = damage

    def _spill_rest(self) -> None:
        """A pipe cannot be read twice, so what remains of it waits on disk."""
        self._spill = tempfile.TemporaryFile(  # noqa: SIM115
            "w+", encoding="utf-8", errors="replace", newline=""
        )
        self._spill.writelines(self._rest)
        self._spill.seek(0)
        self._rest = iter(partial(self._spill.read, CHUNK_BYTES), "")
