"""What an actor is, and what it may ask of the server."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import msgspec

from whyred.control.records import ControlRecord
from whyred.control.state import ControlState
from whyred.events.errors import WhyredError
from whyred.events.finding import Finding, Json


class ActionError(WhyredError):
    """Another system failed or refused. Its message is shown, so it must hold no secret.

    `retry_after` is how many seconds that system asked us to wait.
    """

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


@dataclass
class ActionStep:
    """One change to another system. `text` is what it would write there, if anything."""

    summary: str
    run: Callable[[], Awaitable[None]]
    text: str = ""


@dataclass
class Plan:
    """The steps from what is to what should be. `held_back` has what a cap or rule leaves out."""

    steps: list[ActionStep] = field(default_factory=list)
    held_back: list[str] = field(default_factory=list)


class Actor(Protocol):
    """One kind of action for one project. It may keep caches, but nothing that a restart needs."""

    @property
    def name(self) -> str: ...

    @property
    def project(self) -> str: ...

    @property
    def is_dry_run(self) -> bool: ...

    async def plan(self) -> Plan:
        """Compare what should be with what is, and change nothing. Raises WhyredError.

        Once its steps have run, the next plan has none.
        """

    async def close(self) -> None: ...


class Verdicts(Protocol):
    """The part of the server's pipeline that actors use."""

    control: ControlState

    def projects(self) -> list[str]: ...

    def findings(self, project: str | None = None) -> list[Finding]: ...

    async def ask(self, project: str, question: str, parameters: Mapping[str, str]) -> bytes: ...

    async def keep(self, records: Sequence[ControlRecord], removed: Sequence[str] = ()) -> None: ...


async def ask(verdicts: Verdicts, project: str, question: str, **parameters: str) -> Json:
    """Return the API's answer. Raises NotFoundError or UnavailableError."""
    return dict(msgspec.json.decode(await verdicts.ask(project, question, parameters)))
