import os

import pytest
from hypothesis import settings

from tests.support.app import gateway  # noqa: F401
from tests.support.judge_errors import logged_judge_errors  # noqa: F401
from tests.support.kafka import kafka_prefix, kafka_servers  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path_factory):
    """Keep a developer's own options and spool out of the tests."""
    for name in list(os.environ):
        if name.startswith("WHYRED_") and not name.startswith("WHYRED_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("WHYRED_SPOOL", str(tmp_path_factory.mktemp("spool")))
