"""Fleets with a known answer, as data that any driver can be given.

`SCENARIOS[name]()` builds one. `check` holds a driver's findings, in their public form, against it.
"""

import math
from typing import NamedTuple

from msgspec.structs import replace

from benchmarks.accuracy.faults import (
    ALWAYS,
    bad_change,
    broken,
    flaky,
    outage,
    sick,
    slow_host,
    slow_test,
)
from benchmarks.accuracy.marking import CAUSE_OF_KIND
from benchmarks.accuracy.world import START, Fault, Shape, World, name_of_host, name_of_test
from whyred.events.model import Reset
from whyred.events.times import HOUR

SUBJECT_KEYS = ("test", "host", "device", "change", "platform")
T0, T1, T2 = map(name_of_test, range(3))
H0, H1, H2 = map(name_of_host, range(3))
LATER = (30, math.inf)
SCENARIOS = {}
# Those whose answer is the same in whatever order the events arrive.
CLEAR_CUT = []


class Scenario(NamedTuple):
    """`open` and `closed` are all the findings there should be. `causes` is by result id."""

    events: list
    open: list
    closed: list
    causes: dict


def named(finding):
    return finding["kind"], *(finding[key] for key in SUBJECT_KEYS if key in finding)


def check(scenario, findings):
    """Only the open ones: whether a past fault was ever raised depends on when it arrived."""
    still_open = [named(finding) for finding in findings if finding["closed"] is None]
    assert sorted(still_open) == sorted(scenario.open), set(still_open) ^ set(scenario.open)


def scenario(clear_cut=True):
    def register(build):
        SCENARIOS[build.__name__] = build
        if clear_cut:
            CLEAR_CUT.append(build.__name__)
        return build

    return register


def play(shape, open=(), closed=(), unnamed=(), edit=lambda result: result):
    """A fleet with faults that should end open, closed, or with no finding at all."""
    world = World(shape, [*open, *closed, *unnamed])
    events = [event for event in map(edit, world.results) if event]
    causes = {
        result: CAUSE_OF_KIND[fault.kind]
        for result, fault in world.culprits.items()
        if fault not in unnamed and fault.kind in CAUSE_OF_KIND
    }
    return Scenario(events, list(map(_name, open)), list(map(_name, closed)), causes)


def _name(fault):
    return named({"kind": fault.kind} | fault.subject)


def bare(result):
    blank = dict.fromkeys(("job", "platform", "branch", "commit", "change", "target", "base"), "")
    return replace(result, devices=(), duration=None, **blank)


def some_tests(first, end):
    return [name_of_test(number) for number in range(first, end)]


@scenario()
def everything_at_once():
    faults = [
        broken(T0, LATER),
        flaky(T1, 0.15),
        sick(H0, LATER, 0.3),
        sick(H1, LATER, 0.8, card="2"),
        bad_change("20", some_tests(5, 8)),
    ]
    return play(Shape(shards=2, tests=60, attempts=2, reruns=1), open=faults)


@scenario()
def faults_that_end():
    faults = [broken(T0, (10, 25)), sick(H0, (15, 35), 0.5), outage((42, 46), 0.5)]
    return play(Shape(hosts=6, shards=2, tests=60, pushes=150), closed=faults)


@scenario()
def broken_on_one_platform():
    return play(Shape(platforms=("gpu", "npu")), open=[broken(T0, LATER, platform="npu")])


@scenario()
def outage_on_one_platform():
    shape = Shape(hosts=12, platforms=("gpu", "npu"))
    return play(shape, open=[outage((54, math.inf), 0.5, platform="npu")])


@scenario()
def outage_that_fails_everything():
    return play(Shape(changes=0, reruns=0), open=[outage((54, math.inf), 1.0)], edit=bare)


@scenario(clear_cut=False)
def slow_test_and_slow_host():
    return play(Shape(hosts=6), open=[slow_test(T0, LATER, 3), slow_host(H0, LATER, 2)])


@scenario()
def crashing_test():
    crash = Fault("test_crashing", {"test": T0}, lambda attempt: attempt.test == T0, 0.1)
    crash.outcome = "crash"
    whole = play(Shape(), open=[crash])
    crashed = [event.id for event in whole.events if event.outcome == "crash"]
    return whole._replace(causes=dict.fromkeys(crashed, "flaky"))


@scenario()
def no_commit_change_card_retry_or_duration():
    faults = [broken(T0, LATER), flaky(T1, 0.1), sick(H0, LATER, 0.4)]
    return play(Shape(hosts=6, changes=0, reruns=0), open=faults, edit=bare)


@scenario()
def only_failed_runs_kept():
    whole = play(Shape(hosts=4, changes=0, reruns=0), open=[broken(T0, LATER)], edit=bare)
    red = {event.run for event in whole.events if event.outcome == "fail"}
    return whole._replace(events=[event for event in whole.events if event.run in red])


@scenario()
def one_host_in_all():
    return play(Shape(hosts=1), open=[broken(T0, LATER), flaky(T1, 0.15)])


@scenario()
def one_host_per_platform():
    shape = Shape(hosts=2, platforms=("gpu", "npu"))
    return play(shape, open=[broken(T0, LATER, platform="npu"), sick(H0, (50, math.inf), 0.3)])


@scenario()
def hosts_that_live_for_one_job():
    shape = Shape(hosts=6, one_job_hosts=True)
    return play(shape, open=[broken(T0, LATER)], unnamed=[sick(H0, LATER, 0.5)])


@scenario()
def one_nightly_run():
    shape = Shape(hosts=3, pushes=28, hours_apart=24, changes=0, reruns=0)
    return play(shape, open=[broken(T0, (22 * 24, math.inf)), flaky(T1, 0.3)])


@scenario()
def hundreds_of_runs_an_hour():
    shape = Shape(hosts=30, tests=20, pushes=900, hours_apart=1 / 300)
    faults = [broken(T0, (2, math.inf)), flaky(T1, 0.05), sick(H0, (1, math.inf), 0.4)]
    return play(shape, open=faults)


@scenario()
def single_runs_that_fail_thousands_of_tests():
    mishap = Fault("mishap", {}, lambda attempt: attempt.push.number in (4, 9, 13, 17), 0.8)
    return play(Shape(tests=2500, pushes=20, changes=0, reruns=0), unnamed=[mishap])


@scenario()
def commit_that_breaks_500_tests():
    faults = [broken(test, (5, math.inf)) for test in some_tests(0, 500)]
    return play(Shape(tests=600, pushes=24, shards=2), open=faults)


@scenario()
def driver_rollout_to_a_tenth_of_the_hosts():
    faults = [sick(name_of_host(number), (10, math.inf), 0.5) for number in range(4)]
    return play(Shape(hosts=40, tests=25, pushes=800, hours_apart=0.03), open=faults)


@scenario()
def tests_that_use_several_cards():
    return play(Shape(hosts=4, cards=8, cards_per_test=3), open=[sick(H0, LATER, 0.7, card="5")])


@scenario()
def broken_on_a_release_branch_only():
    shape = Shape(branches=("main", "release-2"))
    return play(shape, open=[broken(T0, LATER, branch="release-2")])


@scenario()
def change_that_makes_a_flaky_test_always_fail():
    faults = [flaky(T0, 0.1), bad_change("20", [T0])]
    return play(Shape(attempts=3, reruns=1, changes=0.7), open=faults)


@scenario(clear_cut=False)
def change_that_makes_a_steady_test_flaky():
    shape = Shape(attempts=3, changes=0.9, platforms=("gpu", "npu"))
    return play(shape, open=[bad_change("29", [T0], rate=0.6)])


@scenario()
def fails_on_one_host_only():
    return play(Shape(hosts=5), open=[sick(H0, ALWAYS, 1.0, tests=[T0])])


@scenario()
def has_always_failed():
    return play(Shape(pushes=20), open=[broken(T0, ALWAYS)])


@scenario()
def new_tests():
    def added_later(result):
        return None if result.test in (T0, T1) and result.time < START + 50 * HOUR else result

    return play(Shape(), open=[broken(T0, ALWAYS)], edit=added_later)


@scenario()
def renamed_test():
    def renamed(result):
        if result.test != T0 or result.time < START + 72 * HOUR:
            return result
        return replace(result, test="test_renamed", outcome="pass")

    whole = play(Shape(hours_apart=2.5), closed=[broken(T0, LATER)], edit=renamed)
    failed = {event.id for event in whole.events if event.outcome == "fail"}
    return whole._replace(causes=dict.fromkeys(failed, "broken"))


@scenario()
def drained_host():
    def drained(result):
        return None if result.host == H0 and result.time > START + 45 * HOUR else result

    return play(Shape(hosts=4), open=[sick(H0, (25, math.inf), 0.5)], edit=drained)


@scenario()
def repaired_host_and_card():
    faults = [sick(H0, (30, 58), 0.5), sick(H1, (30, 58), 0.9, card="1")]
    whole = play(Shape(hosts=5), closed=faults)
    project, time = whole.events[0].project, START + 58 * HOUR
    resets = [
        Reset(project=project, host=H0, time=time),
        Reset(project=project, host=H1, device="1", time=time),
    ]
    return whole._replace(events=sorted([*whole.events, *resets], key=lambda event: event.time))
