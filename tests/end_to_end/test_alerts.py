"""From a log file, through real Kafka, Prometheus and Alertmanager, to a webhook."""

import json
import re
import time
from html import unescape
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support import events as written
from tests.support.forges.gitea import GiteaServer
from tests.support.monitoring import examples_receiving, notified
from tests.support.shared import shared
from tests.support.stack import ask, fetch, quick_stack, whyred
from tests.support.waiting import wait_for
from whyred.events.times import HOUR

pytestmark = pytest.mark.slow

OUR_LOG = Path(__file__).with_name("fixtures") / "gate-log.txt"
TIMEOUT = 180
TOKEN = "a-token-for-this-test-only"
ERROR = "ImportError: cannot import name '<Router>' from 'ops' & co"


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


def troubled_history(commit, later, change, job_url):
    """`commit` breaks two tests and a job, `later` another test, and `change` fails a fourth."""
    events, start = [], time.time() - 48 * HOUR
    commits = [f"{number:040x}" for number in range(1, 37)]
    commits[20], commits[27] = commit, later

    def run(number, name, failing, tests=("add", "mul", "div", "sub", *"abcdefghijkl"), **code):
        where = {"run": name, "host": f"gpu-{number % 4}", "time": start + number * HOUR}
        code = {"branch": "main", "commit": commits[number], "job": "unit", "url": job_url} | code
        for test in tests:
            failure = {"outcome": "fail", "message": failing[test]} if test in failing else {}
            events.append(written.result(test=test, **where, **code, **failure))
        events.append(written.run_end(results=len(tests), **where))

    for number in range(len(commits)):
        failing = dict.fromkeys(("add", "mul"), ERROR) if number >= 20 else {}
        failing |= {"div": "ZeroDivisionError: division by zero"} if number >= 27 else {}
        run(number, f"unit-{number}", failing)
        dead = {"(job)": "fatal error: router.h: No such file"} if number >= 20 else {}
        run(number, f"wheel-{number}", dead, tests=tuple(dead) or ("smoke",), job="wheel")
    for number in (17, 18, 19):
        code = {"change": change, "branch": "topic", "commit": "c" * 40, "base": commits[16]}
        run(number, f"pull-{number}", {"sub": "ValueError: bad stride"}, **code)
    return sorted(events, key=lambda event: event["time"])


def test_whoever_is_woken_can_follow_every_link_and_gets_one_message_for_each_origin(
    tmp_path, monkeypatch
):
    (tmp_path / "token").write_text(TOKEN + "\n")
    monkeypatch.setenv("WHYRED_TOKEN", TOKEN)
    settings = f"""
        [[tokens]]
        scope = ["read", "write"]
        projects = ["*"]
        secret_file = "{tmp_path / "token"}"
    """
    with (
        GiteaServer(tmp_path / "gitea") as gitea,
        quick_stack(tmp_path, None, settings=settings) as stack,
        examples_receiving(stack.alertmanager, tmp_path) as (slack, mail, webhook),
    ):
        repository = gitea.new_repository()
        change, commit = repository.open_pull()
        later = repository.push(change)
        job_url = f"{gitea.url}/{repository.repository}/actions/runs/7/attempts/1"
        events = [
            event | {"project": project}
            for project, url in (("forge", job_url), ("no forge", ""))
            for event in troubled_history(commit, later, str(change), url)
        ]
        stack.prometheus.config["scrape_configs"][0]["authorization"] = {"credentials": TOKEN}
        # Prometheus starts last, so that it does not see the history half judged.
        with stack.gateway, stack.alertmanager:
            given = "\n".join(map(json.dumps, events))
            whyred("send", "-", "--to", stack.gateway.url, given=given)
            metrics = f"{stack.gateway.url}/metrics"
            wait_for(lambda: fetch(metrics, TOKEN).count("\nwhyred_finding_info{") == 10, TIMEOUT)
            with stack.prometheus:
                inboxes = (slack.received, mail.received, webhook.received)
                wait_for(lambda: min(map(len, inboxes)) >= 6, TIMEOUT)
                evaluated_with(stack, "whyred_findings_current == 1")
                (runbook,) = stack.prometheus.query("whyred:runbook:held")

            subjects = [
                sorted(alert["annotations"]["subject"] for alert in sent["alerts"])
                for sent in webhook.received
            ]
            origins = [["add", "mul", "wheel"], [f"change {change}"], ["div"]]
            assert sorted(subjects) == sorted(2 * origins)
            assert "<h1" in fetch(runbook["metric"]["url"]), "as the pipeline's alerts link to it"

            said = {
                (alert["labels"]["project"], alert["annotations"]["subject"]): alert["annotations"]
                for alert in notified(webhook)
            }
            broken = said["forge", "add"]
            assert (broken["error"], broken["code"]) == (ERROR, f"commit {commit[:12]}")
            assert broken["machines"] == "gpu-0, gpu-1, gpu-2 and 1 more"
            assert "add" in fetch(broken["evidence_url"], TOKEN)
            assert "unit-35" in fetch(broken["run_url"], TOKEN)
            assert "a change" in fetch(broken["code_url"])
            assert "topic-1" in fetch(said["forge", f"change {change}"]["code_url"])
            assert "ImportError" in fetch(said["no forge", "add"]["code_url"], TOKEN)
            assert "bad stride" in fetch(said["no forge", f"change {change}"]["code_url"], TOKEN)
            for annotations in said.values():
                page, anchor = annotations["runbook_url"].split("#")
                assert f'<h3 id="{anchor}">' in fetch(page)

            texts = [sent["attachments"][0]["text"] for sent in slack.received]
            letters = [letter.get_body(("html",)).get_content() for letter in mail.received]
            for bodies, link in ((texts, r"<(http[^|]+)\|"), (letters, r'href="([^"]+)"')):
                assert len(bodies) == 6
                assert sum(ERROR in unescape(body) for body in bodies) == 2
                links = {unescape(url) for body in bodies for url in re.findall(link, body)}
                assert {broken[f"{name}_url"] for name in ("evidence", "code", "runbook")} <= links
                for url in links:
                    fetch(url, TOKEN if url.startswith(stack.gateway.url) else None)
