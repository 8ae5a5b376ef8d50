"""A running server that the demo streams into."""

import asyncio
from collections.abc import Callable

from whyred.demo.kestrel import PROJECT
from whyred.events.errors import UnavailableError, WhyredError
from whyred.retry import Retry, RetryPolicy
from whyred.runner.delivery.http import HttpTransport, get_json
from whyred.runner.delivery.transport import retry_after

_TIMEOUT_SECONDS = 30
# Long enough for a server that is starting, or restarting, beside the demo.
_RETRY = RetryPolicy.steady(1, seconds=120)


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
        retry = Retry(_RETRY)
        complained = False
        while True:
            try:
                rejected = await asyncio.to_thread(self._transport.send, lines)
                break
            except UnavailableError as error:
                if not complained:
                    self._say(f"Waiting for {self._url}: {error}")
                complained = True
                if not await retry.wait_async(retry_after(error)):
                    raise WhyredError(f"gave up on {self._url}: {error}") from None
        if rejected.lines:
            raise WhyredError(f"{self._url} rejected {rejected.lines} events: {rejected.reason}")
