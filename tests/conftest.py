import os

import pytest
from hypothesis import settings

from tests.support.app import gateway  # noqa: F401
from tests.support.judge_errors import logged_judge_errors  # noqa: F401
from tests.support.kafka import kafka_prefix, kafka_servers, share_a_broker  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# A broker of the tests lives too briefly to gain from Java's optimising compiler.
os.environ.setdefault("WHYRED_TEST_JAVA_OPTIONS", "-XX:TieredStopAtLevel=1")
# Importing NumPy would otherwise set a thread spinning on each core, in every process.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# The folders with the longest files, longest first.
START_FIRST = ("faults", "end_to_end", "cluster", "release", "scenarios", "pages", "stored")


def pytest_addoption(parser):
    parser.addoption(
        "--shared-kafka", action="store_true", help="Start one broker for all of xdist's workers."
    )


def pytest_xdist_setupnodes(config):
    if config.getoption("shared_kafka"):
        share_a_broker(config)


def pytest_collection_modifyitems(config, items):
    """In parallel, start the slow files first, so that the quick ones even out the end."""
    if hasattr(config, "workerinput"):
        slow = {item.path for item in items if item.get_closest_marker("slow")}
        rank = {folder: place - len(START_FIRST) for place, folder in enumerate(START_FIRST)}
        items.sort(key=lambda item: (item.path not in slow, rank.get(item.path.parent.name, 0)))


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path_factory):
    """Keep a developer's own options and spool out of the tests."""
    for name in list(os.environ):
        if name.startswith("WHYRED_") and not name.startswith("WHYRED_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("WHYRED_SPOOL", str(tmp_path_factory.mktemp("spool")))
