"""StartedTest the server's quarantined tests without letting them fail the job."""

from collections.abc import Generator, Iterable

import pytest

from whyred.runner.context.job import Context
from whyred.runner.delivery.http import get_json
from whyred.runner.pytest.results import EXCUSED, name_of

SuiteAndTest = tuple[str, str]


def fetch_quarantined(url: str, context: Context, timeout: float) -> list[SuiteAndTest]:
    """Return the quarantined tests that apply to this context. Raises WhyredError."""
    # A test that is broken only on another branch or platform must still count here.
    scope = {"branch": context.target or context.branch, "platform": context.platform}
    query = {"project": context.project} | {name: text for name, text in scope.items() if text}
    answer = get_json(url, "/api/v1/quarantine", query, timeout=timeout)
    return [
        (test.get("suite") or "", test["test"])
        for test in answer["tests"]
        if (test.get("variant") or "") == context.variant
    ]


class Quarantine:
    """pytest sees a quarantined test's failure as an expected one. The server gets `fail`."""

    def __init__(self, names: Iterable[SuiteAndTest]) -> None:
        self._names = {(suite, test) for suite, test in names}

    # Outermost, so that it sees what the other plugins made of the report.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        self._excuse(report)
        return report

    @pytest.hookimpl(optionalhook=True, trylast=True)
    def pytest_handlecrashitem(self, report: pytest.TestReport) -> None:
        self._excuse(report)

    def _excuse(self, report: pytest.TestReport) -> None:
        if report.failed and name_of(report.nodeid) in self._names:
            report.outcome = "skipped"
            report.wasxfail = "quarantined by whyred"
            setattr(report, EXCUSED, True)
