"""The CI system's account of its jobs: matching them with runs, the gate, and what is stored."""

from itertools import count, permutations

import msgspec
import pytest

from tests.stages.test_purge import purge, restarted
from tests.support.ci import CI, TESTS
from tests.support.events import START, Stages
from tests.support.shared import ROOT
from whyred.checkpoint.batches import decode_batch
from whyred.checkpoint.envelope import version_of
from whyred.control.fingerprint import Fingerprint
from whyred.events.errors import NotFoundError
from whyred.events.times import DAY
from whyred.github.records import records_of
from whyred.queries.builds.job_records import JobDetail
from whyred.runner.context.fields import Variables
from whyred.runner.context.github import read_github

BUG = {TESTS[0]: "TypeError: bad operand"}


class Actions(CI):
    """Change 7 is at build 50. Each job ends half a minute after the newest run."""

    def __init__(self):
        super().__init__(5)
        self._ids = count(1)

    def job(self, name, status, host="elsewhere", build=50, attempt=1, run=None, **fields):
        now = START + 600 * self.runs
        run = run or f"{build}/{attempt}/job-{next(self._ids)}"
        job = {"type": "job", "project": "p", "run": run, "build": build, "job_attempt": attempt}
        job |= {"name": name, "status": status, "head": "7-1", "time": now + 30}
        job |= {} if status == "queued" else {"host": host, "started": now - 30}
        self._waiting.append(job | fields)
        return run

    def leg(self, job, host, fails=None, attempt=1, build=50, **fields):
        fields = {"change": "7", "head": "7-1"} | fields
        return self.run(fails, job=job, host=host, build=build, job_attempt=attempt, **fields)

    def change(self, **parameters):
        return self.ask("change", change="7", **parameters)

    def decision(self, **parameters):
        gate = self.change(**parameters)["gate"]
        return "wait" if gate["waiting"] else gate["decision"]

    def matches(self):
        jobs = self.ask("jobs", build=50)["jobs"]
        return {job["status"]["name"]: [run["run"] for run in job["runs"]] for job in jobs}

    def needs(self):
        return {job["status"]["name"]: job["needs"] for job in self.ask("jobs")["jobs"]}


def run_name(job, runner):
    variables = {"GITHUB_RUN_ID": "50", "GITHUB_JOB": job, "RUNNER_NAME": runner}
    return read_github(Variables(str, variables))["run"]


@pytest.fixture
def ci():
    ci = Actions()
    ci.leg("unit (a)", "gpu-1")
    ci.job("Tests (a)", "passed", "gpu-1-2")
    return ci


@pytest.mark.parametrize(
    ("status", "more", "decision"),
    [
        ("queued", {}, "wait"),
        ("running", {}, "wait"),
        ("failed", {}, "wait"),
        ("failed", {"recorded": True}, "rerun"),
        ("cancelled", {}, "rerun"),
        ("skipped", {}, "pass"),
        ("passed", {}, "pass"),
    ],
)
def test_a_leg_with_no_results_holds_the_change_and_other_jobs_do_not(ci, status, more, decision):
    ci.job("lint", status, **more)
    ci.job("gate", "running")
    assert ci.decision() == "pass"
    ci.job("Tests (b)", status, **more)
    assert (ci.decision(), ci.change()["settled"]) == (decision, decision != "wait")
    assert ci.ask("build", build=50)["gate"] == ci.change()["gate"]
    assert ci.decision(optional="Tests (b)") == "pass"


def test_a_job_of_another_workflow_is_taken_to_report_until_it_passes_without(ci):
    ci.job("Tests", "queued", workflow="Other")
    assert ci.decision() == "wait"
    ci.job("Tests", "passed", workflow="Other", build=40, head="other")
    assert ci.decision() == "pass"


def test_a_job_that_has_never_reported_is_awaited_once_it_is_named(ci):
    ci.job("unit", "queued", workflow="Nightly")
    ci.job("new", "queued")
    assert ci.change()["missing"] == ["unit"]
    assert ci.change(expect="new")["gate"]["waiting"]


@pytest.mark.parametrize("order", list(permutations(["queued", "running", "cancelled"])))
def test_the_order_of_deliveries_does_not_matter(ci, order):
    for status in order * 2:
        ci.job("Tests (b)", status, run="50/1/job-9")
    assert ci.change()["gate"]["reason"] == "The job Tests (b) was cancelled."


@pytest.mark.parametrize("recorded_as", ["unit (b)", "Tests (b)"])
@pytest.mark.parametrize("prefix", ["", "untrusted:"])
def test_a_later_attempt_replaces_a_job_that_died(recorded_as, prefix):
    ci = Actions()
    ci.leg("unit (a)", "gpu-1", run="earlier", build=40, change="6")
    ci.job("Tests (a)", "passed", "gpu-1", build=40, head="6-1")
    run = ci.job("Tests (b)", "failed", recorded=True)
    ci.die("No space left on device", run=run, job=recorded_as, change="7", build=50, job_attempt=1)
    assert ci.decision() == "rerun"
    again = ci.job("Tests (b)", "queued", attempt=2)
    assert ci.decision() == "wait"
    ci.leg("unit (b)", "gpu-2", attempt=2, run=prefix + "again")
    ci.job("Tests (b)", "passed", "gpu-2", attempt=2, run=again)
    assert ci.decision() == "pass"


def test_the_record_of_a_job_with_no_tests_decides_nothing(ci):
    run = ci.job("lint", "failed", runner_failed=True, recorded=True)
    ci.die("lost communication with the server", run=run, job="lint", change="7", build=50)
    assert ci.decision() == "pass"
    ci.run(
        tests=["(job)"], run=ci.job("docs", "passed", build=51), job="docs", change="8", build=51
    )
    with pytest.raises(NotFoundError, match="no results of tests"):
        ci.ask("change", change="8")


def test_other_builds_count_until_they_are_known_to_be_anothers(ci):
    run = ci.job("Tests (a)", "queued", build=49)
    assert ci.decision() == "wait"
    ci.job("Tests (a)", "queued", build=49, run=run, branch="topic-7")
    assert ci.decision() == "pass"
    ci.job("Tests (a)", "queued", build=51, head="7-2", branch="topic-7", change="7")
    assert (ci.decision(), ci.decision(commit="7-1")) == ("wait", "pass")


def test_a_job_whose_end_is_never_heard_of_says_so(ci):
    ci.job("Tests (b)", "running")
    ci.runs += DAY // 600
    ci.merge()
    gate = ci.change()["gate"]
    assert (gate["decision"], gate["waiting"]) == ("rerun", False)
    assert gate["reason"].endswith("its end was never heard of.")


def test_a_running_job_may_have_more_tests_unless_a_leg_asks(ci):
    own = ci.leg("unit (b)", "gpu-2")
    ci.job("Tests (b)", "running", "gpu-2")
    assert (ci.decision(), ci.decision(asker=own)) == ("wait", "pass")
    assert ci.decision(asker=run_name("gate", "gpu-2")) == "wait"


def test_runs_are_matched_by_what_both_sides_know():
    ci = Actions()
    pod = ci.leg("slow", "node-1", run=run_name("slow", "pod-x"))
    ci.runs -= 1
    leg = ci.leg("gpu (3.1, h100)", "node-1", run="leg")
    for name, runner in [("Slow", "pod-x"), ("h100 on 3.1", "pod-y"), ("h100 on 3.12", "pod-z")]:
        ci.job(name, "passed", runner)
    ci.job("earlier", "passed", "pod-x", started=START, time=START + 1)
    assert ci.matches() == {"Slow": [pod], "h100 on 3.1": [leg], "h100 on 3.12": [], "earlier": []}


def test_a_run_that_fits_two_legs_excuses_no_failed_one():
    ci = Actions()
    run = ci.leg("unit", "gpu-1", BUG, retried=True)
    ci.job("unit (a)", "failed", "gpu-1-1")
    ci.job("unit (b)", "passed", "gpu-1-2")
    assert ci.matches() == {"unit (a)": [], "unit (b)": [run]}
    assert (ci.decision(), ci.needs()) == ("wait", {"unit (a)": "failure"})


def test_a_job_that_is_recorded_again_counts_once(ci):
    run = ci.job("Tests (b)", "failed", "gpu-9-1")
    for _ in range(2):
        [job] = msgspec.convert(ci.ask("jobs")["jobs"], list[JobDetail])
        ci.stages.send(msgspec.to_builtins(records_of(job, "OSError: full") * 2))
        # The machine's name is learned in between.
        ci.run(host="gpu-9")
    recorded = ci.ask("run", run=run)
    assert (recorded["results"], recorded["expected"], recorded["settled"]) == (1, 1, True)


def test_a_purged_run_does_not_come_back_as_its_jobs_failure(ci):
    red = ci.leg("unit (b)", "gpu-2", BUG, run="red")
    job = ci.job("Tests (b)", "failed", "gpu-2")
    assert ci.needs() == {"Tests (b)": "end"}
    ci.job("Tests (b)", "failed", "gpu-2", run=job, recorded=True)
    ci.deliver()
    purge(ci.stages, run=Fingerprint.of(red))
    restarted(ci.stages)
    assert (ci.needs(), ci.decision()) == ({}, "rerun")


def test_an_untrusted_run_does_not_speak_for_a_trusted_build(ci):
    ci.leg("Tests (b)", "gpu-2", BUG, run="untrusted:guess")
    ci.job("Tests (b)", "failed", "gpu-2")
    assert ci.needs() == {"Tests (b)": "failure"}


def test_jobs_outlive_a_restart_and_leave_with_a_purge_or_the_windows(ci):
    ci.job("Tests (leaked-text)", "cancelled")
    gone = ci.job("Tests (c)", "queued")
    ci.deliver()
    ci.stages.save()
    purge(ci.stages, run=Fingerprint.of(gone))
    purge(ci.stages, text=Fingerprint.of("leaked-text", is_sought=True))
    restarted(ci.stages)
    assert ci.change()["gate"]["reason"] == "The job Tests (***) was cancelled."
    ci.runs += 32 * DAY // 600
    ci.merge()
    assert ci.matches() == {}


def test_only_what_holds_a_job_has_version_3(ci):
    ci.deliver()
    ci.merge()
    ci.deliver()
    assert [version_of(record.value) for record in ci.stages.evidence] == [3, 1]
    stored = decode_batch((ROOT / "tests/stored/fixtures/evidence-v3.bin").read_bytes())
    assert [(job.name, job.status) for _, job in stored.notices] == [("unit", "failed")]


def test_a_project_with_only_jobs_has_a_clock():
    job = {"type": "job", "project": "p", "run": "1", "build": "1", "name": "a", "status": "queued"}
    assert Stages().send([job | {"time": START}]).clock == START
