"""The frame around everything stored: two magic bytes, a kind, a version, a checksum, a body."""

import struct
import zlib
from enum import Enum
from typing import Any, TypeVar

import msgspec

from whyred.events.errors import StoredFormatError

FIRST_VERSION, VERSION = 1, 2
"""Version 2 adds the kinds of blob that summaries need. A head has it once it refers to one."""
JOBS_VERSION = 3
"""Only a batch that holds a job's status has it, so that an earlier release says why it stops."""
_MAGIC = b"wr"
_FRAME = struct.Struct("<2scBI")
T = TypeVar("T")


class BlobKind(Enum):
    BATCH = b"B"
    SEEN = b"S"
    FINDINGS = b"F"
    DEDUP_HEAD = b"t"
    JUDGE_HEAD = b"f"
    DETAILS = b"D"
    ROWS = b"R"
    SUMMARY = b"M"
    TEST_SETS = b"T"
    PACKED_SEEN = b"P"


def seal(kind: BlobKind, value: Any, version: int = FIRST_VERSION) -> bytes:
    body = msgspec.msgpack.encode(value)
    return _FRAME.pack(_MAGIC, kind.value, version, zlib.crc32(body)) + body


def is_kind(blob: bytes, kind: BlobKind) -> bool:
    return blob[:3] == _MAGIC + kind.value


def version_of(blob: bytes) -> int:
    return blob[3]


def unseal(blob: bytes, kind: BlobKind, shape: type[T]) -> T:
    what = f"a stored {kind.name.lower().replace('_', ' ')} record"
    if len(blob) < _FRAME.size or not is_kind(blob, kind):
        raise StoredFormatError(f"expected {what}, and found something else")
    _, _, version, checksum = _FRAME.unpack_from(blob)
    if not FIRST_VERSION <= version <= JOBS_VERSION:
        raise StoredFormatError(
            f"{what} has format version {version}, "
            f"and this release reads up to {JOBS_VERSION}: upgrade whyred"
        )
    body = memoryview(blob)[_FRAME.size :]
    if zlib.crc32(body) != checksum:
        raise StoredFormatError(f"{what} is damaged: `whyred rebuild` recomputes the state")
    return msgspec.msgpack.decode(body, type=shape)
