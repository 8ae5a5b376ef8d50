"""A live fleet on the single-process server, with drain actors that the test runs by hand."""

import time
from itertools import count

import msgspec
import pytest

from tests.support.app import answer_of
from tests.support.events import lines
from tests.support.fleet import FULL_DISK, TESTS, one_run
from tests.support.waiting import eventually
from whyred.actions.draining.configured import drain_actors
from whyred.settings.drains import Draining
from whyred.web.pipeline import PIPELINE

HOSTS = [f"h{number}" for number in range(8)]
BAD_CARD = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
_runs = count()


def runs_on(hosts, at, sick=(), project="p"):
    """A run on each host, a second apart. `sick` has hosts, or (host, card) for card 0 or 1."""
    events = []
    for place, host in enumerate(hosts):
        failures = {f"t{n}": FULL_DISK for n in range(TESTS) if host in sick}
        failures |= {f"t{n}": BAD_CARD for n in range(TESTS) if (host, str(n % 2)) in sick}
        run = f"run-{next(_runs)}"
        code = {"project": project, "branch": "main", "commit": run, "platform": "gpu"}
        events += one_run(run, failures, at + place, host, **code)
    return events


def falling_sick(sick, end, hosts=HOSTS, project="p"):
    """Six rounds of runs, a minute apart up to `end`. The last three have the faults."""
    rounds = (runs_on(hosts, end - 60 * (6 - n), sick if n >= 3 else (), project) for n in range(6))
    return [event for each in rounds for event in each]


class LiveFleet:
    def __init__(self, client):
        self.client, self.pipeline = client, client.app[PIPELINE]
        self.actors = []

    async def send(self, events):
        response = await self.client.post("/api/v1/events", data=b"\n".join(lines(events)))
        assert response.status == 202, await response.text()
        await eventually(self._is_counted)
        await answer_of(self.client, "summary", project=events[0]["project"])  # waits for the judge

    async def sicken(self, *sick, ago=60, **more):
        await self.send(falling_sick(sick, time.time() - ago, **more))

    async def post(self, action, **fields):
        body = {"project": "p", "author": "ada"} | fields
        response = await self.client.post(f"/api/v1/{action}", json=body)
        assert response.status < 300, await response.text()
        return await response.json()

    async def listed(self):
        return await answer_of(self.client, "drain")

    def start(self, *tables):
        """Return new actors, as a restart of the server makes them."""
        settings = msgspec.convert([{"project": "p"} | t for t in tables], tuple[Draining, ...])
        actors = drain_actors(settings, self.pipeline)
        self.actors += actors
        return actors

    def stages(self):
        return {each.node + each.card: each.stage for each in self.pipeline.control.drains()}

    async def _is_counted(self):
        return not self.pipeline._backlog


async def act(actor):
    """Take a plan's steps, and return their summaries. The next plan must have none."""
    steps = (await actor.plan()).steps
    for step in steps:
        await step.run()
    assert (await actor.plan()).steps == []
    return [step.summary for step in steps]


async def held_back(actor):
    return (await actor.plan()).held_back


@pytest.fixture
async def fleet(gateway):
    live = LiveFleet(await gateway())
    yield live
    for actor in live.actors:
        await actor.close()
