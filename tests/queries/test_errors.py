import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.answers import ask
from tests.support.events import START, Stages, result
from whyred.events.errors import NotFoundError
from whyred.events.times import DAY, HOUR
from whyred.metrics.windows import expose_windows
from whyred.settings.alerting import Alerting

TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 1, in load_shard\n'


def failing(message, run, at, **fields):
    return result(outcome="fail", message=message, run=run, time=START + at, **fields)


@pytest.fixture
def stages():
    """A full disk fails many tests once, a timeout one test daily, and a KeyError is new."""
    stages = Stages()
    disk = [
        failing(f"OSError: No space left: /tmp/{n}/x", "full", 0, test=f"t{n}") for n in range(9)
    ]
    slow = [
        failing(f"TimeoutError: after {day}.5s", f"day-{day}", day * DAY, host=f"h{day % 2}")
        for day in range(4)
    ]
    key = failing(TRACEBACK + "KeyError: 'rope'", "pull", 3 * DAY + HOUR, change="7")
    stages.send([*disk, *slow, key])
    return stages


def ranked(project, **parameters):
    return [each["error"].split(":")[0] for each in ask(project, "errors", **parameters)["errors"]]


def test_errors_are_ranked_and_the_new_one_is_marked(stages):
    project = stages.run()
    assert ranked(project) == ["TimeoutError", "OSError", "KeyError"]
    assert ranked(project, sort="failures") == ["OSError", "TimeoutError", "KeyError"]
    assert ranked(project, sort="newest", limit=1) == ["KeyError"]
    assert ranked(project, window="24h") == ["TimeoutError", "KeyError"]
    assert [each["new"] for each in ask(project, "errors")["errors"]] == [False, False, True]


def test_on_the_first_day_no_error_is_new():
    project = Stages().send([failing("KeyError", "1", 0)])
    assert [each["new"] for each in ask(project, "errors")["errors"]] == [False]


def test_an_error_shows_its_tests_hosts_changes_and_trend(stages):
    project = stages.run()
    slow, disk, key = (each["signature"] for each in ask(project, "errors")["errors"])
    found = ask(project, "error", signature=slow, window="7d")
    assert found["outline"]["trend"] == [0, 0, 0, 0, 1, 1, 1, 1]
    assert found["hosts"] == [{"host": "h0", "failed": 2}, {"host": "h1", "failed": 2}]
    assert len(ask(project, "error", signature=disk)["tests"]) == 9
    assert ask(project, "error", signature=key)["changes"] == [{"change": "7", "failed": 1}]
    assert ask(project, "error", signature=disk, window="1h")["outline"]["failed"] == 0


def test_an_error_leaves_with_its_failures_and_returns_with_a_restart(stages):
    disk = ask(stages.run(), "errors")["errors"][1]["signature"]
    before = ask(stages.send([result(run="later", time=START + 32 * DAY)]), "errors")
    assert [each["failed"] for each in before["errors"]] == [2, 1]
    with pytest.raises(NotFoundError):
        ask(stages.run(), "error", signature=disk)
    stages.save()
    stages.crash_judge_stage()
    assert ask(stages.run(), "errors") == before


@pytest.mark.parametrize(
    ("words", "found"),
    [
        ("SPACE no", ["OSError"]),
        ("/tmp/3/x", ["OSError"]),
        ("TimeoutError: after 99s", ["TimeoutError"]),
        ("load_shard", ["KeyError"]),
        ("space rope", []),
        ("", []),
    ],
)
def test_search_finds_words_of_a_message_and_a_pasted_line(stages, words, found):
    errors = ask(stages.run(), "search", q=words)["errors"]
    assert [each["error"].split(":")[0] for each in errors] == found


def test_metrics_keep_the_new_error_under_a_cap(stages):
    text = expose_windows([stages.judge_stage], Alerting(max_errors=3)).decode()
    samples = [each for family in text_string_to_metric_families(text) for each in family.samples]

    def values(name, **labels):
        own = (s for s in samples if s.name == name and labels.items() <= s.labels.items())
        return {each.labels["error"].split(":")[0]: each.value for each in own}

    assert values("whyred_error_new") == {"OSError": 0, "TimeoutError": 0, "KeyError": 1}
    assert values("whyred_error_failures", window="30d")["OSError"] == 9
    assert values("whyred_error_failures", window="24h")["OSError"] == 0
    stages.send([failing(f"Error{'a' * n}", "old", 0, test=f"u{n}") for n in range(30)])
    assert "KeyError" in expose_windows([stages.judge_stage], Alerting(max_errors=3)).decode()
