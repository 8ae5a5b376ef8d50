"""From a log file, through real Kafka, Prometheus and Alertmanager, to a webhook."""

import json
import time
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support.monitoring import notified
from tests.support.shared import shared
from tests.support.stack import ask, fetch, quick_stack, whyred
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

OUR_LOG = Path(__file__).with_name("fixtures") / "gate-log.txt"
TIMEOUT = 180
TOKEN = "a-token-for-this-test-only"


def send_fix(log, project, to):
    """The log's runs again, as new builds after its last, with every test passing."""
    events = list(map(json.loads, whyred("convert", log, "--project", project).splitlines()))
    results = [event for event in events if "test" in event]
    runs = list(dict.fromkeys(result["run"] for result in results))
    end = max(result["time"] for result in results)
    for result in results:
        later = end + 60 * (1 + runs.index(result["run"]))
        result |= {key: f"fixed/{result[key]}" for key in ("run", "build")}
        result.update(outcome="pass", time=later)
    whyred("send", "-", "--to", to, given="\n".join(map(json.dumps, results)))


def alerts(stack, project, status="firing"):
    everyones = notified(stack.webhook, status)
    return [alert for alert in everyones if alert["labels"].get("project") == project]


def evaluated_with(stack, condition):
    """Wait until Prometheus has seen the condition, and has run the rules since."""
    wait_for(lambda: stack.prometheus.query(condition), TIMEOUT, condition)
    since = f"min(timestamp(finding:whyred_finding_info:held)) > {time.time() + 1}"
    wait_for(lambda: stack.prometheus.query(since), TIMEOUT, "the rules")


@pytest.mark.parametrize(
    ("project", "find_log", "suite", "test"),
    [
        ("ours", lambda: OUR_LOG, "test_router", "test_expert_shape"),
        (
            "mindspore",
            lambda: shared("samples/gate-log.txt"),
            "test_moeffn",
            "test_ffn_forward_shape",
        ),
    ],
    ids=["own fixture", "shared sample"],
)
def test_a_broken_test_raises_one_alert_that_passes_resolve(
    on_kafka, project, find_log, suite, test
):
    log, gateway = find_log(), on_kafka.gateway.url
    whyred("send", log, "--project", project, "--to", gateway)

    alert = wait_for(lambda: alerts(on_kafka, project), TIMEOUT)[0]
    wanted = {"alertname": "WhyredTestBroken", "suite": suite, "test": test, "severity": "critical"}
    assert wanted.items() <= alert["labels"].items()
    assert any(character.isdigit() for character in alert["annotations"]["summary"])
    assert test in fetch(alert["annotations"]["evidence_url"])
    assert len(on_kafka.prometheus.query('up{job="whyred-worker"} == 1')) == 2

    send_fix(log, project, gateway)
    wait_for(lambda: alerts(on_kafka, project, "resolved"), TIMEOUT)
    assert [each["labels"] for each in alerts(on_kafka, project)] == [alert["labels"]]
    assert "host" not in alert["labels"]


def test_a_mute_resolves_the_alert_and_its_undoing_raises_it_again(on_kafka):
    to = ("--project", "muted", "--to", on_kafka.gateway.url)
    whyred("send", OUR_LOG, *to)
    finding = wait_for(lambda: alerts(on_kafka, "muted"), TIMEOUT)[0]["labels"]["id"]
    whyred("mute", finding, "--reason", "a fix is in review", *to)
    wait_for(lambda: alerts(on_kafka, "muted", "resolved"), TIMEOUT)
    [mute] = json.loads(whyred("overrules", "--json", *to))
    whyred("undo", mute["id"], *to)
    wait_for(lambda: len(alerts(on_kafka, "muted")) == 2, TIMEOUT)


def test_no_restart_or_rebalance_resolves_or_repeats_an_alert(
    tmp_path, kafka_servers, kafka_prefix
):
    with quick_stack(tmp_path, kafka_servers, kafka_prefix, "session_seconds = 4") as stack, stack:
        whyred("send", OUR_LOG, "--project", "p", "--to", stack.gateway.url)
        wait_for(lambda: alerts(stack, "p"), TIMEOUT)

        stack.gateway.kill()
        evaluated_with(stack, 'up{job="whyred-server"} == 0')
        stack.gateway.start()
        evaluated_with(stack, "whyred_findings_current == 1")

        (owner,) = wait_for(lambda: stack.prometheus.query("whyred_project_tests"), TIMEOUT)
        address = owner["metric"]["instance"]
        next(worker for worker in stack.workers if worker.address == address).kill()
        evaluated_with(stack, f'whyred_project_tests{{instance!="{address}"}}')

        stack.alertmanager.restart()
        stack.prometheus.restart()
        evaluated_with(stack, f"timestamp(whyred_finding_info) > {time.time()}")
        wait_for(lambda: stack.alertmanager.get("/api/v2/alerts", filter="project=p"), TIMEOUT)
        assert ask(stack.gateway, "summary", project="p")["results"] == 80

        send_fix(OUR_LOG, "p", stack.gateway.url)
        wait_for(lambda: alerts(stack, "p", "resolved"), TIMEOUT)
        assert len(alerts(stack, "p")) == len(alerts(stack, "p", "resolved")) == 1


def test_the_single_process_alerts_an_owner_when_scraped_with_a_token(tmp_path, monkeypatch):
    settings = f"""
        [[tokens]]
        scope = ["read", "write"]
        projects = ["*"]
        secret = "{TOKEN}"
        [[alerting.owners]]
        owner = "routing"
        suite = "test_rout*"
    """
    name = 'test_shape[<b>"{{$value}}"\\é]'
    log = tmp_path / "gate-log.txt"
    log.write_text(OUR_LOG.read_text().replace("test_expert_shape", name), encoding="utf-8")
    (tmp_path / "whyred-token").write_text(TOKEN + "\n")
    monkeypatch.setenv("WHYRED_TOKEN", TOKEN)

    with quick_stack(tmp_path, None, settings=settings) as stack:
        jobs = stack.prometheus.config["scrape_configs"]
        jobs.append({**jobs[0], "job_name": "no-token"})
        jobs[0]["authorization"] = {"credentials_file": str(tmp_path / "whyred-token")}
        with stack:
            whyred("send", log, "--project", "p", "--to", stack.gateway.url)
            alert = wait_for(lambda: alerts(stack, "p"), TIMEOUT)[0]
            assert (alert["labels"]["test"], alert["labels"]["owner"]) == (name, "routing")
            assert name in alert["annotations"]["summary"]
            assert urlsplit(alert["annotations"]["evidence_url"]).netloc == stack.gateway.address
            refusals = 'whyred_requests_refused_total{reason="unauthorized"} > 0'
            wait_for(lambda: stack.prometheus.query(refusals), TIMEOUT)
            assert not stack.prometheus.query('whyred_ready{job="no-token"}')
            assert stack.prometheus.query("whyred_lag_records"), "or WhyredNoWorkers would fire"
