import asyncio
import socket

import pytest
from aiokafka.client import AIOKafkaClient
from aiokafka.structs import BrokerMetadata

from tools.stack.network import LOOPBACK
from whyred.kafka.patches import patch_client

pytestmark = pytest.mark.slow
GONE = 9999


@pytest.mark.parametrize("mended", [True, False])
def test_a_client_whose_known_brokers_are_gone_asks_the_given_ones(kafka_servers, mended):
    async def lose_and_find(dead_port):
        client = AIOKafkaClient(bootstrap_servers=kafka_servers.split(","))
        if mended:
            patch_client(client)
        await client.bootstrap()
        client.cluster._brokers = {GONE: BrokerMetadata(GONE, LOOPBACK, dead_port, None)}
        for _ in range(2):
            await client.force_metadata_update()
        await client.close()
        return {broker.nodeId for broker in client.cluster.brokers()}

    with socket.socket() as deaf:
        deaf.bind((LOOPBACK, 0))
        known = asyncio.run(lose_and_find(deaf.getsockname()[1]))
    assert (GONE not in known) == mended
