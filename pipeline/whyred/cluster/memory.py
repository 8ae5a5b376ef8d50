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
    """Free dropped stages now. They hold cycles, and the collector seldom visits old objects."""
    collect_all_garbage()
    _trim()


async def keep_trimming() -> None:
    while True:
        await asyncio.sleep(_TRIM_SECONDS)
        _trim()


def trimming(blobs: Iterator[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
    """Yield the blobs, and return the memory of those consumed to the system as it goes."""
    freed = 0
    for blob in blobs:
        yield blob
        freed += len(blob[1])
        if freed > _TRIM_BYTES:
            freed = 0
            _trim()


def _trim() -> None:
    """Return freed memory to the system. glibc would keep it, and for each thread apart."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
