"""The alert rules, under promtool."""

import re
from pathlib import Path

import pytest
import yaml

from tests.support.monitoring import alert_rules, finding_rules, run_tool
from tools.stack import ROOT
from tools.stack.monitoring import CONFIGS
from whyred.demo import PLANTED
from whyred.judge.findings.registry import REPORTERS
from whyred.metrics.catalogue import CATALOGUE
from whyred.shipped import RUNBOOK

CASES = Path(__file__).with_name("fixtures")


def test_every_kind_of_finding_has_a_rule():
    kinds = {kind for reporter in REPORTERS for kind in reporter.kinds}
    assert kinds | {planted.kind for planted in PLANTED} == finding_rules().keys()


@pytest.mark.parametrize("rule", alert_rules(), ids=lambda rule: rule["alert"])
def test_a_rule_has_a_severity_a_sentence_evidence_and_a_runbook_entry(rule):
    assert rule["labels"]["service"] == "whyred"
    assert rule["labels"]["severity"] in ("critical", "warning", "info")
    assert {"summary", "action", "evidence_url"} <= rule["annotations"].keys()
    assert rule["annotations"]["runbook_url"].endswith(f"#{rule['alert'].lower()}")
    assert f"\n### {rule['alert']}\n" in (ROOT / RUNBOOK).read_text()


def test_the_manual_has_every_alert_under_its_receiver_and_severity():
    rows = re.findall(
        r"^\| `whyred-(\w+)` \|(.*)\|$", (ROOT / "docs/monitoring.md").read_text(), re.M
    )
    listed = {
        (f"Whyred{name}", audience, severity)
        for audience, cells in rows
        for severity, cell in zip(("critical", "warning", "info"), cells.split("|"), strict=True)
        for name in re.findall(r"\w+", cell)
    }
    labels = {rule["alert"]: rule["labels"] for rule in alert_rules()}
    assert listed == {(name, each["audience"], each["severity"]) for name, each in labels.items()}


def test_the_rules_use_only_metrics_of_the_catalogue():
    known = {metric.name for metrics in CATALOGUE.values() for metric in metrics}
    for path in (CONFIGS / "rules").iterdir():
        assert set(re.findall(r"whyred_\w+", path.read_text())) <= known


def test_each_pipeline_rule_is_tried_both_silent_and_firing():
    cases = yaml.safe_load((CASES / "pipeline.test.yml").read_text())["tests"]
    checks = [check for case in cases for check in case["alert_rule_test"]]
    tried = {(check["alertname"], "exp_alerts" in check) for check in checks}
    names = [rule["alert"] for rule in alert_rules() if rule["labels"]["audience"] == "pipeline"]
    assert tried == {(name, firing) for name in names for firing in (True, False)}


@pytest.mark.slow
def test_prometheus_accepts_the_config_and_the_rules():
    output = run_tool("promtool", "check", "config", "--lint-fatal", CONFIGS / "prometheus.yml")
    assert "2 rule files found" in output


@pytest.mark.slow
@pytest.mark.parametrize("name", ["findings.test.yml", "pipeline.test.yml"])
def test_written_cases(name, tmp_path):
    """promtool compares every annotation, so each case is given those that it leaves out."""
    written = yaml.safe_load((CASES / name).read_text())
    rules = {rule["alert"]: rule["annotations"] for rule in alert_rules()}
    for check in (check for case in written["tests"] for check in case["alert_rule_test"]):
        annotations = rules[check["alertname"]]
        usual = dict.fromkeys(annotations, "") | {"action": annotations["action"]}
        for alert in check.get("exp_alerts", ()):
            alert["exp_annotations"] = usual | alert["exp_annotations"]
    written["rule_files"] = [str(CASES / path) for path in written["rule_files"]]
    (tmp_path / name).write_text(yaml.safe_dump(written))
    assert "SUCCESS" in run_tool("promtool", "test", "rules", tmp_path / name)


@pytest.mark.slow
def test_a_finding_fires_the_rule_of_its_kind_alone_and_only_while_it_is_open(tmp_path):
    cases = [_case(kind, rule) for kind, rule in finding_rules().items()]
    rules = [str(CONFIGS / "rules" / "findings.yml")]
    (tmp_path / "test.yml").write_text(yaml.safe_dump({"rule_files": rules, "tests": cases}))
    assert "SUCCESS" in run_tool("promtool", "test", "rules", tmp_path / "test.yml")


def _case(kind, rule):
    identity = {"project": "p", "id": "1", "kind": kind, "test": "{{ 1 }}", "owner": "o"}
    shown = ("summary", "error", "machines", "code", "code_url", "run_url", "left_out")
    text = {name: f"<b>{{{{ $value }}}}</b> {name}" for name in shown} | {"group": "g"}
    links = {"url": "http://w/finding?project=p&id=1", "runbook": "http://w/runbook"}
    labels = ", ".join(f'{name}="{value}"' for name, value in (identity | text | links).items())
    fixed = {name: rule["labels"][name] for name in ("service", "severity", "audience")}
    firing = {
        "exp_labels": identity | fixed | {"group": "g"},
        "exp_annotations": text
        | {
            "subject": identity["test"],
            "action": rule["annotations"]["action"],
            "evidence_url": links["url"],
            "findings_url": "http://w/findings?project=p",
            "runbook_url": f"http://w/runbook#{rule['alert'].lower()}",
        },
    }
    others = [other["alert"] for other in finding_rules().values() if other != rule]
    return {
        "name": kind,
        "interval": "1m",
        "input_series": [
            {"series": "whyred_findings_current", "values": "1x4"},
            {"series": f"whyred_finding_info{{{labels}}}", "values": "_ 1 1 stale"},
        ],
        "alert_rule_test": [
            {"alertname": rule["alert"], "eval_time": "0m"},
            {"alertname": rule["alert"], "eval_time": "1m", "exp_alerts": [firing]},
            {"alertname": rule["alert"], "eval_time": "3m"},
            *({"alertname": other, "eval_time": "1m"} for other in others),
        ],
    }


def _groups(prefix, count, start, kind="test_broken"):
    """Findings that are each a group, as (id, kind, group, first minute, minute of the end)."""
    return [(f"{prefix}{n}", kind, f"{prefix}{n}", start, 99) for n in range(count)]


def _own(findings):
    return {finding[0]: finding[2] for finding in findings}


def _shared(findings, hour=0):
    return {finding[0]: f"burst-{hour}" for finding in findings}


_LARGE = [(f"t{n}", "test_broken", "g", 0, 99) for n in range(8)]
_LARGE += [("job", "job_broken", "g", 3, 99), ("other", "test_broken", "h", 0, 99)]
_FEW, _MANY = _groups("few", 5, 0), _groups("many", 6, 2)
_LATER, _HOSTS = _groups("later", 5, 14), _groups("host", 2, 2, "host_failing")
_NEXT_HOUR = _groups("next", 6, 61)
_MOVED = [("1", "test_broken", "old", 0, 5), ("1", "test_broken", "new", 5, 99)]
_MOVED += [("2", "test_broken", "new", 5, 99), ("3", "test_broken", "new", 30, 99)]
_OF_A_BURST = [("job", "job_broken", "many0", 2, 99), ("late", "test_broken", "many1", 70, 99)]
NOTIFICATIONS = {
    "a large group of two kinds is one, and no burst": (_LARGE, _own(_LARGE)),
    "a burst takes in no earlier group, later group or other kind": (
        _FEW + _MANY + _HOSTS + _LATER + _NEXT_HOUR,
        _own(_FEW + _HOSTS + _LATER) | _shared(_MANY) | _shared(_NEXT_HOUR, 1),
    ),
    "a burst splits no group": (_MANY + _OF_A_BURST, _shared(_MANY + _OF_A_BURST)),
    "a finding that moves stays, and its new group joins it": (_MOVED, dict.fromkeys("123", "old")),
}


@pytest.mark.slow
@pytest.mark.parametrize(("findings", "groups"), NOTIFICATIONS.values(), ids=NOTIFICATIONS)
def test_which_findings_share_a_notification(findings, groups, tmp_path):
    """The server is down from minute 40 to 50, which must change nothing."""

    def values(start, end):
        shown = [start <= minute < end and not 40 <= minute < 50 for minute in range(80)]
        return " ".join("1" if is_shown else "stale" for is_shown in shown)

    series = [
        {
            "series": f'whyred_finding_info{{project="p",id="{id}",kind="{kind}",group="{group}"}}',
            "values": values(start, end),
        }
        for id, kind, group, start, end in findings
    ]
    # One sample for each alert that ever fired, so one that changed its labels would count twice.
    check = {
        "expr": "count by (id, group) (last_over_time(ALERTS[2h]))",
        "eval_time": "79m",
        "exp_samples": [
            {"labels": f'{{id="{id}", group="{group}"}}', "value": 1}
            for id, group in groups.items()
        ],
    }
    current = {"series": "whyred_findings_current", "values": values(0, 99)}
    case = {"interval": "1m", "input_series": [current, *series], "promql_expr_test": [check]}
    rules = [str(CONFIGS / "rules" / "findings.yml")]
    (tmp_path / "test.yml").write_text(yaml.safe_dump({"rule_files": rules, "tests": [case]}))
    assert "SUCCESS" in run_tool("promtool", "test", "rules", tmp_path / "test.yml")
