import asyncio

import pytest

from whyred.cluster.leader import Leader
from whyred.kafka.topics import ensure_control_topic
from whyred.settings import Settings
from whyred.settings.kafka import Kafka

pytestmark = pytest.mark.slow


async def test_one_server_leads_and_another_takes_over(kafka_servers, kafka_prefix):
    settings = Settings(kafka=Kafka(prefix=kafka_prefix, session_seconds=6))
    await ensure_control_topic(kafka_servers, settings)
    leaders = [Leader(kafka_servers, settings.kafka) for _ in range(3)]
    tasks = {each: asyncio.create_task(each.run()) for each in leaders}
    async with asyncio.timeout(120):
        while tasks:
            while not (leading := [each for each in leaders if each.leads]):
                await asyncio.sleep(0.01)
            [chosen] = leading
            (task := tasks.pop(chosen)).cancel()
            await asyncio.gather(task, return_exceptions=True)
            assert not chosen.leads
