"""Histories in which another fault passes close to a finding, and must not make it flap."""

from random import Random

import pytest

from benchmarks.accuracy.world import START
from whyred.events.model import Result
from whyred.events.times import HOUR
from whyred.settings import Settings
from whyred.stages.replay import replay

TESTS = [f"test_{number}" for number in range(30)]
ONE = TESTS[:1]


class History:
    """Runs half an hour apart, on each platform's four hosts in turn."""

    def __init__(self):
        self.results, self._runs, self._commits = [], 0, 0
        for _ in range(30):
            self.commit(gpu=(), npu=())

    def commit(self, **failing):
        self._commits += 1
        self.run(failing, branch="main", commit=f"c{self._commits}")

    def change(self, name, **failing):
        self.run(failing, change=name, commit=f"of-{name}", base=f"c{self._commits}")

    def findings(self, kind):
        return [each for each in replay(self.results, Settings()).findings if each.kind == kind]

    def run(self, failing, **code):
        self._runs += 1
        self.results += [
            Result(
                project="p",
                run=f"{self._runs}-{platform}",
                test=test,
                host=f"{platform}-{self._runs % 4}",
                platform=platform,
                outcome="fail" if test in failed else "pass",
                time=START + self._runs * HOUR / 2,
                **code,
            )
            for platform, failed in failing.items()
            for test in TESTS
        ]


def test_one_bad_change_does_not_revive_a_mended_test():
    history = History()
    for failed in [ONE] * 12 + [()]:
        history.commit(gpu=failed, npu=failed)
    for _ in range(3):
        history.change("7", gpu=ONE)
        history.change("8", npu=())
    for _ in range(3):
        history.commit(gpu=(), npu=())
    (finding,) = history.findings("test_broken")
    assert finding.closed_reason == "recovered"
    assert [each.subject for each in history.findings("change_failing")] == [{"change": "7"}]


def test_a_stray_failure_elsewhere_does_not_widen_a_platforms_breakage():
    history = History()
    for elsewhere in [()] * 8 + [ONE, ONE] + [()] * 3:
        history.commit(gpu=ONE, npu=elsewhere)
    (finding,) = history.findings("test_broken")
    assert (finding.subject["platform"], finding.closed) == ("gpu", None)


def test_a_breakage_that_spreads_to_another_platform_is_found_there():
    history = History()
    for elsewhere in [()] * 8 + [ONE] * 8:
        history.commit(gpu=ONE, npu=elsewhere)
    still_open = [each for each in history.findings("test_broken") if each.closed is None]
    assert {each.subject.get("platform") for each in still_open} & {None, "npu"}


def test_two_changes_that_fail_everything_are_no_outage():
    history = History()
    for name in "7878":
        history.change(name, gpu=TESTS, npu=TESTS)
    assert history.findings("fleet_failing") == []
    judged = replay(history.results, Settings()).failures["p"]
    causes = {verdict.cause for each in judged for verdict in (each.at_run_end, each.hindsight)}
    assert causes <= {"change", "unknown"}


@pytest.mark.parametrize(("change", "cause"), [("", "fleet"), ("7", "unknown")])
def test_bulk_failures_that_pass_on_a_rerun_suggest_an_outage_except_in_one_change(change, cause):
    history = History()
    for failing in [TESTS[:15], TESTS[15:]] * 2:
        history.run({"gpu": failing}, commit="newest", change=change)
    assert history.findings("fleet_failing") == []
    assert replay(history.results, Settings()).failures["p"][-1].at_run_end.cause == cause


def test_later_runs_make_an_outage_suspect_in_the_first_one():
    history = History()
    for failing in [TESTS[:15], TESTS[15:]] * 2:
        history.run({"gpu": failing}, commit="newest")
    first = replay(history.results, Settings()).failures["p"][0]
    assert (first.at_run_end.cause, first.hindsight.cause) == ("unknown", "fleet")


def test_tests_that_an_unproven_outage_hits_every_time_are_not_broken():
    history, rng = History(), Random(1)
    for platform in ("gpu", "npu") * 2:
        failing = {TESTS[0], *rng.sample(TESTS, 20)}
        history.run({platform: failing}, branch="main", commit="newest")
    assert history.findings("test_broken") == []


def test_runs_that_fail_at_random_do_not_clear_a_bad_change():
    history = History()
    for extra in ([], [], TESTS[1:16], TESTS[15:]):
        history.change("7", gpu=ONE + extra)
    for _ in range(3):
        history.commit(gpu=(), npu=())
    (finding,) = history.findings("change_failing")
    assert finding.closed is None
