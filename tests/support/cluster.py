"""Workers and a server as real processes on one prefix of a real broker."""

import asyncio
import json
import time
from contextlib import ExitStack

from prometheus_client.parser import text_string_to_metric_families

from tests.support.server import Server
from tests.support.waiting import wait_for
from tools.stack import WHYRED
from tools.stack.network import LOOPBACK, answers, free_port, open_url
from tools.stack.process import Process
from whyred.cluster.log import Brokers
from whyred.events.partitioning import Routed
from whyred.events.wire import decode_lines
from whyred.kafka.admin import administering
from whyred.kafka.producer import ResultProducer
from whyred.kafka.topics import Topics, ensure_topics
from whyred.kafka.writer import Entry
from whyred.settings import load_settings


class Worker(Process):
    def __init__(self, log, servers, settings_file, *arguments, program=WHYRED):
        address = f"{LOOPBACK}:{free_port()}"
        self.url = f"http://{address}"
        command = [*program, "worker", "--kafka", servers, "--listen", address]
        command += ["--settings", settings_file, *arguments]
        super().__init__(command, log, ready=lambda: answers(f"{self.url}/readyz"))

    def samples(self, name):
        with open_url(f"{self.url}/metrics", timeout=30) as response:
            families = text_string_to_metric_families(response.read().decode())
        return [sample for family in families for sample in family.samples if sample.name == name]

    def metric(self, name):
        """The sum of its series."""
        return sum(sample.value for sample in self.samples(name))

    def wait_for_exit(self):
        wait_for(lambda: not self.running, 120, f"{self.name} to exit")
        return self.returncode


class Cluster(ExitStack):
    """Use it in a `with` block. `kafka` holds keys of that table, and `more` any other TOML."""

    def __init__(self, folder, servers, prefix, more="", **kafka):
        super().__init__()
        folder.mkdir(parents=True, exist_ok=True)
        kafka = {"prefix": prefix, "partitions": 4, "session_seconds": 6, **kafka}
        keys = "".join(f"{key} = {json.dumps(value)}\n" for key, value in kafka.items())
        self.settings_file = folder / "cluster.toml"
        self.settings_file.write_text(f"[kafka]\n{keys}{more}")
        self.settings = load_settings(self.settings_file)
        self.folder, self.servers, self.topics = folder, servers, Topics.of(self.settings.kafka)
        self.workers = []

    def create_topics(self):
        return asyncio.run(ensure_topics(self.servers, self.settings))

    def administer(self, act):
        """Await what `act` makes of an `Admin`."""

        async def run():
            async with administering(self.servers, self.settings.kafka) as admin:
                return await act(admin)

        return asyncio.run(run())

    def worker(self, *arguments, wait=True, program=WHYRED):
        log = self.folder / f"worker-{len(self.workers)}.log"
        worker = Worker(log, self.servers, self.settings_file, *arguments, program=program)
        self.workers.append(worker)
        self.callback(worker.kill)
        return worker.start(wait=wait)

    def serve(self, token=None, program=WHYRED):
        settings = self.settings_file.read_text()
        options = {"settings": settings, "token": token, "program": program}
        server = Server(self.folder / "serve", "--kafka", self.servers, **options)
        self.callback(server.kill)
        return server.start()

    def send(self, events):
        """Publish events, given as dictionaries, straight to Kafka."""
        decoded = decode_lines([json.dumps(event).encode() for event in events], time.time())
        assert not decoded.rejections

        async def send():
            async with ResultProducer(self.servers, self.settings.kafka) as producer:
                await producer.send(Routed.of(decoded))

        asyncio.run(send())

    def append(self, topic, partition, entries):
        """Write `(key, value)` pairs as they are."""

        async def append():
            async with Brokers(self.servers, self.settings.kafka) as brokers:
                return await brokers.log(topic, partition).append(map(Entry._make, entries))

        return asyncio.run(append())

    def read(self, topic, partition=0):
        async def read():
            async with Brokers(self.servers, self.settings.kafka) as brokers:
                batches = brokers.log(topic, partition).read()
                return [record async for records in batches for record in records]

        return asyncio.run(read())


def counted(server, project):
    """The project's results so far, or None while no worker can say."""
    answer = server.request("/api/v1/summary", project=project)
    return answer.json["results"] if answer.status == 200 else None


def wait_for_count(server, project, results, timeout=120):
    """Wait until exactly so many are counted, and return the summary."""
    wait_for(lambda: (counted(server, project) or 0) >= results, timeout, f"{results} results")
    summary = server.get("summary", project=project)
    assert summary["results"] == results
    return summary
