"""Delivering the journals that earlier jobs left behind."""

from whyred.events.errors import UnavailableError, WhyredError
from whyred.runner.delivery.courier import Courier
from whyred.runner.delivery.journal import Journal
from whyred.runner.delivery.recovery import recover
from whyred.runner.delivery.spool import Spool


class Backlog:
    """The abandoned journals that were meant for `url`, or with None for any server."""

    def __init__(self, spool: Spool, url: str | None) -> None:
        self.done = False
        # Why a journal was passed over, if one was. It stays in the spool until it expires.
        self.refusal = ""
        self._spool = spool
        self._url = url
        self._journals = spool.abandoned(url)
        self._journal: Journal | None = None
        self._look_again = False

    def look_again(self) -> None:
        """More may have been abandoned meanwhile."""
        self._look_again, self.done = True, False

    def deliver_next(self, courier: Courier) -> bool:
        """Take one step, and say whether another remains. Raises UnavailableError."""
        journal = self._journal or next(self._journals, None)
        if journal is None:
            if self._look_again:
                self._journals, self._look_again = self._spool.abandoned(self._url), False
                return True
            self.done = True
            return False
        self._journal = journal
        try:
            recover(journal, self._spool)
            if courier.deliver_next(journal):
                return True
            journal.remove()
        except UnavailableError:
            # Its turn comes again. Held, it could block the others, and could not expire.
            self.close()
            self.look_again()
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
