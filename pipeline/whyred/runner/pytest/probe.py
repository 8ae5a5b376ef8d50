"""What only the process that runs a test can know: its cards, its duration and its notes."""

import os
from collections.abc import Callable, Generator
from typing import Any

import pytest

from whyred import clock
from whyred.runner.context import devices
from whyred.runner.recording import Notes, current

# The attribute of a worker's report that holds the facts, in plain types that xdist can carry.
FACTS = "whyred"


class Probe:
    """Watches each test from inside the process that runs it."""

    def __init__(self) -> None:
        self.devices: tuple[str, ...] = ()
        # Set while pytest-timeout would end the whole process, which looks like a crash.
        self.time_limit = 0.0
        # Called when either of those changes.
        self.on_change: Callable[[], None] = lambda: None
        self._duration: float | None = None
        self._notes = current.notes = Notes()
        # Bound now, since a test may replace `os.environ` with a mock.
        self._getenv = os.environ.get
        self._variables: list[str | None] = []
        self._read_devices()

    def read_devices_unless_called(self) -> None:
        """Read the cards now if this test has not been called, as they are an earlier test's."""
        if self._duration is None:
            self._read_devices()

    def _read_devices(self) -> None:
        values = [*map(self._getenv, devices.VARIABLES)]
        if values != self._variables:
            self._variables, self.devices = values, devices.visible_devices(os.environ)
            self.on_change()

    def take_facts(self) -> dict[str, Any]:
        """Return the cards, duration and notes of the attempt that has just ended, and reset."""
        self.read_devices_unless_called()
        facts: dict[str, Any] = {"devices": self.devices, "duration": self._duration}
        self._duration = None
        if self._notes.is_used:
            facts |= self._notes.fields()
            self._notes = current.notes = Notes()
        return facts

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        # After the fixtures, since one of them may pick the card.
        self._read_devices()
        started = clock.now()
        try:
            return (yield)
        finally:
            # Setup is left out: a shared fixture's cost falls on whichever test comes first.
            self._duration = clock.now() - started

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, settings: Any) -> None:
        if settings.method == "thread":
            self.time_limit = settings.timeout
            self.on_change()

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_cancel_timer(self) -> None:
        self.time_limit = 0.0

    def pytest_unconfigure(self) -> None:
        current.notes = None


class Relay:
    """In an xdist worker: puts the probe's facts on the reports that go to the controller."""

    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        self._is_taken = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        probe = self._probe
        outcome: str = report.outcome
        facts: dict[str, Any] = {}
        if report.when == "setup":
            # Sent ahead, since a worker that dies sends nothing more.
            probe.read_devices_unless_called()
            facts = {"devices": probe.devices, "time_limit": probe.time_limit}
            self._is_taken = False
        # Older pytest-rerunfailures reports no teardown for an attempt that it retries.
        if (report.when == "teardown" or outcome == "rerun") and not self._is_taken:
            facts |= probe.take_facts()
            self._is_taken = True
        if facts:
            setattr(report, FACTS, facts)
