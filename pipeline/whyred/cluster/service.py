"""The worker process: its HTTP side, and running until it is stopped or fails."""

import asyncio
import logging
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial

import msgspec
from aiohttp import web
from yarl import URL

from whyred.cluster.control_topic import ControlTopic
from whyred.cluster.frontend import CONTROL_HEADER, NAMES_PATH, QUESTION_PATH
from whyred.cluster.log import Brokers
from whyred.cluster.partition import WorkerContext
from whyred.cluster.placement import LayoutTopic
from whyred.cluster.watchdog import Watchdog
from whyred.cluster.worker import Worker
from whyred.events.errors import BadQuestionError, NotFoundError, UnavailableError
from whyred.kafka.connection import parse_servers
from whyred.kafka.patches import forbid_automatic_topics, skip_damaged_batches
from whyred.kafka.topics import Topics, ensure_topics
from whyred.metrics.instruments import Instruments
from whyred.queries.names import Names, held_names
from whyred.settings import Settings
from whyred.stages.project import Project
from whyred.web.access import access_middleware, require_read
from whyred.web.garbage import tune_garbage_collector
from whyred.web.refusals import refusal_middleware
from whyred.web.replies import JSON_TYPE, json_reply
from whyred.web.scrape import metrics_handler
from whyred.web.serving import Address, check_exposure, health_routes, listening, stop_signal

# Room for the longest names of one part of a request.
_NAMES_BYTES = 32 * 2**20
_EVERY_INTERFACE = {"0.0.0.0": socket.AF_INET, "::": socket.AF_INET6}
log = logging.getLogger(__name__)


async def run_worker(
    servers: str, settings: Settings, address: Address, advertise: str | None, insecure: bool
) -> None:
    """Run a worker until SIGTERM or Ctrl-C. Raises whatever makes the worker fail."""
    check_exposure(address, settings, insecure)
    stop = stop_signal()
    forbid_automatic_topics()
    found = await ensure_topics(servers, settings)
    control = ControlTopic(servers, settings)
    await control.open(found[Topics.of(settings.kafka).results].id)
    stall_seconds = settings.kafka.stall_seconds
    async with Brokers(servers, settings.kafka, retry_seconds=stall_seconds) as brokers:
        context = WorkerContext(
            settings=settings,
            topics=Topics.of(settings.kafka),
            brokers=brokers,
            layout=LayoutTopic(brokers),
            control=control,
            instruments=Instruments(role="worker"),
            watchdog=Watchdog(stall_seconds),
            restorer=ThreadPoolExecutor(1, "whyred-restore"),
        )

        @cache
        def note_damage(partition: int, offset: int) -> None:
            context.instruments.damaged()
            log.error("skipped damaged results", extra={"partition": partition, "offset": offset})

        skip_damaged_batches(context.topics.results, note_damage)
        context.watchdog.start()
        await context.layout.open(found)
        worker = Worker(context)
        async with listening(_web_app(worker, context, insecure), address) as url:
            context.url = advertise or reachable_url(url, servers)
            log.info("listening", extra={"url": url, "advertised": context.url})
            tune_garbage_collector()
            await _work(worker, context.layout, stop)
    log.info("stopped")


async def _work(worker: Worker, layout: LayoutTopic, stop: asyncio.Event) -> None:
    worker.start()
    worker.failure.add_done_callback(lambda _: stop.set())
    await stop.wait()
    await worker.stop()
    if worker.failure.done():
        # A topic that changed under us fails in many ways, and this names the cause.
        with suppress(UnavailableError):
            await layout.verify()
        raise worker.failure.result()


def _web_app(worker: Worker, context: WorkerContext, insecure: bool) -> web.Application:
    scheduler = worker.scheduler

    def project_of(request: web.Request) -> Project:
        name = request.query.get("project", "")
        require_read(request, name)
        try:
            return scheduler.find(name)[1]
        except NotFoundError:
            raise UnavailableError(f"it does not hold the project {name!r} now") from None

    async def question(request: web.Request) -> web.Response:
        offset = request.headers.get(CONTROL_HEADER, "")
        await context.control.reach(int(offset) if offset.isdecimal() else 0)
        name = project_of(request).name
        body = await scheduler.ask(name, request.match_info["name"], request.query)
        return web.Response(body=body, content_type=JSON_TYPE)

    async def names(request: web.Request) -> web.Response:
        project = project_of(request)
        try:
            asked = msgspec.json.decode(await request.read(), type=Names)
        except msgspec.DecodeError as error:
            raise BadQuestionError(f"the body is not a list of names: {error}") from None
        return json_reply(held_names(project, asked))

    guard = access_middleware(context.settings, insecure)
    app = web.Application(middlewares=[refusal_middleware, guard], client_max_size=_NAMES_BYTES)
    app.add_routes(health_routes(worker.unready))
    windows = partial(scheduler.window_metrics, context.settings.alerting)
    scrape = metrics_handler(context.instruments, worker.unready, windows=windows)
    app.router.add_get("/metrics", scrape)
    app.router.add_get(QUESTION_PATH + "{name}", question)
    app.router.add_post(NAMES_PATH, names)
    return app


def reachable_url(url: str, servers: str) -> str:
    """Return `url`, with a wildcard host replaced by the address from which Kafka is reached."""
    parsed = URL(url)
    if parsed.host not in _EVERY_INTERFACE:
        return url
    for server in parse_servers(servers):
        family = _EVERY_INTERFACE[parsed.host]
        with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect(Address.parse(server))  # it only looks the route up
            return str(parsed.with_host(probe.getsockname()[0]))
    return str(parsed.with_host(socket.getfqdn()))
