"""The panels that look back over the time range, in a real Prometheus that is given six hours."""

import time

import pytest

from tests.support.grafana import PANELS, answer, prometheus_for, tables, time_range
from tests.support.monitoring import run_tool
from whyred.events.times import HOUR, MINUTE

pytestmark = pytest.mark.slow

END = (time.time() // HOUR - 1) * HOUR
START = END - 6 * HOUR
STEP = 2 * MINUTE
SUBJECTS = 30
VALUES = {"platform": ".*", "window": "24h", "server": "", **time_range(6 * HOUR, STEP)}
TEN_WORST = {name: panel for name, (_, panel) in PANELS.items() if "ten worst" in name}


def failures(project, subject, moment):
    """Each subject is the worst for twelve minutes. Every third one peaks higher."""
    if project == "tied":
        return 5
    has_turn = (moment - START) // (12 * MINUTE) == subject
    return (200 if subject % 3 == 0 else 100) if has_turn else 1 + (subject + moment // STEP) % 7


def series(project, subject, moment):
    count = failures(project, subject, moment)
    # Half way, the project moves to another worker, and each error gets another wording.
    half = int(moment > START + 3 * HOUR)
    common = f'project="{project}",instance="worker-{half}"'
    host, error = f'{common},host="{subject}"', f'{common},signature="{subject}",error="E{half}"'
    yield f'whyred_host_results{{{host},window="24h"}} 1000'
    yield f'whyred_host_failures{{{host},window="24h"}} {count}'
    yield f"whyred_host_observed_failures{{{host}}} {count}"
    yield f"whyred_host_expected_failures{{{host}}} 1"
    yield f'whyred_test_failures{{{common},test="{subject}",window="24h"}} {count}'
    yield f'whyred_error_failures{{{error},window="24h"}} {count}'
    yield f"whyred_error_first_seen_timestamp_seconds{{{error}}} {START - HOUR}"


def growing(moment):
    """Each error's first failure, its first sample, and its failures at the start and the end."""
    errors = {
        "rising": (START - HOUR, START, 2, 9),
        "falling": (START - HOUR, START, 8, 3),
        "new": (END - HOUR, END - HOUR, 4, 4),
        "unscraped": (START - HOUR, END - HOUR, 5, 5),
    }
    for name, (first_seen, first_sample, before, after) in errors.items():
        if moment >= first_sample:
            error = f'project="growing",signature="{name}",error="{name}"'
            count = before if moment < END else after
            yield f'whyred_error_failures{{{error},window="24h"}} {count}'
            yield f"whyred_error_first_seen_timestamp_seconds{{{error}}} {first_seen}"


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    folder, lines = tmp_path_factory.mktemp("history"), []
    for moment in range(int(START), int(END) + 1, STEP):
        samples = list(growing(moment))
        for project in ("turns", "tied"):
            samples += (line for each in range(SUBJECTS) for line in series(project, each, moment))
        lines += (f"{sample} {moment}\n" for sample in samples)
    (past := folder / "past.txt").write_text("".join([*lines, "# EOF\n"]))
    run_tool("promtool", "tsdb", "create-blocks-from", "openmetrics", past, folder / "prometheus")
    with prometheus_for(folder) as prometheus:
        yield prometheus


def lines_of(prometheus, panel, project):
    (target,) = panel["targets"]
    return answer(prometheus, target, VALUES | {"project": project}, END)


def test_only_the_graphs_of_the_ten_worst_choose_among_their_lines():
    graphs = {name: panel for name, (_, panel) in PANELS.items() if panel["type"] == "timeseries"}
    choosing = {name for name, panel in graphs.items() if "topk" in str(panel["targets"])}
    assert choosing == TEN_WORST.keys()


@pytest.mark.parametrize("panel", TEN_WORST.values(), ids=TEN_WORST)
def test_a_graph_has_whole_lines_for_the_ten_highest_peaks(prometheus, panel):
    lines = lines_of(prometheus, panel, "turns")
    subjects = [
        int(value) for each in lines for value in each["metric"].values() if value.isdigit()
    ]
    assert sorted(subjects) == list(range(0, SUBJECTS, 3))
    assert {len(each["values"]) for each in lines} == {6 * HOUR // STEP + 1}


@pytest.mark.parametrize("panel", TEN_WORST.values(), ids=TEN_WORST)
def test_a_tie_adds_no_lines(prometheus, panel):
    assert len(lines_of(prometheus, panel, "tied")) == 10


def test_an_errors_growth_is_blank_only_where_its_past_is_unknown(prometheus):
    _, panel = PANELS["whyred-fleet: Errors"]
    (table,) = tables(prometheus, [(panel, VALUES | {"project": "growing"})], END)
    growth = [(row["error"].text, row["Growth"].text) for row in table.rows]
    assert growth == [("rising", "7"), ("unscraped", ""), ("new", "4"), ("falling", "-5")]
