"""From pytest's reports to results: one for each attempt of each test."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import pytest

from whyred.events import limits
from whyred.events.model import FAILURES, Result
from whyred.readers.naming import fit_name, split_node_id
from whyred.runner import clock
from whyred.runner.delivery.ledger import key_of
from whyred.runner.delivery.producer import Producer
from whyred.runner.delivery.recovery import Running
from whyred.runner.pytest.attempt import DIED, Attempt, failure_text, skip_reason
from whyred.runner.pytest.probe import Probe


def name_of(node_id: str) -> tuple[str, str]:
    suite, test = split_node_id(node_id)
    return fit_name(suite, limits.TEST_NAME), fit_name(test, limits.TEST_NAME) or "(session)"


@dataclass(slots=True)
class _Test:
    """A test that has its `repeat`, and no final result yet."""

    key: str
    running: Running


class Stream:
    def __init__(self, producer: Producer, probe: Probe, *, retrying: bool) -> None:
        """`retrying` says that the session runs again what failed before, as `--lf` does."""
        # The node id and result of each test whose last attempt failed.
        self.failures: list[tuple[str, Result]] = []
        self._producer = producer
        self._probe = probe
        self._retrying = retrying
        self._started: _Test | None = None
        self._tests: dict[str, _Test] = {}
        # By node id and worker: `--dist each` runs one test on several workers at once.
        self.attempts: dict[tuple[str, str], Attempt] = defaultdict(Attempt)
        self._failed_collectors: set[str] = set()

    @property
    def has_tests_left(self) -> bool:
        return bool(self._tests)

    def expect(self, node_ids: Iterable[str]) -> None:
        """Number the collected tests, all in one visit to the ledger."""
        ledger, variant = self._producer.ledger, self._producer.context.variant
        ledger.refresh()
        failed = ledger.total("failed") if self._retrying else {}
        fresh = []
        for node_id in node_ids:
            if node_id in self._tests:
                continue
            suite, name = name_of(node_id)
            key = key_of(suite, name, variant)
            self._tests[node_id] = test = _Test(key, Running(suite, name, 0, variant))
            if key in failed and ledger.total("claimed")[key] == 1:
                test.running.attempt = failed[key] + 1
            else:
                fresh.append(test)
        for test, repeat in zip(fresh, ledger.claim([test.key for test in fresh]), strict=True):
            test.running.repeat = repeat

    def start(self, node_id: str) -> None:
        test = self._started = self._tests.get(node_id) or self._unexpected(node_id)
        running, probe = test.running, self._probe
        running.started = clock.now()
        # A test that dies in its setup is taken to have had the cards of the one before it.
        running.devices, running.time_limit = probe.devices, probe.time_limit
        self._producer.mark(test.key, running)

    def relocate(self) -> None:
        """Say that the probe has learnt more about the test that runs in this process."""
        if self._started:
            self._locate(self._started, "", self._probe.devices, self._probe.time_limit)

    def add(self, report: pytest.TestReport) -> None:
        node_id, node = report.nodeid, report.__dict__.get("node")
        worker = node.gateway.id if node else ""
        attempt = self.attempts[node_id, worker]
        when: str | None = report.when
        # A teardown that passes says nothing, unless a worker has put its facts on it.
        if when != "teardown" or report.outcome != "passed" or worker:
            attempt.add(report)
        if when == "teardown" or when == DIED:
            self._finish(node_id, worker)
        elif when == "setup" and worker:
            test, facts = self._tests.get(node_id) or self._unexpected(node_id), attempt.facts
            self._locate(test, worker, tuple(facts.get("devices", ())), facts.get("time_limit", 0))

    def end(self, node_id: str) -> None:
        """Older pytest-rerunfailures reports no teardown for an attempt that it retries."""
        for place, attempt in list(self.attempts.items()):
            if attempt.retried and place[0] == node_id:
                self._finish(*place)

    def end_session(self) -> None:
        """Send what an interruption left with an outcome but no teardown."""
        for place in list(self.attempts):
            self._finish(*place)

    def add_collection(self, report: pytest.CollectReport) -> None:
        # Every xdist worker reports it, and the texts differ where they hold an address.
        if report.nodeid in self._failed_collectors:
            return
        self._failed_collectors.add(report.nodeid)
        attempt = self.attempts[report.nodeid, ""]
        attempt.outcome = "error" if report.failed else "skip"
        attempt.messages = [failure_text(report) if report.failed else skip_reason(report)]
        self._finish(report.nodeid, "")

    def _unexpected(self, node_id: str) -> _Test:
        self.expect([node_id])
        return self._tests[node_id]

    def _locate(self, test: _Test, worker: str, devices: tuple[str, ...], limit: float) -> None:
        running = test.running
        running.worker, running.devices, running.time_limit = worker, devices, limit
        self._producer.mark(test.key, running)

    def _finish(self, node_id: str, worker: str) -> None:
        attempt = self.attempts.pop((node_id, worker))
        self._started = None
        facts = attempt.facts if worker else self._probe.take_facts()
        if attempt.outcome is None:
            return
        test, producer = self._tests.get(node_id) or self._unexpected(node_id), self._producer
        running, outcome, now = test.running, attempt.outcome, clock.now()
        if outcome == "crash":
            outcome = running.outcome_of_death(now)
        result = Result(
            outcome=outcome,
            time=now,
            message=producer.mask("\n\n".join(attempt.messages)) if attempt.messages else "",
            suite=running.suite,
            test=running.test,
            repeat=running.repeat,
            attempt=running.attempt,
            worker=worker,
            duration=facts.get("duration"),
            devices=tuple(facts.get("devices", ())),
            **producer.fields,
        )
        if "measurements" in facts:
            producer.annotate(result, facts)
        producer.emit(result, test.key)
        if attempt.retried or attempt.excused:
            producer.ledger.note("excused", test.key)
        if attempt.retried:
            running.attempt += 1
            return
        del self._tests[node_id]
        if outcome in FAILURES:
            self.failures.append((node_id, result))
