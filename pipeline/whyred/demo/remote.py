"""A running server that the demo streams into."""

import asyncio
import time
from collections.abc import Callable

from whyred.demo.kestrel import PROJECT
from whyred.events.errors import UnavailableError, WhyredError
from whyred.runner.delivery.http import get_json
from whyred.runner.delivery.transports import BusyError, HttpTransport

_TIMEOUT_SECONDS = 30
# Long enough for a server that is starting, or restarting, beside the demo.
_RETRY_SECONDS = 120


class Remote:
    def __init__(self, url: str, say: Callable[[str], None]) -> None:
        self._url, self._say = url, say
        self._transport = HttpTransport(url, None, _TIMEOUT_SECONDS)

    def has_project(self) -> bool:
        try:
            return bool(get_json(self._url, "/api/v1/summary", {"project": PROJECT})["results"])
        except WhyredError:
            # Unknown to it, or not ours to ask. Any worse trouble shows on sending.
            return False

    async def publish(self, lines: list[bytes]) -> None:
        deadline = time.monotonic() + _RETRY_SECONDS
        complained = False
        while True:
            try:
                rejected = await asyncio.to_thread(self._transport.send, lines)
                break
            except UnavailableError as error:
                if time.monotonic() > deadline:
                    raise WhyredError(f"gave up on {self._url}: {error}") from None
                if not complained:
                    self._say(f"Waiting for {self._url}: {error}")
                complained = True
                asked = error.seconds if isinstance(error, BusyError) else 0
                await asyncio.sleep(min(max(asked, 1), _TIMEOUT_SECONDS))
        if rejected.lines:
            raise WhyredError(f"{self._url} rejected {rejected.lines} events: {rejected.reason}")
