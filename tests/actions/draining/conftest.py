import pytest

from tests.support.draining import fleet

__all__ = ["fleet"]


class Commands:
    """`table` has commands that note their arguments, after whatever `before` has them do."""

    def __init__(self, folder):
        self._log, self._extra = folder / "calls", folder / "extra"
        script = folder / "drain"
        script.write_text(f'#!/bin/sh\n. {self._extra}\necho "$1 $2 [$3]" >> {self._log}\n')
        script.chmod(0o755)
        self._log.touch()
        self.before("")
        self.table = {"way": "command"} | {key: [str(script), key] for key in ("drain", "release")}

    def before(self, shell):
        self._extra.write_text(shell)

    @property
    def calls(self):
        return self._log.read_text().splitlines()


@pytest.fixture
def commands(tmp_path):
    return Commands(tmp_path)
