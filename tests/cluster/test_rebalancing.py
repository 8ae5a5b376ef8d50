"""Workers come and go while results keep arriving."""

import asyncio
import random

import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition

from tests.cluster.results import Stream, open_findings, runs_of
from tests.support.cluster import Cluster, counted, wait_for_count
from tests.support.forms import short_and_long
from tests.support.waiting import wait_for
from whyred.kafka.topics import group_of

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("rounds", short_and_long([4, 10], short=[4]))
def test_counts_end_exact_after_rounds_of_joining_leaving_and_dying(cluster, rounds):
    chance = random.Random(1)
    server, workers = cluster.serve(), [cluster.worker()]
    with Stream(server) as stream:
        for round_number in range(rounds):
            workers.append(cluster.worker())
            stream.wait_for_more()
            leaver = workers.pop(chance.randrange(len(workers)))
            if round_number % 2:
                leaver.kill()
            else:
                assert leaver.stop() == 0
    stream.assert_counted_exactly()
    assert [server.get("summary", project=p)["duplicates"] for p in stream.PROJECTS] == [0, 0, 0]
    assert workers[0].running


def test_the_fetch_gate_resumes_from_the_state_whatever_the_group_has_committed(cluster):
    server, worker = cluster.serve(), cluster.worker()
    cluster.send(runs_of(range(5)))
    wait_for_count(server, "p", 100)
    assert worker.stop() == 0
    cluster.send(runs_of(range(5, 10)))

    async def commit_past_them():
        places = [TopicPartition(cluster.topics.results, i) for i in range(4)]
        group = group_of(cluster.settings.kafka)
        async with AIOKafkaConsumer(
            bootstrap_servers=cluster.servers, group_id=group, enable_auto_commit=False
        ) as consumer:
            consumer.assign(places)
            await consumer.commit(await consumer.end_offsets(places))

    asyncio.run(commit_past_them())
    worker.start()
    wait_for_count(server, "p", 200)


def test_a_worker_frozen_past_its_session_spoils_nothing_when_it_wakes(cluster):
    server, sleeper = cluster.serve(), cluster.worker()
    with Stream(server) as stream:
        cluster.send(runs_of(range(12), broken=["test_3"]))
        wait_for(lambda: open_findings(server) == [("test_broken", "test_3")])
        sleeper.freeze()
        successor = cluster.worker()
        cluster.send(runs_of(range(12, 60)))
        wait_for(lambda: open_findings(server) == [])
        sleeper.thaw()
        wait_for(lambda: "another worker has claimed a partition" in sleeper.output())
        sleeper.wait_until_ready()
        stream.wait_for_more()
    stream.assert_counted_exactly()

    for process in (sleeper, successor, server):
        process.kill()
    server.start()
    assert open_findings(server) == []
    cluster.worker()
    stream.assert_counted_exactly()
    wait_for_count(server, "p", 1200)


def test_a_worker_with_no_partition_stands_by(tmp_path, kafka_servers, kafka_prefix):
    with Cluster(tmp_path, kafka_servers, kafka_prefix, partitions=1) as cluster:
        server, first, spare = cluster.serve(), cluster.worker(), cluster.worker()
        cluster.send(runs_of(range(5)))
        wait_for_count(server, "p", 100)
        assert spare.metric("whyred_results_total") == 0
        first.kill()
        cluster.send(runs_of(range(5, 10)))
        wait_for_count(server, "p", 200)


def test_a_handful_of_projects_is_spread_evenly(cluster):
    server, workers = cluster.serve(), [cluster.worker(), cluster.worker()]
    for project in "abcd":
        cluster.send(runs_of([1], project=project))
    wait_for(lambda: all(counted(server, project) == 20 for project in "abcd"))
    wait_for(lambda: [worker.metric("whyred_results_total") for worker in workers] == [40, 40])
