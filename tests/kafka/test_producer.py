import asyncio
import json
import subprocess
import sys

import pytest

from tests.support.programs import require, skipping_if_missing
from tools.stack.kafka import Kafka as Broker
from tools.stack.kafka import create_topic
from whyred.events.errors import UnavailableError
from whyred.events.partitioning import Routed, partition_key
from whyred.events.wire import decode_lines
from whyred.kafka.producer import ResultProducer
from whyred.settings.kafka import Kafka

pytestmark = pytest.mark.slow


def batch(numbers, **more):
    fields = {"project": "p", "run": "r", "host": "h", "outcome": "pass", "time": 5, **more}
    decoded = decode_lines([json.dumps({"test": f"t{i}", **fields}).encode() for i in numbers], 5)
    return Routed.of(decoded)


def kcat(servers, topic, *options, stdin=b""):
    command = [require("kcat"), "-q", "-b", servers, "-t", topic, *options]
    return subprocess.run(command, input=stdin, check=True, capture_output=True, timeout=120).stdout


def records(servers, topic):
    """The partition and the value of each."""
    printed = map(json.loads, kcat(servers, topic, "-C", "-e", "-J").splitlines())
    return [(record["partition"], record["payload"]) for record in printed]


@pytest.fixture
def topic(kafka_servers, kafka_prefix):
    create_topic(kafka_servers, f"{kafka_prefix}-results", 3)
    return f"{kafka_prefix}-results"


@pytest.fixture
async def producer(kafka_servers, kafka_prefix, topic):
    async with ResultProducer(kafka_servers, Kafka(prefix=kafka_prefix), timeout=120) as producer:
        yield producer


async def test_a_batch_is_one_record_on_each_partition_that_another_client_would_choose(
    kafka_servers, topic, producer
):
    await producer.send(batch(range(50)))
    ours = records(kafka_servers, topic)
    assert sorted(partition for partition, _ in ours) == [0, 1, 2]

    create_topic(kafka_servers, f"{topic}-keyed", 3)
    keyed = b"".join(partition_key("p", "", f"t{i}") + b"=t%d\n" % i for i in range(50))
    kcat(kafka_servers, f"{topic}-keyed", "-P", "-K=", "-Xpartitioner=murmur2", stdin=keyed)
    placed = {(at, json.loads(line)["test"]) for at, value in ours for line in value.split("\n")}
    assert placed == set(records(kafka_servers, f"{topic}-keyed"))


async def test_senders_that_overlap_share_records(kafka_servers, topic, producer):
    await asyncio.gather(*(producer.send(batch([i])) for i in range(200)))
    values = [value for _, value in records(kafka_servers, topic)]
    assert (len(values), len("\n".join(values).split("\n"))) == (3, 200)


async def test_a_batch_of_many_megabytes_is_split(kafka_servers, topic, producer):
    await producer.send(batch(range(3000), message="x" * 4000))
    assert sum(len(value.split("\n")) for _, value in records(kafka_servers, topic)) == 3000


async def test_a_sender_creates_no_topic(kafka_servers, kafka_prefix):
    with pytest.raises(
        UnavailableError, match=f"no topic {kafka_prefix}-results: check the prefix"
    ):
        await ResultProducer(kafka_servers, Kafka(prefix=kafka_prefix)).send(batch([1]))


async def test_a_send_fails_in_time_while_the_broker_is_away_and_works_once_it_is_back(tmp_path):
    with skipping_if_missing():
        broker = Broker(tmp_path)
    with broker:
        broker.create_topic("whyred-results", 1)
        async with ResultProducer(broker.servers, timeout=10) as producer:
            await producer.send(batch([1]))
            broker.nodes[0].kill()
            with pytest.raises(UnavailableError, match="confirmed nothing for 10 s"):
                await producer.send(batch([2]))
            broker.nodes[0].start()
            await producer.send(batch([3]))
        sent = [json.loads(value)["test"] for _, value in records(broker.servers, "whyred-results")]
    assert sent == ["t1", "t3"]


def test_it_loads_neither_numpy_nor_faust():
    program = "import sys, whyred.kafka.producer; print({'numpy', 'faust'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
