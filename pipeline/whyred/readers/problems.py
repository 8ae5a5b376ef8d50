"""What a reader says about input that it could not read, or had to make a choice about."""

from dataclasses import dataclass
from typing import Literal

from whyred.events.errors import WhyredError

Severity = Literal["note", "warning", "error"]


@dataclass(frozen=True)
class Problem:
    """An `error` means that some input could not be read, so a command exits with 1."""

    place: str
    message: str
    severity: Severity = "error"
    # It stands for one record that was left out.
    rejected: bool = False
    # The input ends early, and the results before the cut were kept.
    cut: bool = False

    def __str__(self) -> str:
        return f"{'warning' if self.cut else self.severity}: {self.place}: {self.message}"


class UnreadableError(WhyredError):
    """A reader can go no further in a file. What it has yielded stands."""

    def __init__(self, message: str, line: int = 0) -> None:
        super().__init__(message)
        self.line = line


class UnknownFormatError(UnreadableError):
    """Nothing in a file looks like test results."""


def place(name: str, line: int = 0) -> str:
    return f"{name}:{line}" if line else name


def rejection(name: str, line: int, reason: str) -> Problem:
    return Problem(place(name, line), reason, rejected=True)


def cut_short(name: str, line: int, reason: str) -> Problem:
    return Problem(place(name, line), f"{reason}; the results before it are kept", cut=True)
