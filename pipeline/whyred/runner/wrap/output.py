"""Reading results from a command's output as it arrives, and keeping the end of that output."""

import codecs
import math
import time

from whyred.events import limits
from whyred.events.model import Result
from whyred.readers.console.live import LiveReader
from whyred.readers.options import ReadOptions
from whyred.readers.problems import Problem
from whyred.runner.wrap.process import Output

_LINE_CHARACTERS = 2**20
_TAIL_BYTES = limits.MESSAGE - 200
# This much silence lets go of a result that waits for its next line.
_QUIET_SECONDS = 0.3


class OutputReader:
    def __init__(self, options: ReadOptions) -> None:
        self._reader = LiveReader(options)
        self._decode = codecs.getincrementaldecoder(options.encoding or "utf-8")("replace").decode
        self._unfinished = ""
        self._tail = b""
        self._idle_at = math.inf

    @property
    def tail(self) -> str:
        text = self._tail.decode(errors="replace")
        # A line that was cut might start in the middle of a secret, which would escape its mask.
        return text.partition("\n")[2] if len(self._tail) == _TAIL_BYTES else text

    def ignore_pytest(self) -> None:
        self._reader.ignore_pytest()

    def take(self, output: Output | None) -> list[Result | Problem]:
        if output:
            self._tail = (self._tail + output.data)[-_TAIL_BYTES:]
        if output is None or output.is_stderr:
            if time.monotonic() < self._idle_at:
                return []
            self._idle_at = math.inf
            return self._reader.idle(self._unfinished)
        self._idle_at = time.monotonic() + _QUIET_SECONDS
        *lines, unfinished = (self._unfinished + self._decode(output.data)).split("\n")
        self._unfinished = unfinished[-_LINE_CHARACTERS:]
        return [item for line in lines for item in self._reader.feed(line)]

    def finish(self) -> list[Result | Problem]:
        return self._reader.idle(self._unfinished) + self._reader.finish()
