import random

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
from tests.support.events import START, Stages, result
from whyred.demo.order_faults import Pollution
from whyred.events.times import DAY, HOUR
from whyred.events.wire import event_from_fields

pytestmark = pytest.mark.slow

KIND = "order_dependent"
FIRST, VICTIM = TESTS[3], TESTS[18]
POLLUTION = Pollution(FIRST, VICTIM, "polluted")
SUBJECT = VICTIM.subject | {"after": FIRST.name}


def sequences(orders, fails):
    """One worker's runs, from lists of `suite.test`. `fails` gets a test and those before it."""
    return [
        event_from_fields(
            result(
                run=str(run),
                suite=name.partition(".")[0],
                test=name,
                time=START + run * HOUR + place,
                outcome="fail" if fails(name, order[:place]) else "pass",
            )
        )
        for run, order in enumerate(orders)
        for place, name in enumerate(order)
    ]


def b_after_a(name, earlier):
    return name == "s1.b" and "s0.a" in earlier


def test_names_the_test_that_ran_before_and_counts_the_runs():
    events = simulate(POLLUTION)
    (finding,) = findings_of(events, KIND)
    hits = sum(getattr(event, "message", "") == "polluted" for event in events)
    assert (finding.subject, finding.closed) == (SUBJECT, None)
    assert 0.7 * hits <= finding.evidence["failures"] == finding.evidence["runs_after"] <= hits
    assert finding.evidence["elsewhere"]["failures"] == 0
    assert finding.evidence["p_value"] * finding.evidence["pairs_tried"] < 0.05
    assert "after test_3 on the same worker" in finding.summary


def test_tells_the_test_just_before_from_any_before():
    events = simulate(Pollution(FIRST, VICTIM, "polluted", next_only=True), runs=250)
    (finding,) = findings_of(events, KIND)
    assert finding.subject == SUBJECT
    assert finding.evidence["next_only"]


@pytest.mark.parametrize(
    ("fields", "cards", "shared"),
    [
        ({"worker": ""}, 3, "card"),
        ({"devices": ()}, 3, "worker"),
        ({"worker": "", "devices": ()}, 1, "worker"),
    ],
)
def test_needs_only_a_card_or_a_worker_or_one_process(fields, cards, shared):
    (finding,) = findings_of(changed(simulate(POLLUTION, cards=cards), **fields), KIND)
    assert (finding.subject, finding.evidence["shared"]) == (SUBJECT, shared)


def test_two_tests_that_each_do_harm_are_both_named():
    events = simulate(POLLUTION, Pollution(TESTS[9], VICTIM, "polluted"), runs=200)
    assert {each.subject["after"] for each in findings_of(events, KIND)} == {"test_3", "test_9"}


def test_the_victims_of_one_test_share_a_group():
    one, other = findings_of(simulate(POLLUTION, Pollution(FIRST, TESTS[9], "polluted")), KIND)
    assert one.group == other.group


def test_a_suite_of_two_tests():
    chance = random.Random(1)
    orders = [chance.sample(["s0.a", "s1.b"], 2) for _ in range(40)]
    (finding,) = findings_of(sequences(orders, b_after_a), KIND)
    assert finding.subject["after"] == "s0.a"


def test_where_whole_suites_are_shuffled_the_finding_lists_the_other_suspects():
    chance = random.Random(1)
    suites = [[f"s{number}.{name}" for name in "abc"] for number in range(6)]
    orders = [[name for suite in chance.sample(suites, 6) for name in suite] for _ in range(120)]
    (finding,) = findings_of(sequences(orders, b_after_a), KIND)
    named = [finding.evidence["after"], *finding.evidence["suspects"]]
    assert sorted(each["test"] for each in named) == suites[0]
    assert "caveat" in finding.evidence


def test_its_failures_leave_the_tests_own_record():
    project = send(Stages(), simulate(POLLUTION))
    (finding,) = project.findings.open_findings()
    assert {(each.cause, each.finding) for each in verdicts(project, "polluted")} == {
        ("flaky", finding.id)
    }


def test_predecessors_may_arrive_days_after_the_failures():
    project = in_partitions(simulate(POLLUTION))
    assert [each.subject for each in project.findings.open_findings()] == [SUBJECT]
    assert all("test_3" in each.reason for each in verdicts(project, "polluted"))


@pytest.mark.parametrize("fixed_at", [100, 1000])
def test_a_restart_changes_no_finding_and_no_cause(fixed_at):
    stages = Stages()
    project = send(stages, simulate(during(POLLUTION, 0, fixed_at), runs=150))
    before = project.findings.by_id, verdicts(project, "polluted")
    project = restarted(stages)
    assert (project.findings.by_id, verdicts(project, "polluted")) == before
    assert [each.closed is None for each in project.findings.episodes(KIND, SUBJECT)] == [
        fixed_at > 150
    ]


def test_it_closes_once_fixed_and_opens_anew_if_it_returns():
    events = simulate(during(POLLUTION, 0, 100), during(POLLUTION, 200, 320), runs=320)
    findings = findings_of(events, KIND)
    assert [each.closed_reason for each in findings] == ["recovered", None]
    assert findings[1].since > START + 200 * HOUR


def test_it_lapses_when_the_first_test_is_deleted():
    events = simulate(during(POLLUTION, 0, 100), runs=340)
    deleted = START + 100 * HOUR
    kept = [e for e in changed(events) if e.test != FIRST.name or e.time < deleted]
    (finding,) = findings_of(kept, KIND)
    assert finding.closed_reason == "lapsed"
    assert finding.closed > deleted + 6 * DAY


def test_nothing_where_the_order_never_varies():
    events = simulate(Pollution(TESTS[0], VICTIM, "polluted", chance=0.5), shuffled=False)
    assert any(getattr(event, "message", "") for event in events)
    assert not findings_of(events, KIND)


def test_nothing_where_the_order_changed_only_with_the_code():
    orders = [["s1.b", "s0.a"]] * 30 + [["s0.a", "s1.b"]] * 30 + [["s1.b", "s0.a"]] * 30
    assert not findings_of(sequences(orders, b_after_a), KIND)


def test_nothing_where_a_report_gives_all_its_results_one_time():
    events = changed(simulate(POLLUTION), worker="", devices=())
    for event in events:
        event.time = event.time // HOUR * HOUR
    assert not findings_of(events, KIND)


def test_nothing_for_a_test_that_fails_whenever_it_runs_late():
    def leak(attempt):
        if attempt.test == VICTIM and len(attempt.earlier) > 16:
            attempt.fail("out of memory")

    assert not findings_of(simulate(leak, cards=1, runs=400), KIND)


def test_nothing_where_runs_stop_at_their_first_failure():
    chance = random.Random(1)
    names = [f"s{number}.t" for number in range(12)]
    events = []
    for run in range(400):
        for place, name in enumerate(chance.sample(names, 12)):
            outcome = "fail" if name == "s0.t" and chance.random() < 0.4 else "pass"
            time = START + run * HOUR + place
            events.append(result(run=str(run), test=name, time=time, outcome=outcome))
            if outcome == "fail":
                break
    assert not findings_of(list(map(event_from_fields, events)), KIND)


def test_what_fails_in_one_change_alone_is_left_to_that_change():
    def in_the_change(attempt):
        if attempt.commit.change:
            POLLUTION(attempt)

    events = simulate(in_the_change, runs=200, change=lambda number: "7" if number % 4 else "")
    assert not findings_of(events, KIND)
