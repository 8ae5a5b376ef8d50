"""Legs, attempts, expected jobs, new tests and builds, as CI systems report them."""

import pytest

from tests.support.ci import CI, HOSTS, TESTS
from whyred.events.errors import NotFoundError
from whyred.settings import Settings
from whyred.settings.advice import Advice

BUG = {TESTS[0]: "TypeError: bad operand"}
FULL_DISK = dict.fromkeys(TESTS[:2], "OSError: No space left on device")


def gate(ci, change="7", **parameters):
    return ci.ask("change", change=change, **parameters)["gate"]["decision"]


def attempt(number, build="50", change="7", **fields):
    return {"change": change, "build": build, "job_attempt": str(number)} | fields


@pytest.mark.parametrize(
    "legs",
    [
        [attempt(1, job="test (3.11)"), attempt(1, job="test (3.12)")],
        [attempt(1), attempt(1)],
        [attempt(""), attempt("")],
        [attempt(1, job="test (3.11)"), attempt(2, job="test (3.12)")],
        [attempt(1, commit="merge-a"), attempt(1, commit="merge-b")],
    ],
    ids=["named", "unnamed", "no attempts", "another leg again", "a merge on each agent"],
)
def test_a_green_leg_hides_no_red_one_and_makes_nothing_flaky(legs):
    ci = CI()
    for change in "1237":
        red, green = (leg | {"change": change, "build": f"5{change}"} for leg in legs)
        ci.run(BUG, **red | {"commit": change + red.get("commit", "")})
        ci.run(**green | {"commit": change + green.get("commit", "")})
        assert gate(ci, change) == "fail"
    assert "test_flaky" not in ci.kinds("all")


def test_a_later_attempt_of_a_named_leg_replaces_it():
    ci = CI()
    ci.run(FULL_DISK, **attempt(1, job="test (a)"))
    ci.run(**attempt(1, job="test (b)"))
    assert gate(ci) == "rerun"
    ci.run(**attempt(2, job="test (a)"))
    assert gate(ci) == "pass"


def test_unnamed_legs_must_all_run_again():
    ci = CI()
    ci.run(FULL_DISK, **attempt(1))
    ci.run(**attempt(1))
    ci.run(**attempt(2))
    assert "all of them must run again" in ci.ask("change", change="7")["gate"]["reason"]
    ci.run(**attempt(2))
    assert gate(ci) == "pass"


@pytest.mark.parametrize(
    "url", ["https://git.example/o/r/actions/runs/50/attempts/{}", "https://lab.example/-/jobs/{}"]
)
def test_an_older_runners_attempt_is_read_from_its_link(url):
    ci = CI()
    for number, fails in ((1, FULL_DISK), (2, {})):
        ci.run(fails, **attempt("", run=f"50/{number}/unit/0a", url=url.format(number)))
    assert gate(ci) == "pass"


def test_a_retry_replaces_only_the_tests_that_it_ran():
    ci = CI()
    ci.run(FULL_DISK, **attempt(1))
    ci.run(tests=TESTS[:1], **attempt(2))
    assert gate(ci) == "rerun"
    ci.run(tests=TESTS[1:2], **attempt(3))
    assert gate(ci) == "pass"


@pytest.mark.parametrize("ran", [1, 2])
def test_running_the_failed_tests_again_does_not_finish_a_run_that_was_cut_short(ran):
    ci = CI()
    ci.run(FULL_DISK, tests=TESTS[:ran], status="cancelled", **attempt(1))
    ci.run(tests=TESTS[:ran], **attempt(2))
    assert gate(ci) == "rerun"
    ci.run(**attempt(3))
    assert gate(ci) == "pass"


def test_a_leg_has_a_history_of_its_own():
    ci = CI(0)
    for commit in range(16):
        ci.merge(1, job="test (new)")
        ci.run(BUG if commit > 9 else {}, job="test (old)")
    assert ci.kinds("all") == ["test_broken"]
    assert ci.gate(ci.run(BUG, change="1", job="test (old)")) == "pass"
    assert ci.gate(ci.run(BUG, change="2", job="test (new)")) == "fail"


def test_a_sick_host_is_named_among_unnamed_legs():
    ci = CI()
    for build in range(6):
        ci.head += 1
        for host in HOSTS[:4]:
            ci.run(BUG if host == HOSTS[0] else {}, host=host, **attempt(1, str(build), ""))
        ci.deliver()
    assert ci.kinds("all") == ["host_failing"]


def with_changes(settings=None):
    """Each ran `unit` and `gpu`, except that one lost `gpu`. Every third ran `docs`."""
    ci = CI(settings=settings)
    for change in range(10, 22):
        for job in ("unit", *(["gpu"] * (change != 15)), *(["docs"] * (change % 3 == 0))):
            ci.run(change=str(change), job=job)
    ci.run(change="7")
    return ci


def test_a_job_that_recent_changes_ran_is_missed_by_name():
    ci = with_changes()
    change = ci.ask("change", change="7")
    assert (change["state"], change["missing"], change["settled"]) == ("incomplete", ["gpu"], False)
    assert change["gate"]["reason"] == "The job gpu has not reported."
    assert gate(ci, optional="g*") == "pass"
    ci.run(change="7", job="gpu")
    assert (gate(ci), gate(ci, expect="unit\ndocs")) == ("pass", "rerun")
    ci.run(change="7", job="docs (html)")
    assert gate(ci, expect="unit\ndocs") == "pass"


def test_a_retry_of_one_test_does_not_stand_for_a_run_that_has_yet_to_arrive():
    ci = with_changes()
    ci.run(**attempt(1, change="8", job="unit"))
    ci.run(tests=TESTS[:1], **attempt(2, change="8", job="gpu"))
    answer = ci.ask("change", change="8")
    assert (answer["state"], answer["gate"]["decision"]) == ("incomplete", "rerun")
    assert "The job gpu has reported under half" in answer["gate"]["reason"]
    assert gate(ci, "8", optional="gpu") == "pass"
    ci.run(**attempt(1, change="8", job="gpu"))
    assert gate(ci, "8") == "pass"


def test_the_settings_name_jobs_outright():
    advice = Advice(expected_jobs={"p": ("npu",)}, optional_jobs={"p": ("gpu",)})
    assert with_changes(Settings(advice=advice)).ask("change", change="7")["missing"] == ["npu"]


def test_a_push_is_found_by_its_head_or_by_any_merge_of_it():
    ci = CI()
    ci.run(BUG, change="7", head="4ead0001", commit="aaaaaaa1", platform="gpu")
    ci.run(change="7", head="4ead0001", commit="bbbbbbb2", platform="npu")
    assert {gate(ci, commit=name) for name in ("", "4ead000", "aaaaaaa1", "bbbbbbb2")} == {"fail"}


NEW = {"tests": [*TESTS, "test_new"], "change": "7"}
RACE = {"test_new": "TimeoutError"}


def test_a_new_test_that_fails_before_it_passes_blocks():
    ci = CI()
    assert ci.gate(ci.run(RACE, retried=True, **NEW)) == "fail"
    assert "adds test_new" in ci.ask("change", change="7")["gate"]["reason"]
    ci.run(RACE, **NEW, commit="7-2")
    ci.run(**NEW, commit="7-2")
    assert gate(ci) == "fail"
    ci.run(**NEW, commit="7-3")
    assert gate(ci) == "pass"


def test_on_the_first_day_no_test_counts_as_new():
    ci = CI(0)
    assert ci.gate(ci.run(RACE, retried=True, **NEW)) == "pass"


@pytest.mark.parametrize("commits", [0, 20])
@pytest.mark.parametrize("code", [{}, {"commit": "", "branch": ""}], ids=["commits", "no commits"])
def test_a_breakage_excuses_only_later_commits(commits, code):
    ci = CI(0)
    ci.merge(commits, **code)
    assert ci.gate(ci.merge(1, BUG, **code)) == "fail"
    assert ci.gate(ci.merge(3, BUG, **code)) == "pass"
    assert ci.gate(ci.merge(1, {TESTS[0]: "KeyError: 'rank'"}, **code)) == "fail"


def test_the_commit_that_broke_a_test_never_passes():
    ci = CI()
    ci.run(BUG, change="7")
    runs = [ci.merge(1, BUG), *(ci.run(BUG) for _ in range(3))]
    assert [ci.gate(run) for run in runs] == ["fail"] * 4
    ci.merge(5, BUG)
    assert [ci.gate(run) for run in runs] == ["fail"] * 4
    assert f"mainline to fail {TESTS[0]}" in ci.ask("run", run=runs[0])["gate"]["reason"]


def test_a_breakage_as_old_as_the_history_is_not_held_against_its_first_commit():
    ci = CI(0)
    first = ci.merge(1, BUG)
    ci.merge(5, BUG)
    assert ci.gate(first) == "pass"


def test_a_run_is_running_until_it_has_long_been_silent():
    ci = CI()
    ci.run(change="7", status=None)
    change = ci.ask("change", change="7")
    assert (change["state"], change["gate"]["waiting"], gate(ci)) == ("running", True, "rerun")
    ci.merge(20)
    change = ci.ask("change", change="7")
    assert (change["state"], change["gate"]["waiting"]) == ("incomplete", False)


def test_the_tests_worth_a_retry_come_with_the_host_to_avoid():
    ci = CI()
    run = ci.run(FULL_DISK | {TESTS[5]: "TypeError: no"}, change="7", host="full", suite="")
    assert ci.ask("run", run=run)["retry"] == [
        {"selector": test, "cause": "host", "avoid": ["full"]} for test in TESTS[:2]
    ]


@pytest.mark.parametrize(
    ("build", "url", "asked"),
    [
        ("9001", "https://a.example/o/r/actions/runs/9001/attempts/1", "9001"),
        (
            "9001",
            "https://a.example/o/r/actions/runs/9001/attempts/1",
            "https://a.example/o/r/actions/runs/9001/job/77001?pr=7",
        ),
        ("9001", "https://a.example/o/r/-/jobs/5", "https://a.example/o/r/-/pipelines/9001"),
        ("r/PR-7/3", "https://a.example/job/r/3/", "https://a.example/job/r/3/console"),
        ("r/3", "https://a.example/o/r/builds/3#e44f", "https://a.example/o/r/builds/3"),
        (
            "9001",
            "https://a.example/o/_build/results?buildId=9001&j=e4",
            "https://a.example/o/_build/results?buildId=9001",
        ),
    ],
)
def test_a_build_is_found_by_its_id_or_its_address(build, url, asked):
    ci = CI()
    runs = {ci.run(fails, change="7", build=build, url=url) for fails in (BUG, {})}
    ci.run(change="8", build=build + "0", url=url.replace("9001", "90010").replace("/3", "/30"))
    answer = ci.ask("build", build=asked)
    assert ({run["run"] for run in answer["runs"]}, answer["gate"]["decision"]) == (runs, "fail")
    with pytest.raises(NotFoundError):
        ci.ask("build", build=asked.replace("a.example", "b.example") + "7")


def test_lost_legs_of_recent_changes_do_not_excuse_the_next():
    ci = CI()
    for change in range(10, 22):
        for _ in range(2 if change % 3 else 1):
            ci.run(**attempt(1, build=str(change), change=str(change)))
    ci.run(**attempt(1))
    assert ci.ask("change", change="7")["missing"] == ["unit (1 of its 2 legs)"]


@pytest.mark.parametrize(
    ("error", "decision"),
    [("The runner has received a shutdown signal.", "rerun"), ("SyntaxError: bad token", "fail")],
)
def test_a_job_that_most_likely_lost_its_machine_is_run_again(error, decision):
    ci = CI()
    ci.run({"(job)": error}, tests=["(job)"], **attempt(1))
    assert gate(ci) == decision
