"""One process's part of a run: its results, numbered and masked, and then its `run_end`."""

import json
import os
from typing import Any

import msgspec

from whyred.events.errors import InvalidEventError
from whyred.events.model import FAILURES, Measurement, Result, RunEnd, RunStatus
from whyred.events.wire import encode_event
from whyred.runner import clock
from whyred.runner.context.job import Context
from whyred.runner.delivery.courier import JOB_PATIENCE, Patience
from whyred.runner.delivery.ledger import Ledger, key_of
from whyred.runner.delivery.masking import Masker
from whyred.runner.delivery.outbox import Delivery, Outbox
from whyred.runner.delivery.recovery import Opening, Running
from whyred.runner.delivery.spool import Spool
from whyred.runner.variables import PARENT, labels_from, number_from

# Once the server has kept a job waiting this long, the job's later producers wait less.
_STALL_SECONDS = 1.0
_PATIENCE_AFTER_A_STALL = Patience(0.5, 0.1)


def _encode_mark(test: Running) -> bytes:
    try:
        return msgspec.json.encode(test)
    except UnicodeEncodeError:
        # A name from an undecodable file name holds surrogates.
        return json.dumps(msgspec.to_builtins(test), ensure_ascii=False).encode(errors="replace")


class Producer:
    """Raises WhyredError on a bad setting, and never for the server or the disk."""

    def __init__(
        self,
        url: str,
        context: Context,
        *,
        token: str | None = None,
        spool: Spool | None = None,
        wait: float | None = None,
    ) -> None:
        self.context = context.with_run()
        self.fields: dict[str, Any] = self.context.event_fields()
        self.name = os.urandom(8).hex()
        self.parent = os.environ.get(PARENT, "")
        self.results = 0
        self.mask = Masker(os.environ, token)
        self.spool = spool or Spool()
        self._wait = number_from("WHYRED_WAIT") if wait is None else wait
        self._labels = labels_from("WHYRED_LABEL")
        self.pid = os.getpid()
        # The repeat and the attempt that each key was last given.
        self._latest: dict[str, tuple[int, int]] = {}
        opening = msgspec.json.encode(Opening(self.fields, self.name, self.parent))
        self._outbox = Outbox(url, token, self.spool, self.patience(JOB_PATIENCE), opening)
        self.url = self._outbox.url
        self.ledger = Ledger(self.spool, self.context, self.parent)

    @property
    def in_own_process(self) -> bool:
        """False in a forked child, which must leave its parent's journal alone."""
        return os.getpid() == self.pid

    def patience(self, default: Patience) -> Patience:
        return Patience.chosen(self._wait, default)

    def count_wait(self, since: float) -> None:
        """Say that the job has been waiting for the server."""
        if clock.now() - since > _STALL_SECONDS:
            self.ledger.note("stalled")

    def number(self, result: Result) -> str:
        """Give the result its `repeat`, and return its key in the ledger."""
        key = key_of(result.suite, result.test, result.variant)
        repeat, attempt = self._latest.get(key, (0, 0))
        if not (repeat and result.attempt > attempt):
            [repeat] = self.ledger.claim([key])
        result.repeat = repeat
        self._latest[key] = repeat, result.attempt
        return key

    def annotate(self, result: Result, notes: dict[str, Any]) -> None:
        """Add what `Notes.fields` gave."""
        result.measurements = tuple(Measurement(**fields) for fields in notes["measurements"])
        result.labels = {name: self.mask(text) for name, text in notes["labels"].items()} or None

    def mark(self, key: str, test: Running) -> None:
        """Until its result is emitted, this process's death is the test's crash."""
        self._outbox.store.mark(f"{key}.{test.repeat}".encode(), _encode_mark(test))

    def emit(self, result: Result, key: str) -> None:
        """Send a result whose `repeat` was claimed from the ledger under `key`."""
        if self._labels:
            result.labels = self._labels | (result.labels or {})
        try:
            line = encode_event(result)
        except InvalidEventError:
            # Too large: the outcome matters more than the notes on it.
            line = encode_event(msgspec.structs.replace(result, labels=None, measurements=()))
        self._outbox.store.put([line], unmark=f"{key}.{result.repeat}".encode())
        self.results += 1
        if result.outcome in FAILURES:
            self.ledger.note("failed", key)

    def close(self, status: RunStatus) -> Delivery:
        started = clock.now()
        context = self.context
        end = RunEnd(
            project=context.project,
            run=context.run,
            host=context.host,
            time=started,
            status=status,
            results=self.results,
            producer=self.name,
        )
        self._outbox.store.put([encode_event(end)])
        self.ledger.refresh()
        stalled = self.ledger.total("stalled")
        patience = self.patience(_PATIENCE_AFTER_A_STALL if stalled else JOB_PATIENCE)
        try:
            return self._outbox.close(patience)
        finally:
            self.count_wait(started)
            self.ledger.close()
