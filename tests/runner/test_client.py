import math
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor

import pytest

import whyred
from whyred import Client, Measurement, WhyredError


def test_the_public_names():
    assert all(getattr(whyred, name) and name in dir(whyred) for name in whyred.__all__)
    assert not hasattr(whyred, "Producer")


def test_a_result_has_the_clients_context_and_its_own_fields(collector):
    with Client(project="p", run="7", host="h", change="42") as client:
        client.record(
            "add",
            "fail",
            suite="ops",
            variant="bf16",
            duration=1.5,
            message="off by one",
            devices=[4],
            labels={"shape": "2x3"},
            measurements=[Measurement("error", math.inf, 0.1)],
        )
    result = collector.result("add")
    assert result == {
        "project": "p",
        "run": "7",
        "host": "h",
        "change": "42",
        "time": result["time"],
        "suite": "ops",
        "test": "add",
        "variant": "bf16",
        "outcome": "fail",
        "duration": 1.5,
        "message": "off by one",
        "devices": ["4"],
        "labels": {"shape": "2x3"},
        "measurements": [{"name": "error", "value": "Infinity", "limit": 0.1}],
    }
    assert [(end["status"], end["results"]) for end in collector.ends] == [("finished", 1)]


def test_equal_names_are_repeats_unless_they_are_retries(collector):
    with Client() as client:
        for attempt in (1, 1, 2, 3, 1):
            client.record("a", "fail", attempt=attempt)
    numbers = [(result.get("repeat", 1), result.get("attempt", 1)) for result in collector.results]
    assert numbers == [(1, 1), (2, 1), (2, 2), (2, 3), (3, 1)]


@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        (AssertionError, "fail"),
        (TimeoutError, "timeout"),
        (unittest.SkipTest, "skip"),
        (OSError, "error"),
    ],
)
def test_a_blocks_exception_is_its_outcome(collector, error, outcome):
    with Client() as client, pytest.raises(error), client.test("a") as record:
        record.label("shape", 3)
        raise error("why")
    result = collector.result("a")
    assert (result["outcome"], result["labels"]) == (outcome, {"shape": "3"})
    assert result["message"].startswith(f"{error.__name__}: why")


@pytest.mark.parametrize(
    ("error", "status"),
    [(KeyboardInterrupt, "cancelled"), (SystemExit, "finished"), (OSError, "died")],
)
def test_how_the_harness_ends_is_how_the_run_ends(collector, error, status):
    with pytest.raises(error), Client():
        raise error
    assert [end["status"] for end in collector.ends] == [status]


def test_threads_share_a_client_and_keep_their_measurements_apart(collector):
    together = threading.Barrier(4)

    def run_test(number):
        with client.test(f"t{number}"):
            together.wait()
            whyred.assert_allclose(number, 0, rtol=0, atol=8)
            together.wait()

    with Client() as client, ThreadPoolExecutor(4) as pool:
        list(pool.map(run_test, range(4)))
    for number in range(4):
        [measurement] = collector.result(f"t{number}")["measurements"]
        assert measurement["value"] == number


def test_a_name_with_undecodable_bytes_is_kept(collector):
    with Client(branch="th\udce9") as client, client.test("caf\udce9"):
        pass
    assert collector.results[0]["branch"] == "th?"
    assert collector.outcomes == [("caf?", "pass")]


@pytest.mark.parametrize("url", [False, True])
@pytest.mark.parametrize(
    "wrong", [{"test": ""}, {"outcome": "ok"}, {"attempt": 0}, {"devices": "4,5"}], ids=str
)
def test_a_wrong_argument_is_named_with_or_without_a_server(collector, monkeypatch, url, wrong):
    monkeypatch.setenv("WHYRED_URL", collector.url if url else "")
    with Client() as client, pytest.raises(WhyredError, match=next(iter(wrong))):
        client.record(**{"test": "a", "outcome": "pass"} | wrong)
    assert collector.results == []


def test_a_closed_client_takes_nothing_and_closes_once(collector):
    client = Client()
    assert client.close() and client.close()
    with pytest.raises(WhyredError, match="closed"):
        client.record("a", "pass")
    assert len(collector.events) == 1
