"""Failures as pytest prints them, and as its plugin sends them: the error, then the traceback."""

from collections.abc import Callable
from textwrap import indent
from typing import NamedTuple

from whyred.demo.kestrel import BODIES
from whyred.demo.model import Attempt, Fault

_BETWEEN_FRAMES = "_ " * 40
_LINES_A_TEST = 17


class Frame(NamedTuple):
    """`source` is a function from its start to the line that raised. `place` is FILE:LINE."""

    place: str
    source: str
    arguments: str = ""

    def printed(self) -> str:
        *before, last = self.source.splitlines()
        lines = [*(f"    {line}" for line in before), f">   {last}"]
        return "\n".join([self.arguments, "", *lines] if self.arguments else lines)


def raised_in(*frames: Frame) -> Callable[[Fault], Fault]:
    """Give a fault's failures a traceback. Without frames, it is the test's own check that fails.

    An `error` is raised in a fixture, so its traceback does not start in the test.
    """

    def wrap(fault: Fault) -> Fault:
        def traced(attempt: Attempt) -> None:
            had_failed = attempt.outcome != "pass"
            fault(attempt)
            if attempt.outcome != "pass" and not had_failed:
                test = () if attempt.outcome == "error" else (_test_frame(attempt, not frames),)
                attempt.traceback = _traceback(attempt, (*test, *frames))

        return traced

    return wrap


def _test_frame(attempt: Attempt, with_check: bool) -> Frame:
    test = attempt.test
    setup, call, check = BODIES[test.suite]
    body = [setup, call.format(test.name.removeprefix("test_")), check][: 2 + with_check]
    # Any number will do that is the test's own.
    line = _LINES_A_TEST * len(test.name) % 200 + len(body) + 10
    device = f"{attempt.machine.name.partition('-')[0]}:{attempt.card}"
    return Frame(
        f"{test.path}:{line}",
        f"def {test.name}(device):\n" + indent("\n".join(body), "    "),
        f"device = Device('{device}')",
    )


def _traceback(attempt: Attempt, frames: tuple[Frame, ...]) -> str:
    *outer, inner = frames
    raising = inner.source.splitlines()[-1]
    mark = "E   " + " " * (len(raising) - len(raising.lstrip()))
    kind = attempt.message.partition(":")[0].rpartition(".")[2]
    parts = [
        f"[gw{attempt.card}] linux -- Python 3.12.7 /opt/ci/venv/bin/python",
        *(f"{frame.printed()}\n\n{frame.place}: \n{_BETWEEN_FRAMES}" for frame in outer),
        f"{inner.printed()}\n{indent(attempt.message, mark, lambda _: True)}",
        f"{inner.place}: {kind}",
    ]
    return "\n\n".join(parts)
