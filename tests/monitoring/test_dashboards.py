"""The Grafana files as they stand. Other files run their queries and their tables."""

import json
import re
from itertools import combinations, product

import pytest
import yaml

from tests.support.grafana import BOARDS
from tools.dashboards.files import FOLDER, render_all
from whyred.metrics.catalogue import CATALOGUE

UNITS = {"short", "percentunit", "s", "cps", "reqps", "ops", "Bps", "bytes", "dateTimeFromNow"}
GRAFANAS_OWN = {"__range", "__range_s", "__interval", "__rate_interval", "__url_time_range"}
GRAFANAS_OWN |= {"__data", "__field", "__all"}

each_board = pytest.mark.parametrize("board", BOARDS.values(), ids=BOARDS)


def test_the_committed_files_are_what_the_code_generates():
    committed = {path.name: path.read_text() for path in FOLDER.iterdir()}
    assert committed == render_all(), "run `make generate`"


def test_the_data_source_knows_the_scrape_interval():
    source = FOLDER.parent / "provisioning" / "datasources" / "whyred.yml"
    (prometheus,) = yaml.safe_load(source.read_text())["datasources"]
    config = yaml.safe_load((FOLDER.parents[1] / "prometheus" / "prometheus.yml").read_text())
    assert prometheus["jsonData"]["timeInterval"] == config["global"]["scrape_interval"]


@each_board
def test_it_has_variables_annotations_and_links(board):
    names = [variable["name"] for variable in board["templating"]["list"]]
    assert names[:3] == ["datasource", "project", "platform"]
    assert "whyred_finding_info" in board["annotations"]["list"][0]["expr"]
    assert board["links"][0]["tags"] == board["tags"] == ["whyred"]
    text = json.dumps(board)
    assert set(re.findall(r"\$\{?(\D\w+)", text)) <= {*names, *GRAFANAS_OWN}
    assert set(re.findall(r"/d/([\w-]+)", text)) <= BOARDS.keys()


@each_board
def test_it_uses_only_metrics_of_the_catalogue(board):
    known = {metric.name for metrics in CATALOGUE.values() for metric in metrics}
    used = re.findall(r"whyred_\w+", json.dumps(board))
    assert {re.sub("_(bucket|count)$", "", name) for name in used} <= known


@each_board
def test_panels_are_described_and_have_units(board):
    for panel in board["panels"]:
        assert panel["title"]
        assert panel["description"]
        units = re.findall(r'"unit"(?:, "value")?: "(\w+)"', json.dumps(panel))
        assert units, panel["title"]
        assert set(units) <= UNITS


@each_board
def test_panels_fit_the_grid_and_do_not_overlap(board):
    areas = []
    for place in (panel["gridPos"] for panel in board["panels"]):
        assert place["x"] + place["w"] <= 24
        columns = range(place["x"], place["x"] + place["w"])
        areas.append(set(product(columns, range(place["y"], place["y"] + place["h"]))))
    assert not any(one & other for one, other in combinations(areas, 2))
    assert len({panel["id"] for panel in board["panels"]}) == len(areas)
