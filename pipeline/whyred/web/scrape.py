"""`GET /metrics`."""

import time
from collections.abc import Awaitable, Callable, Sequence

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from whyred.actions.loop import ActorState
from whyred.metrics.actions import expose_actors
from whyred.metrics.findings import FindingMetrics
from whyred.metrics.instruments import Instruments

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


def metrics_handler(
    instruments: Instruments,
    unready: Callable[[], str | None],
    *,
    findings: FindingMetrics | None = None,
    windows: Callable[[], Awaitable[bytes]] | None = None,
    actors: Sequence[ActorState] = (),
) -> Handler:
    """`windows` returns the window metrics of the projects that this process holds."""

    async def scrape(request: web.Request) -> web.Response:
        body = instruments.expose(ready=unready() is None)
        if actors:
            body += expose_actors(actors)
        if findings:
            body += findings.expose(f"{request.scheme}://{request.host}", time.time())
        if windows:
            body += await windows()
        response = web.Response(body=body, headers={hdrs.CONTENT_TYPE: _TEXT_FORMAT})
        response.enable_compression()
        return response

    return scrape
