"""The evidence, groups, caveats and endings of the scenarios' findings."""

import gc
import json
from types import FunctionType, ModuleType

import pytest

from benchmarks.accuracy.faults import bad_change, broken, flaky, sick
from benchmarks.accuracy.world import PROJECT, START, Shape
from tests.judge.scenarios.catalogue import H0, LATER, T0, T1, named, play
from tests.judge.scenarios.driving import built, fed, finding_of, findings, replayed
from whyred.events.times import DAY, HOUR
from whyred.settings import Settings
from whyred.settings.history import History, HostAlias
from whyred.stages.replay import replay
from whyred.store.entities import Failure, RunPart

pytestmark = pytest.mark.slow


def test_the_runs_of_a_finding_name_the_cards_that_failed():
    failed = (e for e in built("broken_on_one_platform").events if e.outcome == "fail")
    cards = {event.run: list(event.devices) for event in failed if event.test == T0}
    runs = finding_of("broken_on_one_platform", "test_broken").evidence["runs"]
    assert runs
    assert [each["devices"] for each in runs] == [cards[each["run"]] for each in runs]


def test_a_broken_test_names_the_last_good_and_first_bad_commit():
    runs = [e for e in built("broken_on_one_platform").events if e.test == T0 and not e.change]
    outcomes = {event.commit: event.outcome for event in runs if event.platform == "npu"}
    good = [commit for commit, outcome in outcomes.items() if outcome == "pass"]
    bad = [commit for commit, outcome in outcomes.items() if outcome == "fail"]
    evidence = finding_of("broken_on_one_platform", "test_broken").evidence
    assert (evidence["last_good"], evidence["first_bad"]) == (good[-1], bad[0])


def test_a_breakage_is_confined_to_its_branch():
    finding = finding_of("broken_on_a_release_branch_only", "test_broken")
    assert finding.subject["branch"] == "release-2"


def test_a_flaky_tests_interval_holds_its_true_rate():
    evidence = finding_of("everything_at_once", "test_flaky").evidence
    low, high = evidence["interval"]
    assert low < 0.15 < high
    assert low < evidence["rate"] < high < 3 * low
    assert evidence["proven"]


def test_flakiness_without_a_rerun_is_a_weaker_claim():
    evidence = finding_of("no_commit_change_card_retry_or_duration", "test_flaky").evidence
    assert not evidence["proven"]
    assert evidence["caveat"]


@pytest.mark.parametrize("kind", ["test_broken", "host_failing"])
def test_a_lone_host_cannot_be_told_from_its_platform(kind):
    assert "cannot be told apart" in finding_of("one_host_per_platform", kind).summary


@pytest.mark.parametrize(
    "name", ["commit_that_breaks_500_tests", "driver_rollout_to_a_tenth_of_the_hosts"]
)
def test_findings_with_one_origin_share_a_group(name):
    assert len({finding.group for finding in replayed(name).findings}) == 1


def test_evidence_is_plain_json_and_summaries_are_one_sentence():
    for name in ("everything_at_once", "faults_that_end", "slow_test_and_slow_host"):
        for finding in replayed(name).findings:
            stored = [finding.evidence, finding.memo]
            assert json.loads(json.dumps(stored)) == stored
            assert finding.summary.endswith(".")
            assert ". " not in finding.summary


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("faults_that_end", "recovered"),
        ("renamed_test", "lapsed"),
        ("repaired_host_and_card", "reset"),
    ],
)
def test_why_findings_close(name, reason):
    assert {finding.closed_reason for finding in replayed(name).findings} == {reason}


def test_a_drained_host_is_not_reporting_until_it_lapses():
    project = fed(built("drained_host").events, 200)
    (finding,) = project.findings.open_findings()
    assert finding.evidence["reporting"] is False
    project.run_on(7 * DAY, now=START + 30 * DAY)
    project.review()
    assert finding.closed_reason == "lapsed"


def test_pods_are_judged_as_their_node_once_a_setting_maps_them():
    history = History(host_aliases=(HostAlias(match=r"(.*)-pod-\d+", host=r"\1"),))
    events = built("hosts_that_live_for_one_job").events
    raised = replay(events, Settings(history=history)).findings
    assert ("host_failing", H0) in [named(finding.to_json()) for finding in raised]


@pytest.mark.parametrize(
    "name",
    ["change_that_makes_a_flaky_test_always_fail", "change_that_makes_a_steady_test_flaky"],
)
def test_a_change_that_makes_things_worse_is_never_excused(name):
    causes = built(name).causes
    judged = [j for j in replayed(name).failures[PROJECT] if causes.get(j.failure.id) == "change"]
    assert judged
    assert {each.at_run_end.cause for each in judged} <= {"change", "unknown"}
    assert {each.hindsight.cause for each in judged} == {"change"}


def test_two_bad_runs_of_a_big_suite_are_not_flakes():
    shape = Shape(hosts=4, tests=1500, pushes=14, changes=0, attempts=2)
    events = play(shape, unnamed=[sick(H0, (3, 7), 0.02)]).events
    judged = replay(events, Settings()).failures[PROJECT]
    assert judged
    assert {each.at_run_end.cause for each in judged} <= {"host", "unknown"}


def test_a_mended_flaky_test_recovers_and_counts_its_clean_runs():
    events = play(Shape(pushes=200), closed=[flaky(T0, 0.3, (0, 40))]).events
    early = [event for event in events if event.time < START + 45 * HOUR]
    project = fed(early, 200)
    (finding,) = project.findings.open_findings()
    assert finding.evidence["fix_proof"]["clean_runs"] >= 9
    fed(events[len(early) :], 200, project)
    assert finding.closed_reason == "recovered"


def test_nothing_is_kept_of_what_left_the_windows():
    faults = [broken(T0, LATER), flaky(T1, 0.2), sick(H0, LATER, 0.5), bad_change("9", [T0])]
    old = play(Shape(), open=faults).events
    quiet = play(Shape(pushes=60, hours_apart=24, hosts=2, changes=0)).events
    later = [event for event in quiet if event.time > START + 5 * DAY]
    for event in later:
        event.run, event.host = f"later-{event.run}", f"new-{event.host}"
    project = fed(later, 40, fed(old, 500))
    assert [finding for finding in findings(project) if finding["closed"] is None] == []
    kept = {type(entry).__name__ for entry in _reachable(project) if _has_expired(project, entry)}
    assert kept == set()


def _reachable(project):
    seen, waiting = {}, [project.judge]
    while waiting:
        entry = waiting.pop()
        if id(entry) not in seen and not isinstance(entry, type | ModuleType | FunctionType):
            seen[id(entry)] = entry
            waiting += gc.get_referents(entry)
    return seen.values()


def _has_expired(project, entry):
    if isinstance(entry, Failure):
        return entry.time < project.horizon
    return isinstance(entry, RunPart) and not entry.results
