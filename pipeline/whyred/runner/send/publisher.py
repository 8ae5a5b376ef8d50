"""`whyred send`: events from files to a server, and then the end of each of their runs."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice

from whyred.events.model import Event, Result, RunStatus
from whyred.events.wire import encode_event
from whyred.runner.context.job import Context
from whyred.runner.delivery.courier import BATCH_LINES, Patience
from whyred.runner.delivery.ledger import Ledger
from whyred.runner.delivery.masking import Masker
from whyred.runner.delivery.outbox import Delivery, Outbox
from whyred.runner.delivery.spool import Spool
from whyred.runner.send.endings import Endings
from whyred.runner.send.ordering import in_time_order

_NO_MORE_PATIENCE = Patience(0.1, 0)


class Publisher:
    def __init__(self, url: str, context: Context, spool: Spool, patience: Patience) -> None:
        self._outbox = Outbox(url, None, spool, patience)
        self._patience = patience
        self._mask = Masker(os.environ)
        self.endings = Endings(context, _streamed(spool, context))

    def publish(self, events: Iterable[Event]) -> None:
        """In time order: the newest result sets the project's clock, and ages out older ones."""
        lines = in_time_order(self._encoded(events))
        sender = self._outbox.sender
        while not sender.refused and (batch := list(islice(lines, BATCH_LINES))):
            self._outbox.store.put(batch)
            # Keeping pace with the server keeps the spool small. Past patience, it takes the rest.
            if self._patience is not _NO_MORE_PATIENCE and not sender.drain(self._patience):
                self._patience = _NO_MORE_PATIENCE

    def stream(self, events: Iterable[Event]) -> None:
        """As they come."""
        for _, line in self._encoded(events):
            self._outbox.store.put([line])
            if self._outbox.sender.refused:
                return

    def end_runs(self, status: RunStatus) -> None:
        ends = map(encode_event, self.endings.records(status))
        while batch := list(islice(ends, BATCH_LINES)):
            self._outbox.store.put(batch)

    def close(self) -> Delivery:
        # The files are still there for whoever mends the token.
        return self._outbox.close(self._patience, keep_if_refused=False)

    def _encoded(self, events: Iterable[Event]) -> Iterator[tuple[float, bytes]]:
        for event in events:
            if isinstance(event, Result) and event.message:
                event.message = self._mask(event.message)
            self.endings.add(event)
            yield event.time, encode_event(event)


def _streamed(spool: Spool, context: Context) -> Counter[str]:
    if not context.run:
        return Counter()
    with closing(Ledger(spool, context)) as ledger:
        return ledger.total("claimed")
