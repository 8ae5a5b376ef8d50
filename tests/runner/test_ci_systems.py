"""The gate's recipes, with real runners and a real server, under CI systems' variables."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.git import git
from tests.support.programs import require
from tests.support.server import Server
from tests.support.shared import ROOT
from tests.support.waiting import wait_for
from tools.stack.network import LOOPBACK

pytestmark = pytest.mark.slow

GITHUB = {"GITHUB_ACTIONS": "true", "GITHUB_RUN_ID": "9", "GITHUB_JOB": "unit"}
GITHUB |= {"GITHUB_REPOSITORY": "acme/ops", "RUNNER_NAME": "gpu-7", "RUNNER_TRACKING_ID": "1"}
JENKINS = {"JENKINS_URL": "x", "JOB_NAME": "ops", "BUILD_NUMBER": "9", "JENKINS_NODE_COOKIE": "c"}
TESTS = """
    import os, pathlib, time
    def test_a(): pass
    def test_b():
        pathlib.Path("started").touch()
        time.sleep(float(os.environ.get("SLEEP", 0)))
        assert "bad" not in os.environ.get("BUG", "") + os.environ.get("WHYRED_LEG", "")
"""


@pytest.fixture
def server(tmp_path_factory, monkeypatch):
    with Server(tmp_path_factory.mktemp("server")) as server:
        monkeypatch.setenv("WHYRED_URL", server.url)
        monkeypatch.setenv("WHYRED_WAIT", "60")
        yield server


def test_a_later_step_finds_the_tests_that_ran_in_a_container(job, server):
    job.write(TESTS)
    job.pytest(**GITHUB | {"RUNNER_TRACKING_ID": "", "BUG": "bad"})
    assert "test_it.py::test_b" in job.whyred("why", **GITHUB).stdout
    job.pytest(**GITHUB)
    assert job.whyred("why", "--gate", **GITHUB).returncode == 1
    other_leg = job.whyred("why", "--timeout", "0", **GITHUB, WHYRED_LEG="npu")
    assert "no window has the run" in other_leg.stderr


def test_parallel_stages_are_separate_runs_that_a_later_stage_finds(job, server):
    job.write(TESTS)
    job.pytest(**JENKINS, STAGE_NAME="GPU", BUG="bad")
    job.pytest(**JENKINS, STAGE_NAME="NPU")
    gates = (job.whyred("why", "--gate", **JENKINS, STAGE_NAME=name) for name in ("NPU", "Gate"))
    assert [done.returncode for done in gates] == [0, 1]


def cancellation_is_noted():
    """A wrapper's note counts for the plugin under it, which may end before it notices."""
    [file] = Path(os.environ["WHYRED_SPOOL"]).rglob("notes")
    notes = [json.loads(line) for line in file.read_text().split("\n")[:-1] if line]
    cancelled = {key for _, kind, keys in notes if kind == "cancelled" for key in keys}
    return cancelled and cancelled >= {parent for parent, *_ in notes if parent}


@pytest.mark.parametrize("wrapped", [True, False])
def test_a_step_whose_shell_is_killed_is_cancelled_and_crashes_no_test(job, collector, wrapped):
    job.write(TESTS)
    wrapper = [*job.WHYRED, "run", "--"] if wrapped else []
    command = subprocess.list2cmdline([*wrapper, *job.PYTEST, "-v"])
    shell = subprocess.Popen(
        ["bash", "-c", f"{command}; true"],
        env=os.environ | GITHUB | {"SLEEP": "300"},
        stdout=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        wait_for(Path("started").exists)
        shell.terminate()
        shell.wait()
        # GitHub gives the processes some seconds to notice.
        wait_for(cancellation_is_noted)
    finally:
        subprocess.run(["kill", "-KILL", "--", f"-{shell.pid}"], capture_output=True)
    # What was sent just before the kill is sent again, and a server drops such copies.
    wait_for(lambda: job.whyred("flush") and len({e["producer"] for e in collector.ends}) > wrapped)
    assert set(collector.outcomes) == {("test_a", "pass")}
    assert len({json.dumps(result) for result in collector.results}) == 1
    assert {end["status"] for end in collector.ends} == {"cancelled"}


@pytest.mark.parametrize("plugins", ["whyred.runner.pytest_plugin", ""])
def test_a_job_that_is_terminated_crashes_no_test(job, collector, plugins):
    job.write(TESTS)
    running = job.start(
        *job.WHYRED, "run", "--", *job.PYTEST, "-v", SLEEP="300", PYTEST_PLUGINS=plugins
    )
    wait_for(Path("started").exists)
    running.terminate()
    running.communicate()
    assert collector.outcomes == [("test_a", "pass")]
    assert {end["status"] for end in collector.ends} == {"cancelled"}


@pytest.mark.parametrize("bug", ["", "bad"])
def test_too_little_coverage_is_the_jobs_failure(job, collector, bug):
    job.write(TESTS + "    def unused():\n        pass\n")
    done = job.pytest("-p", "pytest_cov.plugin", "--cov=.", "--cov-fail-under=100", BUG=bug)
    assert done.returncode == 1
    assert ("(job)", "error") in collector.outcomes
    collector.assert_accounted_for()


def test_a_segfault_at_exit_is_never_passed(job, server):
    job.write("import atexit, ctypes\natexit.register(ctypes.string_at, 0)\ndef test_a(): pass")
    for run, wrapper in enumerate([(), (*job.WHYRED, "run", "--")]):
        status = job.run(*wrapper, *job.PYTEST, WHYRED_RUN=str(run)).returncode
        given = () if wrapper else ("--status", str(128 - status))
        assert job.whyred("why", "--gate", *given, WHYRED_RUN=str(run)).returncode == 1


def test_a_report_from_before_the_commit_does_not_get_it(job, collector):
    git("init", "-q", "-b", "topic")
    git("commit", "--allow-empty", "-m", "Today")
    for name in ("old", "new"):
        job.write(f'<testsuite><testcase name="{name}"/></testsuite>', f"reports/{name}.xml")
    os.utime("reports/old.xml", (1_700_000_000,) * 2)
    job.write(
        '<testsuite timestamp="2023-01-01T00:00:00"><testcase name="copied"/></testsuite>',
        "reports/copied.xml",
    )
    done = job.whyred("send", "reports")
    commits = {each["test"]: each.get("commit") for each in collector.results}
    assert commits == {"old": None, "copied": None, "new": git("rev-parse", "HEAD")}
    assert done.stderr.count("older than the commit") == 2


@pytest.mark.parametrize(
    ("legs", "is_up", "passes"),
    [("good, fine", True, True), ("bad, fine", True, False), ("good, fine", False, True)],
    ids=["green", "one red leg", "no server"],
)
def test_the_documented_workflow_under_act(job, server, tmp_path_factory, legs, is_up, passes):
    workflow = re.search(r"```yaml\n(on:.*?)```", (ROOT / "docs/why.md").read_text(), re.DOTALL)[1]
    workflow = workflow.replace("https://whyred.example.com", server.url)
    workflow = re.sub(r"gpu: \[.*\]", f"gpu: [{legs}]", workflow)
    Path(".github/workflows").mkdir(parents=True)
    job.write(workflow, ".github/workflows/tests.yml")
    job.write(TESTS)
    git("init", "-q", "-b", "topic")
    git("remote", "add", "origin", "https://github.com/acme/ops.git")
    git("add", ".")
    git("commit", "-m", "A change")
    head, home = git("rev-parse", "HEAD"), tmp_path_factory.mktemp("act")
    pull = {"number": 7, "head": {"sha": head, "ref": "topic"}, "base": {"ref": "main"}}
    (home / "event.json").write_text(json.dumps({"number": 7, "pull_request": pull}))
    if not is_up:
        server.stop()
    done = job.run(
        *(require("act"), "pull_request", "-P", "self-hosted=-self-hosted"),
        *("--eventpath", home / "event.json", "--no-cache-server", "--action-offline-mode"),
        *("--cache-server-addr", LOOPBACK, "--artifact-server-addr", LOOPBACK),
        *("--container-daemon-socket", "-"),
        ACT_DISABLE_VERSION_CHECK="1",
        HOME=str(home),
        XDG_CACHE_HOME=str(home),
        WHYRED_WAIT="60" if is_up else "1",
        PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    )
    assert (done.returncode == 0) == passes, done.stdout + done.stderr
    if is_up:
        change = server.get("change", project="acme/ops", change="7", commit=head)
        jobs = {part["job"] for run in change["runs"] for part in run["parts"]}
        assert jobs == {f"test ({leg})" for leg in legs.split(", ")}
        assert f"Change 7 is {'green' if passes else 'red'}" in done.stdout
