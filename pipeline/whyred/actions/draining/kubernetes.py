"""Draining by cordoning a Kubernetes node. No pod is evicted, so running jobs finish."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import aiohttp
import msgspec
from kubernetes_asyncio import client, config
from msgspec import Struct, field

from whyred.actions.actor import ActionError
from whyred.actions.draining.way import reason_of
from whyred.control.records import Drain
from whyred.events.errors import WhyredError
from whyred.events.finding import Json
from whyred.events.limits import shorten
from whyred.events.times import span_seconds
from whyred.settings.drains import Draining

MARK, REASON = "whyred/drain-id", "whyred/drain-reason"
_MANAGER = "whyred"
_APPLY, _MERGE = "application/apply-patch+yaml", "application/merge-patch+json"
_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_is_node_name = re.compile(rf"{_LABEL}(\.{_LABEL})*").fullmatch
_LONGEST_NAME = 253
_PAGE = 200
_PATCH_TRIES = 5
T = TypeVar("T")


class _ManagedFields(Struct):
    manager: str = ""
    fields: dict[str, Any] = field(default_factory=dict, name="fieldsV1")


class _ObjectMeta(Struct, rename="camel"):
    name: str
    resource_version: str
    annotations: dict[str, str] = {}
    managed_fields: list[_ManagedFields] = []


class _NodeSpec(Struct):
    unschedulable: bool = False


class _KubeNode(Struct):
    metadata: _ObjectMeta
    spec: _NodeSpec = field(default_factory=_NodeSpec)

    def has_mark(self, record: Drain) -> bool:
        return self.metadata.annotations.get(MARK) == record.mark

    def is_cordoned_by(self, record: Drain) -> bool:
        """The mark outlasts `kubectl uncordon`, but the API server knows who set the field."""
        managers = {
            each.manager
            for each in self.metadata.managed_fields
            if "f:unschedulable" in each.fields.get("f:spec", {})
        }
        return self.spec.unschedulable and self.has_mark(record) and managers == {_MANAGER}


class _ListMeta(Struct):
    next_page: str = field(default="", name="continue")


class _KubeNodeList(Struct):
    metadata: _ListMeta
    items: list[_KubeNode]


class _KubeStatus(Struct):
    message: str


class KubernetesWay:
    def __init__(self, settings: Draining) -> None:
        self._settings = settings
        self._client: client.ApiClient | None = None
        if not settings.kubeconfig:
            try:
                config.load_incluster_config(client.Configuration())
            except (config.ConfigException, OSError) as error:
                raise WhyredError(
                    f"`actions.drains` has no `kubeconfig`, and this is no pod: {error}"
                ) from None
        elif not Path(settings.kubeconfig).expanduser().is_file():
            raise WhyredError(f"`actions.drains`: there is no kubeconfig {settings.kubeconfig}")

    def node_of(self, host: str) -> str:
        return host.lower()  # as the kubelet does

    def refusal(self, node: str, card: str) -> str:
        is_valid = len(node) <= _LONGEST_NAME and _is_node_name(node)
        return "" if is_valid else "that is not a valid name for a node"

    async def survey(self) -> dict[str, bool]:
        nodes: dict[str, bool] = {}
        more: dict[str, str] = {}
        while page := await self._call(_KubeNodeList, "list_node", limit=_PAGE, **more):
            nodes |= {each.metadata.name: each.spec.unschedulable for each in page.items}
            if not page.metadata.next_page:
                return nodes
            more = {"_continue": page.metadata.next_page}
        raise ActionError("Kubernetes has no list of nodes at this address")

    async def was_overridden(self, record: Drain) -> bool:
        node = await self._call(_KubeNode, "read_node", name=record.node)
        return bool(node and not node.is_cordoned_by(record))

    async def drain(self, record: Drain) -> bool:
        def cordon(node: _KubeNode) -> tuple[Json, Json] | None:
            # With our mark and no cordon, someone has lifted it already.
            if node.spec.unschedulable or node.has_mark(record):
                return None
            return {MARK: record.mark, REASON: reason_of(record)}, {"unschedulable": True}

        # Unlike other patches, an apply starts `managedFields` on a node that has none.
        node = await self._patch(record.node, cordon, _content_type=_APPLY, force=True)
        if node and node.is_cordoned_by(record):
            return True
        await self.release(record)  # only its annotations can still be ours
        return False

    async def release(self, record: Drain) -> None:
        def uncordon(node: _KubeNode) -> tuple[Json, Json] | None:
            spec = {"unschedulable": None} if node.is_cordoned_by(record) else {}
            return ({MARK: None, REASON: None}, spec) if node.has_mark(record) else None

        await self._patch(record.node, uncordon, _content_type=_MERGE)

    async def close(self) -> None:
        known, self._client = self._client, None
        if known:
            await known.close()

    async def _patch(
        self, name: str, change: Callable[[_KubeNode], tuple[Json, Json] | None], **how: object
    ) -> _KubeNode | None:
        """Set the annotations and the spec that `change` gives, only on the node that it saw."""
        for _ in range(_PATCH_TRIES):
            node = await self._call(_KubeNode, "read_node", name=name)
            if not node or not (wanted := change(node)):
                return node
            version = node.metadata.resource_version
            metadata = {"name": name, "resourceVersion": version, "annotations": wanted[0]}
            if patched := await self._call(
                _KubeNode,
                "patch_node",
                name=name,
                body={"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": wanted[1]},
                field_manager=_MANAGER,
                **how,
            ):
                return patched
        raise ActionError(f"the node {name} keeps changing")

    async def _call(self, shape: type[T], method: str, **arguments: object) -> T | None:
        """Return None if the node is missing, or has changed since it was read."""
        call = getattr(client.CoreV1Api(await self._connected()), method)
        seconds = span_seconds(self._settings.timeout)
        try:
            # The library's own models take seconds to build for a large cluster.
            async with await call(
                **arguments, _preload_content=False, _request_timeout=seconds
            ) as response:
                body = await response.read()
        except (aiohttp.ClientError, OSError, config.ConfigException) as error:
            await self.close()
            raise ActionError(f"Kubernetes: {str(error) or type(error).__name__}") from None
        if response.status == 401:
            await self.close()  # so that the credentials are read again
        try:
            if response.status == 200:
                return msgspec.json.decode(body, type=shape)
            message = msgspec.json.decode(body, type=_KubeStatus).message
            if response.status in (404, 409):
                return None
        except msgspec.DecodeError:
            message = "not an answer of its API"
        wait = response.headers.get("Retry-After", "")
        raise ActionError(
            f"Kubernetes answered {response.status}: {shorten(message, 300)}",
            retry_after=float(wait) if wait.isdecimal() else 0.0,
        )

    async def _connected(self) -> client.ApiClient:
        if not self._client:
            settings, found = self._settings, client.Configuration()
            try:
                if settings.kubeconfig:
                    await config.load_kube_config(
                        settings.kubeconfig, settings.context or None, found, persist_config=False
                    )
                else:
                    config.load_incluster_config(found)
                self._client = client.ApiClient(found)
            except Exception as error:
                # A parser's error may quote a line with a token.
                is_safe = isinstance(error, config.ConfigException | OSError)
                problem = str(error) if is_safe else type(error).__name__
                raise ActionError(f"Kubernetes' credentials cannot be read: {problem}") from None
        return self._client
