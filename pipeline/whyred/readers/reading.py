"""Reading files, folders and streams in any supported format.

Every event that is yielded is valid. Bad input becomes a `Problem`, and the rest is still read.
"""

import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path

from whyred.events.model import Event
from whyred.readers.assembly import Assembler
from whyred.readers.case import Found
from whyred.readers.options import ReadOptions
from whyred.readers.problems import Problem, UnknownFormatError, UnreadableError, cut_short, place
from whyred.readers.registry import formats
from whyred.readers.repeats import Repeats
from whyred.readers.source import Readable, Source

__all__ = ["STDIN", "Problem", "ReadOptions", "read_paths", "read_stream"]

STDIN = "-"
# Called with the bytes read so far and the bytes in all, which a pipe does not tell.
OnProgress = Callable[[int, int | None], None]


def read_stream(
    file: Readable,
    name: str,
    options: ReadOptions | None = None,
    *,
    max_bytes: int | None = None,
    live: bool = False,
) -> Iterator[Event | Problem]:
    """Read one binary stream. Raises TooLargeError past `max_bytes`, counted after gzip.

    A `live` stream is still being written: results are yielded as soon as they are known. Its
    `read` should wait a moment for data, and return None if none came.
    """
    source = Source(file, name, options or ReadOptions(), max_bytes=max_bytes, live=live)
    return _read_source(source)


def read_paths(
    paths: Iterable[str | os.PathLike[str]],
    options: ReadOptions | None = None,
    *,
    on_progress: OnProgress | None = None,
) -> Iterator[Event | Problem]:
    """Read files, folders and `-`. Equal names in the files of one run become repeats."""
    options = options or ReadOptions()
    files: list[tuple[str, Path | None]] = []
    for path in (os.fspath(given) for given in paths):
        if path != STDIN and os.path.isdir(path):  # noqa: PTH112 (it never raises)
            yield from _list_folder(Path(path), files)
        else:
            files.append((path, None))
    on_read = _progress_counter([name for name, _ in files], on_progress)
    shared = Repeats() if len(files) > 1 else None
    folders_unread = dict.fromkeys(folder for _, folder in files if folder)
    for name, folder in files:
        try:
            yield from _read_file(name, options, on_read, shared, folder is not None)
        except OSError as error:
            yield Problem(name, f"cannot be read: {error.strerror or error}")
        except UnknownFormatError as error:
            yield Problem(name, f"passed over: {error}", "note")
            continue
        if folder:
            folders_unread.pop(folder, None)
    for folder in folders_unread:
        yield Problem(str(folder), f"no file in the folder is in a known format. {_known()}")


def _list_folder(folder: Path, files: list[tuple[str, Path | None]]) -> Iterator[Problem]:
    """Add the folder's files, in an order that does not depend on the file system."""
    errors: list[OSError] = []
    found = []
    for parent, folders, names in os.walk(folder, onerror=errors.append):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    found = [path for path in found if os.path.isfile(path)]  # noqa: PTH113 (it never raises)
    files += [(str(path), folder) for path in sorted(found)]
    for error in errors:
        yield Problem(str(error.filename), f"cannot be read: {error.strerror}")
    if not found and not errors:
        yield Problem(str(folder), "the folder has no files")


def _progress_counter(
    names: list[str], on_progress: OnProgress | None
) -> Callable[[int], None] | None:
    if on_progress is None:
        return None
    sizes = [Path(name).stat().st_size for name in names if os.path.isfile(name)]  # noqa: PTH113
    total = sum(sizes) if len(sizes) == len(names) else None
    done = 0

    def on_read(size: int) -> None:
        nonlocal done
        done += size
        on_progress(done, total)

    return on_read


def _read_file(
    name: str,
    options: ReadOptions,
    on_read: Callable[[int], None] | None,
    shared: Repeats | None,
    in_folder: bool,
) -> Iterator[Event | Problem]:
    if name == STDIN:
        yield from _read_source(Source(sys.stdin.buffer, "stdin", options, on_read=on_read), shared)
        return
    with Path(name).open("rb") as file:
        status = os.fstat(file.fileno())
        modified = status.st_mtime if stat.S_ISREG(status.st_mode) else None
        source = Source(file, name, options, modified=modified, on_read=on_read)
        yield from _read_source(source, shared, raise_if_unknown=in_folder)


def _read_source(
    source: Source, shared: Repeats | None = None, *, raise_if_unknown: bool = False
) -> Iterator[Event | Problem]:
    if shared:
        shared.start_file()
    assembler = Assembler(
        source.name, source.options, lambda: source.fingerprint, source.default_time, shared
    )
    with closing(source):
        try:
            yield from assembler.assemble(_find(source))
        except UnknownFormatError as error:
            if raise_if_unknown and not source.damage:
                raise
            yield from source.take_problems()
            yield Problem(source.name, f"{error}. {_known()}")
        except UnreadableError as error:
            yield from source.take_problems()
            yield Problem(place(source.name, error.line), str(error))
    if source.damage:
        yield cut_short(source.name, 0, source.damage)


def _find(source: Source) -> Iterator[Found]:
    reader = next((each for each in formats() if each.recognises(source)), None)
    if reader is None:
        raise UnknownFormatError("not in a known format" if source.head.strip() else "it is empty")
    for found in reader.read(source):
        yield from source.take_problems()
        yield found
    yield from source.take_problems()


def _known() -> str:
    return f"whyred reads: {'; '.join(known.name for known in formats())}"
