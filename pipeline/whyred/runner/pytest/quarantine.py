"""Running the server's quarantined tests without letting them fail the job."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterable
from typing import Any, Optional

import pytest

from whyred.events import limits
from whyred.events.signature import read_error
from whyred.runner.delivery.masking import Masker
from whyred.runner.delivery.producer import Producer
from whyred.runner.pytest.names import name_of, plain_node_id
from whyred.runner.pytest.reports import EXCUSED, failure_text

# A suite, a test, and the signatures that it is known for. With None, any error is excused.
Excuse = tuple[str, str, Optional[list[str]]]


def fetch_quarantined(producer: Producer, timeout: float) -> list[Excuse]:
    """Return the quarantined tests that apply to its context. Raises WhyredError."""
    context = producer.context
    # A test that is broken only on another branch or platform must still count here.
    scope = {"branch": context.target or context.branch, "platform": context.platform}
    query = {"project": context.project} | {name: text for name, text in scope.items() if text}
    answer = producer.upload.ask("/api/v1/quarantine", query, timeout)
    return [
        (
            test.get("suite") or "",
            test["test"],
            None if "overrule" in test else test.get("signatures"),
        )
        for test in answer["tests"]
        if (test.get("variant") or "") == context.variant
    ]


class Quarantine:
    """pytest sees a quarantined test's known error as an expected one. The server gets `fail`."""

    def __init__(self, excuses: Iterable[Excuse]) -> None:
        self._known = {(suite, test): signatures for suite, test, signatures in excuses}
        self._mask = Masker(os.environ)

    # Outermost, so that it sees what the other plugins made of the report.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        outcome = yield
        if not outcome.excinfo and (report := outcome.get_result()).failed:
            self._excuse(report, plain_node_id(item))

    @pytest.hookimpl(optionalhook=True, trylast=True)
    def pytest_handlecrashitem(self, report: pytest.TestReport) -> None:
        if report.failed:
            self._excuse(report, report.nodeid)

    def _excuse(self, report: pytest.TestReport, node_id: str) -> None:
        if self._is_known(report, node_id):
            report.outcome = "skipped"
            report.wasxfail = "quarantined by whyred"
            setattr(report, EXCUSED, True)

    def _is_known(self, report: pytest.TestReport, node_id: str) -> bool:
        known = self._known.get(name_of(node_id, self._mask), [])
        if not known:
            return known is None
        # Just as the server will see it.
        text = self._mask(failure_text(report))
        kept = limits.shorten(limits.shorten(text), limits.KEPT_MESSAGE)
        return read_error(kept, "fail").signature in known
