"""Each kind of fault once."""

import pytest

from tests.support.programs import skipping_if_missing
from tools.faults import cluster_faults
from tools.faults.input_faults import deliver_a_spool_two_days_late
from tools.faults.process_faults import SINGLE_PROCESS_FAULTS
from tools.faults.trial import Trial, plan, single_process, three_brokers
from tools.stack.kafka_jars import kafka_jars

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]

# tests/cluster kills, stops and freezes each process, but not in a checkpoint or among replicas.
SOME_CLUSTER_FAULTS = [
    deliver_a_spool_two_days_late,
    cluster_faults.kill_workers_in_a_test_checkpoint,
    cluster_faults.kill_workers_in_a_fleet_checkpoint,
    cluster_faults.kill_a_leader,
]


@pytest.mark.parametrize(
    ("set_up", "kinds"),
    [
        pytest.param(three_brokers, SOME_CLUSTER_FAULTS, id="kafka, some faults"),
        pytest.param(
            three_brokers, cluster_faults.CLUSTER_FAULTS, id="kafka", marks=pytest.mark.long
        ),
        pytest.param(single_process, SINGLE_PROCESS_FAULTS, id="single process"),
    ],
)
def test_nothing_is_lost_or_doubled(set_up, kinds, stream, undisturbed, tmp_path):
    if set_up is three_brokers:
        with skipping_if_missing():
            kafka_jars()

    with set_up(tmp_path) as place:
        report = Trial(stream, undisturbed, seed=1).run(place, plan(kinds, len(kinds), 1), tmp_path)

    assert report.problems == []
    assert report.results >= 60_000
    if kinds is not SOME_CLUSTER_FAULTS:  # only a full disk is sure to turn senders away
        assert report.statuses[503]
    assert report.notes["events spooled for two days or more"]
