"""Taking lines to one server, and knowing when to try again and when to give up."""

import random
from typing import NamedTuple

from whyred.events.errors import TooLargeError, UnavailableError
from whyred.runner import clock
from whyred.runner.delivery.journal import Journal
from whyred.runner.delivery.transports import BusyError, Rejected, open_transport

BATCH_LINES = 5000
_FIRST_BACKOFF = 0.1
_LONGEST_BACKOFF = 10


class Patience(NamedTuple):
    """How many seconds to wait for a delivery: in all, and for a server that is not there."""

    seconds: float
    unreachable: float

    @classmethod
    def chosen(cls, seconds: float | None, default: "Patience") -> "Patience":
        return default if seconds is None else cls(seconds, seconds)


# At the end of the tests, where every second lengthens the job.
JOB_PATIENCE = Patience(3, 0.3)
# For a command whose only work is to deliver.
ERRAND_PATIENCE = Patience(30, 3)


class Courier:
    def __init__(self, url: str, token: str | None, timeout: float) -> None:
        self.delivered = 0
        self.rejected = Rejected()
        self._transport = open_transport(url, token, timeout)
        self._batch_lines = BATCH_LINES
        self._backoff = _FIRST_BACKOFF
        # Its own generator: drawing from the shared one would disturb tests that seed it.
        self._jitter = random.Random()

    def deliver(self, lines: list[bytes]) -> None:
        """Empty the list. Raises as `Transport.send` does, and leaves what has yet to go."""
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
            self._backoff = _FIRST_BACKOFF
            self.delivered += len(batch) - rejected.lines
            self.rejected = Rejected(
                self.rejected.lines + rejected.lines, self.rejected.reason or rejected.reason
            )

    def deliver_next(self, journal: Journal) -> bool:
        """Deliver the journal's next batch. False if it has none."""
        batch = journal.next_batch()
        if batch is None:
            return False
        self.deliver(batch.lines)
        journal.confirm(batch)
        return True

    def deliver_journal(self, journal: Journal) -> None:
        """Catch up with a journal, without chasing what its writer adds meanwhile."""
        while (batch := journal.next_batch()) is not None:
            self.deliver(batch.lines)
            journal.confirm(batch)
            if batch.is_newest:
                return

    def pause_after(self, error: UnavailableError) -> float:
        """Seconds until the next try. Jitter keeps a fleet from coming back all at once."""
        pause = self._backoff * self._jitter.uniform(0.5, 1)
        self._backoff = min(self._backoff * 2, _LONGEST_BACKOFF)
        return max(pause, error.seconds if isinstance(error, BusyError) else 0)

    def hurry(self) -> None:
        """Somebody has begun to wait, so start again from short pauses."""
        self._backoff = _FIRST_BACKOFF

    def close(self) -> None:
        self._transport.close()


def is_hopeless(error: UnavailableError, retry_at: float, since: float, patience: Patience) -> bool:
    """Whether one who has waited `since` then should give up before the next try."""
    if isinstance(error, BusyError):
        return retry_at - since > patience.seconds
    return clock.now() - since > patience.unreachable or retry_at - since > patience.seconds
