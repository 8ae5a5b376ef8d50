"""Finding the report files that a command wrote."""

import glob
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

# A file that is written anew differs in one of these, even where the clock is coarse.
_Version = tuple[int, int, int]


class ReportFiles:
    """The files that match the patterns, and were written after this was made.

    Make it before the command starts: a self-hosted workspace keeps earlier jobs' reports.
    """

    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = tuple(patterns)
        self._before = self._versions()

    def fresh(self) -> list[Path]:
        versions = self._versions().items()
        return sorted(path for path, version in versions if self._before.get(path) != version)

    def _versions(self) -> dict[Path, _Version]:
        versions = {}
        for pattern in self.patterns:
            # Path.glob takes no absolute pattern.
            for match in map(Path, glob.iglob(pattern, recursive=True)):  # noqa: PTH207
                with suppress(OSError):
                    for path in match.rglob("*") if match.is_dir() else [match]:
                        if path.is_file():
                            stat = path.stat()
                            versions[path] = stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size
        return versions
