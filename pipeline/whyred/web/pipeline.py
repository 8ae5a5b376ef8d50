"""What the web server stands in front of: the single process, or Kafka and its workers."""

from collections.abc import Mapping
from typing import Protocol

from aiohttp import web

from whyred.events.finding import Finding
from whyred.events.partitioning import Routed
from whyred.metrics.instruments import Instruments
from whyred.settings import Settings


class Pipeline(Protocol):
    instruments: Instruments

    async def start(self) -> None:
        """Raises WhyredError if it cannot."""

    async def stop(self) -> None:
        """Finish what was accepted, and checkpoint."""

    async def failure(self) -> BaseException:
        """Wait until it breaks for good, so that the process can exit."""

    def unready(self) -> str | None:
        """Why it cannot serve now, or None when it can."""

    async def publish(self, batch: Routed) -> None:
        """Returns once the events are durable. Raises UnavailableError if they may not be."""

    def projects(self) -> list[str]: ...

    def findings(self, project: str | None = None) -> list[Finding]:
        """Open and closed. Raises UnavailableError until it has caught up with them."""

    async def window_metrics(self) -> bytes:
        """The series of the projects whose state is in this process."""

    async def ask(self, project: str, question: str, parameters: Mapping[str, str]) -> bytes:
        """Return `whyred.queries.answer` as JSON, from wherever the project's state is.

        Raises NotFoundError, BadQuestionError or UnavailableError.
        """


PIPELINE: web.AppKey[Pipeline] = web.AppKey("pipeline")
SETTINGS = web.AppKey("settings", Settings)
