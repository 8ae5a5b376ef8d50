"""Every scenario: in time order, in other orders, and across a restart."""

from random import Random

import pytest

from benchmarks.accuracy.repeating import restarted
from benchmarks.accuracy.world import PROJECT
from tests.judge.scenarios.catalogue import CLEAR_CUT, SCENARIOS, check, named
from tests.judge.scenarios.driving import built, check_causes, fed, findings, replayed
from tests.support.forms import short_and_long

pytestmark = pytest.mark.slow
# What these add to the others is their size, and one order shows that.
LARGE = {"commit_that_breaks_500_tests", "single_runs_that_fail_thousands_of_tests"}


def shuffled(events):
    return Random(1).sample(events, len(events))


def partition_by_partition(events):
    return sorted(events, key=lambda event: sum(getattr(event, "test", "").encode()) % 4)


@pytest.mark.parametrize("name", SCENARIOS)
def test_each_fault_is_named_once_and_nothing_else_is(name):
    scenario, replay = built(name), replayed(name)
    raised = [finding.to_json() for finding in replay.findings]
    check(scenario, raised)
    assert sorted(named(each) for each in raised if each["closed"]) == sorted(scenario.closed)
    check_causes(scenario, replay.projects[PROJECT])


@pytest.mark.parametrize("name", short_and_long(CLEAR_CUT, short=set(CLEAR_CUT) - LARGE))
@pytest.mark.parametrize(
    ("order", "parts"), [(list, 1), (shuffled, 12), (partition_by_partition, 24)]
)
def test_the_order_of_arrival_changes_nothing(name, order, parts):
    scenario = built(name)
    project = fed(order(scenario.events), len(scenario.events) // parts + 1)
    check(scenario, findings(project))
    check_causes(scenario, project)


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_restart_neither_reopens_nor_closes(name):
    scenario, project = built(name), replayed(name).projects[PROJECT]
    successor = restarted(project, scenario.events)
    assert [(each["id"], each["closed"]) for each in findings(successor)] == [
        (each["id"], each["closed"]) for each in findings(project)
    ]
    check_causes(scenario, successor)
