import pytest

from tests.support.answers import ask, project_of, whole_run
from tests.support.causes import failure, judged, outage
from tests.support.events import START, result, run_end
from whyred.events.finding import Verdict
from whyred.events.times import DAY
from whyred.judge.judge import Judge


def run_with(*causes):
    """One run with a failure of each cause. Only a change's results can be the change's fault."""
    failures = {
        "fleet": outage(),
        "change": [failure("change", change="7", base="c47")],
    }
    return whole_run(*(each for cause in causes for each in failures.get(cause, [failure(cause)])))


def decision(events):
    return ask(judged(events), "run", run="1")["gate"]["decision"]


@pytest.mark.parametrize(
    ("causes", "expected"),
    [
        ([], "pass"),
        (["flaky"], "pass"),
        (["broken", "flaky"], "pass"),
        (["host"], "rerun"),
        (["fleet", "flaky"], "rerun"),
        (["change"], "fail"),
        (["unknown", "flaky"], "fail"),
        (["change", "host"], "fail"),
        (["unknown", "fleet"], "fail"),
    ],
)
def test_the_gravest_cause_decides(causes, expected):
    assert decision(run_with(*causes)) == expected


def test_a_cause_that_the_gate_does_not_know_fails(monkeypatch):
    monkeypatch.setattr(Judge, "explain", lambda *_: Verdict("cosmic_ray", "A bit flipped."))
    run = ask(project_of(whole_run(result(outcome="fail"))), "run", run="1")
    assert (run["causes"], run["gate"]["decision"]) == ({"cosmic_ray": 1}, "fail")


@pytest.mark.parametrize(
    "events",
    [
        [result()],
        [result(), run_end(results=2)],
        [result(), result(host="other"), run_end()],
        [run_end(results=0, status="cancelled")],
        whole_run(status="cancelled"),
        whole_run(failure("flaky"), status="died"),
    ],
)
def test_an_incomplete_run_must_run_again(events):
    assert decision(events) == "rerun"


@pytest.mark.parametrize(
    "events",
    [
        [run_end(results=0)],
        [result(outcome="skip"), result(test="u", outcome="xfail"), run_end(results=2)],
        [failure("broken"), run_end()],
        whole_run(failure("broken", test="(job)", outcome="timeout")),
        whole_run(failure("broken", test="tests.test_a", outcome="error")),
        [
            result(run="0", test="tests.test_a", outcome="skip"),
            *whole_run(failure("broken", test="tests.test_a", outcome="error")),
        ],
    ],
)
def test_code_that_was_not_tested_never_passes(events):
    assert decision(events) == "fail"


def test_an_error_in_a_test_that_has_passed_hides_nothing():
    earlier = result(run="0", test="test_broken", time=START - 3 * DAY)
    assert decision([earlier, *whole_run(failure("broken", outcome="error"))]) == "pass"


def test_a_job_that_a_machine_brought_down_should_run_again():
    assert decision(whole_run(failure("host", test="(job)", outcome="error"))) == "rerun"


def attempt(number, outcome, **fields):
    return result(attempt=number, outcome=outcome, time=START + number, **fields)


@pytest.mark.parametrize(
    ("attempts", "standing"),
    [
        ([attempt(1, "fail"), attempt(2, "crash"), attempt(3, "pass")], 0),
        ([attempt(1, "fail"), attempt(2, "fail", host="b"), attempt(3, "pass", host="c")], 0),
        ([attempt(20, "fail"), attempt(21, "pass")], 0),
        ([attempt(1, "fail"), attempt(2, "fail")], 2),
        ([attempt(1, "fail"), attempt(2, "skip")], 1),
        ([attempt(2, "pass"), attempt(3, "fail")], 1),
        ([attempt(2, "pass"), attempt(2, "error")], 1),
        ([attempt(1, "fail"), attempt(1, "pass", repeat=2)], 1),
        ([attempt(1, "fail"), attempt(2, "pass", repeat=2)], 1),
        ([attempt(1, "fail"), attempt(2, "pass", variant="bf16")], 1),
        ([attempt(1, "fail"), attempt(2, "pass", platform="arm")], 1),
        ([attempt(1, "fail"), attempt(1, "fail", host="b"), attempt(2, "pass", host="b")], 1),
        ([*(attempt(1, "fail", repeat=n) for n in (2, 3)), attempt(2, "pass", repeat=3)], 1),
    ],
)
def test_a_pass_makes_good_only_its_own_attempts(attempts, standing):
    failures = ask(judged(attempts), "run", run="1")["failures"]
    assert sum(not each["passed_on_retry"] for each in failures) == standing


def test_a_run_that_passed_on_a_retry_is_green():
    run = ask(judged(whole_run(attempt(1, "fail"), attempt(2, "pass"))), "run", run="1")
    assert (run["state"], run["gate"]["decision"], run["causes"]) == ("green", "pass", {})
    assert run["outcomes"] == {"pass": 2, "fail": 1}


def test_the_gravest_failures_come_first_and_the_gate_hears_those_off_the_page():
    project = judged(run_with("flaky", "host", "change", "unknown"))
    assert [f["cause"] for f in ask(project, "run", run="1")["failures"]] == [
        "change",
        "unknown",
        "host",
        "flaky",
    ]
    last = ask(project, "run", run="1", offset=3, limit=1)
    assert (last["failures"][0]["cause"], last["gate"]["decision"]) == ("flaky", "fail")


def test_a_cancelled_run_is_settled_once_its_results_are_in():
    assert ask(judged(whole_run(status="cancelled")), "run", run="1")["settled"]
    assert not ask(judged([result(), run_end(results=2)]), "run", run="1")["settled"]
    assert not ask(judged([result()]), "run", run="1")["settled"]
