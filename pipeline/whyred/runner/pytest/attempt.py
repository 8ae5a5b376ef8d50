"""One attempt of one test, from the reports on its setup, subtests, call and teardown."""

from typing import Any

import pytest

from whyred.events.model import FAILURES, Outcome
from whyred.runner.pytest.probe import FACTS

# Set on a report that failed, and was made to pass for an expected failure.
EXCUSED = "whyred_excused"
# The phase of the report that xdist or pytest-forked makes up for a process that died.
DIED = "???"
_MESSAGES = 8


def failure_text(report: pytest.TestReport | pytest.CollectReport) -> str:
    """The exception first, where shortening will keep it, and then the traceback."""
    text = report.longreprtext
    if crash := getattr(report.longrepr, "reprcrash", None):
        return f"{crash.message}\n\n{text}"
    return text


def skip_reason(report: pytest.TestReport | pytest.CollectReport) -> str:
    if isinstance(report.longrepr, tuple):
        return report.longrepr[2].removeprefix("Skipped").removeprefix(": ")
    return ""


class Attempt:
    __slots__ = ("excused", "facts", "messages", "outcome", "retried")

    def __init__(self) -> None:
        # None until a report decides it.
        self.outcome: Outcome | None = None
        self.messages: list[str] = []
        # From an xdist worker.
        self.facts: dict[str, Any] = {}
        self.retried = False
        self.excused = False

    def add(self, report: pytest.TestReport) -> None:
        attributes = report.__dict__
        if FACTS in attributes:
            self.facts |= attributes[FACTS]
        outcome: str = report.outcome
        if outcome in ("failed", "rerun") or EXCUSED in attributes:
            self.retried |= outcome == "rerun"
            self.excused |= EXCUSED in attributes
            self._fail(report)
        elif self.outcome in FAILURES or "context" in attributes:
            # Nothing outweighs a failure, and only a failed subtest speaks for its test.
            return
        elif outcome == "skipped" and report.when != "teardown":
            self.outcome = "xfail" if "wasxfail" in attributes else "skip"
            self.messages = [attributes.get("wasxfail") or skip_reason(report)]
        elif report.when == "call":
            self.outcome = "xpass" if "wasxfail" in attributes else "pass"

    def _fail(self, report: pytest.TestReport) -> None:
        text = failure_text(report)
        if self.outcome not in FAILURES:
            self.outcome = "fail" if report.when == "call" else "error"
            self.messages = []
        if report.when not in ("setup", "call", "teardown"):
            self.outcome = "crash"
        elif text.startswith(("Failed: Timeout >", "Failed: Timeout (>")):
            self.outcome = "timeout"
        if text and len(self.messages) < _MESSAGES:
            self.messages.append(f"In teardown: {text}" if report.when == "teardown" else text)
