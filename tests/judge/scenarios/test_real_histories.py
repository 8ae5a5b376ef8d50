"""Real histories have bursts that no simulator has. Their hosts are random, so none is at fault."""

import csv
import runpy
from datetime import UTC, datetime
from functools import cache
from random import Random

import msgspec
import pytest

from tests.support.forms import short_and_long
from tests.support.shared import shared
from whyred.events.model import Result
from whyred.queries.report import describe_replay
from whyred.settings import Settings
from whyred.stages.replay import replay

pytestmark = pytest.mark.slow
HISTORIES = ("dune-debian-gcc.csv", "dune-ubuntu-clang.csv")
DRAWS = 20


@cache
def rows(name):
    with shared(f"histories/{name}").open(newline="") as file:
        return [
            (row["BuildId"], row["Name"], row["Verdict"] == "1", _seconds(row["LastRun"]))
            for row in csv.DictReader(file, delimiter=";")
        ]


def _seconds(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def on_random_hosts(name, draw):
    rng, hosts = Random(draw), (3, 4, 8, 12)[draw % 4]
    host_of = {run: rng.randrange(hosts) for run in dict.fromkeys(row[0] for row in rows(name))}
    results = [
        Result(
            project="dune",
            run=run,
            test=test,
            host=f"host-{host_of[run]}",
            outcome="fail" if failed else "pass",
            time=time,
        )
        for run, test, failed, time in rows(name)
    ]
    return replay(results, Settings())


@pytest.mark.parametrize("draws", short_and_long([4, DRAWS], short=[4]))
@pytest.mark.parametrize("name", HISTORIES)
def test_random_hosts_are_blamed_in_at_most_one_draw_in_twenty(name, draws):
    findings = [each for draw in range(draws) for each in on_random_hosts(name, draw).findings]
    blamed = [finding.summary for finding in findings if "host" in finding.subject]
    assert len(blamed) <= draws // DRAWS, blamed


@pytest.mark.parametrize("seed", short_and_long(range(1, 6), short=[1]))
def test_histories_in_the_shapes_of_real_ones(seed):
    histories = runpy.run_path(str(shared("stories/histories.py")))["HISTORIES"]
    wrong = []
    for history, is_right in histories:
        results = msgspec.convert(list(history(Random(seed))), list[Result])
        if not is_right(msgspec.to_builtins(describe_replay(replay(results, Settings()), 0))):
            wrong.append(history.__name__)
    assert histories
    assert wrong == []
