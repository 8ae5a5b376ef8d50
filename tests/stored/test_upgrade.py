"""A release writes its data for real, and today's code carries on from there."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing

import pytest

from tests.stored.releases import RELEASES, Release
from tests.support.cluster import Cluster, wait_for_count
from tests.support.events import result, run_end
from tests.support.server import Server
from tests.support.stack import ask, whyred
from tests.support.waiting import wait_for
from tools.stack.network import LOOPBACK, free_port

pytestmark = pytest.mark.slow

TESTS = 20
START = int(time.time()) - 86_400
# The first run after the repair, the first that no checkpoint holds, and the first of today's.
REPAIRED, TAIL, TODAY = 60, 70, 72
MESSAGE = "AssertionError: größe differs\n  in the second line"
# The judge's words, and the causes that it gives, may change from one release to the next.
FINDING_KEYS = ("id", "kind", "test", "host", "opened", "since", "closed", "closed_reason")
FAILURE_KEYS = ("suite", "test", "host", "devices", "worker", "time", "message", "labels")

JOB = """
import os, signal, whyred

def test_passes(): whyred.assert_allclose([1.25], [1.0], atol=0.5, rtol=0, name="error")
def test_fails(): raise ValueError("größe differs")
def test_last():
    if os.environ.get("DIE"):
        os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory):
    return Release(request.param, tmp_path_factory.mktemp("release"))


def run_of(number):
    """test_3 breaks for good in run 20. gpu-3 fails every test from run 30 until its repair."""
    place = {"run": str(number), "host": f"gpu-{number % 4}", "time": START + number * 600}
    job = {"commit": f"c{number}", "branch": "main", "platform": "cuda", "job": "unit"}
    results = [
        result(suite="ops", test=f"test_{n}", devices=[str(n % 2)], worker="gw0", **place, **job)
        | {"time": place["time"] + n, "duration": 1.5}
        for n in range(TESTS)
    ]
    results[0]["measurements"] = [{"name": "error", "value": 0.25, "limit": 1, "dtype": "bf16"}]
    if number >= 20:
        results[3] |= {"outcome": "fail", "message": MESSAGE, "labels": {"team": "ops"}}
    if number % 4 == 3 and 30 <= number < REPAIRED:
        results = [each | {"outcome": "fail", "message": "ECC error"} for each in results]
    return [*results, run_end(results=TESTS, **place)]


def send(server, runs):
    assert server.post([event for run in runs for event in run_of(run)]).status == 202


def only(keys, answers):
    return [{key: answer.get(key) for key in keys} for answer in answers]


def findings(server):
    listed = ask(server, "findings", project="p", state="all").get("findings", [])
    return only(FINDING_KEYS, listed)


def wait_for_findings(server, *expected):
    def states():
        return {(each["kind"], each["closed_reason"]) for each in findings(server)}

    wait_for(lambda: states() == set(expected), what=expected)


def wait_for_duplicates(server, results, duplicates):
    wait_for(lambda: wait_for_count(server, "p", results)["duplicates"] >= duplicates)
    assert wait_for_count(server, "p", results)["duplicates"] == duplicates


def remembered(server):
    """What the runs from TAIL on do not change."""
    runs = [server.get("run", project="p", run=run) for run in range(TAIL)]
    repaired, recarded = (server.get("host", project="p", host=f"gpu-{n}") for n in (3, 1))
    return {
        "findings": findings(server),
        "runs": only(("run", "complete", "outcomes", "finished"), runs),
        "parts": [only(("host", "job", "platform", "commit"), run["parts"]) for run in runs],
        "failures": [
            sorted(only(FAILURE_KEYS, run["failures"]), key=lambda failure: failure["test"])
            for run in runs
        ],
        "resets": [repaired["reset"], *(card["reset"] for card in recarded["cards"])],
    }


def write_history(server):
    """Send the runs before TAIL, two resets and one run twice. Returns what the server says."""
    send(server, range(REPAIRED))
    wait_for_findings(server, ("test_broken", None), ("host_failing", None))
    reset = {"type": "reset", "project": "p", "time": START + REPAIRED * 600 - 1}
    resets = [reset | {"host": "gpu-3"}, reset | {"host": "gpu-1", "device": "0"}]
    assert server.post(resets).status == 202
    send(server, [*range(REPAIRED, TAIL), 0])
    wait_for_duplicates(server, TAIL * TESTS, TESTS)
    wait_for_findings(server, ("test_broken", None), ("host_failing", "reset"))
    said = remembered(server)
    assert [bool(time) for time in said["resets"]] == [True, True, False]
    assert [failure["message"] for failure in said["failures"][20]] == [MESSAGE]
    return said


def check_counts(server, runs, duplicates):
    """Hold the answers to the events of the first so many runs."""
    sent = [event for run in range(runs) for event in run_of(run) if "test" in event]
    wait_for_duplicates(server, len(sent), duplicates)
    summary = server.get("summary", project="p")
    assert summary["outcomes"] == Counter(event["outcome"] for event in sent)
    assert (summary["runs"], summary["late"]) == (runs, 0)
    for question, field in (("tests", "test"), ("hosts", "host")):
        listed = server.get(question, project="p")[question]
        counts = {each[field]: each["windows"]["7d"]["results"] for each in listed}
        assert counts == Counter(event[field] for event in sent)
    measured = server.get("test", project="p", suite="ops", test="test_0")
    (error,) = measured["measurements"]
    assert (error["name"], error["dtype"]) == ("error", "bf16")
    assert [(each["value"], each["limit"]) for each in error["samples"]] == [(0.25, 1)] * runs
    assert [each["duration"] for each in measured["history"]] == [1.5] * runs


def check_carries_on(server, said, restart):
    check_counts(server, TODAY, duplicates=TESTS)
    assert remembered(server) == said

    send(server, [1, TAIL, TODAY])
    check_counts(server, TODAY + 1, duplicates=3 * TESTS)
    # What is stored now is partly the release's and partly today's.
    restart()
    check_counts(server, TODAY + 1, duplicates=3 * TESTS)
    assert remembered(server) == said


def checkpoint_of(folder):
    with closing(sqlite3.connect(folder / "whyred.sqlite")) as database:
        return database.execute("SELECT * FROM heads ORDER BY stage").fetchall()


def test_a_data_folder(release, tmp_path):
    with Server(tmp_path / "old", program=release.whyred) as old:
        said = write_history(old)
    stopped = shutil.copytree(old.data, tmp_path / "stopped")
    assert checkpoint_of(stopped)

    def killed_before_its_next_checkpoint():
        shutil.rmtree(old.data)
        shutil.copytree(stopped, old.data)
        with old:
            send(old, range(TAIL, TODAY))
            old.kill()
        # Reading the folder would tidy what the kill left, so today's code gets a copy.
        shutil.rmtree(tmp_path / "new", ignore_errors=True)
        shutil.copytree(old.data, tmp_path / "new" / "data")
        return checkpoint_of(old.data) == checkpoint_of(stopped)

    wait_for(killed_before_its_next_checkpoint)
    with Server(tmp_path / "new") as server:
        check_carries_on(server, said, server.restart)


def test_kafka_topics(release, tmp_path, kafka_servers, kafka_prefix):
    with Cluster(tmp_path, kafka_servers, kafka_prefix, partitions=2) as cluster:
        worker = cluster.worker(program=release.whyred)
        server = cluster.serve(program=release.whyred)
        cluster.append(cluster.topics.results, 0, [(None, b"not json")])
        said = write_history(server)
        wait_for(lambda: worker.metric("whyred_dead_letters_total"))
        assert worker.stop() == 0
        send(server, range(TAIL, TODAY))
        assert server.stop() == 0

        server = cluster.serve()
        assert findings(server) == said["findings"]
        options = ("--kafka", kafka_servers, "--settings", cluster.settings_file)
        assert json.loads(whyred("dead-letters", "list", "--json", *options))["text"] == "not json"
        worker = cluster.worker()
        # It reads the tail alone, so the rest comes from the release's checkpoints.
        unread = (TODAY - TAIL) * len(run_of(TAIL))
        wait_for(lambda: worker.metric("whyred_events_accepted_total") == unread)
        check_carries_on(server, said, worker.restart)


@pytest.fixture
def job(tmp_path):
    """Call it to run JOB with the plugin that is installed for a given Python."""
    (tmp_path / "test_job.py").write_text(JOB, encoding="utf-8")

    def run_job(python, url, run, wait=60, **variables):
        inherited = {name: os.environ[name] for name in ("PATH", "WHYRED_SPOOL")}
        context = {"URL": url, "PROJECT": "p", "RUN": run, "HOST": "gpu-7", "WAIT": str(wait)}
        variables |= {f"WHYRED_{name}": value for name, value in context.items()}
        variables |= {"CUDA_VISIBLE_DEVICES": "4", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        return subprocess.run(
            [python, "-m", "pytest", "-p", "whyred", "test_job.py"],
            cwd=tmp_path,
            env=inherited | variables,
            capture_output=True,
            text=True,
            timeout=300,
        )

    return run_job


def failures_of(run):
    return sorted((each["test"], each["outcome"], each["devices"]) for each in run["failures"])


def test_a_spool(release, job, tmp_path):
    port = free_port()
    url = f"http://{LOOPBACK}:{port}"
    assert job(release.python, url, "ended", wait=0.5).returncode == 1
    assert job(release.python, url, "died", wait=0.5, DIE="1").returncode == -signal.SIGKILL
    copy = shutil.copytree(os.environ["WHYRED_SPOOL"], tmp_path / "copy")

    with Server(tmp_path / "server", port=port) as server:
        assert whyred("flush") == "Delivered 8 events.\n"
        assert whyred("flush") == "Delivered 0 events.\n"
        assert wait_for_count(server, "p", 6)["outcomes"] == {"pass": 3, "fail": 2, "crash": 1}
        ended, died = (server.get("run", project="p", run=run) for run in ("ended", "died"))
        assert (ended["complete"], died["complete"], died["settled"]) == (True, False, True)
        assert failures_of(died) == [("test_fails", "fail", ["4"]), ("test_last", "crash", ["4"])]
        assert "größe differs" in ended["failures"][0]["message"]

        whyred("flush", "--spool", copy)
        wait_for_duplicates(server, 6, 6)

        # The spool says what the run has had, so running its tests again repeats no result.
        assert job(sys.executable, url, "ended").returncode == 1
        wait_for_duplicates(server, 9, 6)


def test_its_plugin_reports_to_todays_server(release, job, tmp_path):
    with Server(tmp_path / "server") as server:
        flaky = {"suite": "test_job", "test": "test_fails", "commit": "c"}
        for n in range(12):
            earlier = flaky | {"run": str(n), "host": f"gpu-{n % 4}", "time": time.time() - 60 + n}
            earlier["message"] = "ValueError: größe differs"
            server.post([result(**earlier, outcome="fail"), result(**earlier, attempt=2)])
        wait_for(lambda: ask(server, "quarantine", project="p").get("tests"))

        done = job(release.python, server.url, "red")
        assert (done.returncode, done.stderr) == (1, "")
        assert "flaky    test_job.py::test_fails: " in done.stdout
        assert job(release.python, server.url, "excused", WHYRED_QUARANTINE="1").returncode == 0

        wait_for_count(server, "p", 24 + 6)
        for name in ("red", "excused"):
            run = server.get("run", project="p", run=name)
            assert (run["complete"], run["outcomes"]) == (True, {"pass": 2, "fail": 1})
            assert failures_of(run) == [("test_fails", "fail", ["4"])]
        measured = server.get("test", project="p", suite="test_job", test="test_passes")
        (error,) = measured["measurements"]
        assert [each["share"] for each in error["samples"]] == [0.5, 0.5]
