"""What aiokafka's client lacks. This leans on internals, so aiokafka's version is capped."""

import asyncio
from functools import partial
from io import BytesIO
from typing import Any

import aiokafka.client
from aiokafka.client import AIOKafkaClient
from aiokafka.conn import CloseReason
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.types import Boolean, CompactArray, CompactString, Int16, Int32, Schema
from aiokafka.structs import BrokerMetadata


def forbid_automatic_topics() -> None:
    """For every aiokafka client in the process, so only for processes of our own.

    By default, a broker makes a topic of the wrong kind as soon as a client misses a deleted one.
    """
    aiokafka.client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)


def patch_client(client: AIOKafkaClient) -> None:
    _hang_up_on_close(client)
    _fall_back_on_given_brokers(client)


def _hang_up_on_close(client: AIOKafkaClient) -> None:
    """A polite end of TLS takes 30 s when the broker owes an answer, as it does to any fetch."""
    close = client.close

    async def hang_up() -> None:
        for connection in list(client._conns.values()):
            if connection._writer:
                connection._writer.transport.abort()
                connection.close(CloseReason.SHUTDOWN)
        await asyncio.shield(close())  # it would swallow the caller's cancellation

    client.close = hang_up


def _fall_back_on_given_brokers(client: AIOKafkaClient) -> None:
    """It asks only the brokers that it last heard of: after a restart of all, the first one up."""
    cluster = client.cluster
    failed_update = cluster.failed_update

    def widen(error: Exception | None) -> None:
        # The next answer replaces the whole list.
        for host, port, _ in client.hosts:
            name = f"{host}:{port}"
            cluster._brokers[name] = BrokerMetadata(name, host, port, None)
        failed_update(error)

    cluster.failed_update = widen


_METADATA = 3
_STRING = CompactString("utf-8")
_NO_ID = "00" * 16


class _Uuid:
    @staticmethod
    def encode(value: str) -> bytes:
        return bytes.fromhex(value)

    @staticmethod
    def decode(data: BytesIO) -> str:
        return data.read(16).hex()


def _fields(**fields: Any) -> Any:
    return Schema(*fields.items(), tagged_fields=())


_BROKER = _fields(node_id=Int32, host=_STRING, port=Int32, rack=_STRING)
_PARTITION = _fields(
    error_code=Int16,
    partition=Int32,
    leader=Int32,
    leader_epoch=Int32,
    replicas=CompactArray(Int32),
    in_sync=CompactArray(Int32),
    offline=CompactArray(Int32),
)
_TOPIC = _fields(
    error_code=Int16,
    name=_STRING,
    id=_Uuid,
    internal=Boolean,
    partitions=CompactArray(_PARTITION),
    operations=Int32,
)


class _Response(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = _METADATA, 10
    SCHEMA = _fields(
        throttle_time_ms=Int32,
        brokers=CompactArray(_BROKER),
        cluster_id=_STRING,
        controller_id=Int32,
        topics=CompactArray(_TOPIC),
        operations=Int32,
    )


class _Request(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION = _METADATA, 10
    RESPONSE_TYPE = _Response
    SCHEMA = _fields(
        topics=CompactArray(_fields(id=_Uuid, name=_STRING)),
        create_missing=Boolean,
        with_cluster_operations=Boolean,
        with_topic_operations=Boolean,
    )


class DescribeTopics(Request[_Request]):  # type: ignore[misc]
    """It never creates a topic, whatever the broker's `auto.create.topics.enable`."""

    API_KEY = _METADATA

    def __init__(self, names: list[str]) -> None:
        self._names = names

    def build(self, request_struct_class: type[_Request]) -> _Request:
        return request_struct_class([(_NO_ID, name) for name in self._names], False, False, False)
