"""What the actors need of a forge. To add one, subclass `Forge` and list it in `connect.py`."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar

from whyred.actions.forges.errors import ForgeRefusalError
from whyred.settings.forges import ForgeSettings

if TYPE_CHECKING:
    from whyred.actions.forges.api import ForgeApi

T = TypeVar("T")
# Gives a path's owners, as CODEOWNERS spells them.
OwnerFinder = Callable[[str], list[str]]
TicketState = Literal["open", "fixed", "dropped"]


class PullRequest(NamedTuple):
    number: int
    head: str


class CommitStatus(NamedTuple):
    """`state` is `pending`, `success`, `failure`, or `error` for "run it again"."""

    state: str
    description: str
    link: str


class Thread(NamedTuple):
    """A pull request or a ticket, as a place for comments."""

    number: int
    is_pull: bool


class ForgeComment(NamedTuple):
    id: int
    author: str
    body: str


class Ticket(NamedTuple):
    """`closed` is None while it is open."""

    number: int
    title: str
    body: str
    created: float
    closed: float | None


class Forge(ABC):
    """One repository. Each call raises ActionError, and none is tried again."""

    # Where it looks for CODEOWNERS, in order.
    codeowners_paths: tuple[str, ...]

    def __init__(self, settings: ForgeSettings, api: "ForgeApi") -> None:
        self.settings, self.api, self._user = settings, api, settings.user

    async def user(self) -> str:
        """Return the token's login, in lower case."""
        self._user = self._user or await self._ask_user()
        return self._user.lower()

    def shows(self, found: CommitStatus, wanted: CommitStatus) -> bool:
        """Return whether posting `wanted` would change nothing."""
        return found == wanted

    @abstractmethod
    async def _ask_user(self) -> str: ...

    @abstractmethod
    async def open_pulls(self) -> list[PullRequest]: ...

    @abstractmethod
    async def open_pull(self, number: int) -> PullRequest | None:
        """Return None if it is closed, merged or unknown."""

    @abstractmethod
    async def status(self, pull: PullRequest) -> CommitStatus | None:
        """Return the newest one of our name on its head."""

    @abstractmethod
    async def set_status(self, pull: PullRequest, status: CommitStatus) -> None: ...

    @abstractmethod
    async def comments(self, thread: Thread) -> list[ForgeComment]: ...

    @abstractmethod
    async def add_comment(self, thread: Thread, body: str) -> None: ...

    @abstractmethod
    async def edit_comment(self, thread: Thread, comment: int, body: str) -> None: ...

    @abstractmethod
    async def delete_comment(self, thread: Thread, comment: int) -> None: ...

    @abstractmethod
    async def own_tickets(self) -> list[Ticket]:
        """Return all that the token's user has filed, open or closed."""

    @abstractmethod
    async def file_ticket(self, title: str, body: str, labels: Sequence[str]) -> Ticket: ...

    @abstractmethod
    async def edit_ticket(
        self, number: int, title: str, body: str, state: TicketState | None
    ) -> None: ...

    @abstractmethod
    async def assign(self, number: int, login: str) -> bool:
        """Return whether the forge took it. It may also raise ForgeRefusalError."""

    @abstractmethod
    async def read_file(self, path: str) -> str:
        """Read it from the default branch."""

    @abstractmethod
    def parse_codeowners(self, text: str) -> OwnerFinder: ...

    @abstractmethod
    def commit_url(self, commit: str) -> str: ...


async def unless_gone(call: Awaitable[T]) -> T | None:
    try:
        return await call
    except ForgeRefusalError as error:
        if error.status in (404, 410):
            return None
        raise
