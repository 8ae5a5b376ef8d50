"""What Grafana does with a dashboard: its variables, its queries, and its tables."""

import json
import os
import re
import subprocess
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from tests.support.monitoring import scrape_quickly
from tests.support.programs import require, skipping_if_missing
from tests.support.waiting import wait_for
from tools.dashboards.files import FOLDER
from tools.stack.monitoring import Alertmanager, Prometheus

BOARDS = {path.stem: json.loads(path.read_text()) for path in sorted(FOLDER.glob("*.json"))}
PANELS = {
    f"{name}: {panel['title']}": (board, panel)
    for name, board in BOARDS.items()
    for panel in board["panels"]
}


def interpolate(text, values):
    """Expand a query's or a link's variables. What is no variable stays, as in Grafana."""

    def replace(match):
        value = values.get(match["bare"] or match["name"])
        if value is None:
            return match[0]
        if match["bare"]:
            # Of a single value, the Prometheus data source escapes backslashes.
            return value.replace("\\", "\\\\")
        return quote(value, safe="") if match["format"] == "percentencode" else value

    return re.sub(r"\$(?P<bare>\w+)|\$\{(?P<name>[\w.]+):(?P<format>\w+)\}", replace, text)


def time_range(seconds, step):
    spans = {"__range": f"{seconds}s", "__range_s": str(seconds), "__interval": f"{step}s"}
    return spans | {"__rate_interval": "1m"}


def variables(prometheus, board, **picked):
    """Run each variable's query. Unless one is `picked`, take the saved value or the first."""
    values = {"datasource": "prometheus", **time_range(600, 2)}
    for variable in board["templating"]["list"]:
        if variable["type"] == "query":
            name = variable["name"]
            wanted = picked.get(name) or variable.get("current", {}).get("value")
            if wanted == "$__all":
                values[name] = variable["allValue"]
            else:
                choose = partial(_choose, prometheus, variable, values, wanted)
                values[name] = wait_for(choose, what=f"{name} {wanted}")
    return values


def _choose(prometheus, variable, values, wanted):
    options = _options(prometheus, variable, values)
    return next((each for each in options if wanted in (each, None)), None)


def _options(prometheus, variable, values):
    query = interpolate(variable["query"], values)
    if match := re.fullmatch(r"label_values\((.+), (\w+)\)", query):
        return prometheus.get(f"/api/v1/label/{match[2]}/values", **{"match[]": match[1]})["data"]
    result = prometheus.query(re.fullmatch(r"query_result\((.+)\)", query)[1])
    labels = " ".join(f'{k}="{v}"' for series in result for k, v in series["metric"].items())
    return re.findall(variable["regex"].strip("/"), labels)


def answer(prometheus, target, values, end=None):
    """Prometheus's series for one query of a panel, over the time range of `values`."""
    query, end = interpolate(target["expr"], values), end or time.time()
    if target.get("instant"):
        return prometheus.get("/api/v1/query", query=query, time=end)["data"]["result"]
    step = int(values["__interval"].removesuffix("s"))
    end = end // step * step
    span = {"start": end - int(values["__range_s"]), "end": end, "step": step}
    return prometheus.get("/api/v1/query_range", query=query, **span)["data"]["result"]


class Cell(NamedTuple):
    value: object
    text: str
    colour: str | None
    links: list[str]


class Table(NamedTuple):
    """What shows, in its order. A row holds its cells by their column."""

    columns: list[str]
    rows: list[dict[str, Cell]]

    def values(self, column):
        return [row[column].value for row in self.rows]


def tables(prometheus, panels, end=None):
    """Run table panels through Grafana's data library. Each comes with its variables' values."""
    end = end or time.time()
    given = [
        {
            "panel": panel,
            "variables": values,
            "answers": [
                {"refId": target["refId"], "series": answer(prometheus, target, values, end)}
                for target in panel["targets"]
            ],
        }
        for panel, values in panels
    ]
    done = subprocess.run(
        [require("node"), Path(__file__).with_name("tables.mjs")],
        input=json.dumps(given),
        env=os.environ | {"NODE_PATH": str(require("grafana-data"))},
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stderr
    return [_table(**each) for each in json.loads(done.stdout)]


def _table(columns, rows):
    assert len(set(columns)) == len(columns), columns
    cells = ([Cell(**cell) for cell in row] for row in rows)
    return Table(columns, [dict(zip(columns, row, strict=True)) for row in cells])


def prometheus_for(folder, *servers):
    """One that scrapes these addresses, and alerts nobody. Not yet started."""
    with skipping_if_missing():
        targets = {"whyred-server": servers, "whyred-worker": ()}
        prometheus = Prometheus(folder, targets, Alertmanager(folder))
    del prometheus.config["alerting"]
    scrape_quickly(prometheus)
    return prometheus
