"""`whyred import github`, from the stand-in into a real server."""

import os
import pty
import signal
import subprocess
import time
from contextlib import suppress

import pytest

from tests.support.events import result, run_end
from tests.support.forges.github_actions import WEBHOOK, delivery, signed
from tests.support.forges.stand_in import refused
from tests.support.server import Server
from tests.support.waiting import wait_for
from tools.stack import WHYRED
from whyred.actions.forges.api import ForgeApi
from whyred.events.errors import StoredFormatError
from whyred.events.times import DAY, HOUR, format_time
from whyred.github.api import WorkflowApi
from whyred.github.progress import ImportProgress

pytestmark = pytest.mark.slow
TESTS = [f"test_{number}" for number in range(10)]
FULL = "OSError: [Errno 28] No space left on device"


def junit(failing=(), at=None, tests=TESTS):
    failure = '<failure message="AssertionError: wrong shape"/>'
    cases = (
        f'<testcase classname="ops" name="{t}">{failure * (t in failing)}</testcase>' for t in tests
    )
    stamp = f' timestamp="{format_time(int(at))}"' if at else ""
    return f'<testsuite name="ops" hostname="in-a-container"{stamp}>{"".join(cases)}</testsuite>'


def command(github, server, *more):
    where = ["--to", server.url] if server else []
    own = ["acme/ops", "--since", "30d", "--project", "p", "--api-url", github.api_url]
    return [*WHYRED, "import", "github", *own, *where, *more]


def imported(github, server, *more, status=0):
    done = subprocess.run(
        command(github, server, *more), capture_output=True, text=True, check=False
    )
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def runs_of(server):
    return {run["run"]: run for run in server.get("runs", project="p", limit=1000)["runs"]}


def name_of(job, end="/reports"):
    return f"{job['run_id']}/{job['run_attempt']}/job-{job['id']}{end}"


def add_tested(github, run, name, runner, start, failing=(), artifact="test-results"):
    job = github.add_job(run, name, runner, start, "failure" if failing else "success")
    github.add_artifact(run, artifact, start + 50, {"junit.xml": junit(failing, start + 5)})
    return job


@pytest.fixture
def server(github, hooked, tmp_path):
    with Server(tmp_path, settings=hooked) as server:
        yield server


def test_a_month_gives_findings_across_stops_limits_and_errors(github, server):
    now, github.largest_page = time.time(), 10
    for day in range(28):
        run = github.add_run(start := now - (28 - day) * DAY)
        github.add_job(run, "lint", "small", start, "failure" if day % 5 == 0 else "success")
        add_tested(github, run, "unit", f"gpu-{day % 3}", start + 100, TESTS[:1] * (day >= 20))
        if day >= 22:
            github.add_job(run, "unit (big)", "gpu-9", start + 200, "failure", log=[FULL])
        else:
            add_tested(github, run, "unit (big)", f"gpu-{day % 3}", start + 200)
    for hours in range(1, 6):
        run = github.add_run(start := now - 20 * HOUR * hours, f"topic-{hours}", pull=hours)
        add_tested(github, run, "unit (big)", f"gpu-{hours % 3}", start)
    github.add_run(now - 31 * DAY)
    github.add_run(now - 60, status="in_progress")

    def downloads():
        return [call.path for call in github.calls if call.path.endswith("/zip")]

    for stop, count in ((signal.SIGINT, 10), (signal.SIGKILL, 25)):
        with subprocess.Popen(
            command(github, server),
            stderr=subprocess.PIPE,
            text=True,
            # A shell's background job ignores the signal, and so would its children.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            wait_for(lambda count=count: len(downloads()) >= count)
            process.send_signal(stop)
            assert ("goes on from here" in process.stderr.read()) == (stop == signal.SIGINT)
    github.limit_rate(0)
    github.fail(lambda: refused(502, "Bad Gateway"), times=2)
    said = imported(github, server)
    assert "GitHub limits our rate" in said
    assert "Jobs that failed outside any test: 6" in said
    assert "Workflow runs that are still going: 1" in said
    # Each stop may cost the two artifacts of the run that it cut short.
    assert len(set(downloads())) == 55 >= len(downloads()) - 4
    assert downloads()[0].endswith(f"/{github.artifacts[0]['id']}/zip")

    runs = runs_of(server)
    assert (len(runs), sum(run["results"] for run in runs.values())) == (61, 556)
    findings = server.get("findings", project="p")["findings"]
    found = {(each["kind"], each.get("test") or each.get("host")) for each in findings}
    assert found == {("test_broken", "test_0"), ("host_failing", "gpu-9")}
    [part] = runs[name_of(job := github.jobs[-1])]["parts"]
    wanted = {"host": "gpu-2", "job": "unit (big)", "platform": "linux-x86_64", "change": "5"}
    wanted |= {"branch": "topic-5", "commit": job["head_sha"], "url": job["html_url"]}
    assert wanted.items() <= part.items()
    assert job["started_at"] <= runs[name_of(job)]["finished"] <= job["completed_at"]

    assert "Sent 0 jobs" in imported(github, server)
    assert "server has already: 55" in imported(github, server, "--from-start")
    assert runs_of(server) == runs


def test_artifacts_are_tied_only_where_that_is_certain_and_bad_ones_cost_themselves(github, server):
    start = time.time() - DAY
    run = github.add_run(start)
    legs = [
        add_tested(github, run, f"unit (3.1{n})", f"h{n}", start + n, artifact=f"junit-3.1{n}")
        for n in (1, 2)
    ]
    github.add_job(run, "gather", "small", start + 100)
    copies = {f"{n}/junit.xml": junit(at=start + n + 5) for n in (1, 2)}
    github.add_artifact(run, "all-tests", start + 150, copies)
    github.add_artifact(run, "test-site", start + 150, copies | {"index.html": "<html>"})
    github.add_artifact(run, "wheels", start + 150, b"not fetched")

    run = github.add_run(start)
    github.add_job(run, "unit (3.11)", "h1", start, "failure", log=["1 failed"])
    github.add_job(run, "unit (3.12)", "h2", start)
    vague = github.add_artifact(run, "test-results", start + 50, {"a.xml": junit(TESTS[:1])})
    vague = f"{run['id']}/1/artifact-{vague}"

    for content, fields in [
        (b"PK junk", {}),
        (b"", {"expired": True}),
        (b"x" * 2**21, {"size_in_bytes": 1}),
    ]:
        run = github.add_run(start)
        github.add_job(run, "unit (3.11)", "h1", start, "failure", log=["1 failed"])
        github.add_artifact(run, "test-results", start + 50, content, **fields)
    run = github.add_run(start)
    cut = github.add_job(run, "unit (3.11)", "h1", start)
    github.add_artifact(run, "test-results", start + 50, {"a.xml": junit()[:-40]})

    run = github.add_run(start, source="eve/ops", pull=8)
    fork = github.add_job(run, "unit (3.11)", "h1", start)
    event = '{"project": "other", "test": "t", "outcome": "pass", "branch": "main", "time": 5}'
    github.add_artifact(run, "test-results", start + 50, {"a.ndjson": event})

    said = imported(github, server, "--artifact-megabytes", "1", status=1)
    assert "test-results: it is no zip file" in said
    assert "it is larger than --artifact-megabytes" in said
    assert "Artifacts that have expired: 1" in said
    runs = runs_of(server)
    forked = "untrusted:" + name_of(fork)
    assert {name: (each["parts"][0]["host"], each["complete"]) for name, each in runs.items()} == {
        name_of(legs[0]): ("h1", True),
        name_of(legs[1]): ("h2", True),
        vague: ("in-a-container", True),
        name_of(cut): ("h1", False),
        forked: ("h1", True),
    }
    assert (runs[forked]["parts"][0]["change"], runs[vague]["failed"]) == ("8", 1)
    imported(github, server, "--artifact-megabytes", "1", "--from-start", status=1)
    assert runs_of(server) == runs


def test_attempts_and_what_was_streamed_or_delivered_count_once(github, server):
    start = time.time() - HOUR
    run = github.add_run(start, "topic", pull=7)
    streamed = add_tested(github, run, "Unit (a)", "gpu-7-1", start, artifact="junit-a")
    died = github.add_job(run, "Unit (b)", "gpu-7-2", start, "failure", log=[FULL])
    run["run_attempt"] = 2
    github.add_job(run, "Unit (a)", "gpu-7-1", start, created_at=format_time(int(start) + 600))
    again = add_tested(github, run, "Unit (b)", "gpu-7-2", start + 600)
    own = {"run": "own", "host": "gpu-7", "time": start + 9}
    code = {"change": "7", "branch": "topic", "commit": "merge", "head": run["head_sha"]}
    server.post(
        [result(**own, **code, build=run["id"], job_attempt=1, job="unit (a)"), run_end(**own)]
    )
    for body in map(delivery, (streamed, died)):
        server.request(WEBHOOK, body, signed(body))
    wait_for(lambda: len(runs_of(server)) == 2)

    imported(github, server)
    runs = runs_of(server)
    assert {name: run["results"] for name, run in runs.items()} == {
        "own": 1,
        name_of(died, ""): 1,
        name_of(again): 10,
    }
    [part] = runs[name_of(again)]["parts"]
    assert (part["host"], part["commit"]) == ("gpu-7", "merge")
    assert server.get("change", project="p", change="7")["gate"]["decision"] == "pass"


def test_a_run_that_github_fails_on_is_tried_by_the_next_import(github, server):
    start = time.time() - HOUR
    jobs = [add_tested(github, github.add_run(start + n), "unit", "h", start + n) for n in (0, 1)]
    github.broken.add(jobs[0]["run_id"])
    assert "was answered with 500" in imported(github, server, status=1)
    assert list(runs_of(server)) == [name_of(jobs[1])]
    github.broken.clear()
    assert "Sent 1 job of 1 workflow run, and 10 results" in imported(github, server)


def test_a_dry_run_needs_no_server_and_a_terminal_gets_a_bar(github, monkeypatch, tmp_path):
    add_tested(github, github.add_run(start := time.time() - HOUR), "unit", "h", start)
    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = pty.openpty()
    with subprocess.Popen(command(github, None, "--dry-run"), stdout=theirs, stderr=theirs):
        os.close(theirs)
        shown = b""
        with os.fdopen(ours, "rb", buffering=0) as terminal, suppress(OSError):
            while more := terminal.read(4096):
                shown += more
    assert "Would send 1 job of 1 workflow run, and read 1 artifact, for p." in shown.decode()
    assert "━" in shown.decode()
    assert not (tmp_path / "cache").exists()
    monkeypatch.setenv("GITHUB_TOKEN", "wrong")
    assert "401: Bad credentials" in imported(github, None, "--dry-run", status=1)


async def test_a_listing_past_githubs_cap_is_split_by_time(github):
    for second in range(1001):
        github.add_run(10**9 + second)
    api = WorkflowApi(ForgeApi(github.api_url, lambda: github.token), "acme/ops")
    runs = await api.runs(10**9, 10**9 + 1000)
    await api.close()
    assert sorted(run.id for run in runs) == list(github.runs)


def test_progress_of_a_later_version_is_refused(tmp_path):
    (path := tmp_path / "progress").write_text('{"v": 2}\n[1, 1]')
    with pytest.raises(StoredFormatError, match="version 1: upgrade whyred"):
        ImportProgress(path)
