"""A data folder that an earlier release wrote must still open."""

import json
import shutil
from pathlib import Path

import pytest

from tests.stored.data_folder import RECORDED_AT, RUNS, TESTS, events_of
from tests.support.events import START, lines
from tests.support.waiting import eventually
from whyred.embedded.pipeline import EmbeddedPipeline
from whyred.embedded.rebuild import rebuild
from whyred.events.partitioning import Routed
from whyred.events.wire import decode_lines
from whyred.settings import Settings


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).parent / "fixtures" / "data-v1", tmp_path / "data")


async def test_version_1_opens_whole_and_still_knows_its_results(folder):
    pipeline = EmbeddedPipeline(folder, Settings(), clock=lambda: RECORDED_AT)
    await pipeline.start()
    await pipeline.publish(Routed.of(decode_lines(lines(events_of(0)), RECORDED_AT)))

    async def duplicates():
        return json.loads(await pipeline.ask("p", "summary", {}))["duplicates"]

    assert await eventually(duplicates) == TESTS
    await pipeline.stop()

    project = pipeline.engine.judge_stage.projects["p"]
    store = project.store
    assert project.totals.outcomes == {"pass": RUNS * TESTS - 21, "fail": 21}
    assert project.tallies.outcomes(project.tallies.window("24h")) == project.totals.outcomes
    assert all(run.complete for run in store.runs.values())
    assert store.resets == {("gpu-1", "0"): START}
    assert (store.failures[0].message, store.failures[0].labels) == (
        "shapes differ",
        {"team": "ops"},
    )
    readings = store.readings.of(store.find_test("", "test_0"))["error", "bf16"]
    assert readings["value"].tolist() == [0.25] * RUNS
    (finding,) = pipeline.findings()
    # Raised again, it would bear the time of the last run.
    assert (finding.kind, finding.opened, finding.closed) == ("test_broken", START + 39 * 600, None)


def test_version_1_can_be_rebuilt_from_its_log(folder):
    assert rebuild(folder, Settings()) == RUNS * TESTS
