"""Real Apache Kafka on loopback: one KRaft node, or several."""

import asyncio
import subprocess
from collections.abc import Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self, TypeVar

from aiokafka.conn import create_conn
from aiokafka.errors import KafkaError
from aiokafka.protocol.metadata import MetadataRequest

from tools.stack import StackError
from tools.stack.kafka_jars import java_command
from tools.stack.network import LOOPBACK, free_port
from tools.stack.process import Process
from whyred.kafka.admin import TopicSpec, administering
from whyred.settings.kafka import Kafka as KafkaSettings

T = TypeVar("T")

_CLUSTER_ID = "d2h5cmVkLXRlc3Qta2FmYQ"
_QUICK = {
    "auto.create.topics.enable": "false",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "1000",
    "offsets.topic.num.partitions": "3",
    "transaction.state.log.num.partitions": "3",
    "transaction.state.log.min.isr": "1",
    "log.cleaner.backoff.ms": "500",
    "log.cleaner.dedupe.buffer.size": str(16 * 2**20),
    "broker.heartbeat.interval.ms": "500",
    "broker.session.timeout.ms": "4000",
}


class Kafka:
    """A context manager. `servers` is its bootstrap list; `config` adds broker properties.

    `nodes[i]` is the process of broker `i`: kill, freeze or start it again, on the same data.
    Raises MissingProgramError where Java or the jars cannot be had.
    """

    def __init__(
        self, folder: Path, brokers: int = 1, config: Mapping[str, str] | None = None
    ) -> None:
        self.folder = folder
        self.ports = [free_port() for _ in range(brokers)]
        self.servers = ",".join(f"{LOOPBACK}:{port}" for port in self.ports)
        self._config = dict(config or {})
        self._controller_ports = [free_port() for _ in range(brokers)]
        self.nodes = [self._process(node) for node in range(brokers)]

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> Self:
        self.folder.mkdir(parents=True, exist_ok=True)
        for node in range(len(self.nodes)):
            self._prepare(node)
        try:
            for process in self.nodes:
                process.start(wait=False)
            for process in self.nodes:
                process.wait_until_ready()
        except BaseException:
            self.stop()
            raise
        return self

    def stop(self) -> None:
        # A node that has lost its quorum cannot stop in good order, and none needs to.
        for process in self.nodes:
            process.kill()

    def leader(self, topic: str, partition: int) -> Process:
        """The broker that leads a partition now."""
        for node, process in enumerate(self.nodes):
            if process.running and (metadata := _metadata(self.ports[node], [topic])):
                for described in metadata["topics"][0]["partitions"]:
                    if described["partition"] == partition and described["leader"] >= 0:
                        return self.nodes[described["leader"]]
        raise StackError(f"partition {partition} of {topic} has no leader")

    def create_topic(self, topic: str, partitions: int, **config: str) -> None:
        """With a replica on every broker. `retention_ms` stands for `retention.ms`."""
        create_topic(self.servers, topic, partitions, len(self.nodes), **config)

    def _extra_listeners(self) -> dict[str, int]:
        """Ports by security protocol, beside the plain one."""
        return {}

    def _format_options(self) -> Sequence[str]:
        return ()

    def _process(self, node: int) -> Process:
        command = java_command("kafka.Kafka", self._properties_file(node), heap="768m")
        return Process(command, self.folder / f"kafka-{node}.log", ready=lambda: self._joined(node))

    def _joined(self, node: int) -> bool:
        metadata = _metadata(self.ports[node], [])
        return any(broker["node_id"] == node for broker in metadata.get("brokers", ()))

    def _properties_file(self, node: int) -> Path:
        return self.folder / f"kafka-{node}.properties"

    def _prepare(self, node: int) -> None:
        properties = self._properties(node)
        path = self._properties_file(node)
        path.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        if not Path(properties["log.dirs"], "meta.properties").exists():
            options = ["--cluster-id", _CLUSTER_ID, "--config", str(path), *self._format_options()]
            run_tool("kafka.tools.StorageTool", "format", *options)

    def _properties(self, node: int) -> dict[str, str]:
        ports = {"PLAINTEXT": self.ports[node], **self._extra_listeners()}
        advertised = ",".join(f"{name}://{LOOPBACK}:{port}" for name, port in ports.items())
        voters = [f"{i}@{LOOPBACK}:{port}" for i, port in enumerate(self._controller_ports)]
        protocols = ["CONTROLLER:PLAINTEXT", *(f"{name}:{name}" for name in ports)]
        return {
            "node.id": str(node),
            "process.roles": "broker,controller",
            "log.dirs": str(self.folder.resolve() / f"kafka-{node}"),
            "listeners": f"{advertised},CONTROLLER://{LOOPBACK}:{self._controller_ports[node]}",
            "advertised.listeners": advertised,
            "listener.security.protocol.map": ",".join(protocols),
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": ",".join(voters),
            "offsets.topic.replication.factor": str(len(self.nodes)),
            "transaction.state.log.replication.factor": str(len(self.nodes)),
            **_QUICK,
            **self._config,
        }


def create_topic(
    servers: str, topic: str, partitions: int, replication: int = 1, **config: str
) -> None:
    """A plain topic, on any broker. `retention_ms` stands for `retention.ms`."""

    async def create() -> None:
        named = {key.replace("_", "."): value for key, value in config.items()}
        async with administering(servers, KafkaSettings()) as admin:
            await admin.create({topic: TopicSpec(partitions, replication, named)})

    _run(create())


def run_tool(main_class: str, *arguments: str) -> str:
    """Run one of Kafka's command-line tools, and return what it prints."""
    done = subprocess.run(java_command(main_class, *arguments), capture_output=True, text=True)
    if done.returncode:
        raise StackError(f"{main_class} failed: {done.stdout}{done.stderr}")
    return done.stdout


def _metadata(port: int, topics: list[str]) -> dict[str, Any]:
    """What one broker knows, or nothing if it does not answer."""

    async def ask() -> dict[str, Any]:
        connection = await create_conn(LOOPBACK, port, request_timeout_ms=5000)
        try:
            return dict((await connection.send(MetadataRequest(topics))).to_object())
        finally:
            connection.close()

    try:
        return _run(ask())
    except (OSError, KafkaError):
        return {}


def _run(coroutine: Coroutine[None, None, T]) -> T:
    """On a thread of its own, since the caller may be in an event loop."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, coroutine).result()
