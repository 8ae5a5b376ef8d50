"""A real history of 1.6 million results through `whyred send` and each server.

It is 45 days of Zephyr's tests on real boards, sent as it is and with faults planted in it.
"""

import lzma
import subprocess
from collections import Counter, defaultdict
from random import Random

import orjson
import pytest

from tests.support.cluster import Cluster, counted
from tests.support.server import Server
from tests.support.shared import shared
from tests.support.waiting import wait_for
from tools.stack import WHYRED
from whyred.events.times import DAY, parse_time

pytestmark = [pytest.mark.slow, pytest.mark.long, pytest.mark.timeout(1800)]

PROJECT = "zephyr"
IDENTITY = ("run", "host", "suite", "test", "variant", "attempt", "repeat", "outcome")
HOSTS_PER_BOARD = 4
SICK_RATES = (0.02, 0.1, 0.5)


def recorded():
    with lzma.open(shared("histories/zephyr-2021.ndjson.xz")) as file:
        yield from map(orjson.loads, file)


def planted():
    """Each board gets made-up hosts. After three weeks some fall sick, and some tests break.

    Every other board deals whole runs to its hosts, and the rest deal each run's suites. Some
    names come twice in a run, as they do in JUnit files, though not in these 45 days.
    """
    runs, tests = defaultdict(set), Counter()
    for event in recorded():
        runs[event["platform"]].add(event["run"])
        tests[event["test"]] += 1
    boards = sorted(runs, key=lambda board: (-len(runs[board]), board))
    sick = {f"{board}-0": SICK_RATES[n % len(SICK_RATES)] for n, board in enumerate(boards[:9])}
    rng, hosts, onset = Random(1), {}, None
    common = rng.sample([test for test, _ in tests.most_common(1000)], 28)
    broken, host_bound, twice = common[:5], common[5:8], common[8:]
    for event in recorded():
        onset = onset or event["time"] + 21 * DAY
        dealt = event["run"], event["suite"] if boards.index(event["platform"]) % 2 else ""
        number = hosts.setdefault(dealt, rng.randrange(HOSTS_PER_BOARD))
        event["host"] = f"{event['platform']}-{number}"
        fails = (
            rng.random() < sick.get(event["host"], 0)
            or event["test"] in broken
            or (event["test"] in host_bound and number == 1)
        )
        if fails and event["time"] > onset:
            event |= {"outcome": "fail", "message": "planted"}
        yield event
        if event["test"] in twice:
            yield event | {"repeat": 2}


@pytest.fixture(scope="module", params=[recorded, planted])
def history(request, tmp_path_factory):
    """The file, and the time and outcome of each result in it."""
    path = tmp_path_factory.mktemp("history") / "events.ndjson"
    results, identities = [], set()
    with path.open("wb") as file:
        for event in request.param():
            file.write(orjson.dumps(event) + b"\n")
            results.append((event["time"], event["outcome"]))
            identities.add(hash(tuple(map(event.get, IDENTITY))))
    assert len(identities) == len(results) >= 1_611_124
    yield path, results
    path.unlink()


def send(path, server):
    command = [*WHYRED, "send", path, "--to", server.url, "--wait", "900"]
    subprocess.run(command, check=True)


def check_counts(server, results):
    wait_for(lambda: (counted(server, PROJECT) or 0) >= len(results), 900, "every result")
    summary = server.get("summary", project=PROJECT)
    assert (summary["results"], summary["duplicates"], summary["late"]) == (len(results), 0, 0)
    assert summary["outcomes"] == Counter(outcome for _, outcome in results)
    for window in summary["windows"].values():
        start = parse_time(window["start"])
        assert window["outcomes"] == Counter(outcome for time, outcome in results if time >= start)
    assert summary["judge_errors"] == []
    assert server.get("findings", project=PROJECT, state="all")["total"]


def check_logs(folder):
    logs = [path.read_text() for path in folder.rglob("*.log")]
    assert logs
    for log in logs:
        assert '"level":"error","logger":"whyred' not in log
        assert "Traceback" not in log


def test_the_single_process(history, tmp_path):
    path, results = history
    with Server(tmp_path) as server:
        send(path, server)
        check_counts(server, results)
        assert server.running
    with Server(tmp_path) as restarted:
        check_counts(restarted, results)
    check_logs(tmp_path)


def test_kafka_and_two_workers(history, tmp_path, kafka_servers, kafka_prefix):
    path, results = history
    with Cluster(tmp_path, kafka_servers, kafka_prefix, session_seconds=10) as cluster:
        workers = [cluster.worker(), cluster.worker()]
        server = cluster.serve()
        send(path, server)
        check_counts(server, results)
        assert all(worker.running for worker in workers)
        assert all(worker.metric("whyred_events_accepted_total") for worker in workers)
        assert not any(worker.metric("whyred_judge_errors_total") for worker in workers)
        check_logs(tmp_path)
