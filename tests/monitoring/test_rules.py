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

CASES = Path(__file__).with_name("fixtures")


def test_every_kind_of_finding_has_a_rule():
    kinds = {kind for reporter in REPORTERS for kind in reporter.kinds}
    assert kinds | {planted.kind for planted in PLANTED} == finding_rules().keys()


@pytest.mark.parametrize("rule", alert_rules(), ids=lambda rule: rule["alert"])
def test_a_rule_has_a_severity_a_sentence_evidence_and_a_runbook_entry(rule):
    assert rule["labels"]["service"] == "whyred"
    assert rule["labels"]["severity"] in ("critical", "warning", "info")
    assert {"summary", "evidence_url"} <= rule["annotations"].keys()
    page, anchor = rule["annotations"]["runbook_url"].split("#")
    assert anchor == rule["alert"].lower()
    assert f"\n### {rule['alert']}\n" in (ROOT / page).read_text()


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
def test_written_cases(name):
    assert "SUCCESS" in run_tool("promtool", "test", "rules", CASES / name)


@pytest.mark.slow
def test_a_finding_fires_the_rule_of_its_kind_alone_and_only_while_it_is_open(tmp_path):
    cases = [_case(kind, rule) for kind, rule in finding_rules().items()]
    rules = [str(CONFIGS / "rules" / "findings.yml")]
    (tmp_path / "test.yml").write_text(yaml.safe_dump({"rule_files": rules, "tests": cases}))
    assert "SUCCESS" in run_tool("promtool", "test", "rules", tmp_path / "test.yml")


def _case(kind, rule):
    identity = {"project": "p", "id": "1", "kind": kind, "test": "{{ 1 }}", "owner": "o"}
    wording = {
        "summary": "<b>{{ $value }}</b> 3 of 4",
        "url": "http://w/finding?id=1",
        "group": "g",
    }
    labels = ", ".join(f'{name}="{value}"' for name, value in (identity | wording).items())
    firing = {
        "exp_labels": identity | {name: value for name, value in rule["labels"].items() if value},
        "exp_annotations": {
            "summary": wording["summary"],
            "evidence_url": wording["url"],
            "group": "g",
            "runbook_url": rule["annotations"]["runbook_url"],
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
