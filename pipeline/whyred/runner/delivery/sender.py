"""The background thread that empties a producer's store, and then what earlier jobs left."""

import threading
from collections.abc import Callable

from whyred.events.errors import UnavailableError, WhyredError
from whyred.runner import clock
from whyred.runner.delivery.backlog import Backlog
from whyred.runner.delivery.courier import Courier, Patience, is_hopeless
from whyred.runner.delivery.store import Store
from whyred.runner.delivery.transports import BusyError, Rejected

TICK_SECONDS = 0.25


class Sender:
    """One thread at a time may wait on it."""

    def __init__(self, courier: Courier, store: Store, backlog: Backlog) -> None:
        # Why the latest try failed, and whether only another URL or token would help.
        self.trouble = ""
        self.refused = False
        self.rejected = Rejected()
        self._courier = courier
        self._store = store
        self._backlog = backlog
        self._changed = threading.Condition()
        self._waiter: tuple[float, Patience] | None = None
        self._hopeless = False
        self._stopping = False
        self._delivered_revision = 0
        self._retry_at = 0.0
        self._told_to_wait_until = 0.0
        self._thread = threading.Thread(target=self._run, name="whyred-sender", daemon=True)
        self._thread.start()

    def drain(self, patience: Patience) -> bool:
        """Wait until all that is in the store has been delivered. False if patience runs out."""
        revision = self._store.revision
        return self._wait(lambda: self._delivered_revision >= revision, patience)

    def drain_backlog(self, patience: Patience) -> None:
        self._wait(lambda: self._backlog.done, patience)

    def stop(self) -> None:
        """A request that is under way is left to end by itself."""
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        self._thread.join(0.2)

    def _wait(self, done: Callable[[], bool], patience: Patience) -> bool:
        with self._changed:
            now = clock.now()
            self._waiter = now, patience
            self._retry_at = self._told_to_wait_until
            self._hopeless = self._retry_at > now + patience.seconds
            self._courier.hurry()
            self._changed.notify_all()
            # `Condition.wait_for` would read a clock that a test may have frozen.
            deadline = now + patience.seconds
            while not (done() or self._hopeless or self.refused) and clock.now() < deadline:
                self._changed.wait(deadline - clock.now())
            self._waiter = None
            return done()

    def _run(self) -> None:
        try:
            while not (self._stopping or self.refused):
                self._store.beat()
                waiter = self._waiter
                more = clock.now() >= self._retry_at and self._try()
                with self._changed:
                    self._changed.notify_all()
                    is_new_waiter = self._waiter not in (None, waiter)
                    if not (more or is_new_waiter or self._stopping):
                        until_retry = self._retry_at - clock.now()
                        soon = 0 < until_retry < TICK_SECONDS
                        self._changed.wait(until_retry if soon else TICK_SECONDS)
        finally:
            self._backlog.close()
            self._courier.close()

    def _try(self) -> bool:
        """Deliver what there is. True if more is waiting."""
        try:
            self._deliver_own()
            self.trouble = ""
            return self._backlog.deliver_next(self._courier)
        except UnavailableError as error:
            self._back_off(error)
        except WhyredError as error:
            self.trouble, self.refused = str(error), True
        except Exception as error:
            # Tests patch sockets and file systems under us, and undo it later.
            self._back_off(UnavailableError(f"{type(error).__name__}: {error}"))
        return False

    def _deliver_own(self) -> None:
        revision, before = self._store.revision, self._courier.rejected
        if revision == self._delivered_revision:
            return
        try:
            self._store.deliver(self._courier)
        finally:
            after = self._courier.rejected
            if after.lines > before.lines:
                lines = self.rejected.lines + after.lines - before.lines
                self.rejected = Rejected(lines, after.reason)
        with self._changed:
            self._delivered_revision = revision
            self._changed.notify_all()

    def _back_off(self, error: UnavailableError) -> None:
        with self._changed:
            self.trouble = str(error)
            self._retry_at = clock.now() + self._courier.pause_after(error)
            if isinstance(error, BusyError):
                self._told_to_wait_until = clock.now() + error.seconds
            if self._waiter:
                self._hopeless = is_hopeless(error, self._retry_at, *self._waiter)
