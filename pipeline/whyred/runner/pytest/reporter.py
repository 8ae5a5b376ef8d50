"""The hooks of the process that hears of every test: the xdist controller, or the only one."""

import sys
from collections.abc import Callable
from functools import wraps
from os import getpid
from typing import TYPE_CHECKING, Any, TypeVar, cast

import pytest

from whyred.events.errors import NotFoundError, WhyredError
from whyred.events.model import RunStatus
from whyred.events.text import printable
from whyred.runner import clock
from whyred.runner.context.job import detect_context
from whyred.runner.delivery.courier import JOB_PATIENCE, Patience
from whyred.runner.delivery.producer import Producer
from whyred.runner.delivery.transports import is_kafka
from whyred.runner.pytest.causes import explain
from whyred.runner.pytest.probe import Probe
from whyred.runner.pytest.quarantine import Name, fetch_quarantined
from whyred.runner.pytest.stream import Stream

if TYPE_CHECKING:
    from pytest import TerminalReporter

Hook = TypeVar("Hook", bound=Callable[..., None])

_QUARANTINE_PATIENCE = Patience(2, 0)
# Delivery and the question about causes share it.
_ENDING_PATIENCE = Patience(JOB_PATIENCE.seconds + 0.5, 0)


def _harmless(hook: Hook) -> Hook:
    """The hook does nothing in a forked child, and an error in it stops whyred, not pytest."""

    @wraps(hook)
    def guarded(self: "Reporter", *arguments: Any) -> None:
        if getpid() == self.producer.pid:
            try:
                hook(self, *arguments)
            except Exception as error:
                self.fault = self.fault or f"{type(error).__name__}: {error}"

    return cast(Hook, guarded)


class Reporter:
    def __init__(self, url: str, probe: Probe, config: pytest.Config) -> None:
        self.producer = Producer(url, detect_context())
        self.fault = ""
        self._stream = Stream(self.producer, probe, retrying=config.getoption("lf", False))
        probe.on_change = self._relocate
        self._quarantined: list[Name] = []
        self._collected = False
        self._closed = False
        self._causes: list[str] = []
        self._warnings: list[str] = []

    def load_quarantine(self) -> list[Name]:
        """With no answer nothing is quarantined, so a failure is never hidden by accident."""
        producer, started = self.producer, clock.now()
        seconds = producer.patience(_QUARANTINE_PATIENCE).seconds
        try:
            if is_kafka(producer.url):
                raise WhyredError("that needs an http(s) URL")
            self._quarantined = fetch_quarantined(producer.url, producer.context, seconds)
        except NotFoundError:
            pass
        except (WhyredError, LookupError, TypeError, AttributeError) as error:
            self._warnings.append(f"no test was quarantined ({error})")
        producer.count_wait(started)
        return self._quarantined

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["whyred_quarantined"] = self._quarantined

    def pytest_report_header(self) -> str:
        context = self.producer.context
        header = f"whyred: run {context.run} of {context.project} on {context.host}"
        quarantined = f", {len(self._quarantined)} quarantined" if self._quarantined else ""
        return printable(header + quarantined)

    @_harmless
    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._stream.add_collection(report)

    @_harmless
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._stream.expect(item.nodeid for item in session.items)

    @pytest.hookimpl(optionalhook=True)
    @_harmless
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        # Each worker sends the same ids, and so does one that replaces a dead worker.
        if not self._collected:
            self._collected = True
            self._stream.expect(ids)

    @_harmless
    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._stream.start(nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # The hottest hook. A setup that passes in this process says nothing.
        if report.when != "setup" or report.outcome != "passed" or "node" in report.__dict__:
            self._add(report)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        if self._stream.attempts:
            self._end(nodeid)

    @pytest.hookimpl(trylast=True)
    @_harmless
    def pytest_sessionfinish(self, exitstatus: int) -> None:
        self._stream.end_session()
        deadline = clock.now() + self.producer.patience(_ENDING_PATIENCE).seconds
        failures = self._stream.failures
        answered = self._close(self._status(exitstatus))
        if answered and failures and not is_kafka(self.producer.url):
            self._causes = explain(self.producer, failures, deadline - clock.now())

    @_harmless
    def pytest_terminal_summary(self, terminalreporter: "TerminalReporter") -> None:
        if self._causes:
            terminalreporter.write_sep("=", "whyred: causes")
        for line in self._causes:
            terminalreporter.write_line(line)

    @_harmless
    def pytest_unconfigure(self) -> None:
        if not self._closed:
            self._close("died")
        if self.fault:
            self._warnings.append(f"the plugin met an error and may lack results ({self.fault})")
        if self._warnings:
            print(f"whyred: warning: {printable('; '.join(self._warnings))}", file=sys.stderr)

    @_harmless
    def _add(self, report: pytest.TestReport) -> None:
        self._stream.add(report)

    @_harmless
    def _end(self, node_id: str) -> None:
        self._stream.end(node_id)

    @_harmless
    def _relocate(self) -> None:
        self._stream.relocate()

    def _close(self, status: RunStatus) -> bool:
        self._closed = True
        delivery = self.producer.close(status)
        # `whyred run` takes over what is undelivered, and gives the job's one warning.
        if delivery.warning and (delivery.answered or not self.producer.parent):
            self._warnings.append(delivery.warning)
        return delivery.answered

    def _status(self, exit_status: int) -> RunStatus:
        """A run with tests that never ran is not finished: nobody may take it for a green one."""
        codes = pytest.ExitCode
        if self.fault or exit_status in (codes.INTERNAL_ERROR, codes.USAGE_ERROR):
            return "died"
        stopped_early = exit_status == codes.TESTS_FAILED and self._stream.has_tests_left
        return "cancelled" if stopped_early or exit_status == codes.INTERRUPTED else "finished"
