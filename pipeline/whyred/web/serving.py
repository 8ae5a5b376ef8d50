"""Listening, health checks and stopping: what `serve` and `worker` share."""

import asyncio
import ipaddress
import os
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import NamedTuple

from aiohttp import web

from whyred.events.errors import WhyredError
from whyred.settings import Settings

_DRAIN_SECONDS = 15


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Read `HOST:PORT`, `[::1]:PORT`, or a port alone, on loopback. Raises ValueError."""
        host, _, port = text.rpartition(":")
        if not (port.isascii() and port.isdigit() and int(port) < 2**16):
            raise ValueError(f"{text!r} is not HOST:PORT")
        return cls(host.strip("[]") or "127.0.0.1", int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def check_exposure(address: Address, settings: Settings, insecure: bool) -> None:
    """Raise WhyredError if the server would be open to other machines without a token."""
    if not (is_loopback(address.host) or settings.tokens or insecure):
        raise WhyredError(
            f"{address} is not loopback, and no tokens are set: "
            "add [[tokens]] to the settings file, or pass --insecure to let anyone in"
        )


def health_routes(unready: Callable[[], str | None]) -> list[web.RouteDef]:
    """`unready` gives the reason why the process cannot serve, or None."""

    async def alive(_request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(_request: web.Request) -> web.Response:
        reason = unready()
        return web.Response(status=503 if reason else 200, text=f"{reason or 'ok'}\n")

    return [web.get("/healthz", alive), web.get("/readyz", ready)]


@asynccontextmanager
async def listening(app: web.Application, address: Address) -> AsyncIterator[str]:
    """Serve the app and yield its URL. Port 0 takes a free one. On exit, requests may finish."""
    runner = web.AppRunner(
        app, access_log=None, shutdown_timeout=_DRAIN_SECONDS, max_line_size=2**17
    )
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, address.host, address.port, backlog=1024).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise WhyredError(
                f"cannot listen on {address}: {cause}; choose another address with --listen"
            ) from None
        yield f"http://{Address(address.host, runner.addresses[0][1])}"
    finally:
        await runner.cleanup()


def stop_signal() -> asyncio.Event:
    """Return an event that SIGTERM or Ctrl-C sets."""
    stop = asyncio.Event()
    loop = asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        try:
            loop.add_signal_handler(number, stop.set)
        except NotImplementedError:  # Windows
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    return stop
