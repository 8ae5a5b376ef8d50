"""The example commands, against stand-ins for Slurm's and GitHub's programs and for Jenkins."""

import json
import os
import sys

import pytest
from aiohttp import BasicAuth, web

from tests.support.draining import act
from tests.support.programs import require
from tests.support.shared import ROOT

pytestmark = pytest.mark.slow
EXAMPLES = ROOT / "examples" / "draining"

# Each is the body of a program that has `state`, and its arguments in `words`.
SINFO = """
assert words[:3] + words[4:] == ["--noheader", "--all", "--Node", "--format=%N|%E"]
for node in {words[3].removeprefix("--nodes=")} & set(state):
    print(f"{node}|{state[node] or 'none'}\\n" * 2, end="")
"""
SCONTROL = """
keys = dict(word.split("=", 1) for word in words[1:])
assert words[0] == "update" and keys["State"] in ("DRAIN", "UNDRAIN")
state[keys["NodeName"]] = keys["Reason"] if keys["State"] == "DRAIN" else ""
"""
GH = """
assert os.environ["GH_TOKEN"] == "s3cret-token"
_, _, method, path, *field = (word for word in words if word not in ("--silent", "-f"))
path = path.removeprefix("orgs/acme/actions/runners").split("/")[1:]
if method == "GET":
    runners = [
        {"id": place, "name": name, "labels": [{"name": each} for each in labels]}
        for place, (name, labels) in enumerate(state.items())
        if field == [f"name={name}"]
    ]
    print(json.dumps({"total_count": len(runners), "runners": runners}))
elif labels := list(state.values())[int(path[0])]:
    if method == "POST":
        labels[:] = sorted({*labels, field[0].removeprefix("labels[]=")})
    else:
        labels.remove(path[2])
"""


class StandIn:
    """`state` has what the other system knows of each machine."""

    def __init__(self, folder, monkeypatch):
        self._folder, self._file, self.setenv = folder, folder / "state.json", monkeypatch.setenv
        self.setenv("PATH", f"{folder}:{require('jq').parent}:{os.environ['PATH']}")

    @property
    def state(self):
        return json.loads(self._file.read_text())

    @state.setter
    def state(self, state):
        self._file.write_text(json.dumps(state))

    def program(self, name, body):
        (self._folder / name).write_text(
            f"#!{sys.executable} -IS\nimport json, os, sys\nwords = sys.argv[1:]\n"
            f"state = json.load(open({str(self._file)!r}))\n{body}\n"
            f"with open({str(self._file)!r}, 'w') as file: json.dump(state, file)\n"
        )
        (self._folder / name).chmod(0o755)


async def slurm(system, _):
    system.program("sinfo", SINFO)
    system.program("scontrol", SCONTROL)
    return [], [], ("", "new memory")


async def github(system, _):
    system.program("gh", GH)
    system.setenv("GH_TOKEN", "s3cret-token")
    return ["acme", "healthy"], ["GH_TOKEN"], (["healthy", "linux"], ["linux"])


async def jenkins(system, aiohttp_server):
    async def agents(request):
        assert BasicAuth.decode(request.headers["Authorization"]).password == "s3cret-token"
        computers = [
            {"displayName": name, "temporarilyOffline": bool(why), "offlineCauseReason": why}
            for name, why in system.state.items()
        ]
        return web.json_response({"computer": computers})

    async def toggle(request):
        name, form = request.match_info["name"], await request.post()
        system.state |= {name: "" if system.state[name] else form["offlineMessage"]}
        raise web.HTTPFound(".")

    require("curl")
    app = web.Application()
    app.router.add_get("/computer/api/json", agents)
    app.router.add_post("/computer/{name}/toggleOffline", toggle)
    system.setenv("JENKINS_URL", str((await aiohttp_server(app)).make_url("/")))
    system.setenv("JENKINS_AUTH", "ada:s3cret-token")
    return [], ["JENKINS_URL", "JENKINS_AUTH"], ("", "new memory")


@pytest.mark.parametrize("example", [slurm, jenkins, github])
async def test_an_example_can_be_repeated_and_releases_only_its_own(
    example, fleet, aiohttp_server, monkeypatch, tmp_path
):
    system = StandIn(tmp_path, monkeypatch)
    words, variables, (in_service, theirs) = await example(system, aiohttp_server)
    script = str(EXAMPLES / f"{example.__name__}.sh")
    commands = {action: [script, action, *words] for action in ("drain", "release")}
    (actor,) = fleet.start({"way": "command", "pass_env": variables} | commands)
    await fleet.sicken("h3")
    (drain,) = (await actor.plan()).steps

    for state in ({"h3": theirs}, {"h33": in_service}):
        system.state = state
        await drain.run()
        assert (system.state, fleet.stages()) == (state, {"h3": "left"})

    system.state = {"h2": in_service, "h3": in_service}
    for _ in range(2):
        await drain.run()
        assert (system.state["h2"], fleet.stages()) == (in_service, {"h3": "drained"})
        assert "whyred" in str(system.state["h3"]) and "healthy" not in system.state["h3"]
    assert await act(actor) == []

    await fleet.post("reset", host="h3")
    (release,) = (await actor.plan()).steps
    for _ in range(2):
        await release.run()
        assert system.state == {"h2": in_service, "h3": in_service}
    system.state = {"h3": theirs}
    await release.run()
    assert system.state == {"h3": theirs}
