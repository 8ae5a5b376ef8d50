"""The pages and the gate, where a worker holds the state."""

import subprocess

import pytest

from tests.support.answers import whole_run
from tests.support.cluster import Cluster, wait_for_count
from tests.support.events import result
from tools.stack import WHYRED
from whyred.web.pages.views import HOME, PAGES

pytestmark = pytest.mark.slow


def test_every_page_is_served(tmp_path, kafka_servers, kafka_prefix):
    with Cluster(tmp_path, kafka_servers, kafka_prefix) as cluster:
        cluster.worker()
        server = cluster.serve()
        assert "No results yet" in server.request("/").text
        server.post(whole_run(result(outcome="fail"), result(attempt=2), change="7"))
        wait_for_count(server, "p", 3)

        gate = [*WHYRED, "why", "1", "--gate", "--project", "p", "--to", server.url]
        assert "Run 1 is green" in subprocess.check_output(gate, text=True)
        subjects = {"run": "1", "test": "t", "host": "h", "change": "7", "q": "t", "id": "none"}
        subjects["signature"] = "none"
        statuses = {
            page: server.request("/" if page == HOME else f"/{page}", **subjects).status
            for page in PAGES
        }
        assert statuses == dict.fromkeys(PAGES, 200) | {"finding": 404, "error": 404}
