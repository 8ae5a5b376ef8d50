"""One file or stream, read once from start to end in bounded memory."""

import codecs
import hashlib
import re
import tempfile
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import IO, Protocol

from whyred.events.errors import TooLargeError
from whyred.readers.decoding import CHUNK_BYTES, LEGACY_BYTES, as_utf8, unzipped
from whyred.readers.options import ReadOptions

HEAD_BYTES = 2**16
LINE_CHARACTERS = 2**20
_PUNCTUATION = bytes(byte for byte in range(128) if not chr(byte).isalnum())
_WHOLE_LINE = re.compile(rb"\S[^\r\n]*+[\r\n]")


class Readable(Protocol):
    """A binary file. A live one may return None from `read` to say that it has nothing yet."""

    def read(self, size: int, /) -> bytes | None: ...


class Source:
    """The content of a file as UTF-8. A reader takes one of `chunks`, `text` and `lines`.

    In a live source an empty chunk means that the writer has gone quiet.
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
        self._file = file
        self._modified = modified
        self._max_bytes = max_bytes
        seekable = getattr(file, "seekable", None)
        self._start: int | None = None
        if not live and seekable and seekable():
            self._start = file.tell()  # type: ignore[attr-defined]
        self._digest = hashlib.sha256()
        self._rest = self._content(on_read)
        if self._start is None:
            self._rest = self._digested(self._rest)
        self._ahead: deque[bytes] = deque()
        self._spill: IO[bytes] | None = None

    def close(self) -> None:
        if self._spill:
            self._spill.close()

    def default_time(self) -> float:
        """The time of a result that has none."""
        if self.options.time is not None:
            return self.options.time
        now = time.time()
        return now if self._modified is None else max(0, min(self._modified, now))

    @cached_property
    def head(self) -> str:
        """The first 64 KiB, or a live source's first lines."""
        start = b""
        for chunk in self._rest:
            start += chunk
            if len(start) >= HEAD_BYTES or (self.live and _WHOLE_LINE.search(start)):
                break
        self._ahead.append(start)
        return start[:HEAD_BYTES].decode(errors=LEGACY_BYTES)

    @cached_property
    def fingerprint(self) -> str:
        """A name for the content. Only letters and digits count, so saving it anew keeps it."""
        if self._start is not None:
            for _ in self._digested(self._reread()):
                pass
        elif not self.live:
            self._set_rest_aside()
        return self._digest.hexdigest()[:16]

    def chunks(self) -> Iterator[bytes]:
        while self._ahead:
            yield self._ahead.popleft()
        # Not a for loop: asking for the fingerprint may replace the iterator.
        while (chunk := next(self._rest, None)) is not None:
            yield chunk

    def text(self) -> Iterator[str]:
        """Pieces of text in which every line ends with LF."""
        decoder = codecs.getincrementaldecoder("utf-8")(LEGACY_BYTES)
        after_cr = False
        for chunk in self.chunks():
            text = decoder.decode(chunk)
            if text:
                text, after_cr = text.removeprefix("\n") if after_cr else text, text[-1] == "\r"
            if "\r" in text:
                text = text.replace("\r\n", "\n").replace("\r", "\n")
            if text or not chunk:
                yield text
        if tail := decoder.decode(b"", final=True):
            yield tail

    def lines(self) -> Iterator[str]:
        """Lines without their ends, each cut at `LINE_CHARACTERS`."""
        unfinished = ""
        for text in self.text():
            *lines, unfinished = (unfinished + text).split("\n")
            unfinished = unfinished[:LINE_CHARACTERS]
            yield from lines
        if unfinished and not self.damage:
            yield unfinished

    def _content(self, on_read: Callable[[int], None] | None = None) -> Iterator[bytes]:
        try:
            yield from as_utf8(self._capped(unzipped(self._stored(on_read))))
        except EOFError:
            self.damage = "the gzip data is cut short"
        except zlib.error:
            self.damage = "the gzip data is damaged"

    def _stored(self, on_read: Callable[[int], None] | None) -> Iterator[bytes]:
        # `read1` returns what a pipe has, where `read` would wait for a full chunk.
        read = getattr(self._file, "read1", self._file.read)
        while (chunk := read(CHUNK_BYTES)) != b"":
            if chunk and on_read:
                on_read(len(chunk))
            yield chunk or b""

    def _capped(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        size = 0
        for chunk in chunks:
            size += len(chunk)
            if self._max_bytes is not None and size > self._max_bytes:
                raise TooLargeError(f"{self.name} is over {self._max_bytes} bytes uncompressed")
            yield chunk

    def _digested(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self._digest.update(chunk.translate(None, _PUNCTUATION))
            yield chunk

    def _reread(self) -> Iterator[bytes]:
        file: IO[bytes] = self._file  # type: ignore[assignment]
        position, damage = file.tell(), self.damage
        file.seek(self._start or 0)
        yield from self._content()
        file.seek(position)
        self.damage = damage

    def _set_rest_aside(self) -> None:
        """A pipe cannot be read twice, so what remains of it waits on disk."""
        self._spill = tempfile.TemporaryFile()  # noqa: SIM115
        self._spill.writelines(self._rest)
        self._spill.seek(0)
        self._rest = iter(partial(self._spill.read, CHUNK_BYTES), b"")
