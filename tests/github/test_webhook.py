"""The webhook's route, and what a real server makes of its deliveries."""

import gzip
import json
import time
import tomllib
from urllib.parse import urlencode

import msgspec
import pytest
from click.testing import CliRunner

from tests.support.app import answer_of
from tests.support.cluster import Cluster
from tests.support.events import result, run_end
from tests.support.forges.github_actions import WEBHOOK, delivery, signed, webhook_examples
from tests.support.forges.stand_in import refused
from tests.support.server import Server
from tests.support.waiting import eventually, wait_for
from whyred.cli import main
from whyred.events.errors import WhyredError
from whyred.events.times import HOUR
from whyred.github.payloads import WorkflowJob, parsed, status_of
from whyred.settings import Settings

pytestmark = pytest.mark.slow
TOKEN = "a-token-for-the-api"
TOKENS = f'[[tokens]]\nscope = "SCOPE"\nprojects = ["*"]\nsecret = "{TOKEN}"\n'
LOST = "The self-hosted runner lost communication with the server."
LEAKED = "ghp_" + "a1" * 18


def settings(text):
    return msgspec.convert(tomllib.loads(text), Settings)


def unfinished(job, status="in_progress"):
    return job | {"status": status, "conclusion": None, "completed_at": None}


def deliver(server, *jobs):
    for body in map(delivery, jobs):
        assert server.request(WEBHOOK, body, signed(body)).status == 202


def stream(server, run, job, host, start, outcome="pass", ended=True, **code):
    shared = {
        "run": f"{run['id']}/{run['run_attempt']}/unit/{host}",
        "host": host,
        "time": start + 9,
    }
    fields = {"build": run["id"], "job_attempt": run["run_attempt"], "job": job, "platform": "gpu"}
    fields |= {"branch": run["head_branch"], "commit": run["head_sha"]} | code
    events = [result(**shared, **fields, outcome=outcome), run_end(**shared)]
    assert server.post(events[: 1 + ended]).status == 202
    return shared["run"]


def recorded(server, *jobs):
    def is_recorded(job):
        known = server.get("jobs", project="p", build=job["run_id"])["jobs"]
        own = [e["status"] for e in known if e["status"]["run"].endswith(f"-{job['id']}")]
        return own and own[0].get("recorded")

    wait_for(lambda: all(map(is_recorded, jobs)))


def run_of(server, job):
    return server.get(
        "run", project="p", run=f"{job['run_id']}/{job['run_attempt']}/job-{job['id']}"
    )


async def test_it_is_off_until_it_has_a_secret(gateway, hooked, monkeypatch):
    monkeypatch.setenv("HOOK_SECRET", "short")
    with pytest.raises(WhyredError, match="HOOK_SECRET must hold the webhook's secret"):
        await gateway(settings(hooked))
    client = await gateway()
    response = await client.post(WEBHOOK, data=b"{}", headers=signed(b"{}", secret=""))
    assert response.status == 404


async def test_only_a_signed_delivery_of_a_known_repository_counts(gateway, github, hooked):
    client = await gateway(settings(hooked + TOKENS.replace("SCOPE", "read")))
    job = github.add_job(github.add_run(time.time()), "unit", "h", time.time() - 99)
    body, ping = delivery(job), json.dumps(webhook_examples("ping")[0]).encode()
    other, packed, partial = (
        delivery(job, "acme/other"),
        gzip.compress(body),
        delivery({"status": ""}),
    )
    for data, headers, status, words in [
        (body, {"Authorization": f"Bearer {TOKEN}"}, 403, "is missing"),
        (body, signed(body, secret="another"), 403, "fits no"),
        (body + b" ", signed(body), 403, "fits no"),
        (packed, signed(body), 403, "fits no"),
        (b"{", {"X-Hub-Signature-256": "é"}, 403, "fits no"),
        (b" " * 2**21, signed(body), 413, "may have 1 MB"),
        (ping, signed(ping, "ping"), 200, "Only workflow_job"),
        (other, signed(other), 200, "No project"),
        (b"{", signed(b"{"), 400, "neither JSON nor a form"),
        (partial, signed(partial), 400, "$.workflow_job"),
    ]:
        response = await client.post(WEBHOOK, data=data, headers=headers)
        assert (response.status, words in await response.text()) == (status, True), words
    assert (await client.get("/api/v1/jobs?project=p")).status == 401
    client.session.headers["Authorization"] = f"Bearer {TOKEN}"
    assert (await answer_of(client, "projects"))["projects"] == []

    form = urlencode({"payload": delivery(job, "Acme/Ops")}).encode()
    headers = signed(form) | {"Content-Type": "application/x-www-form-urlencoded"}
    assert (await client.post(WEBHOOK, data=form, headers=headers)).status == 202
    [known] = (await eventually(lambda: answer_of(client, "jobs", build=job["run_id"])))["jobs"]
    assert (known["status"]["name"], known["status"]["status"]) == ("unit", "passed")


async def test_githubs_own_examples_are_taken(gateway, hooked):
    client, seen = await gateway(settings(hooked)), []
    for example in webhook_examples("workflow_job"):
        body = json.dumps(example | {"repository": {"full_name": "acme/ops"}}).encode()
        assert (await client.post(WEBHOOK, data=body, headers=signed(body))).status == 202
        job = status_of(parsed(example["workflow_job"], WorkflowJob, ""), "p")
        seen.append((job.status, job.host, job.runner_failed))
    assert seen == [
        ("running", "my runner", False),
        ("failed", "GitHub Actions 5", False),
        ("passed", "GitHub Actions 5", False),
        ("running", "GitHub Actions 5", False),
        ("running", "GitHub Actions 6", False),
        *[("queued", "", False)] * 3,
    ]


async def test_a_forks_token_may_not_speak_for_the_ci_system(gateway):
    client = await gateway(settings(TOKENS.replace("SCOPE", "write-changes")))
    job = {"type": "job", "project": "p", "run": "1", "build": "1", "name": "a", "status": "passed"}
    headers = {"Authorization": f"Bearer {TOKEN}"}
    response = await client.post("/api/v1/events", json=job | {"time": 1}, headers=headers)
    assert response.status == 403


def test_each_way_that_a_job_ends(github, hooked, tmp_path):
    start, name = time.time() - HOUR, "Unit tests (a)"

    def build(runner, conclusion, name=name, code=None, **more):
        run = github.add_run(start, **code or {})
        return run, github.add_job(run, name, runner, start, conclusion, **more)

    green_run, green = build("gpu-7-1", "success")
    red_run, red = build("gpu-7-1", "failure", log=["AssertionError: 1 != 2"])
    cut_run, cut = build("gpu-7-1", "failure", step=None)
    stopped_run, stopped = build("gpu-7-1", "cancelled")
    _, died = build(
        "gpu-7-2", "failure", code={"branch": "topic", "pull": 7}, log=[f"OSError: {LEAKED}"]
    )
    _, fork = build("gpu-8", "failure", code={"source": "eve/ops", "pull": 8}, log=["E: no"])
    _, by_hand = build("gpu-8", "failure", code={"event": "workflow_dispatch"}, log=["E: no"])
    _, lint = build("gpu-8", "failure", name="lint", log=["error: unused"])
    _, lint_passed = build("gpu-8", "success", name="lint")
    _, lint_lost = build("gpu-8", "failure", name="lint", step=None)
    _, skipped = build(None, "skipped")
    github.annotations[cut["id"]] = [("warning", "Node.js 16 is deprecated"), ("failure", LOST)]
    with Server(tmp_path, settings=hooked) as server:
        stream(server, green_run, "unit (a)", "gpu-7", start)
        red_name = stream(server, red_run, "unit (a)", "gpu-7", start, "fail")
        cut_name = stream(server, cut_run, "unit (a)", "gpu-7", start, ended=False)
        stopped_name = stream(server, stopped_run, "unit (a)", "gpu-7", start, ended=False)
        deliver(server, *github.jobs, *map(unfinished, github.jobs))
        recorded(server, red, cut, stopped, died, fork, by_hand, lint_lost, lint_passed)

        [failure] = run_of(server, died)["failures"]
        assert (failure["test"], failure["host"], failure["error"]) == (
            "(job)",
            "gpu-7",
            "OSError: ***",
        )
        [part] = run_of(server, died)["parts"]
        assert (part["job"], part["platform"], part["url"]) == ("unit (a)", "gpu", died["html_url"])
        assert (part["change"], part["target"], part["commit"]) == ("7", "main", died["head_sha"])
        assert server.get("change", project="p", change="7")["gate"]["decision"] != "pass"

        assert [f["test"] for f in server.get("run", project="p", run=red_name)["failures"]] == [
            "t"
        ]
        lost = server.get("run", project="p", run=cut_name)
        assert (lost["settled"], lost["gate"]["waiting"]) == (True, False)
        assert [failure["error"] for failure in lost["failures"]] == [LOST]
        cancelled = server.get("run", project="p", run=stopped_name)
        assert (cancelled["failures"], cancelled["gate"]["reason"]) == (
            [],
            "It was stopped before it finished.",
        )
        forked = run_of(server, fork)
        assert (forked["run"].startswith("untrusted:"), forked["parts"][0]["change"]) == (True, "8")
        assert run_of(server, by_hand)["parts"][0]["branch"].startswith("workflow_dispatch/")
        assert run_of(server, lint_passed)["outcomes"] == {"pass": 1}
        assert "runner is lost" in run_of(server, lint_lost)["failures"][0]["error"]

        runs = server.get("runs", project="p")["runs"]
        assert (len(runs), sum(run["results"] for run in runs)) == (9, 10)
        assert not [
            r for r in runs for job in (green, lint, skipped) if f"-{job['id']}" in r["run"]
        ]
        deliver(server, *github.jobs[::-1])
        assert server.get("jobs", project="p")["jobs"] == []
        assert server.get("runs", project="p")["runs"] == runs


def test_a_job_outlasts_an_api_that_is_down_and_a_kill(github, hooked, tmp_path):
    now = time.time()
    job = github.add_job(
        github.add_run(now), "unit", "h", now - 200, "failure", "Set up job", ["OSError: full"]
    )
    old = github.add_job(github.add_run(now), "old", "h", now - 3 * HOUR, "failure", "Set up job")
    github.fail(lambda: refused(503, "down"), times=1000)
    with Server(tmp_path, settings=hooked) as server:
        deliver(server, job, old)
        recorded(server, old)
        assert "503" in wait_for(lambda: server.get("actions", project="p")["actors"][0]["error"])
        given_up = run_of(server, old)
        assert given_up["run"].startswith("untrusted:")
        assert given_up["failures"][0]["error"] == "The step 'Set up job' failed."
        server.kill()
    github._faults.clear()
    with Server(tmp_path, settings=hooked) as server:
        recorded(server, job)
        run = run_of(server, job)
        assert (run["parts"][0]["branch"], run["failures"][0]["error"]) == ("main", "OSError: full")


def test_an_end_that_was_never_delivered_is_asked_for(github, hooked, tmp_path):
    start = time.time() - HOUR
    run = github.add_run(start, "topic", pull=7)
    legs = [github.add_job(run, f"unit ({leg})", leg, start) for leg in "ab"]
    legs[1]["conclusion"] = "cancelled"
    with Server(tmp_path, settings=hooked) as server:
        stream(server, run, "unit (a)", "a", start, change="7")
        deliver(server, legs[0], unfinished(legs[1], "queued"))
        recorded(server, legs[1])
        gate = server.get("change", project="p", change="7")["gate"]
        assert gate == {
            "decision": "rerun",
            "reason": "The job unit (b) was cancelled.",
            "waiting": False,
        }


def test_a_leg_that_asks_the_gate_does_not_wait_for_itself(github, hooked, tmp_path):
    start = time.time() - 60
    run = github.add_run(start, "topic", pull=7)
    with Server(tmp_path, settings=hooked) as server:
        name = stream(server, run, "unit", "a", start, change="7")
        deliver(server, unfinished(github.add_job(run, "unit", "a", start)))
        wait_for(lambda: server.get("change", project="p", change="7")["missing"] == ["unit"])
        arguments = ["why", "--gate", "--change", "7", "--project", "p", "--to", server.url]
        assert CliRunner().invoke(main, arguments, env={"WHYRED_RUN": name}).exit_code == 0


@pytest.mark.long
def test_two_servers_on_kafka_count_a_job_once(
    github, hooked, kafka_servers, kafka_prefix, tmp_path
):
    start = time.time() - HOUR
    run = github.add_run(start)
    job = github.add_job(run, "unit", "h", start, "failure", "Set up job", ["OSError: full"])
    with Cluster(tmp_path, kafka_servers, kafka_prefix, hooked) as cluster:
        cluster.worker()
        settings = cluster.settings_file.read_text()
        second = Server(tmp_path / "second", "--kafka", kafka_servers, settings=settings)
        servers = cluster.serve(), cluster.enter_context(second)
        for server in servers:
            deliver(server, job, unfinished(job))
        recorded(second, job)
        wait_for(lambda: second.get("runs", project="p")["runs"] and run_of(second, job)["settled"])
        assert [[f["error"] for f in run_of(each, job)["failures"]] for each in servers] == [
            ["OSError: full"]
        ] * 2
