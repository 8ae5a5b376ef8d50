"""Offers each line of a console to the runners' parsers."""

from whyred.events.decoration import Line, split_lost_lines, undecorated
from whyred.readers.case import Case
from whyred.readers.console.ctest import CTestParser
from whyred.readers.console.go import GoParser
from whyred.readers.console.gtest import GoogleTestParser
from whyred.readers.console.parser import ConsoleState, Parser
from whyred.readers.console.pytest import PytestParser
from whyred.readers.console.tap import TapParser
from whyred.readers.options import ReadOptions
from whyred.readers.problems import Problem

# No runner's own line is longer, and patterns stay quick.
_LONGEST_LINE = 2**15
_TWO_STAMPS = 50


class Scanner:
    """Parses one console. Each method returns the results and problems that it completes."""

    def __init__(self, name: str, options: ReadOptions, *, live: bool) -> None:
        self.console = console = ConsoleState(name, options, live=live)
        self._runners = [
            parser(console) for parser in (GoParser, CTestParser, PytestParser, GoogleTestParser)
        ]
        # Its lines are the easiest to mistake, so it comes last.
        self._tap = TapParser(console, self._is_in_test)
        self._parsers: list[Parser] = [*self._runners, self._tap]
        self._quoting: Parser | None = None
        self._number = 0
        self._continuable: Line | None = None
        self._unfinished = ""

    def feed(self, raw: str) -> list[Case | Problem]:
        """Take one line, without its end."""
        self._number += 1
        self._unfinished = ""
        self._take(raw)
        return self._take_found()

    def feed_part(self, raw: str) -> list[Case | Problem]:
        """Take the start of a line that is too long to hold."""
        self._take(raw)
        return self._take_found()

    def idle(self, unfinished: str) -> list[Case | Problem]:
        self._unfinished = unfinished
        self._flush_continuable()
        for parser in self._parsers:
            parser.idle(undecorated(unfinished).text)
        return self._take_found()

    def finish(self, *, exited: bool) -> list[Case | Problem]:
        if self._unfinished:
            self._take(self._unfinished)
            self._unfinished = ""
        self._flush_continuable()
        for parser in self._parsers:
            parser.finish(exited=exited)
        return self._take_found()

    def _take(self, raw: str) -> None:
        line = undecorated(raw)
        if line.stamp and len(raw) > _TWO_STAMPS and len(parts := split_lost_lines(raw)) > 1:
            for part in parts:
                self._offer(undecorated(part))
        elif line.gitlab == "+" and self._continuable:
            text = self._continuable.text + line.text
            self._continuable = Line(text[:_LONGEST_LINE], line.stamp)
        else:
            self._flush_continuable()
            if line.gitlab:
                self._continuable = line
            else:
                self._offer(line)

    def _flush_continuable(self) -> None:
        if self._continuable:
            self._offer(self._continuable)
            self._continuable = None

    def _offer(self, line: Line) -> None:
        text = line.text[:_LONGEST_LINE].rstrip()
        if not text:
            return
        self.console.line, self.console.stamp = self._number, line.stamp
        quoting = self._quoting
        if quoting and (quoting.feed(text) or quoting.is_quoting()):
            self._quoting = quoting if quoting.is_quoting() else None
            return
        self._quoting = None
        for parser in self._parsers:
            if parser is not quoting and parser.feed(text):
                self._quoting = parser if parser.is_quoting() else None
                return

    def _is_in_test(self) -> bool:
        return any(parser.is_in_test() for parser in self._runners)

    def _take_found(self) -> list[Case | Problem]:
        found, self.console.found = self.console.found, []
        return found
