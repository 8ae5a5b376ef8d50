"""A drain on Kafka, through a rebuild of the workers' state."""

import json
import subprocess
import time

import pytest

from tests.support.cluster import Cluster
from tests.support.draining import falling_sick
from tests.support.waiting import wait_for
from tools.stack import WHYRED

pytestmark = [pytest.mark.slow, pytest.mark.long]


def test_a_rebuild_neither_releases_nor_drains_again(
    commands, kafka_servers, kafka_prefix, tmp_path
):
    keys = "".join(f"{key} = {json.dumps(value)}\n" for key, value in commands.table.items())
    more = f'[actions]\ninterval = "1s"\n[[actions.drains]]\nproject = "p"\n{keys}'

    def listed():
        answer = server.request("/api/v1/drain", project="p")
        hosts = answer.json["hosts"] if answer.status == 200 else []
        return sorted((each["host"], bool(each["drained"])) for each in hosts)

    with Cluster(tmp_path / "cluster", kafka_servers, kafka_prefix, more, partitions=2) as cluster:
        worker, server = cluster.worker(), cluster.serve()
        cluster.send(falling_sick(["h3", "h5"], time.time()))
        wait_for(lambda: listed() == [("h3", True), ("h5", True)], 120)
        cluster.send([{"type": "reset", "project": "p", "host": "h5", "time": time.time()}])
        wait_for(lambda: "release h5 []" in commands.calls)

        worker.stop()
        rebuild = ["rebuild", "--kafka", cluster.servers, "--settings", cluster.settings_file]
        subprocess.run([*WHYRED, *rebuild], check=True)
        worker.start()
        wait_for(lambda: listed() == [("h3", True)], 120)
        assert sorted(commands.calls) == ["drain h3 []", "drain h5 []", "release h5 []"]
        subprocess.run([*WHYRED, "reset", "--to", server.url, "--host", "h3"], check=True)
        wait_for(lambda: commands.calls[3:] == ["release h3 []"])
