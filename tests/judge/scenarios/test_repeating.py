"""Live, replayed and restarted, the same history gives the same causes."""

import pytest

from benchmarks.accuracy.fleets import fleet_with_messages
from benchmarks.accuracy.repeating import causes_that_differ
from benchmarks.accuracy.world import Shape
from tests.support.forms import short_and_long
from whyred.settings import Settings
from whyred.stages.replay import replay

SHAPE = Shape(hosts=10, platforms=("npu", "gpu"), tests=40, shards=2, pushes=140, attempts=2)


@pytest.mark.slow
@pytest.mark.parametrize("seed", short_and_long(range(12), short=[0]))
def test_no_cause_depends_on_how_the_results_came(seed):
    results = fleet_with_messages(SHAPE._replace(ranks=1 + seed % 2), seed).results
    differ = causes_that_differ(results, replay(results, Settings()))
    assert differ.failures > 500
    assert (differ.live, differ.restarted) == (0, 0)
