"""The manual's worked example, run as it is written."""

import json
import re
import subprocess
import sys

import pytest

from tests.support.answers import ask
from tests.support.events import Stages, run_end
from tests.support.shared import ROOT
from tools.stack import WHYRED

pytestmark = pytest.mark.slow

PAGE = (ROOT / "docs" / "example.md").read_text()


def block(language):
    return re.search(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)[1]


@pytest.fixture(scope="module")
def history():
    return subprocess.check_output([sys.executable, "-c", block("python")], text=True)


def test_the_report_is_as_shown(history):
    printed = subprocess.check_output([*WHYRED, "report", "-"], input=history, text=True)
    assert block("json") in history
    assert printed.split() == block("console").partition("\n")[2].split()


def test_each_red_run_ends_as_the_table_says(history):
    events = [json.loads(line) | {"project": "p"} for line in history.splitlines()]
    stages, rows, findings = Stages(), [], []
    stages.now = events[-1]["time"]
    for number in range(21):
        own = [event for event in events if event["run"] == str(number)]
        where = {key: own[-1][key] for key in ("run", "host", "time")}
        project = stages.send([*own, run_end(results=len(own), **where)])
        run = ask(project, "run", run=number)
        for failure in run["failures"][:1]:
            gate = run["gate"]["decision"]
            rows.append(f"| {number} | `{failure['cause']}` | `{gate}` | {failure['reason']} |")
            findings.append([finding.kind for finding in project.findings.open_findings()])
    assert rows == re.findall(r"^\| \d+ \|.*", PAGE, re.MULTILINE)
    assert findings == [[], [], ["host_failing"]]
