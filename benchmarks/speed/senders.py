"""Load over HTTP: a backlog, many small senders, and a steady rate whose delay is watched."""

import asyncio
import gzip
import random
import re
import time
from collections.abc import Awaitable, Callable, Iterator
from itertools import islice

import aiohttp
import orjson

from benchmarks.speed.workload import Keyed
from whyred.runner.delivery.uploader import BATCH_LINES

_HEADERS = {"Content-Type": "application/x-ndjson", "Content-Encoding": "gzip"}
_CONNECTIONS = 4
_BATCHES_A_SECOND = 20
_API_POLL_SECONDS = 0.1
_SCRAPE_SECONDS = 0.25
_PROBES_IN_METRICS = re.compile(r'^whyred_results_total\{.*outcome="xpass".*\} (\S+)', re.MULTILINE)


def body_of(events: list[Keyed]) -> bytes:
    """As the runner sends it."""
    return gzip.compress(b"\n".join(line for _, line in events), 1)


def full_bodies(events: list[Keyed]) -> list[bytes]:
    return [body_of(events[at : at + BATCH_LINES]) for at in range(0, len(events), BATCH_LINES)]


async def post(session: aiohttp.ClientSession, url: str, body: bytes) -> None:
    while True:
        async with session.post(f"{url}/api/v1/events", data=body, headers=_HEADERS) as response:
            await response.read()
            if response.status != 429:
                response.raise_for_status()
                return
        await asyncio.sleep(0.2)


async def post_all(url: str, bodies: list[bytes]) -> None:
    """As fast as the server takes them."""
    waiting = iter(bodies)

    async def keep_posting(session: aiohttp.ClientSession) -> None:
        for body in waiting:
            await post(session, url, body)

    async with aiohttp.ClientSession() as session:
        await asyncio.gather(*(keep_posting(session) for _ in range(_CONNECTIONS)))


def small_batches(events: Iterator[Keyed], requests: int) -> list[list[Keyed]]:
    chance = random.Random(1)
    return [list(islice(events, chance.randint(1, 10))) for _ in range(requests)]


async def trickle(url: str, bodies: list[bytes], runners: int) -> None:
    """Each runner sends one body a second, on a connection of its own."""
    started = time.monotonic()

    async def run(runner: int) -> None:
        async with aiohttp.ClientSession() as session:
            for second, body in enumerate(bodies[runner::runners]):
                await _sleep_until(started + second + runner / runners)
                await post(session, url, body)

    await asyncio.gather(*map(run, range(runners)))


class Delays:
    """Sends events at a steady rate, with a probe in each batch: the stream's only `xpass`.

    A probe's delay runs from its 202 to the end of the first poll that shows it.
    """

    def __init__(self, url: str, metrics_url: str, events: list[Keyed], rate: float) -> None:
        self._url, self._metrics_url = url, metrics_url
        size = max(1, int(rate / _BATCHES_A_SECOND))
        batches = [events[at : at + size] for at in range(0, len(events), size)]
        model = next(orjson.loads(line) for _, line in events if b'"outcome"' in line)
        self._project = model["project"]
        self._bodies = [
            body_of([*batch, (b"", orjson.dumps(model | {"outcome": "xpass", "repeat": number}))])
            for number, batch in enumerate(batches, 1)
        ]
        self._accepted: list[float] = []
        self.behind = 0.0  # seconds by which sending overran, if the server could not keep up

    async def measure(self) -> tuple[list[float], list[float]]:
        """The delay of each probe in the API, and in /metrics."""
        async with aiohttp.ClientSession() as self._session:
            _, in_api, in_metrics = await asyncio.gather(
                self._send(),
                self._watch(self._probes_in_api, _API_POLL_SECONDS),
                self._watch(self._probes_in_metrics, _SCRAPE_SECONDS),
            )
        return self._since_accepted(in_api), self._since_accepted(in_metrics)

    async def _send(self) -> None:
        """Batches overlap, as those of different runners do."""
        started = time.monotonic()

        async def send(number: int, body: bytes) -> None:
            await _sleep_until(started + number / _BATCHES_A_SECOND)
            await post(self._session, self._url, body)
            self._accepted.append(time.monotonic())

        await asyncio.gather(*(send(*each) for each in enumerate(self._bodies)))
        self.behind = time.monotonic() - started - len(self._bodies) / _BATCHES_A_SECOND

    async def _watch(self, probes: Callable[[], Awaitable[int]], pause: float) -> list[float]:
        seen: list[float] = []
        while len(seen) < len(self._bodies):
            await asyncio.sleep(pause)
            new = await probes() - len(seen)
            seen += [time.monotonic()] * new
        return seen

    async def _probes_in_api(self) -> int:
        url = f"{self._url}/api/v1/summary"
        async with self._session.get(url, params={"project": self._project}) as response:
            return int((await response.json()).get("outcomes", {}).get("xpass", 0))

    async def _probes_in_metrics(self) -> int:
        async with self._session.get(f"{self._metrics_url}/metrics") as response:
            return int(sum(map(float, _PROBES_IN_METRICS.findall(await response.text()))))

    def _since_accepted(self, seen: list[float]) -> list[float]:
        return [max(0.0, at - accepted) for at, accepted in zip(seen, self._accepted, strict=True)]


async def _sleep_until(moment: float) -> None:
    await asyncio.sleep(moment - time.monotonic())
