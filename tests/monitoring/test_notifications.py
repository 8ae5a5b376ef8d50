"""Routes, inhibitions and the example receivers, on real Alertmanager."""

import json
from html import escape
from urllib.request import Request

import pytest
import yaml

from tests.support.monitoring import (
    Webhook,
    alert_rules,
    examples_receiving,
    gather_groups,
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
    usual["group"] = kind
    return {key: value for key, value in (usual | labels).items() if value}


def alert(labels, **annotations):
    rule = RULES.get(labels["alertname"], {"annotations": {"action": ""}})
    usual = {
        "summary": "It fails.",
        "action": rule["annotations"]["action"],
        "evidence_url": "http://w/finding?project=p&id=1",
        "findings_url": "http://w/findings?project=p",
        "runbook_url": f"http://w/runbook#{labels['alertname'].lower()}",
    }
    return {"labels": labels, "annotations": usual | annotations}


def fire(alertmanager, alerts):
    url = f"{alertmanager.url}/api/v2/alerts"
    body = json.dumps(alerts).encode()
    open_url(Request(url, body, {"Content-Type": "application/json"})).close()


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
        (
            "whyred-pipeline",
            "CheckpointsFailing JudgeFailing JudgeBehind RejectingEvents RefusingRequests",
        ),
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
    fire(alertmanager.start(), list(map(alert, causes + explained + separate)))

    def active():
        alerts = alertmanager.get("/api/v2/alerts", inhibited="false")
        return [each["labels"] for each in alerts]

    wait_for(lambda: not any(labels in explained for labels in active()))
    assert all(labels in active() for labels in causes + separate)


def test_a_group_is_one_notification_whatever_its_size_and_kinds(alertmanager):
    mass = [labels_of("TestBroken", group="a", test=f"t{n}", owner=f"o{n % 7}") for n in range(300)]
    mass.append(labels_of("JobBroken", group="a", job_name="build"))
    apart = [labels_of("TestBroken", group="b"), labels_of("TestBroken", group="a", project="q")]
    apart += [labels_of("TestFlaky", group="c"), labels_of("TestFlaky", group="d")]
    apart += [labels_of("NotReady", project=""), labels_of("RejectingEvents", project="")]
    with receiving(Webhook) as webhook:
        notify_quickly(alertmanager, webhook)
        gather_groups(alertmanager)
        fire(alertmanager.start(), list(map(alert, mass + apart)))
        wait_for(lambda: sum(len(sent["alerts"]) for sent in webhook.received) >= 307)
    assert sorted(len(sent["alerts"]) for sent in webhook.received) == [1] * 6 + [301]


@pytest.fixture
def told(alertmanager, tmp_path):
    """Fires alerts, and returns the Slack message, the e-mail and the webhook's body."""
    with examples_receiving(alertmanager, tmp_path) as inboxes:
        alertmanager.start()

        def tell(alerts):
            fire(alertmanager, alerts)
            slack, mail, hook = (wait_for(lambda box=box: box.received).pop() for box in inboxes)
            return slack["attachments"][0], mail, hook

        yield tell


def html_of(mail):
    return mail.get_body(("html",)).get_content()


def test_the_example_receivers_say_it_all_and_keep_users_text_as_text(told):
    text = dict.fromkeys(("subject", "summary", "error", "machines", "code"), MARKUP)
    links = {"code_url": "http://w/change?project=p&change=1", "run_url": "http://w/run?run=1"}
    slack, mail, hook = told([alert(labels_of("TestBroken", project=MARKUP), **text, **links)])

    inert, action = escape(MARKUP, quote=False), RULES["WhyredTestBroken"]["annotations"]["action"]
    project = escape(MARKUP[:80], quote=False)
    assert slack["title"] == slack["fallback"] == f"WhyredTestBroken in {project}: {inert}"
    assert slack["text"].splitlines() == [
        f"{inert} <http://w/finding?project=p&amp;id=1|Evidence> · <http://w/run?run=1|Latest run>",
        f"Error: {inert}",
        f"Code: <http://w/change?project=p&amp;change=1|{inert}>",
        f"On: {inert}",
        f"Do: {action} <http://w/runbook#whyredtestbroken|Runbook>",
    ]
    assert "text" not in slack["mrkdwn_in"]

    assert mail["Subject"] == f"WhyredTestBroken in {MARKUP[:80]}: {MARKUP}"
    html = html_of(mail)
    assert html.count("&lt;script&gt;") == 6
    assert "<script>" not in html
    assert action in html
    assert 'href="http://w/change?project=p&amp;change=1"' in html
    assert text.items() <= hook["commonAnnotations"].items()


def test_a_large_group_is_a_short_message_that_says_each_thing_once(told):
    shared = {"error": "ImportError: no router", "code": "commit 36c4d23", "left_out": "420"}
    tests = [labels_of("TestBroken", group="g", test=f"t{n:02}") for n in range(79)]
    alerts = [
        alert(labels, subject=labels["test"], summary="x" * 1024, **shared) for labels in tests
    ]
    alerts.append(alert(labels_of("JobBroken", group="g", job_name="b"), subject="b", **shared))
    alerts[-1]["annotations"]["error"] = "KeyError: 'gate'"
    slack, mail, _ = told(alerts)

    assert slack["title"] == mail["Subject"] == "WhyredJobBroken in p: b and 79 more"
    for body, listed, longest in ((slack["text"], 5, 3000), (html_of(mail), 20, 30_000)):
        assert len(body) < longest
        assert body.count("Evidence") == listed
        assert f"These are {listed} of 80 alerts. The first one's group has 420 more" in body
        once = ("ImportError", "KeyError", "36c4d23", "#whyredjobbroken", "#whyredtestbroken")
        assert [body.count(each) for each in (*once, "/findings?project=p")] == [1] * 6

    ended = {"endsAt": "2001-01-01T00:00:00Z", "startsAt": "2000-01-01T00:00:00Z"}
    slack, mail, _ = told([each | ended for each in alerts[1:]])
    assert slack["title"] == "WhyredTestBroken in p: t00"
    assert all("In all, 79 have resolved." in body for body in (slack["text"], html_of(mail)))
    slack, mail, _ = told([alerts[0] | ended])
    assert slack["title"] == mail["Subject"] == "Resolved: WhyredTestBroken in p: t00"
    assert all("Do:" not in body for body in (slack["text"], html_of(mail)))


def test_a_burst_says_that_its_alerts_may_be_unrelated(told):
    hosts = [labels_of("HostFailing", group="burst-1", host=name) for name in "ab"]
    slack, mail, _ = told(list(map(alert, hosts)))
    assert all("may have different causes" in body for body in (slack["text"], html_of(mail)))


def test_an_alert_about_the_pipeline_says_what_to_do_by_itself(told):
    slack, mail, _ = told([alert(labels_of("ServerDown", project=""))])
    assert slack["title"] == mail["Subject"] == "WhyredServerDown"
    assert all("start `whyred serve`" in body for body in (slack["text"], html_of(mail)))
