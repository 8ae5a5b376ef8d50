"""File locks that the system releases when their process dies, on POSIX and on Windows.

The filelock package would do, but importing it adds audit hooks to the process under test.
"""

import errno
import os
import sys
import weakref
from pathlib import Path

if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

    def _unlock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _unlock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)


_HELD_ELSEWHERE = (errno.EAGAIN, errno.EACCES, errno.EDEADLK)


class Lock:
    """Creates the file if need be. Raises OSError where the file system cannot lock."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("ab", buffering=0)
        self._held = False
        _open_locks.add(self)

    def try_acquire(self) -> bool:
        try:
            _lock(self._file.fileno())
        except OSError as error:
            if error.errno in _HELD_ELSEWHERE:
                return False
            raise
        self._held = True
        return True

    def release(self) -> None:
        if self._held and not self._file.closed:
            _unlock(self._file.fileno())
        self._held = False

    def close(self) -> None:
        self.release()
        self._file.close()

    def disown(self) -> None:
        """Drop this process's copy, and leave the lock with the process that took it."""
        self._file.close()


_open_locks: weakref.WeakSet[Lock] = weakref.WeakSet()


def _disown_all() -> None:
    for lock in _open_locks:
        lock.disown()


if hasattr(os, "register_at_fork"):
    # Or a child that outlives a crashed parent would make the parent seem alive.
    os.register_at_fork(after_in_child=_disown_all)
