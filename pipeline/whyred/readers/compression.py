"""Reading gzip, for files and for request bodies."""

import gzip
import io
import zlib
from collections.abc import Iterator
from itertools import chain

CHUNK_BYTES = 2**18
GZIP_MAGIC = b"\x1f\x8b"


class CompressionError(Exception):
    """Compressed data cannot be read to its end. The message is `cut short` or `damaged`."""


def peek(chunks: Iterator[bytes], size: int) -> bytes:
    """Take whole chunks until there are `size` bytes, or no more."""
    start = b""
    while len(start) < size and (chunk := next(chunks, None)) is not None:
        start += chunk
    return start


def decompressed(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Undo gzip, at most `CHUNK_BYTES` at a time. Other data passes as it is.

    Raises CompressionError after yielding what came before the fault.
    """
    start = peek(chunks, len(GZIP_MAGIC))
    chunks = chain([start], chunks)
    if not start.startswith(GZIP_MAGIC):
        yield from chunks
        return
    try:
        with gzip.GzipFile(fileobj=_ChunkFile(chunks), mode="rb") as file:
            while chunk := file.read1(CHUNK_BYTES):
                yield chunk
    except EOFError:
        raise CompressionError("cut short") from None
    except (gzip.BadGzipFile, zlib.error):
        raise CompressionError("damaged") from None


class _ChunkFile(io.RawIOBase):
    """Chunks as a file whose `read` does not wait to fill its size, so that a pipe flows."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._chunk = io.BytesIO()

    def read(self, size: int = -1, /) -> bytes:
        data = self._chunk.read(size)
        # `gzip` asks once for the two bytes that open a member.
        if missing := max(0, min(size, len(GZIP_MAGIC)) - len(data)):
            self._chunk = io.BytesIO(peek(self._chunks, missing))
            data += self._chunk.read(size - len(data))
        return data
