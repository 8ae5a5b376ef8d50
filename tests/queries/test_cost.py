import pytest

from tests.support.answers import ask, project_of, whole_run
from tests.support.events import START, Stages, history, result
from tests.support.fleet import FLAKE, FULL_DISK, RUNS, TESTS, troubled_history
from whyred.events.times import DAY, HOUR, MINUTE
from whyred.queries import cost

CARDS = [str(card) for card in range(8)]


def half_hour(run, outcome="pass", start=0, test="t", **shared):
    """A run of half an hour on eight cards."""
    usual = {"job": "unit", "commit": "c1", "build": "7", "devices": CARDS, "duration": 900}
    shared = usual | {"run": run} | shared
    first, last, end = whole_run(result(test=test, outcome=outcome, message="KeyError"), **shared)
    times = START + start + 15 * MINUTE, START + start + 30 * MINUTE
    return [first | {"time": times[0]}, last | {"time": times[1]}, end | {"time": times[1]}]


def spent(*runs):
    total = ask(project_of([event for run in runs for event in run]), "cost")["total"]
    return total["hours"], total["card_hours"]


def test_red_runs_are_shared_out_by_cause_and_subjects_are_ranked():
    stages = Stages()
    stages.now = (events := troubled_history())[-1]["time"]
    project = stages.send(events)
    report = ask(project, "cost")
    states = [ask(project, "run", run=f"run-{n}")["state"] for n in range(RUNS)]
    total = report["total"]
    assert (total["results"], total["runs"]) == (RUNS * TESTS, RUNS)
    assert total["red_runs"] == states.count("red") == 17
    assert [(each["cause"], each["runs"]) for each in total["causes"]] == [
        ("host", 8),
        ("flaky", 9),
    ]
    assert sum(each["share"] for each in total["causes"]) == pytest.approx(1)
    assert [(each["test"], each["runs"]) for each in report["tests"]] == [("t0", 9)]
    assert [(h["host"], h["runs"], h["failures"]) for h in report["hosts"]] == [("h3", 8, 96)]
    assert [each["error"] for each in report["errors"]] == [FLAKE, FULL_DISK]
    assert ask(project, "cost", limit=1)["more"]


@pytest.mark.parametrize(
    ("again", "hours"),
    [
        ({}, 0.5),
        ({"build": "8"}, 0.5),
        ({"start": 20 * HOUR}, 0.5),
        ({"start": 20 * HOUR, "build": "8"}, 0),
        ({"commit": "c2"}, 0),
        ({"job": "docs"}, 0),
        ({"platform": "a100"}, 0),
        ({"test": "of_another_shard"}, 0),
        ({"start": MINUTE}, 0),
        ({"job_attempt": 1}, 0),
    ],
)
def test_only_a_later_run_of_the_same_work_is_a_rerun(again, hours):
    red = half_hour("red", "fail", job_attempt=1)
    assert spent(red, half_hour("again", **{"start": HOUR} | again)) == (hours, 8 * hours)


def test_a_rerun_is_counted_once_and_a_green_run_has_none():
    legs = half_hour("a", "fail"), half_hour("b", "fail", host="other")
    assert spent(*legs, half_hour("c", start=HOUR), half_hour("d", start=2 * HOUR)) == (1, 8)
    assert spent(*legs, half_hour("c", start=HOUR)) == (0.5, 4)
    assert spent(half_hour("a"), half_hour("c", start=HOUR)) == (0, 0)


def test_a_retry_costs_its_own_time_on_every_rank_and_leaves_the_run_green():
    attempts = [
        result(attempt=attempt, outcome=outcome, duration=360, devices=[card], variant="")
        | {"worker": f"rank{card}", "repeat": int(card) + 1}
        for attempt, outcome in ((1, "fail"), (2, "pass"))
        for card in CARDS[:2]
    ]
    total = ask(project_of(whole_run(*attempts)), "cost")["total"]
    assert (total["red_runs"], total["hours"], total["card_hours"]) == (0, 0.1, 0.2)


def test_a_big_project_is_counted_over_several_questions(monkeypatch):
    whole = ask(project_of(history(10)), "cost")
    monkeypatch.setattr(cost, "_FAILURES_AT_ONCE", 5)
    project = project_of(history(10))
    answers = [ask(project, "cost") for _ in range(10)]
    assert answers[0]["uncounted_days"] > 0 == whole["uncounted_days"]
    assert answers[-1] == whole


def test_a_later_result_changes_a_day_that_was_counted():
    stages = Stages()
    assert ask(stages.send(half_hour("red", "fail")), "cost")["total"]["hours"] == 0
    project = stages.send(half_hour("again", start=DAY))
    assert [day["hours"] for day in ask(project, "cost")["days"]] == [0.5, 0]


def test_pages_of_failures_neither_skip_nor_repeat_while_results_arrive():
    def failing(*moments):
        return [result(test=f"t{n}", outcome="fail", time=START + at) for n, at in moments]

    stages, seen, start = Stages(), [], ""
    project = stages.send(failing(*((n, n // 3 / 10) for n in range(20))))
    while start is not None:
        page = ask(project, "failures", order="oldest", limit=4, start=start)
        seen, start = seen + [each["test"] for each in page["failures"]], page["next_start"]
        stages.send(failing((100 + len(seen), -5)))
    assert seen == [f"t{n}" for n in range(20)]
