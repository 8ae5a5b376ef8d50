"""Which workflow runs an import has finished, in a file that a kill cannot damage.

Its first line is a header. Each other line is a run's id and its number of attempts.
"""

import hashlib
import json
import os
from pathlib import Path

from whyred.events.errors import StoredFormatError, WhyredError
from whyred.github.payloads import WorkflowRun

_VERSION = 1


def default_path(*identity: str) -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA")
    name = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]
    return Path(cache or Path.home() / ".cache", "whyred", "imports", name)


class ImportProgress:
    def __init__(self, path: Path, *, from_start: bool = False) -> None:
        self._path = path
        try:
            header, *lines = (b"" if from_start else path.read_bytes()).split(b"\n")
        except FileNotFoundError:
            header, lines = b"", []
        except OSError as error:
            raise WhyredError(f"{path}: {error.strerror}") from None
        self._is_new = not lines
        if lines and header != _header():
            raise StoredFormatError(
                f"{path} is no import's progress of version {_VERSION}: "
                "upgrade whyred, or pass --from-start"
            )
        self._done = set(lines)

    def has(self, run: WorkflowRun) -> bool:
        return _line(run) in self._done

    def add(self, run: WorkflowRun) -> None:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("wb" if self._is_new else "ab") as file:
                # The line break comes first, which ends a line that a kill cut short.
                file.write(_header() * self._is_new + b"\n" + _line(run))
        except OSError as error:
            raise WhyredError(f"cannot save progress in {self._path}: {error.strerror}") from None
        self._is_new = False


def _header() -> bytes:
    return json.dumps({"v": _VERSION}).encode()


def _line(run: WorkflowRun) -> bytes:
    return json.dumps([run.id, run.run_attempt]).encode()
