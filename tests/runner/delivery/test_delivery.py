"""How a sender treats each answer of the server, and what it leaves in the spool."""

import os
import time
from email.utils import formatdate
from pathlib import Path

import pytest

from tests.support.collector import Collector
from tests.support.waiting import wait_for
from whyred import Client
from whyred.events.errors import UnavailableError, WhyredError
from whyred.retry import RetryPolicy
from whyred.runner.delivery.http import get_json
from whyred.runner.delivery.spool import Spool, count_waiting
from whyred.runner.delivery.uploader import flush


def run_job(tests=3, **options):
    """True if everything was delivered."""
    client = Client(**options)
    for number in range(tests):
        client.record(f"t{number}", "pass")
    return client.close()


def waiting():
    return sum(count_waiting(folder) for folder, _ in Spool().journals())


def refuse_first(collector, status, headers):
    refusals = [(status, {"error": "not now"}, headers)]
    collector.refuse = lambda events: refusals.pop() if refusals else None


def test_what_is_delivered_leaves_the_spool(collector):
    assert run_job()
    assert list(Spool().journals()) == []


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_is_honoured(collector, status):
    refuse_first(collector, status, {"Retry-After": "1"})
    assert run_job()
    assert collector.posts[1].at - collector.posts[0].at >= 1
    collector.assert_accounted_for()


@pytest.mark.parametrize("later", [lambda: "3600", lambda: formatdate(time.time() + 3600)])
def test_a_job_does_not_sit_out_a_long_retry_after(collector, later):
    refuse_first(collector, 429, {"Retry-After": later()})
    assert not run_job(wait=1800)
    assert (len(collector.posts), waiting()) == (1, 4)


@pytest.mark.parametrize("headers", [{}, {"Retry-After": "soon"}])
def test_a_server_error_is_tried_again(collector, headers):
    refuse_first(collector, 502, headers)
    assert run_job()
    assert len(collector.results) == 3


def test_a_batch_that_is_too_large_is_split(collector):
    collector.refuse = lambda events: (413, {}, {}) if len(events) > 7 else None
    assert run_job(100)
    collector.assert_accounted_for()


def test_one_result_that_is_too_large_costs_only_itself(collector, capsys):
    collector.refuse = lambda events: (413, {}, {}) if "'t5'" in str(events) else None
    assert not run_job(10)
    assert (len(collector.results), waiting()) == (9, 0)
    assert "rejected 1" in capsys.readouterr().err


@pytest.mark.parametrize("status", [400, 422])
def test_what_is_refused_for_good_is_dropped(collector, capsys, status):
    collector.refuse = lambda events: (status, {"error": "past a limit"}, {})
    assert not run_job()
    assert (sum(len(post.events) for post in collector.posts), waiting()) == (4, 0)
    assert "past a limit" in capsys.readouterr().err


@pytest.mark.parametrize("status", [200, 307, 400, 401, 403, 404])
def test_a_wrong_token_or_address_is_not_tried_again_and_loses_nothing(collector, status):
    collector.refuse = lambda events: (status, {}, {"Location": f"{collector.url}/elsewhere"})
    assert not run_job()
    assert (len(collector.posts), waiting()) == (1, 4)


def test_the_token_is_sent_and_is_never_spooled_or_printed(collector, monkeypatch, capsys):
    monkeypatch.setenv("WHYRED_TOKEN", "a-long-enough-secret\n")
    collector.refuse = lambda events: (403, {"error": "no"}, {})
    with Client() as client:
        client.record("a", "fail", message="sent a-long-enough-secret")
    assert collector.posts[0].headers["Authorization"] == "Bearer a-long-enough-secret"
    files = [path for path in Path(os.environ["WHYRED_SPOOL"]).rglob("*") if path.is_file()]
    assert waiting() == 2
    assert not any(b"enough-secret" in path.read_bytes() for path in files)
    assert "enough-secret" not in capsys.readouterr().err


def test_a_server_that_comes_back_gets_what_it_missed(vacant_port):
    with Client(wait=60) as client:
        client.record("a", "pass")
        with Collector(vacant_port) as first:
            wait_for(lambda: first.results)
            wait_for(lambda: waiting() == 0)
        client.record("b", "pass")
        with Collector(vacant_port) as second:
            assert client.close()
    assert second.outcomes == [("b", "pass")]


def test_the_next_job_delivers_what_was_meant_for_its_server_only(vacant_port):
    assert not run_job(run="earlier")
    with Collector() as other:
        assert run_job(url=other.url, wait=60)
    assert len(other.results) == 3
    with Collector(vacant_port) as collector:
        assert run_job(run="later", wait=60)
    assert {end["run"] for end in collector.ends} == {"earlier", "later"}
    collector.assert_accounted_for()


def test_another_projects_leftovers_hold_nothing_up(vacant_port):
    run_job(project="theirs")
    run_job(project="ours")
    with Collector(vacant_port) as collector:
        collector.refuse = lambda events: (403, {}, {}) if "theirs" in str(events) else None
        assert run_job(project="ours", wait=60)
        outcome = flush(Spool(), collector.url, RetryPolicy(60), token=None)
    assert (len(collector.results), waiting()) == (6, 4)
    assert "HTTP 403" in outcome.warning


@pytest.mark.parametrize(
    "url", ["localhost:1", "http://", "http://[::1", "http://localhost:x", "http://me:pw@localhost"]
)
def test_a_bad_url_is_refused_without_being_repeated(url):
    with pytest.raises(WhyredError, match="the server's URL") as raised:
        Client(url)
    assert "pw" not in str(raised.value)


def test_a_question_has_a_deadline(collector):
    collector.silent = True
    with pytest.raises(UnavailableError, match="timed out"):
        get_json(collector.url, "/api/v1/run", timeout=0.2)
