"""Histories from outside the project, which have no fault of order."""

import subprocess
import sys

import pytest

from tests.support.shared import shared
from whyred.readers.reading import Problem, read_paths
from whyred.settings import Settings
from whyred.stages.replay import replay

pytestmark = pytest.mark.slow


def kinds_found(path):
    events = [item for item in read_paths([path]) if not isinstance(item, Problem)]
    return {finding.kind for finding in replay(events, Settings()).findings}


def test_the_gate_log_has_no_passing_run_to_compare():
    assert kinds_found(shared("samples/gate-log.txt")) == {"test_broken"}


def test_the_shared_fleet(tmp_path):
    simulate = [
        sys.executable,
        shared("fleet/simulate.py"),
        tmp_path,
        "--seed",
        "1",
        "--hosts",
        "4",
    ]
    subprocess.run(simulate, check=True, capture_output=True)
    kinds = kinds_found(tmp_path / "events.ndjson")
    assert "test_flaky" in kinds
    assert not kinds & {"order_dependent", "card_poisoned"}
