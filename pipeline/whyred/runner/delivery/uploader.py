"""Sending what is in the spool to a server, from a background thread or from `whyred flush`.

A producer puts events into its `Outbox`, which keeps them in an `EventBuffer`. The `Uploader`
thread hands them to a `BatchSender`, and then does the same with the `AbandonedJournals` of earlier
jobs.
"""

import threading
from collections.abc import Callable
from contextlib import closing, suppress
from typing import NamedTuple

from whyred import clock
from whyred.events.errors import TooLargeError, UnavailableError, WhyredError
from whyred.retry import Retry, RetryPolicy
from whyred.runner.delivery.recovery import recover
from whyred.runner.delivery.spool import Journal, JournalChunk, JournalWriter, Spool
from whyred.runner.delivery.transport import Rejected, open_transport, retry_after

BATCH_LINES = 5000
MEMORY_BYTES = 32 * 2**20
_TICK_SECONDS = 0.25
_REQUEST_SECONDS = 30

# At the end of the tests, where every second lengthens the job.
JOB_WAIT = RetryPolicy(seconds=3, unreachable_seconds=0.3)
# For a command whose only work is to deliver.
COMMAND_WAIT = RetryPolicy(seconds=30, unreachable_seconds=3)


def wait_policy(seconds: float | None, default: RetryPolicy) -> RetryPolicy:
    """Return the policy for the user's `--wait` or WHYRED_WAIT, or `default` if there is none."""
    return default if seconds is None else RetryPolicy(seconds)


class BatchSender:
    """Sends lines to one server in batches that it will take, and counts its answers."""

    def __init__(self, url: str, token: str | None, timeout: float) -> None:
        self.delivered = 0
        self.rejected = Rejected()
        self._transport = open_transport(url, token, timeout)
        self._batch_lines = BATCH_LINES

    @property
    def answered(self) -> int:
        """How many lines the server has either taken or rejected."""
        return self.delivered + self.rejected.lines

    def send(self, lines: list[bytes]) -> None:
        """Send the lines, removing each batch from the list once the server has answered for it.

        Raises UnavailableError or WhyredError as `Transport.send` does.
        """
        while lines:
            batch = lines[: self._batch_lines]
            try:
                rejected = self._transport.send(batch)
            except TooLargeError as error:
                if len(batch) > 1:
                    self._batch_lines = len(batch) // 2
                    continue
                rejected = Rejected(1, str(error))
                self._batch_lines = BATCH_LINES
            del lines[: len(batch)]
            self.delivered += len(batch) - rejected.lines
            self.rejected = Rejected(
                self.rejected.lines + rejected.lines, self.rejected.reason or rejected.reason
            )

    def send_next_chunk(self, journal: Journal) -> JournalChunk | None:
        """Send the journal's next chunk, and return it. Return None if it has none."""
        if (chunk := journal.next_chunk()) is not None:
            self.send(chunk.lines)
            journal.confirm(chunk)
        return chunk

    def send_journal(self, journal: Journal) -> None:
        """Send all that the journal holds now. What is added meanwhile may be left."""
        while (chunk := self.send_next_chunk(journal)) is not None:
            if chunk.is_newest:
                return

    def close(self) -> None:
        self._transport.close()


class AbandonedJournals:
    """The journals that earlier jobs left for `url`, or for any server if that is None."""

    def __init__(self, spool: Spool, url: str | None) -> None:
        self.done = False
        # Why a journal was passed over, if one was. It stays in the spool until it expires.
        self.refusal = ""
        self._spool = spool
        self._url = url
        self._journals = spool.abandoned(url)
        self._journal: Journal | None = None
        self._rescan = False

    def rescan(self) -> None:
        """List the spool again after this pass, since more may have been abandoned."""
        self._rescan, self.done = True, False

    def send_next(self, sender: BatchSender) -> bool:
        """Send at most one chunk, and return whether more may remain. Raises UnavailableError."""
        journal = self._journal or next(self._journals, None)
        if journal is None:
            if self._rescan:
                self._journals, self._rescan = self._spool.abandoned(self._url), False
                return True
            self.done = True
            return False
        self._journal = journal
        try:
            recover(journal, self._spool)
            if sender.send_next_chunk(journal) is not None:
                return True
            journal.remove()
        except UnavailableError:
            # Released until the next pass: if held, it could block the others and never expire.
            self.close()
            self.rescan()
            raise
        except (WhyredError, OSError) as error:
            # Another project's events need another token, and must not hold up the rest.
            self.refusal = str(error)
        self.close()
        return True

    def close(self) -> None:
        if self._journal:
            self._journal.release()
        self._journal = None


class EventBuffer:
    """Holds a producer's unsent events in its journal, or in memory after a disk error.

    One thread at a time may write while another sends. A disk error is kept in `disk_error`, and
    is never raised to the writer.
    """

    def __init__(self, spool: Spool, url: str, header: bytes | None) -> None:
        # Rises with each `put`, so that the uploader knows what it has caught up with.
        self.revision = 0
        self.disk_error = ""
        self.dropped = 0
        self._journal: Journal | None = None
        self._writer: JournalWriter | None = None
        self._memory: list[bytes] = []
        self._memory_bytes = 0
        try:
            self._journal = spool.new_journal(url)
            if header:
                self._journal.header.write_bytes(header)
            self._writer = JournalWriter(self._journal.folder, spool.make_room)
        except OSError as error:
            self._switch_to_memory(error)

    def put(self, lines: list[bytes], unmark: bytes = b"") -> None:
        """Add events, and remove the mark whose key is `unmark`."""
        if self._writer:
            try:
                self._writer.append(lines, unmark)
            except OSError as error:
                self._switch_to_memory(error)
        if not self._writer:
            self._keep_in_memory(lines)
        self.revision += 1

    def mark(self, key: bytes, test: bytes) -> None:
        """Mark a test as running."""
        if self._writer:
            try:
                self._writer.mark(key, test)
            except OSError as error:
                self._switch_to_memory(error)

    def seal(self) -> None:
        """Stop writing to the journal. If the process dies later, no crash is reported."""
        with suppress(OSError):
            if self._writer:
                self._writer.close()
            if self._journal:
                self._journal.header.unlink()
        self._writer = None

    def heartbeat(self) -> None:
        if self._journal and self._writer:
            self._journal.heartbeat()

    def send(self, sender: BatchSender) -> None:
        """Send at least what had been put before the call."""
        if self._journal:
            sender.send_journal(self._journal)
        sender.send(self._memory)

    def close(self, *, keep: bool) -> None:
        """Leave the journal in the spool for another process, or delete it."""
        if self._journal and keep:
            self._journal.release()
        elif self._journal:
            self._journal.remove()

    def _switch_to_memory(self, error: OSError) -> None:
        self.disk_error = error.strerror or str(error)
        # The journal's marks can no longer be removed, and must not be read as crashes.
        self.seal()

    def _keep_in_memory(self, lines: list[bytes]) -> None:
        if not self._memory:
            self._memory_bytes = 0
        self._memory_bytes += sum(map(len, lines))
        if self._memory_bytes <= MEMORY_BYTES:
            self._memory.extend(lines)
        else:
            self.dropped += len(lines)


class Uploader:
    """The thread that sends a producer's events, and then the journals that earlier jobs left.

    It retries until it is stopped or refused. One thread at a time may wait for it.
    """

    def __init__(
        self, sender: BatchSender, buffer: EventBuffer, abandoned: AbandonedJournals
    ) -> None:
        # Why the latest try failed, and whether only another URL, token or proxy would help.
        self.last_error = ""
        self.refused = False
        # Of the producer's own events.
        self.rejected = Rejected()
        self._sender = sender
        self._buffer = buffer
        self._abandoned = abandoned
        self._changed = threading.Condition()
        # Each wait replaces it, and so starts again from short pauses.
        self._retry = Retry(RetryPolicy())
        self._retry_at = 0.0
        self._server_busy_until = 0.0
        self._gave_up = False
        self._stopping = False
        self._sent_revision = 0
        self._answered_at_last_error = 0
        self._thread = threading.Thread(target=self._run, name="whyred-sender", daemon=True)
        self._thread.start()

    def drain(self, policy: RetryPolicy) -> bool:
        """Wait until all that is in the buffer is sent. Return False if the policy gives up."""
        revision = self._buffer.revision
        return self._wait(lambda: self._sent_revision >= revision, policy)

    def drain_abandoned(self, policy: RetryPolicy) -> None:
        """Wait until the earlier jobs' journals are sent, or the policy gives up."""
        self._wait(lambda: self._abandoned.done, policy)

    def stop(self) -> None:
        """Ask the thread to end. A request that is under way is left to end by itself."""
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        self._thread.join(0.2)

    def _wait(self, done: Callable[[], bool], policy: RetryPolicy) -> bool:
        with self._changed:
            retry = self._retry = Retry(policy)
            self._retry_at = self._server_busy_until
            self._gave_up = self._retry_at - clock.now() > retry.seconds_left
            self._changed.notify_all()
            # `Condition.wait_for` would read a clock that a test may have frozen.
            while not (done() or self._gave_up or self.refused) and retry.seconds_left > 0:
                self._changed.wait(retry.seconds_left)
            return done()

    def _run(self) -> None:
        try:
            while not (self._stopping or self.refused):
                self._buffer.heartbeat()
                retry = self._retry
                more = clock.now() >= self._retry_at and self._try()
                with self._changed:
                    self._changed.notify_all()
                    is_new_wait = self._retry is not retry
                    if not (more or is_new_wait or self._stopping):
                        until_retry = self._retry_at - clock.now()
                        soon = 0 < until_retry < _TICK_SECONDS
                        self._changed.wait(until_retry if soon else _TICK_SECONDS)
        finally:
            self._abandoned.close()
            self._sender.close()

    def _try(self) -> bool:
        """Send what there is, and return whether more is waiting."""
        try:
            self._send_buffer()
            self.last_error = ""
            return self._abandoned.send_next(self._sender)
        except UnavailableError as error:
            self._back_off(error)
        except WhyredError as error:
            self.last_error, self.refused = str(error), True
        except Exception as error:
            # Tests patch sockets and file systems under us, and undo it later.
            self._back_off(UnavailableError(f"{type(error).__name__}: {error}"))
        return False

    def _send_buffer(self) -> None:
        revision, before = self._buffer.revision, self._sender.rejected
        if revision == self._sent_revision:
            return
        try:
            self._buffer.send(self._sender)
        finally:
            after = self._sender.rejected
            if after.lines > before.lines:
                lines = self.rejected.lines + after.lines - before.lines
                self.rejected = Rejected(lines, after.reason)
        with self._changed:
            self._sent_revision = revision
            self._changed.notify_all()

    def _back_off(self, error: UnavailableError) -> None:
        with self._changed:
            self.last_error = str(error)
            if self._sender.answered > self._answered_at_last_error:
                self._answered_at_last_error = self._sender.answered
                self._retry.reset_backoff()
            asked = retry_after(error)
            pause = self._retry.next_pause(asked)
            self._retry_at = clock.now() + pause
            if asked is not None:
                self._server_busy_until = clock.now() + asked
            # This ends a wait. The thread itself goes on trying.
            self._gave_up = not self._retry.allows(pause, asked)


class DeliveryReport(NamedTuple):
    # The server has answered for every event.
    answered: bool
    # It also took every one.
    complete: bool
    # One line on all that went wrong, or empty.
    warning: str


class Outbox:
    """A buffer for one producer's events, and the uploader that sends them to `url`.

    `header` is the content of the journal's `open.json`, without which no crash is reported.
    Raises WhyredError on a bad URL or token. No method raises for the server or the disk.
    """

    def __init__(
        self,
        url: str,
        token: str | None,
        spool: Spool,
        policy: RetryPolicy,
        header: bytes | None = None,
    ) -> None:
        self.url = url.rstrip("/")
        sender = BatchSender(self.url, token, max(policy.seconds, _REQUEST_SECONDS))
        self.buffer = EventBuffer(spool, self.url, header)
        self._spool = spool
        self._abandoned = AbandonedJournals(spool, self.url)
        self.uploader = Uploader(sender, self.buffer, self._abandoned)

    def close(self, policy: RetryPolicy, *, keep_if_refused: bool = True) -> DeliveryReport:
        """Wait for delivery as long as the policy allows, and leave the rest in the spool."""
        deadline = clock.now() + policy.seconds
        self.buffer.seal()
        answered = False
        keep = True
        try:
            answered = self.uploader.drain(policy)
            if answered:
                self._abandoned.rescan()
                self.uploader.drain_abandoned(policy._replace(seconds=deadline - clock.now()))
            keep = not answered and (keep_if_refused or not self.uploader.refused)
        finally:
            self.uploader.stop()
            self.buffer.close(keep=keep)
        complete = answered and not (self.uploader.rejected.lines or self.buffer.dropped)
        return DeliveryReport(answered, complete, "; ".join(self._warnings(answered, keep)))

    def _warnings(self, answered: bool, kept: bool) -> list[str]:
        buffer, rejected, folder = self.buffer, self.uploader.rejected, self._spool.folder
        warnings = []
        if not answered:
            reason = self.uploader.last_error or "no answer in time"
            warnings.append(f"could not deliver to {self.url} ({reason})")
        if buffer.disk_error:
            cost = "some results are lost" if buffer.dropped or not answered else "none was lost"
            warnings.append(f"cannot keep results in {folder} ({buffer.disk_error}): {cost}")
        elif kept:
            warnings.append(f"the results wait in {folder} for the next job or `whyred flush`")
        if rejected.lines:
            warnings.append(f"the server rejected {rejected.lines} of them: {rejected.reason}")
        if self._spool.evicted:
            warnings.append(f"the spool is full, and dropped {self._spool.evicted} earlier runs")
        return warnings


class FlushReport(NamedTuple):
    delivered: int
    # Empty if nothing was rejected, and nothing is left.
    warning: str


def flush(
    spool: Spool, url: str, policy: RetryPolicy, *, token: str | None, whatever_url: bool = False
) -> FlushReport:
    """Send the abandoned journals that were meant for `url`, or with `whatever_url` all of them.

    The policy's deadline starts again whenever the server answers for a batch.
    """
    sender = BatchSender(url, token, policy.seconds)
    journals = AbandonedJournals(spool, None if whatever_url else url)
    with closing(sender), closing(journals):
        try:
            _send_all(journals, sender, Retry(policy))
            reason = journals.refusal
        except UnavailableError as error:
            reason = str(error)
    if reason:
        return FlushReport(sender.delivered, f"could not deliver all to {url} ({reason})")
    lines, reason = sender.rejected
    warning = f"{url} rejected {lines} events: {reason}" if lines else ""
    return FlushReport(sender.delivered, warning)


def _send_all(journals: AbandonedJournals, sender: BatchSender, retry: Retry) -> None:
    """Raises the last UnavailableError if `retry` gives up."""
    while not journals.done:
        answered = sender.answered
        try:
            journals.send_next(sender)
        except UnavailableError as error:
            if not retry.wait(retry_after(error)):
                raise
        if sender.answered > answered:
            retry.restart()
