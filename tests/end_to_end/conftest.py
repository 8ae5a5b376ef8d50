import secrets

import pytest

from tests.support.cluster import Cluster
from tests.support.server import Server
from tests.support.stack import quick_stack
from tests.support.systems import OnKafka, SingleProcess


@pytest.fixture(scope="package")
def on_kafka(tmp_path_factory, kafka_servers):
    """Two workers and their monitoring. Tests share it, so each has a project of its own."""
    prefix = f"test-{secrets.token_hex(4)}"
    with quick_stack(tmp_path_factory.mktemp("stack"), kafka_servers, prefix) as stack, stack:
        yield stack


@pytest.fixture(params=["one process", "Kafka"])
def system(request, tmp_path):
    if request.param == "Kafka":
        servers, prefix = map(request.getfixturevalue, ("kafka_servers", "kafka_prefix"))
        with Cluster(tmp_path, servers, prefix, partitions=2) as cluster:
            yield OnKafka(cluster)
    else:
        with Server(tmp_path) as server:
            yield SingleProcess(server)
