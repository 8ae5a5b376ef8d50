"""The whyred server that an import sends to, and asks what it has already."""

import os
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, TypeVar

import msgspec

from whyred.events.errors import NotFoundError, TooLargeError, UnavailableError, WhyredError
from whyred.events.model import Event
from whyred.events.wire import encode_event
from whyred.queries.builds.job_records import JobList
from whyred.retry import Retry, RetryPolicy
from whyred.runner.delivery.http import HttpTransport, get_json
from whyred.runner.delivery.transport import Rejected, retry_after
from whyred.runner.delivery.uploader import BATCH_LINES

T = TypeVar("T")
_TIMEOUT = 30
_WHEN_BUSY = RetryPolicy(seconds=600, unreachable_seconds=10)
_UNTIL_COUNTED = RetryPolicy(seconds=120, first_pause=0.01, longest_pause=1)


class Destination:
    """Its methods block, and raise DestinationError. Nothing is spooled, since GitHub keeps it."""

    def __init__(self, url: str, project: str, warn: Callable[[str], None]) -> None:
        self.project, self._url, self._warn = project, url, warn
        self._transport = HttpTransport(url, None, _TIMEOUT)

    def check(self) -> None:
        """Fail before any work if the token or the server will not do."""
        access = self._get("access")
        covers = {"*", self.project} & set(access["projects"])
        if not (covers and {"read", "write"} <= set(access["scope"])):
            problem = (
                "needs the scopes read and write" if os.environ.get("WHYRED_TOKEN") else "is unset"
            )
            raise DestinationError(f"to import into {self.project}, WHYRED_TOKEN {problem}")
        if "/api/v1/jobs" not in self._get("openapi.json")["paths"]:
            raise DestinationError("the server is too old for an import: upgrade it")

    def send(self, events: Iterable[Event]) -> int:
        """Return how many were rejected."""
        rejected, lines = 0, map(encode_event, events)
        while batch := list(islice(lines, BATCH_LINES)):
            refusal = self._send(batch)
            if refusal.lines:
                self._warn(f"the server rejected {refusal.lines:,} events: {refusal.reason}")
            rejected += refusal.lines
        return rejected

    def jobs(self, is_current: Callable[[JobList], bool], **query: str) -> JobList:
        """Ask until the answer shows what was sent, which is counted a moment after it is taken."""

        def ask() -> JobList | None:
            answer = self._get("jobs", **query)
            found = msgspec.convert(answer, JobList) if answer else JobList([], False, 0)
            return found if not answer.get("judge_behind") and is_current(found) else None

        return self._until(ask)

    def wait_for_run(self, run: str) -> None:
        self._until(lambda: self._get("run", run=run, limit="1").get("settled"))

    def _until(self, ask: Callable[[], T | None]) -> T:
        retry = Retry(_UNTIL_COUNTED)
        while not (answer := ask()):
            if not retry.wait(0):
                raise DestinationError("the server has not counted what it was sent")
        return answer

    def _send(self, lines: list[bytes]) -> Rejected:
        def send() -> Rejected:
            try:
                return self._transport.send(lines)
            except TooLargeError:
                if len(lines) == 1:
                    raise
            first, second = (
                self._send(lines[: len(lines) // 2]),
                self._send(lines[len(lines) // 2 :]),
            )
            return Rejected(first.lines + second.lines, first.reason or second.reason)

        return self._patiently(send)

    def _get(self, question: str, **query: str) -> dict[str, Any]:
        def get() -> dict[str, Any]:
            try:
                given = {"project": self.project} | query
                return get_json(self._url, f"/api/v1/{question}", given, timeout=_TIMEOUT)
            except NotFoundError:
                return {}

        return self._patiently(get)

    def _patiently(self, call: Callable[[], T]) -> T:
        retry = Retry(_WHEN_BUSY)
        while True:
            try:
                return call()
            except WhyredError as error:
                if not (isinstance(error, UnavailableError) and retry.wait(retry_after(error))):
                    raise DestinationError(f"the whyred server: {error}") from None


class DestinationError(WhyredError):
    """It ends the import, where an error of GitHub's may cost only one run."""
