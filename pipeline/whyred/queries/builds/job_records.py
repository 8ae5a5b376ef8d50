"""The CI system's jobs, and what has yet to be looked up or recorded about each."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import Meta, Struct

from whyred.events.job_runs import is_streamed
from whyred.events.model import UNTRUSTED, JobStatus
from whyred.events.times import DAY
from whyred.queries.builds.expected import matches
from whyred.queries.builds.known_jobs import KnownJobs, part_on_runner
from whyred.slices import paced
from whyred.stages.project import Project
from whyred.store.entities import Run, RunPart
from whyred.store.jobs import has_ended

JobNeed = Literal["nothing", "failure", "pass", "end", "code", "news"]
_MOST_LISTED = 200
_EARLIER_PASSES = 20
_ASKED_ABOUT = 5 * DAY  # the longest that a job may run on GitHub
_CODE = ("branch", "commit", "head", "change", "target", "base")


class JobRun(Struct):
    run: str
    streamed: Annotated[bool, Meta(description="The job sent it itself.")]
    complete: bool
    unended: Annotated[list[str], Meta(description="Its hosts that sent no `run_end`, if sure.")]


class JobDetail(Struct):
    status: JobStatus
    needs: Annotated[
        JobNeed,
        Meta(
            description="A `(job)` failure or pass, the end of its runs, the code that its build "
            "tested, or news of its end."
        ),
    ]
    runs: Annotated[list[JobRun], Meta(description="Those that hold its tests.")]
    fields: Annotated[
        dict[str, str],
        Meta(description="What a result of it has, as its runner would name it, where known."),
    ]


class JobList(Struct):
    jobs: list[JobDetail]
    unmatched: Annotated[bool, Meta(description="A run of this `build` fits no single job.")]
    horizon: Annotated[float, Meta(description="Nothing older is kept, in seconds since 1970.")]


def list_jobs(
    project: Project,
    *,
    build: Annotated[str, Meta(description="List all jobs of this build instead.")] = "",
    imported: Annotated[
        Literal["false", "true"], Meta(description="List those of an import instead.")
    ] = "false",
) -> JobList:
    """Up to 200 jobs that the CI system has told of, and that need something, oldest first."""
    known = KnownJobs(project)
    if build:
        statuses = known.statuses.of_build(build)
        matched = {run for job in statuses for run in known.runs_of(job).sure}
        others = {part.run for part in known.parts_of(build)} - matched
        jobs = [_describe(known, job, "nothing") for job in statuses]
        return JobList(jobs, any(is_streamed(run.name) for run in others), project.horizon)
    due = [each for each in _needs(known) if each[0].imported == (imported == "true")]
    due.sort(key=lambda each: (each[1] == "news", each[0].time, each[0].run))
    return JobList([_describe(known, *each) for each in due[:_MOST_LISTED]], False, project.horizon)


def _needs(known: KnownJobs) -> Iterator[tuple[JobStatus, JobNeed]]:
    expected = known.project.settings.advice.expected_jobs.get(known.project.name, ())
    passed: dict[tuple[str, str], list[JobStatus]] = defaultdict(list)
    first_failures: dict[tuple[str, str], float] = {}
    for job in paced(known.statuses.by_run.values()):
        key, need = (job.workflow, job.name), None
        if job.status == "passed":
            passed[key].append(job)
        elif job.recorded:
            if known.own_run(job):
                first_failures[key] = min(job.time, first_failures.get(key, job.time))
        elif job.status != "skipped":
            # Matching every old build at every question would be slow.
            is_recent = job.time > known.project.clock - DAY
            has_tests = known.has_tests(job) if is_recent else known.reports_tests(job)
            has_tests |= any(matches(job.name, each) for each in expected)
            need = _need_of(known, job, has_tests=has_tests)
        if need:
            yield job, _or_code(known, job, need)
    # The judge compares a job's failures with its other runs, which a job with no tests lacks.
    for key, since in first_failures.items():
        jobs = sorted(passed[key], key=lambda job: job.time)
        first = max(0, sum(job.time < since for job in jobs) - _EARLIER_PASSES)
        for job in jobs[first:]:
            if job.host and not job.recorded:
                has_runs = known.runs_of(job).all
                yield job, "end" if has_runs else _or_code(known, job, "pass")


def _need_of(known: KnownJobs, job: JobStatus, *, has_tests: bool) -> JobNeed | None:
    """A job with no tests, such as a linter or the gate, counts only when its runner fails it."""
    if not has_ended(job):
        is_recent = job.time > known.project.clock - _ASKED_ABOUT
        return "news" if has_tests and is_recent else None
    if not job.host or not (has_tests or job.runner_failed):
        return None
    if job.status == "cancelled" or known.is_explained(job):
        return "end"
    # Its failed tests may be in a report that could not be had.
    return "end" if job.unread_reports and not job.runner_failed else "failure"


def _or_code(known: KnownJobs, job: JobStatus, need: JobNeed) -> JobNeed:
    is_known = need == "end" or job.build in known.statuses.code or _streamed_part(known, job)
    return need if is_known else "code"


def _streamed_part(known: KnownJobs, job: JobStatus) -> RunPart | None:
    """Return a part of its build. A runner knows the merge commit, which GitHub's API does not."""
    parts = known.parts_of(job.build)
    return next((p for p in parts if is_streamed(p.run.name) and p.run.is_trusted), None)


def _describe(known: KnownJobs, job: JobStatus, need: JobNeed) -> JobDetail:
    matched = known.runs_of(job)
    runs = [
        JobRun(run.name, is_streamed(run.name), run.complete, _unended(run) * (run in matched.sure))
        for run in matched.all
    ]
    return JobDetail(job, need, runs, _fields(known, job))


def _unended(run: Run) -> list[str]:
    ended = {end.host for end in run.ends.values()}
    return sorted({part.reported_host for part in run.parts} - ended)


def _fields(known: KnownJobs, job: JobStatus) -> dict[str, str]:
    """A run that the job has gives all of them, so that a second record equals the first."""
    runs = sorted(known.runs_of(job).sure, key=lambda run: (run.settled, run.name))
    if run := next((each for each in (known.own_run(job), *runs) if each and each.parts), None):
        part = part_on_runner(run, job)
        names = {"host": part.reported_host, "job": part.job, "platform": part.platform}
        return {"run": run.name} | names | _code_of(part)
    like, code = known.like(job), known.statuses.code.get(job.build)
    fields = {
        "run": job.run,
        "host": known.host_of(job),
        "job": like.job if like else job.name,
        "platform": like.platform if like else job.platform,
    }
    if code and code.fork:
        fields["run"] = UNTRUSTED + job.run
    if sibling := _streamed_part(known, job):
        return fields | _code_of(sibling)
    if code:
        own = {"commit": job.head, "head": job.head if code.change else "", "base": ""}
        return fields | own | {"branch": code.branch, "change": code.change, "target": code.target}
    return fields


def _code_of(part: RunPart) -> dict[str, str]:
    return {name: getattr(part, name) for name in _CODE}
