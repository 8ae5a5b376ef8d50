"""One test or one host: its own counts, its causes and its readings."""

from collections import Counter

import pytest

from tests.support.answers import ask, project_of, whole_run
from tests.support.causes import failure, judged, outage
from tests.support.events import START, result
from whyred.events.errors import NotFoundError
from whyred.events.times import DAY, HOUR
from whyred.queries import subject_causes


def test_a_host_filter_keeps_everything_to_that_host():
    project = project_of(
        result(
            run=f"{host}{number}",
            host=host,
            time=START + number,
            outcome="fail" if number < failed else "pass",
            measurements=[{"name": "error", "value": failed, "limit": 10}],
        )
        for host, failed in (("a", 2), ("b", 5))
        for number in range(6)
    )
    test = ask(project, "test", test="t", host="a")
    assert (test["host"], test["total"], test["windows"]["30d"]["failed"]) == ("a", 6, 2)
    assert sum(test["causes"].values()) == 2
    for key in ("hosts", "history", "failures"):
        assert {each["host"] for each in test[key]} == {"a"}
    assert [each["value"] for each in test["measurements"][0]["samples"]] == [2] * 6
    assert ask(project, "test", test="t")["windows"]["30d"]["failed"] == 7


def test_a_host_that_never_ran_the_test_differs_from_an_unknown_host():
    project = project_of([result(outcome="fail"), result(test="u", host="other")])
    test = ask(project, "test", test="t", host="other")
    assert (test["total"], test["hosts"], test["windows"]["1h"]["results"]) == (0, [], 0)
    with pytest.raises(NotFoundError, match="host 'nobody'"):
        ask(project, "test", test="t", host="nobody")


def test_each_failure_in_the_history_has_its_cause():
    project = judged([*whole_run(failure("flaky")), *whole_run(*outage(), run="2")])
    for name, cause in (("test_flaky", "flaky"), ("test_online_0", "fleet")):
        test = ask(project, "test", test=name)
        marked = Counter(each.get("cause") for each in test["history"] if each["outcome"] != "pass")
        assert marked == test["causes"] == {cause: test["windows"]["30d"]["failed"]}
        assert sum((Counter(each["causes"]) for each in test["hosts"]), Counter()) == marked
        assert not any("cause" in each for each in test["history"] if each["outcome"] == "pass")


def test_causes_are_counted_for_the_latest_failures_and_older_pages_keep_theirs(monkeypatch):
    monkeypatch.setattr(subject_causes, "MOST_EXPLAINED", 5)
    project = project_of(
        result(run=str(day), host=f"h{day}", time=START + day * DAY + 0.37, outcome="fail")
        for day in range(12)
    )
    test = ask(project, "test", test="t", offset=8)
    assert {h["host"] for h in test["hosts"] if h["causes"]} == {f"h{day}" for day in range(7, 12)}
    assert ["cause" in each for each in test["history"]] == [True] * 4


def test_a_host_has_its_own_share_of_a_run_on_several_hosts():
    bad = [result(test=name, host="bad", outcome="fail") for name in "abc"]
    project = project_of(whole_run(*bad, result(test="d")))
    host = ask(project, "host", host="h")
    (run,) = host["history"]
    assert (run["on_host"], run["failed"]) == ({"results": 2, "failed": 0}, 3)
    assert (host["failures"], host["causes"]) == ([], {})


def test_a_hosts_latest_failures_are_the_latest_of_all_its_runs():
    early = [result(test=f"t{n}", outcome="fail", time=START + n) for n in range(30)]
    beside = result(run="short", outcome="fail", time=START + 100)
    project = project_of([*early, beside, result(time=START + 200)])
    assert ask(project, "host", host="h")["failures"][0]["run"] == "short"


def test_the_pages_of_the_heat_map_reach_every_failing_test_on_every_host():
    project = project_of(
        result(test=f"t{test}", host=f"h{host}", outcome="fail" if test < 35 else "pass")
        for test in range(40)
        for host in range(90)
    )
    pages = [
        ask(project, "heatmap", offset=offset, host_offset=host_offset)
        for offset in (0, 30)
        for host_offset in (0, 40, 80)
    ]
    cells = [(t["test"], host) for page in pages for t in page["tests"] for host in page["hosts"]]
    assert len(cells) == len(set(cells)) == 35 * 90
    keys = "total", "next_offset", "host_total", "next_host_offset"
    assert [pages[0][key] for key in keys] == [35, 30, 90, 40]
    assert [pages[-1][key] for key in keys] == [35, None, 90, None]
    assert pages[0]["hosts"][8:12] == ["h8", "h9", "h10", "h11"]


def series(values, limit=lambda place: 1, code=lambda place: {}):
    project = project_of(
        result(
            run=str(place),
            time=START + place * HOUR,
            measurements=[{"name": "error", "value": value, "limit": limit(place)}],
            **{"branch": "main"} | code(place),
        )
        for place, value in enumerate(values)
    )
    return ask(project, "test", test="t")["measurements"][0]


@pytest.mark.parametrize("shift", range(5))
def test_a_sample_keeps_the_extremes_and_what_is_over_the_limit(shift):
    values = [0.5] * 400
    odd = [1.5, 1.1, 0.001, "NaN", "Infinity", "-Infinity", -2]
    for place, value in enumerate(odd):
        values[20 + 50 * place + shift] = value
    found = series(values)
    assert (found["readings"], found["over_limit"], len(found["samples"])) == (400, 6, 80)
    assert [each["value"] for each in found["samples"] if each["value"] != 0.5] == odd[::-1]
    assert [found["samples"][end]["run"] for end in (0, -1)] == ["399", "0"]


def test_a_sample_of_many_readings_over_the_limit_has_the_worst_and_some_that_are_not():
    values = [0.5, 2] * 200
    values[203] = 9
    assert {each["value"] for each in series(values)["samples"]} == {0.5, 2, 9}


def test_mainline_is_kept_apart_from_a_change_that_ran_after_it():
    found = series(
        [0.5] * 103 + [3] * 297,
        limit=lambda place: 1 if place < 51 else 2 if place < 103 else 5,
        code=lambda place: {"change": "7", "branch": "topic"} if place >= 103 else {},
    )
    own = {each["run"]: each["limit"] for each in found["samples"] if not each["change"]}
    assert own.items() >= {"50": 1, "51": 2, "102": 2}.items()
    assert (found["mainline"]["30d"]["readings"], found["mainline"]["30d"]["worst_share"]) == (
        103,
        0.5,
    )
    assert found["windows"]["30d"]["worst_share"] == 0.6
