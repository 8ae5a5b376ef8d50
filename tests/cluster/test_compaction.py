"""Checkpoints of several megabytes on a real topic that Kafka compacts as fast as it can."""

import random

import pytest

from tests.support.waiting import eventually
from tools.stack.kafka import create_topic
from whyred.checkpoint.blobs import Checkpoint
from whyred.cluster.checkpoints import Changelog, FencedError
from whyred.cluster.log import Brokers
from whyred.settings.kafka import Kafka

pytestmark = pytest.mark.slow


async def test_the_successors_state_outlives_a_stale_checkpoint_and_compaction(
    kafka_servers, kafka_prefix
):
    topic = f"{kafka_prefix}-changelog"
    hard = {"segment_ms": "50", "delete_retention_ms": "0", "min_cleanable_dirty_ratio": "0"}
    create_topic(kafka_servers, topic, 1, cleanup_policy="compact", **hard)
    kept, replaced, stale, fresh = (random.Random(i).randbytes(2_500_000) for i in range(4))
    async with Brokers(kafka_servers, Kafka()) as brokers:
        log = brokers.log(topic)
        old, new = Changelog(log), Changelog(log)
        assert await old.claim("old") is None
        await old.store(Checkpoint(b"first", {0: kept, 1: replaced}, []))
        await new.claim("new")
        await new.store(Checkpoint(b"second", {2: fresh}, [1]))
        with pytest.raises(FencedError):
            await old.store(Checkpoint(b"stale", {2: stale}, [0]))

        async def compacted():
            await new.store(Checkpoint(fresh, {}, []))
            keys = [record.key async for records in log.read() for record in records]
            return b"blob/0/1/0" not in keys

        await eventually(compacted, timeout=180)
        saved = await Changelog(log).claim("next")
    assert (saved.head, dict(saved.blobs)) == (fresh, {0: kept, 2: fresh})
