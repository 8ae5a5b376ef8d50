"""Ending a worker that is stuck, so that its partitions move and its supervisor restarts it."""

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_SLOW_SECONDS = 15
log = logging.getLogger(__name__)


class Watchdog:
    """Ends the process after `stall_seconds` with no progress.

    It watches from a thread of its own, since the event loop may be what is stuck.
    """

    def __init__(self, stall_seconds: float) -> None:
        self.slow_seconds = min(_SLOW_SECONDS, stall_seconds / 2)
        self.reason = "starting"
        self._stall_seconds = stall_seconds
        self._progressed = time.monotonic()
        self._waits: dict[object, tuple[float, str]] = {}

    def start(self) -> None:
        self.progress()
        threading.Thread(target=self._watch, name="whyred-watchdog", daemon=True).start()

    def progress(self) -> None:
        self._progressed = time.monotonic()

    def report(self, trouble: str | None) -> None:
        """Say how things stand. Having no trouble counts as progress."""
        self.reason = trouble or "the event loop is blocked"
        if not trouble:
            self.progress()

    @contextmanager
    def waiting_for(self, what: str) -> Iterator[None]:
        wait = object()
        self._waits[wait] = time.monotonic(), what
        try:
            yield
        finally:
            del self._waits[wait]

    def overdue(self) -> str | None:
        """Describe the oldest wait, if it has lasted too long."""
        for since, what in self._waits.values():
            if time.monotonic() - since > self.slow_seconds:
                return f"waiting for {what}"
        return None

    def _watch(self) -> None:
        while (stalled := time.monotonic() - self._progressed) < self._stall_seconds:
            time.sleep(min(1.0, self._stall_seconds - stalled))
        log.critical(
            "no progress: exiting", extra={"seconds": round(stalled), "reason": self.reason}
        )
        os._exit(1)
