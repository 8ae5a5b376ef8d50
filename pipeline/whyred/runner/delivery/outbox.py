"""Events in, and delivered in the background; at the end, one line on whatever went wrong."""

from typing import NamedTuple

from whyred.runner import clock
from whyred.runner.delivery.backlog import Backlog
from whyred.runner.delivery.courier import Courier, Patience
from whyred.runner.delivery.sender import Sender
from whyred.runner.delivery.spool import Spool
from whyred.runner.delivery.store import Store

_REQUEST_SECONDS = 30


class Delivery(NamedTuple):
    # The server has answered for every event.
    answered: bool
    # It also took every one.
    complete: bool
    # Empty if all went well.
    warning: str


class Outbox:
    """Raises WhyredError on a bad URL or token. No method raises for the server or the disk."""

    def __init__(
        self,
        url: str,
        token: str | None,
        spool: Spool,
        patience: Patience,
        opening: bytes | None = None,
    ) -> None:
        self.url = url.rstrip("/")
        courier = Courier(self.url, token, max(patience.seconds, _REQUEST_SECONDS))
        self.store = Store(spool, self.url, opening)
        self._spool = spool
        self._backlog = Backlog(spool, self.url)
        self.sender = Sender(courier, self.store, self._backlog)

    def close(self, patience: Patience, *, keep_if_refused: bool = True) -> Delivery:
        """Deliver for as long as patience lasts, and leave the rest in the spool."""
        deadline = clock.now() + patience.seconds
        self.store.seal()
        answered = False
        keep = True
        try:
            answered = self.sender.drain(patience)
            if answered:
                self._backlog.look_again()
                self.sender.drain_backlog(patience._replace(seconds=deadline - clock.now()))
            keep = not answered and (keep_if_refused or not self.sender.refused)
        finally:
            self.sender.stop()
            self.store.close(keep=keep)
        complete = answered and not (self.sender.rejected.lines or self.store.dropped)
        return Delivery(answered, complete, "; ".join(self._warnings(answered, keep)))

    def _warnings(self, answered: bool, kept: bool) -> list[str]:
        store, rejected, folder = self.store, self.sender.rejected, self._spool.folder
        warnings = []
        if not answered:
            trouble = self.sender.trouble or "no answer in time"
            warnings.append(f"could not deliver to {self.url} ({trouble})")
        if store.disk_trouble:
            cost = "some results are lost" if store.dropped or not answered else "none was lost"
            warnings.append(f"cannot keep results in {folder} ({store.disk_trouble}): {cost}")
        elif kept:
            warnings.append(f"the results wait in {folder} for the next job or `whyred flush`")
        if rejected.lines:
            warnings.append(f"the server rejected {rejected.lines} of them: {rejected.reason}")
        if self._spool.evicted:
            warnings.append(f"the spool is full, and dropped {self._spool.evicted} earlier runs")
        return warnings
