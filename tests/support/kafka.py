"""One real broker for the whole session, on which each test has topics of its own."""

import os
import secrets
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from tests.support.programs import skipping_if_missing
from tools.stack.kafka import Kafka
from tools.stack.programs import MissingProgramError


def share_a_broker(config):
    """Start a broker until pytest ends, and name it to the processes that start from now on."""
    if os.environ.get("WHYRED_TEST_KAFKA"):
        return
    running = ExitStack()
    config.add_cleanup(running.close)
    folder = running.enter_context(tempfile.TemporaryDirectory(prefix="whyred-kafka-"))
    # Each test that needs the missing program reports it.
    with suppress(MissingProgramError):
        os.environ["WHYRED_TEST_KAFKA"] = running.enter_context(Kafka(Path(folder))).servers


@pytest.fixture(scope="session")
def kafka_servers(tmp_path_factory):
    """The bootstrap list: WHYRED_TEST_KAFKA, or a broker started here. Never stop this one."""
    if servers := os.environ.get("WHYRED_TEST_KAFKA"):
        yield servers
        return
    with skipping_if_missing():
        kafka = Kafka(tmp_path_factory.mktemp("kafka"))
    with kafka:
        yield kafka.servers


@pytest.fixture
def kafka_prefix():
    """A value for `kafka.prefix` that no other test has."""
    return f"test-{secrets.token_hex(4)}"
