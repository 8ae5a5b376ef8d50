"""What a run or a change with many failures adds up to, and what its gate says of them."""

import pytest

from tests.support.answers import ask, project_of, whole_run
from tests.support.causes import failure, judged, outage
from tests.support.events import START, result, run_end
from whyred.printing.explanations import explain
from whyred.printing.wording import advice


def failing(test, message, **fields):
    return result(test=test, outcome="fail", message=message, **fields)


def leg(number, *results, attempt=1):
    fields = {"job": f"unit ({number})", "host": f"h{number}", "job_attempt": attempt}
    fields |= {"change": "7", "commit": "abc", "build": "9", "time": START + attempt}
    return whole_run(*results, run=f"9/{number}/{attempt}", **fields)


@pytest.fixture(scope="module")
def matrix():
    """On each of five legs, three tests share an error, one has its own, and one is retried."""
    events = []
    for number in range(5):
        shared = [failing(f"load_{n}", "KeyError: 'rope'") for n in range(3)]
        own = [failing("shape", f"Wrong{'er' * number}", attempt=n) for n in (1, 2)]
        retried = [failing("net", "Timeout"), result(test="net", attempt=2)]
        events += leg(number, *shared, *own, *retried)
    return project_of(events)


def rows(grouped):
    keys = "status", "by", "failed", "test_count", "host_count", "run_count"
    return sorted(tuple(group[key] for key in keys) for group in grouped["groups"])


def test_a_change_has_a_row_for_each_test_or_shared_error_and_its_totals_add_up(matrix):
    change = ask(matrix, "change", change="7", groups=10)
    grouped = change["grouped"]
    assert rows(grouped) == [
        ("retried", "test", 5, 1, 5, 5),
        ("standing", "error", 15, 3, 5, 5),
        ("standing", "test", 10, 1, 5, 5),
    ]
    assert grouped["failed"] == sum(each["failed"] for each in grouped["counts"]) == 30
    assert sum(run["failed"] for run in change["runs"]) == 30
    assert change["gate"]["reason"].startswith("In 5 runs, ")
    assert " 25 failures" in change["gate"]["reason"]


def test_a_change_that_must_run_again_counts_the_machine_and_the_outage():
    fields = {"change": "7", "commit": "abc"}
    sick = whole_run(failure("host"), run="a", job="a", **fields)
    down = whole_run(*outage(), run="b", job="b", **fields)
    assert ask(judged(sick + down), "change", change="7")["gate"]["reason"] == (
        "In the run a, a failing machine explains 1 failure. "
        "In the run b, an outage of the fleet explains 8 failures."
    )


def test_groups_come_in_pages_and_only_when_asked_for(matrix):
    assert ask(matrix, "run", run="9/0/1")["grouped"] is None
    last = ask(matrix, "run", run="9/0/1", groups=2, groups_offset=2)["grouped"]
    assert (last["total"], last["previous_offset"], last["next_offset"]) == (3, 0, None)
    assert rows(last) == [("retried", "test", 1, 1, 1, 1)]


def test_failures_with_no_message_share_no_error():
    project = project_of(whole_run(failing("a", ""), failing("b", "")))
    assert ask(project, "run", run="1", groups=5)["grouped"]["total"] == 2


def test_a_failure_that_a_later_attempt_repeats_is_not_said_to_have_passed():
    first = leg(0, failing("a", "No"), failing("b", "Never"))
    again = [each for each in leg(0, failing("a", "No"), attempt=2) if each.get("test") == "a"]
    grouped = ask(project_of(first + again), "change", change="7", groups=5)["grouped"]
    found = sorted((group["first"]["test"], group["status"]) for group in grouped["groups"])
    assert found == [("a", "replaced"), ("a", "standing"), ("b", "standing")]


def test_the_terminal_names_a_test_once_for_all_its_hosts(matrix):
    [standing, *_] = explain(ask(matrix, "change", change="7"), "").sections
    loads = [item for item in standing.items if item.name == "load_0"]
    assert [item.stands_for for item in loads] == [5]
    assert "4 other hosts" in loads[0].note


@pytest.mark.parametrize("status", ["died", "cancelled", None])
def test_a_broken_test_in_an_unfinished_run_is_named_and_still_holds_the_gate(status):
    later = result(run="later", time=START + 86400)
    ends = [run_end(results=2, status=status)] if status else []
    run = ask(judged([result(), failure("broken"), *ends, later]), "run", run="1")
    assert (run["gate"]["decision"], run["cause"]) == ("rerun", "broken")
    assert explain(run, "").lines[0].startswith("Only tests already known to be broken failed.")
    assert "Run it again" not in advice(run["gate"])


@pytest.mark.parametrize("causes", [["flaky"], ["broken", "host"]])
def test_a_run_that_may_do_better_is_to_be_run_again(causes):
    run = ask(judged(whole_run(*map(failure, causes), status="died")), "run", run="1")
    assert advice(run["gate"]).endswith("Run it again.")
