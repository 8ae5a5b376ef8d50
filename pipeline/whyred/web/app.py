"""The server behind `whyred serve`: gateway, API, pages and metrics in front of a pipeline."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from aiohttp import web

from whyred.metrics.findings import FindingMetrics
from whyred.settings import Settings
from whyred.web import (
    api,
    gateway,
    github_webhook,
    openapi,
    overrule_routes,
    pages,
    runbook,
    traces,
    uploads,
)
from whyred.web.access import access_middleware
from whyred.web.acting import ACTION_LOOP, add_actors
from whyred.web.bodies import Bodies
from whyred.web.pages import forms
from whyred.web.pages.refused import refused_page_middleware
from whyred.web.pipeline import PIPELINE, SETTINGS, Pipeline
from whyred.web.quota import Quota
from whyred.web.refusals import refusal_middleware
from whyred.web.scrape import metrics_handler
from whyred.web.serving import Address, check_exposure, health_routes, listening, stop_signal

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self' data:; "
        "style-src 'self' 'unsafe-inline'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}
log = logging.getLogger(__name__)


def make_app(pipeline: Pipeline, settings: Settings, insecure: bool = False) -> web.Application:
    app = web.Application(
        middlewares=[
            refused_page_middleware,
            refusal_middleware,
            access_middleware(settings, insecure),
        ],
        # `Bodies` decompresses, so that it can limit the size.
        handler_args={"auto_decompress": False},
    )
    app[PIPELINE], app[SETTINGS] = pipeline, settings
    app[gateway.BODIES] = Bodies(settings.limits)
    app[gateway.QUOTA] = Quota(settings, pipeline)
    app[traces.NO_TEST_WARNING] = traces.NoTestWarning()
    add_actors(app)
    app.add_routes(health_routes(pipeline.unready))
    for module in (gateway, uploads, traces, api, overrule_routes, openapi, pages, forms):
        app.add_routes(module.routes)
    app.add_routes(github_webhook.routes)
    app.add_routes(runbook.routes)
    scrape = metrics_handler(
        pipeline.instruments,
        pipeline.unready,
        findings=FindingMetrics(
            pipeline.findings, settings.alerting, pipeline.control, settings.actions.forges
        ),
        windows=pipeline.window_metrics,
        actors=app[ACTION_LOOP].states,
    )
    app.router.add_get("/metrics", scrape)
    app.on_response_prepare.append(_finish_response)
    return app


async def _finish_response(request: web.Request, response: web.StreamResponse) -> None:
    if request.path != "/readyz":
        request.app[PIPELINE].instruments.responded(response.status)
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)


@asynccontextmanager
async def running(
    pipeline: Pipeline, settings: Settings, address: Address, insecure: bool = False
) -> AsyncIterator[str]:
    """Start the pipeline, listen, and yield the URL. On exit, finish and checkpoint."""
    check_exposure(address, settings, insecure)
    app = make_app(pipeline, settings, insecure)
    await pipeline.start()
    try:
        async with listening(app, address) as url:
            yield url
    finally:
        await pipeline.stop()


async def serve(
    pipeline: Pipeline,
    settings: Settings,
    address: Address,
    insecure: bool = False,
    alongside: Callable[[str], Awaitable[None]] | None = None,
) -> None:
    """Run until SIGTERM or Ctrl-C. `alongside` is called with the URL, and runs meanwhile."""
    async with running(pipeline, settings, address, insecure) as url:
        log.info("listening", extra={"url": url})
        stop = stop_signal()

        async def raise_failure() -> None:
            raise await pipeline.failure()

        async def run_alongside() -> None:
            if alongside:
                await alongside(url)
            await stop.wait()

        tasks = [
            asyncio.create_task(each) for each in (stop.wait(), raise_failure(), run_alongside())
        ]
        done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in pending:
            task.cancel()
        await asyncio.gather(*pending, return_exceptions=True)
        for task in done:
            task.result()
    log.info("stopped")
