"""The folder where a host's jobs keep events until a server has them.

    v1/journals/NAME/   one for each producer (`journal.py`)
    v1/runs/NAME/       what the producers of one run know of each other (`ledger.py`)

Each version of the format has a folder of its own, so releases can share a host.
"""

import errno
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from whyred.events.times import DAY
from whyred.runner import clock
from whyred.runner.delivery.journal import SEGMENT_BYTES, Journal
from whyred.runner.variables import number_from

DEFAULT_MEGABYTES = 256
# The server's longest window by default: it would not apply an older result.
JOURNAL_SECONDS = 30 * DAY
LEDGER_SECONDS = 2 * DAY


class _Entry(NamedTuple):
    modified: float
    size: int
    folder: Path


def _default_folder() -> Path:
    cache = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
    try:
        return Path(cache or Path.home() / ".cache", "whyred", "spool")
    except RuntimeError:
        # A container's user may have no home.
        return Path(tempfile.gettempdir(), "whyred-spool")


class Spool:
    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        # Absolute, since tests change the working folder.
        self.folder = Path(folder or os.environ.get("WHYRED_SPOOL") or _default_folder()).absolute()
        self.limit = int((number_from("WHYRED_SPOOL_MB") or DEFAULT_MEGABYTES) * 2**20)
        self.evicted = 0
        self._journals = self.folder / "v1" / "journals"
        self._runs = self.folder / "v1" / "runs"

    def new_journal(self, url: str) -> Journal:
        folder = self._make(self._journals / f"{clock.now() * 1000:.0f}-{os.urandom(6).hex()}")
        journal = Journal.take(folder)
        if journal is None:
            raise OSError(errno.EBUSY, "another process took the new journal")
        try:
            (folder / "url").write_text(url, "utf-8")
        except OSError:
            journal.remove()
            raise
        return journal

    def ledger_folder(self, name: str) -> Path:
        return self._make(self._runs / name)

    def journals(self) -> Iterator[tuple[Path, str]]:
        """Each journal's folder and URL, oldest first."""
        for folder in _children(self._journals):
            try:
                url = (folder / "url").read_text("utf-8")
            except (OSError, ValueError):
                continue
            if url:
                yield folder, url

    def abandoned(self, url: str | None = None) -> Iterator[Journal]:
        """Take, one at a time, the journals that no live process has. The caller lets each go."""
        for folder, meant_for in self.journals():
            if url not in (None, meant_for):
                continue
            try:
                journal = Journal.take(folder)
            except OSError:
                continue
            if journal:
                yield journal

    def make_room(self) -> None:
        """Drop what has expired, then the oldest, until a segment fits. Raises OSError if not."""
        now = clock.now()
        entries = sorted(_measure(self._journals) + _measure(self._runs))
        excess = sum(entry.size for entry in entries) + min(SEGMENT_BYTES, self.limit // 2)
        excess -= self.limit
        for modified, size, folder in entries:
            is_ledger = folder.parent == self._runs
            expired = now - modified > (LEDGER_SECONDS if is_ledger else JOURNAL_SECONDS)
            if (expired or excess > 0) and _remove(folder):
                excess -= size
                self.evicted += not (expired or is_ledger)
        if excess > 0:
            raise OSError(errno.ENOSPC, "it is at its limit, WHYRED_SPOOL_MB")

    def _make(self, folder: Path) -> Path:
        # Messages may be private. A folder that exists keeps its mode, so a host can share one.
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(parents=True, exist_ok=True)
        return folder


def _children(parent: Path) -> list[Path]:
    try:
        return sorted(parent.iterdir())
    except OSError:
        return []


def _measure(parent: Path) -> list[_Entry]:
    entries = []
    for folder in _children(parent):
        # Its owner may remove it meanwhile.
        with suppress(OSError), os.scandir(folder) as files:
            stats = [file.stat() for file in files] or [folder.stat()]
            newest = max(stat.st_mtime for stat in stats)
            entries.append(_Entry(newest, sum(stat.st_size for stat in stats), folder))
    return entries


def _remove(folder: Path) -> bool:
    """Remove a journal or a ledger, unless a live process has it."""
    try:
        journal = Journal.take(folder)
    except OSError:
        return False
    if journal:
        journal.remove()
    return not folder.exists()
