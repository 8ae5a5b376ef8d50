import pytest

from tests.support.answers import ask, project_of, whole_run
from tests.support.causes import failure, judged
from tests.support.events import START, result, run_end
from whyred.events.finding import Verdict
from whyred.judge.judge import Judge
from whyred.queries import filtering
from whyred.queries.run_list import MOST_EXPLAINED


@pytest.fixture(scope="module")
def project():
    retried = [result(outcome="fail"), result(attempt=2)]
    return judged(
        [
            *whole_run(run="clean", job="unit (3.12)", branch="main"),
            *whole_run(*retried, run="retried", job="unit (3.13)", branch="main"),
            *whole_run(failure("flaky"), failure("host"), run="mixed", job="unit-gpu"),
            *whole_run(failure("change"), run="blamed", change="7", base="c47", branch="fix"),
            *whole_run(run="dead", status="died"),
            run_end(run="empty", results=0, host="idle"),
            result(run="going"),
        ]
    )


def listed(project, **filters):
    runs = ask(project, "runs", limit=1000, **filters)["runs"]
    return {run["run"]: run for run in runs if not run["run"].startswith("main-")}


def test_each_run_has_the_state_of_its_own_answer_and_its_gravest_cause(project):
    runs = listed(project)
    assert {name: (run["state"], run["cause"]) for name, run in runs.items()} == {
        "clean": ("green", None),
        "retried": ("green", None),
        "mixed": ("red", "host"),
        "blamed": ("red", "change"),
        "dead": ("incomplete", None),
        "empty": ("incomplete", None),
        "going": ("running", None),
    }
    assert "died" in runs["dead"]["reason"]
    for run in ask(project, "runs", limit=1000)["runs"]:
        assert run["state"] == ask(project, "run", run=run["run"])["state"]


@pytest.mark.parametrize(
    ("filters", "found"),
    [
        ({"state": "red"}, "mixed blamed"),
        ({"state": "incomplete"}, "dead empty"),
        ({"state": "green", "branch": "main"}, "clean retried"),
        ({"cause": "host"}, "mixed"),
        ({"cause": "flaky"}, ""),
        ({"code": "changes"}, "blamed"),
        ({"code": "mainline", "state": "red"}, "mixed"),
        ({"change": "7"}, "blamed"),
        ({"host": "sick"}, "mixed"),
        ({"host": "idle"}, "empty"),
        ({"job": "unit"}, "clean retried"),
        ({"job": "unit (3.13)"}, "retried"),
    ],
)
def test_filters(project, filters, found):
    assert listed(project, **filters).keys() == set(found.split())


def test_a_search_is_bounded_and_its_pages_lead_both_ways(project, monkeypatch):
    every = [run["run"] for run in ask(project, "runs", state="red", limit=1000)["runs"]]
    second = ask(project, "runs", state="red", limit=3)["next_offset"]
    before = ask(project, "runs", state="red", limit=3, offset=second)["previous_offset"]
    first = ask(project, "runs", state="red", limit=3, offset=before)
    assert [run["run"] for run in first["runs"]] == every[:3]
    monkeypatch.setattr(filtering, "SEARCH_BUDGET", 10)
    seen, offset = [], 0
    while offset is not None:
        page = ask(project, "runs", state="red", offset=offset)
        assert page["searched"] <= 10
        seen, offset = seen + [run["run"] for run in page["runs"]], page["next_offset"]
    assert seen == every


def test_a_huge_run_is_sampled_without_losing_its_rare_error(monkeypatch):
    messages = ["fleet"] * 1001
    messages[333] = "change"
    failures = (
        result(test=f"t{n}", outcome="fail", message=text, time=START + n)
        for n, text in enumerate(messages)
    )
    project, explained = project_of(whole_run(*failures)), []
    monkeypatch.setattr(
        Judge, "explain", lambda _, each: explained.append(each) or Verdict(each.message, "So.")
    )
    [run] = ask(project, "runs")["runs"]
    assert (run["cause"], run["sampled"], run["standing"]) == ("change", True, 1001)
    assert len(explained) <= MOST_EXPLAINED
