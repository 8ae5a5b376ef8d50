"""A spool that the first release wrote: one run that ended, and one that died half delivered."""

import shutil
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.collector import Collector
from whyred.retry import RetryPolicy
from whyred.runner.context.job import Context
from whyred.runner.delivery.run_state import SharedRunState, key_of
from whyred.runner.delivery.spool import Spool
from whyred.runner.delivery.uploader import flush

FIXTURE = Path(__file__).parent / "fixtures" / "spool-v1"


@pytest.fixture
def spool(tmp_path):
    return Spool(shutil.copytree(FIXTURE, tmp_path / "spool"))


def test_its_journals_are_delivered(spool):
    with Collector() as collector:
        flushed = flush(spool, collector.url, RetryPolicy(60), token="", whatever_url=True)
    assert flushed == (6, "")
    assert [(result["run"], result["test"], result["outcome"]) for result in collector.results] == [
        ("1", "add", "pass"),
        ("1", "div", "fail"),
        ("2", "div", "pass"),
        ("2", "conv", "crash"),
    ]
    assert collector.result("conv")["devices"] == ["4"]
    ends = [(end["run"], end["status"], end["results"]) for end in collector.ends]
    assert ends == [("1", "finished", 2), ("2", "died", 3)]
    assert list(spool.journals()) == []


def test_the_state_of_its_runs_is_read(spool):
    with closing(SharedRunState(spool, Context(project="ops", run="1", host="gpu-7"))) as run_state:
        assert run_state.claim([key_of("kernels", "add", ""), key_of("kernels", "new", "")]) == [
            2,
            1,
        ]


def test_a_later_releases_folder_is_left_alone(spool):
    later = shutil.move(spool.folder / "v1", spool.folder / "v2")
    files = sorted(later.rglob("*"))
    spool.make_room()
    assert (list(spool.journals()), sorted(later.rglob("*"))) == ([], files)
