"""Cordoning on a real API server, with only the rights that the docs give."""

import subprocess
import sys
import time

import pytest
from kubernetes_asyncio.config import incluster_config
from msgspec.structs import replace

from tests.support.draining import HOSTS, act, falling_sick, held_back
from tests.support.kubernetes import Kubernetes
from tests.support.server import Server
from tests.support.waiting import wait_for
from tools.stack import WHYRED
from tools.stack.network import LOOPBACK, free_port
from whyred.actions.actor import ActionError
from whyred.actions.draining import kubernetes
from whyred.actions.draining.kubernetes import MARK, REASON, KubernetesWay
from whyred.events.errors import WhyredError

pytestmark = pytest.mark.slow
LEAVE = "Leave host 'h3' alone: someone lifted its drain or took it over"


@pytest.fixture(scope="module")
def api_server(tmp_path_factory):
    with Kubernetes(tmp_path_factory.mktemp("kubernetes")) as started:
        yield started


@pytest.fixture
def cluster(api_server):
    api_server.set_nodes(HOSTS)
    return api_server


@pytest.fixture
def table(cluster):
    return {"way": "kubernetes", "kubeconfig": str(cluster.kubeconfig)}


@pytest.fixture
async def actor(fleet, table):
    await fleet.sicken("h3")
    return fleet.start(table)[0]


async def test_a_sick_node_is_cordoned_until_its_reset(fleet, cluster, actor):
    cluster.patch("h3", {"metadata": {"annotations": {"team": "ci"}}})
    assert (await act(actor), cluster.cordoned()) == (["Drain host 'h3'"], ["h3"])
    assert cluster.annotations("h3")[REASON].startswith("Host h3 failed 36 of 36 results")
    cluster.patch("h3", {"metadata": {"labels": {"rack": "7"}}})
    assert await act(actor) == []
    reset = await fleet.post("reset", host="h3")
    await act(actor)
    assert (cluster.cordoned(), cluster.annotations("h3")) == ([], {"team": "ci"})
    await fleet.post("undo", id=reset["id"])
    await act(actor)
    assert cluster.cordoned() == ["h3"]


async def test_an_earlier_cordon_is_never_undone(fleet, cluster, actor):
    cluster.cordon("h3")
    assert await held_back(actor) == ["Host 'h3': someone else has cordoned it."]
    await fleet.post("reset", host="h3")
    assert (await act(actor), cluster.cordoned(), cluster.annotations("h3")) == ([], ["h3"], {})


def make_again(cluster):
    cluster.uncordon("h3")
    cluster.cordon("h3")


def remove_the_mark(cluster):
    cluster.patch("h3", {"metadata": {"annotations": {MARK: None}}})


def apply_too(cluster):
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "h3"}}
    body, kind = node | {"spec": {"unschedulable": True}}, "application/apply-patch+yaml"
    cluster.call("PATCH", "/api/v1/nodes/h3?fieldManager=maintenance", body, kind)


@pytest.mark.parametrize("is_seen_first", [True, False])
@pytest.mark.parametrize("take_over", [make_again, remove_the_mark, apply_too])
async def test_a_cordon_that_was_taken_over_is_never_undone(
    fleet, cluster, actor, take_over, is_seen_first
):
    await act(actor)
    assert fleet.stages() == {"h3": "drained"}
    take_over(cluster)
    if is_seen_first:
        assert await act(actor) == [LEAVE]
    await fleet.post("reset", host="h3")
    await act(actor)
    assert (cluster.cordoned(), MARK in cluster.annotations("h3")) == (["h3"], False)


async def test_a_cordon_made_between_our_read_and_our_patch_is_theirs(
    fleet, cluster, actor, monkeypatch
):
    call = KubernetesWay._call

    async def call_after_an_operator(way, shape, method, **arguments):
        if method == "patch_node":
            cluster.cordon("h3")
        return await call(way, shape, method, **arguments)

    monkeypatch.setattr(KubernetesWay, "_call", call_after_an_operator)
    await act(actor)
    assert (fleet.stages(), cluster.annotations("h3")) == ({"h3": "left"}, {})


async def test_an_operator_who_uncordons_has_the_last_word(fleet, cluster, table, actor):
    await act(actor)
    cluster.uncordon("h3")
    assert await act(actor) == [LEAVE]
    await fleet.sicken("h3", ago=-200)
    assert await act(*fleet.start(table)) == []
    assert (cluster.cordoned(), cluster.annotations("h3")) == ([], {})


@pytest.mark.parametrize(("is_lifted", "stage"), [(False, "drained"), (True, "left")])
async def test_a_kill_after_the_patch_loses_nothing(fleet, cluster, actor, is_lifted, stage):
    await act(actor)
    (record,) = fleet.pipeline.control.drains()
    await fleet.pipeline.keep([replace(record, stage="draining")])
    if is_lifted:
        cluster.uncordon("h3")
    await act(actor)
    assert (fleet.stages(), cluster.cordoned()) == ({"h3": stage}, [] if is_lifted else ["h3"])


async def test_others_cordons_use_the_share(cluster, actor, monkeypatch):
    monkeypatch.setattr(kubernetes, "_PAGE", 3)
    for name in ("h0", "h7"):
        cluster.cordon(name)
    assert "more than 25% of its platform" in (await held_back(actor))[0]
    cluster.uncordon("h0")
    assert await act(actor) == ["Drain host 'h3'"]


async def test_a_name_that_is_no_nodes_costs_only_itself(fleet, cluster, table):
    hosts = ["../pods", *HOSTS[:3], "gone", *HOSTS[4:], "H3.lab", "h8", "h9", "h10"]
    await fleet.sicken("../pods", "gone", "H3.lab", hosts=hosts)
    (actor,) = fleet.start(table | {"aliases": [{"match": r"(.*)\.lab", "host": r"\1"}]})
    await act(actor)
    assert cluster.cordoned() == ["h3"]
    assert await held_back(actor) == [
        "Host '../pods': that is not a valid name for a node.",
        "Host 'gone': there is no node gone.",
    ]
    cluster.set_nodes([])
    assert await act(actor) == []
    await fleet.post("reset", host="H3.lab")
    assert await act(actor) == ["Release host 'H3.lab'"]


async def test_a_node_is_released_with_the_last_of_its_drains(fleet, cluster, table):
    await fleet.sicken(("h3", "1"))
    await fleet.sicken("h3", project="q")
    first, second = fleet.start(table, table | {"project": "q"})
    await act(first)
    await act(second)
    await fleet.post("reset", host="h3", device="1")
    await act(first)
    assert (await act(second), cluster.cordoned()) == ([], ["h3"])
    await fleet.post("reset", host="h3", project="q")
    await act(second)
    assert cluster.cordoned() == []


async def test_a_pod_uses_its_own_account(fleet, cluster, monkeypatch, tmp_path):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    with pytest.raises(WhyredError, match="no `kubeconfig`, and this is no pod"):
        fleet.start({"way": "kubernetes"})
    (tmp_path / "token").write_text(cluster.tokens["whyred"])
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(cluster.authority))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", LOOPBACK)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(cluster.port))
    await fleet.sicken("h3")
    await act(*fleet.start({"way": "kubernetes"}))
    assert cluster.cordoned() == ["h3"]


async def test_each_trouble_is_named_and_new_credentials_are_read(fleet, cluster, tmp_path):
    path = cluster.write_kubeconfig(tmp_path / "kubeconfig", cluster.tokens["nobody"])
    await fleet.sicken("h3")
    (actor,) = fleet.start({"way": "kubernetes", "kubeconfig": str(path)})
    with pytest.raises(ActionError, match=r"answered 403: .* cannot list resource"):
        await actor.plan()
    await actor.close()
    sound = cluster.kubeconfig.read_text()
    for text, error in (
        ("token: [s3cret", "credentials cannot be read: ParserError$"),
        (sound.replace(f":{cluster.port}", f":{free_port()}"), "Kubernetes: Cannot connect"),
        (sound.replace(cluster.tokens["whyred"], "expired"), "answered 401"),
    ):
        path.write_text(text)
        with pytest.raises(ActionError, match=error):
            await actor.plan()
    path.write_text(sound)
    assert await act(actor) == ["Drain host 'h3'"]


async def test_a_missing_file_or_extra_stops_the_start(fleet, table, monkeypatch):
    with pytest.raises(WhyredError, match="there is no kubeconfig"):
        fleet.start(table | {"kubeconfig": table["kubeconfig"] + ".old"})
    monkeypatch.delitem(sys.modules, kubernetes.__name__)
    monkeypatch.setitem(sys.modules, "kubernetes_asyncio", None)
    with pytest.raises(WhyredError, match=r"pip install '\.\[kubernetes\]'"):
        fleet.start(table)


def test_a_cordon_outlasts_a_kill_and_a_rebuild_of_the_server(cluster, tmp_path):
    settings = f"""
        [actions]
        interval = "1s"
        [[actions.drains]]
        project = "p"
        way = "kubernetes"
        kubeconfig = "{cluster.kubeconfig}"
    """

    def done():
        return [step["summary"] for step in server.get("actions")["actors"][0]["done"]]

    with Server(tmp_path, settings=settings) as server:
        server.post(falling_sick(["h3"], time.time()))
        assert (wait_for(done), cluster.cordoned()) == (["Drain host 'h3'"], ["h3"])
        server.kill()
        subprocess.run([*WHYRED, "rebuild", "--data", server.data], check=True)
        server.start()
        wait_for(lambda: server.get("actions")["actors"][0]["succeeded"])
        assert (done(), cluster.cordoned()) == ([], ["h3"])
        subprocess.run([*WHYRED, "reset", "--to", server.url, "--host", "h3"], check=True)
        assert (wait_for(done), cluster.cordoned()) == (["Release host 'h3'"], [])
        assert "Unclosed" not in server.output()
