"""From stored bytes to UTF-8: gzip, byte-order marks and wide encodings."""

import codecs
import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain

CHUNK_BYTES = 2**18
GZIP_MAGIC = b"\x1f\x8b"
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_UNMARKED = (
    (re.compile(rb"[^\0]\0[^\0]\0"), "utf-16-le"),
    (re.compile(rb"\0[^\0]\0[^\0]"), "utf-16-be"),
)
_XML_ENCODING = re.compile(rb"""\s*<\?xml[^>]{0,80}encoding\s*=\s*["']([\w.-]+)["']""")
# The name of an error handler that reads bytes that are not UTF-8 as Windows wrote them.
LEGACY_BYTES = "whyred-legacy-bytes"


def _read_legacy_bytes(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return bytes(error.object[error.start : error.end]).decode("cp1252", "replace"), error.end


codecs.register_error(LEGACY_BYTES, _read_legacy_bytes)


def _peek(chunks: Iterator[bytes], size: int) -> tuple[bytes, Iterator[bytes]]:
    start = b""
    for chunk in chunks:
        start += chunk
        if len(start) >= size:
            break
    return start, chunks


def unzipped(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Undo gzip, if it is there. Raises EOFError or zlib.error after the last sound byte."""
    start, rest = _peek(chunks, len(GZIP_MAGIC))
    whole = chain([start], rest)
    yield from _inflate(whole) if start.startswith(GZIP_MAGIC) else whole


def _inflate(chunks: Iterable[bytes]) -> Iterator[bytes]:
    member = zlib.decompressobj(wbits=31)
    for data in chunks:
        if not data:
            yield data
        while data:
            if member.eof:
                # Another member follows, or padding.
                if not (data := data.lstrip(b"\0")):
                    break
                member = zlib.decompressobj(wbits=31)
            if inflated := member.decompress(data, CHUNK_BYTES):
                yield inflated
            data = member.unused_data if member.eof else member.unconsumed_tail
    yield member.flush()
    if not member.eof:
        raise EOFError


def as_utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Recode text that shows its encoding. Other bytes pass as they are."""
    start, rest = _peek(chunks, 4)
    encoding, start = _find_encoding(start)
    if encoding == "utf-8":
        yield start
        yield from rest
        return
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    for chunk in chain([start], rest):
        yield decoder.decode(chunk).encode(errors="replace")


def _find_encoding(start: bytes) -> tuple[str, bytes]:
    for mark, encoding in _BOMS:
        if start.startswith(mark):
            return encoding, start.removeprefix(mark)
    for pattern, encoding in _UNMARKED:
        if pattern.match(start):
            return encoding, start
    if declared := _XML_ENCODING.match(start):
        name = declared[1].decode()
        try:
            # Tools recode a file and leave its declaration, so believe it only if it can be true.
            if declared[0].decode(name) == declared[0].decode() and not _is_wide_utf8(start):
                return codecs.lookup(name).name, start
        except (LookupError, ValueError):
            pass
    return "utf-8", start


def _is_wide_utf8(data: bytes) -> bool:
    try:
        return not codecs.getincrementaldecoder("utf-8")().decode(data).isascii()
    except UnicodeDecodeError:
        return False
