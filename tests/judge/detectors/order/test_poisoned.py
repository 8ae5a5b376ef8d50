import pytest

from tests.support.accelerators import (
    TESTS,
    changed,
    during,
    findings_of,
    in_partitions,
    restarted,
    send,
    simulate,
    verdicts,
)
from tests.support.events import START, Stages
from whyred.demo.order_faults import Poisoning
from whyred.events.times import HOUR

pytestmark = pytest.mark.slow

KIND = "card_poisoned"
FIRST = TESTS[7]
POISONING = Poisoning(FIRST, 0.2, "illegal access", "aftermath", "crash")


@pytest.mark.parametrize("outcome", ["crash", "fail"])
def test_names_the_first_test_and_blames_nobody_else(outcome):
    events = simulate(Poisoning(FIRST, 0.2, "illegal access", "aftermath", outcome))
    project = send(Stages(), events)
    (finding,) = project.findings.open_findings(KIND)
    victims = verdicts(project, "aftermath")
    assert finding.subject == FIRST.subject
    assert finding.evidence["victims"] == len(victims)
    assert {(each.cause, each.finding) for each in victims} == {("host", finding.id)}
    assert all(each.subject == FIRST.subject for each in project.findings.open_findings())


def test_some_tests_may_survive_the_card():
    events = simulate(Poisoning(FIRST, 0.2, "illegal access", "aftermath", spread=0.7))
    assert [each.subject for each in findings_of(events, KIND)] == [FIRST.subject]


def test_a_worker_stands_in_where_cards_are_unknown():
    (finding,) = findings_of(changed(simulate(POISONING), devices=()), KIND)
    assert "on the same worker" in finding.summary


def test_the_first_test_may_arrive_days_after_its_victims():
    project = in_partitions(simulate(POISONING))
    assert all(each.subject == FIRST.subject for each in project.findings.open_findings())
    assert all("test_7" in each.reason for each in verdicts(project, "aftermath"))


def test_a_known_test_explains_its_victims_while_the_run_goes_on():
    events = changed(simulate(POISONING))
    last = max(index for index, event in enumerate(events) if event.message == "aftermath")
    start = next(index for index, event in enumerate(events) if event.run == events[last].run)
    stages = Stages()
    send(stages, events[:start])
    for event in events[start : last + 1]:
        project = send(stages, [event])
        if event.message == "aftermath":
            assert verdicts(project, "aftermath")[-1].cause == "host"


@pytest.mark.parametrize("fixed_at", [80, 1000])
def test_a_restart_changes_no_finding_and_no_cause(fixed_at):
    stages = Stages()
    project = send(stages, simulate(during(POISONING, 0, fixed_at), runs=200))
    before = project.findings.episodes(KIND, FIRST.subject), verdicts(project, "aftermath")
    project = restarted(stages)
    assert (
        project.findings.episodes(KIND, FIRST.subject),
        verdicts(project, "aftermath"),
    ) == before
    assert [each.closed is None for each in before[0]] == [fixed_at > 200]


def test_it_closes_once_fixed_and_survives_the_expiry_of_its_evidence():
    (finding,) = findings_of(simulate(during(POISONING, 0, 80), runs=900), KIND)
    assert finding.closed_reason == "recovered"
    assert START + 80 * HOUR < finding.closed < START + 200 * HOUR


def sick_card(attempt):
    if attempt.card == 1 and len(attempt.earlier) > 2 and attempt.chance(0.8):
        attempt.fail("too hot")


def broken_suites(attempt):
    if attempt.test in TESTS[4:20] and attempt.chance(0.8):
        attempt.fail("broken")


@pytest.mark.parametrize("shuffled", [True, False])
@pytest.mark.parametrize(("fault", "cards"), [(sick_card, 3), (broken_suites, 1)])
def test_other_streaks_name_no_test(fault, cards, shuffled):
    assert not findings_of(simulate(fault, cards=cards, shuffled=shuffled, runs=200), KIND)


def test_nothing_where_the_order_never_varies():
    assert not findings_of(simulate(POISONING, shuffled=False), KIND)
