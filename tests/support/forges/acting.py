"""Running a forge's actors round by round, on a clock that the test moves."""

import time

import msgspec
import pytest

from tests.support.events import lines
from whyred.actions.forges.connect import connect
from whyred.queries import answer
from whyred.settings import Settings
from whyred.web.pipeline import PIPELINE

SERVER = "https://whyred.example.com"
on_every_forge = pytest.mark.parametrize("site", ["github", "gitea", "gitlab"], indirect=True)


class Clock:
    ahead = 0.0

    def __call__(self):
        return time.time() + self.ahead


class Rounds:
    """An actor of the class `kind`, as a server that has just started has it."""

    def __init__(self, kind, site, verdicts, clock, server=SERVER, **forge):
        forge = {"project": "p", "token_env": "FORGE_TOKEN", "settle": "10s"} | forge
        forge |= {"kind": site.kind, "url": site.url, "repository": site.repository}
        # With so long an interval, a jump of the clock is not taken for a time as a standby.
        given = {"alerting": {"url": server}, "actions": {"interval": "1d", "forges": [forge]}}
        settings = msgspec.convert(given, Settings)
        self.actor = kind(connect(settings.actions.forges[0]), settings, verdicts, clock)
        self._clock = clock

    async def once(self):
        """Returns the summaries of the steps taken."""
        self.plan = await self.actor.plan()
        for step in self.plan.steps:
            await step.run()
        self._clock.ahead += 10
        return [step.summary for step in self.plan.steps]

    async def settle(self, after=0):
        """Go on until three rounds have had no step. Returns the summaries of those taken."""
        self._clock.ahead += after
        taken, quiet = [], 0
        while quiet < 3:
            steps = await self.once()
            taken, quiet = taken + steps, 0 if steps else quiet + 1
            assert len(taken) < 500, f"it does not come to rest: {taken[-5:]}"
        return taken


class Judged:
    """A server's pipeline that notes its questions, and can be said to be `behind`."""

    def __init__(self, client):
        self.client, self._pipeline = client, client.app[PIPELINE]
        self.asked, self.behind = [], 0.0

    def __getattr__(self, name):
        return getattr(self._pipeline, name)

    async def ask(self, project, question, parameters):
        self.asked.append(question)
        body = await self._pipeline.ask(project, question, parameters)
        if not self.behind:
            return body
        known = self._pipeline.engine.judge_stage.projects[project]
        return msgspec.json.encode(answer(known, question, parameters, self.behind))

    async def send(self, events, token=None):
        """Returns once the judge has them."""
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        body = b"\n".join(lines(events))
        response = await self.client.post("/api/v1/events", data=body, headers=headers)
        assert (await response.json())["accepted"] == len(events)
        while self._pipeline._backlog:
            await self.client.get("/healthz")


async def overrule(client, route, **keys):
    body = {"project": "p", "author": "alice", "reason": "@outsider knows why"} | keys
    response = await client.post(f"/api/v1/{route}", json=body)
    assert response.status < 300, await response.text()


def writes(site):
    return [call for call in site.calls if call.method != "GET"]
