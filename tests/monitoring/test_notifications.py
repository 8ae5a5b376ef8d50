"""Routes, inhibitions and the example receivers, on real Alertmanager."""

import json
from html import escape
from urllib.request import Request

import pytest
import yaml

from tests.support.monitoring import (
    Mailbox,
    Webhook,
    alert_rules,
    notify_quickly,
    receiving,
    run_tool,
)
from tests.support.programs import skipping_if_missing
from tests.support.waiting import wait_for
from tools.stack.monitoring import CONFIGS, Alertmanager, load_config
from tools.stack.network import open_url

pytestmark = pytest.mark.slow

RULES = {rule["alert"]: rule for rule in alert_rules()}
MARKUP = '<!channel> <https://example.com|click> <script>x</script> *bold* & "{{ .Status }}"'


@pytest.fixture
def alertmanager(tmp_path):
    """Not yet started."""
    with skipping_if_missing():
        server = Alertmanager(tmp_path)
    yield server
    server.stop()


def labels_of(name, **labels):
    """As Prometheus would send them."""
    rule = RULES[f"Whyred{name}"]
    kind = rule["expr"].partition('kind="')[2].partition('"')[0]
    usual = {"alertname": rule["alert"], "kind": kind, "project": "p", **rule["labels"]}
    return {key: value for key, value in (usual | labels).items() if value}


def fire(alertmanager, label_sets, summary="It fails."):
    annotations = {"summary": summary, "evidence_url": "http://w/finding?project=p&id=1"}
    body = json.dumps([{"labels": labels, "annotations": annotations} for labels in label_sets])
    url = f"{alertmanager.url}/api/v2/alerts"
    open_url(Request(url, body.encode(), {"Content-Type": "application/json"})).close()


def receiver_of(labels, config=CONFIGS / "alertmanager.yml"):
    pairs = [f"{name}={value}" for name, value in labels.items()]
    return run_tool("amtool", "config", "routes", "test", f"--config.file={config}", *pairs).strip()


@pytest.mark.parametrize(
    ("receiver", "names"),
    [
        ("whyred-machines", "FleetFailing HostFailing DeviceFailing HostSlow"),
        ("whyred-tests", "TestBroken TestCrashing TestFlaky TestSlow OrderDependent CardPoisoned"),
        ("whyred-tests", "JobBroken ToleranceTight ToleranceLoosened"),
        ("whyred-changes", "ChangeFailing"),
        ("whyred-pipeline", "ServerDown WorkerDown NoWorkers NotReady Lagging ProjectSilent"),
        ("whyred-pipeline", "CheckpointsFailing RejectingEvents RefusingRequests"),
    ],
)
def test_routes(receiver, names):
    assert {receiver_of(labels_of(name)) for name in names.split()} == {receiver}


def test_the_route_joins_another_teams_tree_and_takes_an_owners_route(tmp_path):
    ours = load_config("alertmanager.yml")
    (route,) = ours["route"]["routes"]
    route["routes"].insert(0, {"matchers": ["owner = kernels"], "receiver": "kernels"})
    paging = {"matchers": ["severity = critical"], "receiver": "pager"}
    merged = ours | {
        "route": {"receiver": "default", "routes": [route, paging]},
        "receivers": [*ours["receivers"], {"name": "pager"}, {"name": "kernels"}],
    }
    config = tmp_path / "merged.yml"
    config.write_text(yaml.safe_dump(merged))
    assert receiver_of({"severity": "critical", "audience": "tests"}, config) == "pager"
    assert receiver_of(labels_of("TestBroken"), config) == "whyred-tests"
    assert receiver_of(labels_of("TestBroken", owner="kernels"), config) == "kernels"


def test_an_alert_inhibits_what_it_explains_and_no_more(alertmanager):
    causes = [
        labels_of("FleetFailing", platform="npu"),
        labels_of("FleetFailing", project="all-down"),
        labels_of("HostFailing", platform="gpu", host="g1"),
        labels_of("NoWorkers", project=""),
    ]
    explained = [
        labels_of("HostFailing", platform="npu", host="n1"),
        labels_of("TestBroken", platform="npu"),
        labels_of("HostFailing", project="all-down", platform="gpu", host="g1"),
        labels_of("ChangeFailing", project="all-down"),
        labels_of("DeviceFailing", platform="gpu", host="g1"),
        labels_of("ProjectSilent"),
    ]
    separate = [
        labels_of("FleetFailing", project="one-error", signature="5ca1ab1e"),
        labels_of("TestBroken", project="one-error"),
        labels_of("FleetFailing", platform="(several)"),
        labels_of("TestBroken", platform="(several)"),
        labels_of("TestBroken"),
        labels_of("ToleranceLoosened", project="all-down"),
        labels_of("DeviceFailing", platform="gpu", host="g2"),
        labels_of("HostFailing", project="q", platform="npu", host="n1"),
        {"alertname": "NotOurs", "project": "all-down", "kind": "host_failing"},
    ]
    fire(alertmanager.start(), causes + explained + separate)

    def active():
        alerts = alertmanager.get("/api/v2/alerts", inhibited="false")
        return [alert["labels"] for alert in alerts]

    wait_for(lambda: not any(labels in explained for labels in active()))
    assert all(labels in active() for labels in causes + separate)


def test_a_mass_breakage_is_one_notification(alertmanager):
    broken = [labels_of("TestBroken", test=f"t{n}", owner=f"team-{n % 7}") for n in range(300)]
    with receiving(Webhook) as webhook:
        notify_quickly(alertmanager, webhook)
        fire(alertmanager.start(), broken)
        wait_for(lambda: any(len(sent["alerts"]) == 300 for sent in webhook.received))
    assert len({sent["groupKey"] for sent in webhook.received}) == 1


def test_the_example_receivers_deliver_and_keep_names_as_text(alertmanager, tmp_path):
    examples = load_config("examples/receivers.yml")["receivers"]
    machines, tests, pipeline = examples
    names = [receiver["name"] for receiver in examples]
    empty = [each for each in alertmanager.config["receivers"] if each["name"] not in names]
    alertmanager.config["receivers"] = examples + empty
    alertmanager.config["route"]["routes"][0]["group_wait"] = "1s"
    with receiving(Webhook) as slack, receiving(Mailbox) as mail, receiving(Webhook) as webhook:
        (tmp_path / "slack-url").write_text(f"http://{slack.address}")
        machines["slack_configs"][0]["api_url_file"] = str(tmp_path / "slack-url")
        tests["email_configs"][0].update(smarthost=mail.address, require_tls=False)
        pipeline["webhook_configs"][0]["url"] = f"http://{webhook.address}"
        hosts = [labels_of("HostFailing", project=MARKUP, host=str(n)) for n in range(12)]
        others = [labels_of("TestBroken", project=MARKUP), labels_of("Lagging")]
        fire(alertmanager.start(), hosts + others, summary=MARKUP)
        wait_for(lambda: slack.received and mail.received and webhook.received)

    (message,) = slack.received[0]["attachments"]
    inert = escape(MARKUP, quote=False)
    assert message["title"] == message["fallback"] == f"WhyredHostFailing in {inert}: 12 firing"
    line = f"{inert} <http://w/finding?project=p&amp;id=1|Evidence>"
    assert message["text"].splitlines()[:-1] == [line] * 10 + ["These are the first 10 of 12."]
    assert "text" not in message["mrkdwn_in"]

    assert mail.received[0]["Subject"] == f"WhyredTestBroken in {MARKUP}: 1 firing"
    html = mail.received[0].get_body(("html",)).get_content()
    assert html.count("&lt;script&gt;") == 2
    assert "<script>" not in html
    assert 'href="http://w/finding?project=p&amp;id=1"' in html

    assert webhook.received[0]["commonAnnotations"]["summary"] == MARKUP
