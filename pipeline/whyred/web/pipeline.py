"""The web server's interface to the single process, or to Kafka and its workers."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from aiohttp import web

from whyred.control.records import ControlRecord, Purge
from whyred.control.state import ControlState
from whyred.events.finding import Finding
from whyred.events.partitioning import Routed
from whyred.metrics.instruments import Instruments
from whyred.queries.names import HeldNames, Names
from whyred.settings import Settings


class Pipeline(Protocol):
    instruments: Instruments
    control: ControlState

    async def start(self) -> None:
        """Open the storage or the connections. Raises WhyredError if that fails."""

    async def stop(self) -> None:
        """Finish what was accepted, and checkpoint."""

    async def failure(self) -> BaseException:
        """Wait for an error that the pipeline cannot recover from, and return it."""

    def unready(self) -> str | None:
        """Return why it cannot serve now, or None when it can."""

    async def stand_to_lead(self) -> None:
        """Take part, until cancelled, in the choice of the one server that acts."""

    def leads(self) -> bool:
        """Return whether this server may act now."""

    async def publish(self, batch: Routed) -> None:
        """Return once the events are durable. Raises UnavailableError if they may not be."""

    def check_room(self, project: str) -> None:
        """Raise OverloadedError if the project's senders should wait for its judge."""

    async def held_names(self, project: str, names: Names) -> HeldNames:
        """Raises NotFoundError for a project that has sent nothing, or UnavailableError."""

    def projects(self) -> list[str]: ...

    def findings(self, project: str | None = None) -> list[Finding]:
        """Return open and closed findings. Raises UnavailableError until they have been read."""

    async def window_metrics(self) -> bytes:
        """Return the window metrics of the projects whose state is in this process."""

    async def ask(self, project: str, question: str, parameters: Mapping[str, str]) -> bytes:
        """Return `whyred.queries.answer` as JSON, from wherever the project's state is.

        Raises NotFoundError, BadQuestionError or UnavailableError.
        """

    async def keep(self, records: Sequence[ControlRecord], removed: Sequence[str] = ()) -> None:
        """Store control records, and delete others by id. Later answers honour the change."""

    async def purge(self, purge: Purge) -> None:
        """Store a purge, and return once it has been carried out."""


PIPELINE: web.AppKey[Pipeline] = web.AppKey("pipeline")
SETTINGS = web.AppKey("settings", Settings)
