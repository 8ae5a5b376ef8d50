"""Keeping a worker's memory close to the size of its state."""

import asyncio
import ctypes
import platform
from collections.abc import Iterator

from whyred.web.garbage import collect_all_garbage

_TRIM_BYTES = 64 * 2**20
_TRIM_SECONDS = 20
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def release_dropped_state() -> None:
    """A stage is full of cycles, and the collector seldom looks at objects as old."""
    collect_all_garbage()
    _trim()


async def keep_trimming() -> None:
    while True:
        await asyncio.sleep(_TRIM_SECONDS)
        _trim()


def trimming(blobs: Iterator[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
    """Hand the blobs on, and give the system back the room that they took."""
    freed = 0
    for blob in blobs:
        yield blob
        freed += len(blob[1])
        if freed > _TRIM_BYTES:
            freed = 0
            _trim()


def _trim() -> None:
    """glibc keeps freed room, and what Faust's thread fetched it keeps for that thread alone."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
