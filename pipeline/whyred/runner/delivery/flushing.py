"""`whyred flush`: delivering what jobs left in the spool."""

import time
from contextlib import closing
from typing import NamedTuple

from whyred.events.errors import UnavailableError
from whyred.runner import clock
from whyred.runner.delivery.backlog import Backlog
from whyred.runner.delivery.courier import Courier, Patience, is_hopeless
from whyred.runner.delivery.spool import Spool


class Flushed(NamedTuple):
    delivered: int
    # Empty if nothing was rejected, and nothing is left.
    trouble: str


def flush(
    spool: Spool, url: str, patience: Patience, *, token: str | None, whatever_url: bool = False
) -> Flushed:
    """Deliver the journals that were meant for `url`, or all. Progress renews patience."""
    courier = Courier(url, token, patience.seconds)
    with closing(courier), closing(Backlog(spool, None if whatever_url else url)) as backlog:
        trouble = _deliver(backlog, courier, patience) or backlog.refusal
    if trouble:
        return Flushed(courier.delivered, f"could not deliver all to {url} ({trouble})")
    lines, reason = courier.rejected
    return Flushed(courier.delivered, f"{url} rejected {lines} events: {reason}" if lines else "")


def _deliver(backlog: Backlog, courier: Courier, patience: Patience) -> str:
    """Why it gave up, if it did."""
    since = clock.now()
    while not backlog.done:
        progress = courier.delivered, courier.rejected
        try:
            backlog.deliver_next(courier)
        except UnavailableError as error:
            pause = courier.pause_after(error)
            if is_hopeless(error, clock.now() + pause, since, patience):
                return str(error)
            time.sleep(pause)
        if progress != (courier.delivered, courier.rejected):
            since = clock.now()
    return ""
