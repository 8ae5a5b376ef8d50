"""Every query and link of every dashboard, against real Prometheus fed by the demo."""

import json
import re
from functools import partial

import pytest

from tests.support.grafana import BOARDS, PANELS, answer, interpolate, variables
from tests.support.monitoring import finding_rules
from tests.support.stack import fetch, whyred
from tests.support.waiting import wait_for
from tools.stack import WHYRED
from tools.stack.process import Process
from whyred.demo import PLANTED, PROJECT

pytestmark = pytest.mark.slow

BAD_CARD = next(planted.subject for planted in PLANTED if planted.kind == "device_failing")
# What a user picks; Grafana takes the first value of any other variable.
PICKED = {"project": PROJECT, "host": BAD_CARD["host"]}
# The demo's outage ends as it starts.
LASTING_KINDS = {planted.kind for planted in PLANTED} - {"fleet_failing"}


@pytest.fixture(scope="module")
def prometheus(on_kafka, tmp_path_factory):
    """While the demo streams in, once its faults are found."""
    whyred("demo", "--to", on_kafka.gateway.url, "--no-live")
    log = tmp_path_factory.mktemp("demo") / "demo.log"

    def all_found():
        held = on_kafka.prometheus.query(f'finding:whyred_finding_info:held{{project="{PROJECT}"}}')
        return {series["metric"]["kind"] for series in held} >= LASTING_KINDS

    with Process([*WHYRED, "demo", "--to", on_kafka.gateway.url], log):
        wait_for(all_found, 240)
        yield on_kafka.prometheus


def series_with_data(prometheus, target, values):
    """The labels of each series that has a number."""
    found = answer(prometheus, target, values)
    points = [(each["metric"], each.get("values") or [each["value"]]) for each in found]
    return [labels for labels, pairs in points if any(value != "NaN" for _, value in pairs)]


def page_links(panel):
    return [url for url in re.findall(r'"url": "([^"]+)"', json.dumps(panel)) if "server" in url]


@pytest.mark.parametrize(("board", "panel"), PANELS.values(), ids=PANELS)
def test_a_panel_has_data_and_its_links_open(prometheus, board, panel):
    values = variables(prometheus, board, **PICKED)
    # This Prometheus has no past. tests/monitoring/test_dashboard_history.py has one.
    for target in (each for each in panel["targets"] if " offset " not in each["expr"]):
        rows = wait_for(partial(series_with_data, prometheus, target, values), what=target["expr"])
        legend = set(re.findall(r"\{\{(\w+)\}\}", target.get("legendFormat", "")))
        assert not legend or any(legend & row.keys() for row in rows)
    # Those of tables are followed in tests/monitoring/test_dashboard_tables.py.
    clicked = {f"__field.labels.{label}": value for label, value in rows[0].items()}
    for link in page_links(panel["fieldConfig"]["defaults"]):
        assert PROJECT in fetch(interpolate(link, values | clicked))


@pytest.mark.parametrize("board", BOARDS.values(), ids=BOARDS)
def test_findings_annotate_a_dashboard_and_its_links_open(prometheus, board):
    values = variables(prometheus, board, **PICKED)
    (annotation,) = board["annotations"]["list"]
    assert series_with_data(prometheus, annotation, values)
    overview, cost = (fetch(interpolate(link, values)) for link in page_links(board["links"]))
    assert PROJECT in overview
    assert "Sick hosts" in cost


def test_each_of_the_demos_faults_fires_its_alert(prometheus):
    def firing():
        alerts = prometheus.query(f'ALERTS{{project="{PROJECT}", alertstate="firing"}}')
        return {alert["metric"]["alertname"] for alert in alerts}

    wait_for(lambda: firing() >= {finding_rules()[kind]["alert"] for kind in LASTING_KINDS})
    groups = prometheus.get("/api/v1/rules")["data"]["groups"]
    assert {rule["health"] for group in groups for rule in group["rules"]} == {"ok"}
