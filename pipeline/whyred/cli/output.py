"""Writing a file that a command was asked for."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from whyred.events.errors import WhyredError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft that takes the file's place at the end, so that a failure keeps the old one."""
    try:
        if path.exists() and not path.is_file():  # such as /dev/stdout
            yield path
            return
        target = path.resolve()
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            yield (draft := Path(folder, path.name))
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise WhyredError(f"{path}: {error.strerror or error}") from None
