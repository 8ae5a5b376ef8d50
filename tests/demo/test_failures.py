"""What the demo's failures look like, and what they leave for the pages on errors and cost."""

import re
from collections import defaultdict

import pytest

from tests.support.accelerators import send
from tests.support.events import NOW, Stages
from whyred.demo import PROJECT, history
from whyred.events.model import Result, RunEnd
from whyred.events.outcomes import FAILURES, JOB_TEST
from whyred.events.signature import read_error
from whyred.events.times import HOUR
from whyred.queries.cost import get_cost
from whyred.queries.errors import rank_errors

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def past():
    return history(NOW)


@pytest.fixture(scope="module")
def failures(past):
    return [event for event in past if isinstance(event, Result) and event.outcome in FAILURES]


def test_an_exception_comes_with_its_traceback(failures):
    raised = [each for each in failures if each.test != JOB_TEST and each.outcome != "crash"]
    assert len(raised) > 1000
    for failure in raised:
        error = read_error(failure.message, failure.outcome).text
        assert failure.message.startswith(error)
        assert re.search(rf"^>   .*\nE +{re.escape(error)}$", failure.message, re.MULTILINE)
        assert re.search(r"\n\n\S+\.py:\d+: \w+Error$", failure.message)
        assert (f"def {failure.test}(" in failure.message) == (failure.outcome == "fail")


def test_messages_vary_and_still_share_few_signatures(failures):
    signatures = defaultdict(set)
    for failure in failures:
        error = read_error(failure.message, failure.outcome, failure.test == JOB_TEST)
        signatures[error.signature].add(error.text)
    assert len(signatures) < 20
    assert sum(map(len, signatures.values())) > 200


def test_some_jobs_die_and_some_runs_never_end(past, failures):
    ends = {event.run: event for event in past if isinstance(event, RunEnd)}
    died = {run: end for run, end in ends.items() if end.status == "died"}
    last_words = {each.run: each for each in failures if each.test == JOB_TEST}
    assert died
    for run, end in died.items():
        assert last_words[run].time == end.time
        assert "test session starts" in last_words[run].message
    assert {event.run for event in past if event.time < NOW - HOUR} - ends.keys()


def test_running_again_costs_card_hours_and_some_errors_are_new(past):
    stages = Stages()
    send(stages, past)
    project = stages.judge_stage.projects[PROJECT]
    cost = get_cost(project)
    assert cost.tests[0].card_hours > 0
    assert cost.hosts[0].card_hours > 0
    assert {error.new for error in rank_errors(project, window="7d").errors} == {True, False}
