"""The judge's clear-cut scenarios end alike on all three drivers. Each is a project of its own."""

import json
import secrets
import subprocess
from contextlib import suppress
from functools import cache

import pytest
from msgspec.structs import replace

from tests.judge.scenarios.catalogue import CLEAR_CUT, check, named
from tests.judge.scenarios.driving import built
from tests.support.forms import short_and_long
from tools.faults import BrokenPromiseError
from tools.faults.client import eventually
from tools.faults.systems import Cluster, SingleProcess
from tools.stack import WHYRED
from whyred.events.model import Result
from whyred.events.wire import encode_event

pytestmark = pytest.mark.slow
BATCH = 2000
# Between them they have findings that stay open, findings that close, and resets.
SHORT = ["no_commit_change_card_retry_or_duration", "faults_that_end", "repaired_host_and_card"]


@cache
def lines_of(name):
    return [encode_event(replace(event, project=name)) for event in built(name).events]


@pytest.fixture(scope="module", params=["single process", "kafka"])
def api(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("drivers") / f"test-{secrets.token_hex(4)}"
    if request.param == "kafka":
        system = Cluster(folder, request.getfixturevalue("kafka_servers"), workers=2)
    else:
        system = SingleProcess(folder)
    with system:
        yield system.api


@pytest.mark.parametrize(
    "names",
    [pytest.param(SHORT, id="some"), pytest.param(CLEAR_CUT, id="all", marks=pytest.mark.long)],
)
def test_the_report(names, tmp_path):
    path = tmp_path / "events.ndjson"
    path.write_bytes(b"\n".join(line for name in names for line in lines_of(name)))
    done = subprocess.run([*WHYRED, "report", "--json", path], capture_output=True, check=True)
    reported = json.loads(done.stdout)["findings"]
    for name in names:
        check(built(name), [finding for finding in reported if finding["project"] == name])


@pytest.mark.parametrize("name", short_and_long(CLEAR_CUT, SHORT))
def test_a_server(api, name):
    scenario, lines = built(name), lines_of(name)
    for first in range(0, len(lines), BATCH):
        assert api.post(lines[first : first + BATCH]).status == 202

    def state():
        findings = api.get("findings", project=name)["findings"]
        return api.get("summary", project=name)["results"], sorted(map(named, findings))

    expected = sum(isinstance(event, Result) for event in scenario.events), sorted(scenario.open)
    # On Kafka, findings follow the counts by a checkpoint.
    with suppress(BrokenPromiseError):
        eventually(lambda: state() == expected, "the findings", timeout=60)
    assert state() == expected
