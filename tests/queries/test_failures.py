import pytest

from tests.support.answers import ask, whole_run
from tests.support.causes import failure, judged
from tests.support.events import START, Stages, result
from whyred.events.errors import BadQuestionError
from whyred.events.model import UNTRUSTED
from whyred.events.times import DAY
from whyred.queries import filtering


def failing(name, at=0, **fields):
    return result(**{"id": name, "test": name, "outcome": "fail", "time": START + at} | fields)


def ids(page):
    return [each["id"] for each in page["failures"]]


@pytest.fixture(scope="module")
def varied():
    return Stages().send(
        [
            failing("plain", -2 * DAY, suite="s", test="t", host="a", message="KeyError: 'k'"),
            failing("bf16", 1, suite="s", test="t", variant="bf16", host="b", devices=["1", "2"]),
            failing("other", 2, suite="z", test="t", host="b", devices=["12"], run="2", change="7"),
            failing("fork", 3, suite="s", test="t", host="c", run=UNTRUSTED + "3", change="8"),
            result(test="t", suite="s", host="a", run="passed"),
        ]
    )


@pytest.mark.parametrize(
    ("filters", "found"),
    [
        ({}, "fork other bf16 plain"),
        ({"order": "oldest"}, "plain bf16 other fork"),
        ({"suite": "s", "test": "t"}, "fork plain"),
        ({"suite": "s", "test": "t", "variant": "bf16"}, "bf16"),
        ({"test": "t"}, "fork other bf16 plain"),
        ({"suite": "z"}, "other"),
        ({"host": "b"}, "other bf16"),
        ({"host": "b", "device": "2"}, "bf16"),
        ({"host": "a", "suite": "z", "test": "t"}, ""),
        ({"run": "3"}, "fork"),
        ({"change": "7"}, "other"),
        ({"window": "24h"}, "fork other bf16"),
        ({"signature": "absent"}, ""),
        ({"host": "absent", "device": "0"}, ""),
    ],
)
def test_filters(varied, filters, found):
    page = ask(varied, "failures", **filters)
    assert (ids(page), page["total"]) == (found.split(), len(found.split()))


def test_a_signature_finds_its_failures(varied):
    signature = ask(varied, "failures")["failures"][-1]["signature"]
    assert ids(ask(varied, "failures", signature=signature)) == ["plain"]


def test_no_page_shifts_or_overflows_though_failures_share_a_moment_and_more_arrive():
    stages, pages, start = Stages(), {}, ""
    project = stages.send([failing(f"t{n}", -(n // 7)) for n in range(20)])
    while start is not None:
        page = ask(project, "failures", limit=4, start=start)
        pages[start], start = ids(page), page["next_start"]
        stages.send([failing(f"new{len(pages)}", len(pages))])
    assert list(pages.values()) == [[f"t{n}" for n in range(k, k + 4)] for k in range(0, 20, 4)]
    before = ask(project, "failures", limit=4, start=page["previous_start"])
    assert ids(before) == ["t12", "t13", "t14", "t15"]
    assert (before["offset"], before["total"]) == (17, 25)


def test_a_search_by_cause_is_bounded_and_goes_on_where_it_stopped(monkeypatch):
    project = judged(whole_run(failure("flaky"), failure("broken")))
    everything = ask(project, "failures", limit=1000)["failures"]
    monkeypatch.setattr(filtering, "SEARCH_BUDGET", 5)
    seen, start = [], ""
    while start is not None:
        page = ask(project, "failures", cause="flaky", limit=2, start=start)
        assert page["searched"] <= 5
        seen, start = seen + page["failures"], page["next_start"]
    assert len(seen) > 5
    assert seen == [each for each in everything if each["cause"] == "flaky"]


@pytest.mark.parametrize("parameter", ["start", "cause", "window"])
def test_a_bad_parameter_is_named(varied, parameter):
    with pytest.raises(BadQuestionError, match=parameter):
        ask(varied, "failures", **{parameter: "-1"})
