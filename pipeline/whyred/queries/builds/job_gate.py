"""What the CI system's own account of its jobs adds to the gate on a push or a build."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from whyred.events.job_runs import is_job_only, is_streamed
from whyred.events.model import UNTRUSTED, JobStatus
from whyred.events.times import DAY, format_time, span_seconds
from whyred.queries.builds.expected import job_of, matches
from whyred.queries.builds.job_matching import has_failures, ran_on, short_name
from whyred.queries.builds.known_jobs import KnownJobs
from whyred.queries.builds.pushes import PartGroup
from whyred.stages.project import Project
from whyred.store.entities import Run, RunPart
from whyred.store.jobs import has_ended

# GitHub fails a job that has been queued for this long.
_LONGEST_WAIT = DAY


class Hold(NamedTuple):
    """A job that keeps the code from passing. `waiting` says that it may yet report."""

    job: str
    reason: str
    waiting: bool


class JobGate:
    """`expected` and `optional` are patterns of jobs. `asker` is the run of the job that asks."""

    def __init__(
        self, project: Project, expected: list[str], optional: list[str], asker: str = ""
    ) -> None:
        self._project, self._known = project, KnownJobs(project)
        self._statuses = project.store.jobs
        self._expected, self._optional, self._asker = expected, optional, asker

    def deciding_parts(self, parts: Iterable[RunPart]) -> list[RunPart]:
        """Leave out the records of jobs that say nothing of the code's tests."""
        return [part for part in parts if is_streamed(part.run.name) or self._decides(part)]

    def holds_on_build(self, build: str) -> list[Hold]:
        return list(self._holds({build}))

    def holds_on_push(self, change: str, push: PartGroup, *, or_later: bool) -> list[Hold]:
        """With `or_later`, the jobs of a newer push that has no results yet count too."""
        statuses = self._statuses
        own, of_change = {part.build for part in push.parts}, statuses.builds_of_change(change)
        at_head = statuses.builds_at(push.head)
        holds = list(self._holds(own | (at_head & of_change)))
        # Until a build has been looked up, it may be this change's. It replaces none of its jobs.
        holds += self._holds({b for b in at_head - own if b not in statuses.code})
        if or_later and (last := max(map(_number, own), default=0)):
            holds += self._holds({b for b in of_change - at_head if _number(b) > last})
        return holds

    def _holds(self, builds: set[str]) -> Iterator[Hold]:
        attempts: dict[tuple[str, str], list[JobStatus]] = defaultdict(list)
        for build in sorted(builds):
            for job in self._statuses.of_build(build):
                if job.status != "skipped":
                    attempts[job.workflow, job.name].append(job)
        for jobs in attempts.values():
            last = max(map(_order, jobs))
            for job in jobs:
                if _order(job) == last and job.status != "passed" and self._is_awaited(job):
                    yield from filter(None, [self._hold(job)])

    def _hold(self, job: JobStatus) -> Hold | None:
        name = f"The job {job.name}"
        if job.status == "cancelled":
            return Hold(job.name, f"{name} was cancelled.", False)
        if has_ended(job):
            if self._known.is_explained(job):
                return None
            reason = f"{name} failed, and no test that it reported says why."
            is_due = bool(job.host) and not job.recorded and self._known.has_tests(job)
            return Hold(job.name, reason, is_due)
        runs, clock = self._known.runs_of(job).sure, self._project.clock
        if self._is_asking(job) or (runs and all(map(self._is_over, runs))):
            return None
        since = f"{job.status} since {format_time(job.time)}"
        if clock - job.time > _LONGEST_WAIT:
            return Hold(
                job.name, f"{name} has been {since}, and its end was never heard of.", False
            )
        return Hold(job.name, f"{name} has been {since}.", True)

    def _is_asking(self, job: JobStatus) -> bool:
        """The job before it on its runner has the same hash, and its end may be on its way."""
        is_named = self._asker.startswith(f"{job.build}/{job.job_attempt}/{short_name(job)}/")
        return is_named and ran_on(job, self._asker)

    def _is_over(self, run: Run) -> bool:
        """Return whether to stop waiting for more tests from a job whose run has ended.

        Legs that each ask the gate after their tests would wait for each other.
        """
        project = self._project
        silence = span_seconds(project.settings.judge.silence)
        is_silent = all(part.last_time < project.clock - silence for part in run.parts)
        asker_has_tests = self._asker in project.store.runs
        asker_has_tests |= UNTRUSTED + self._asker in project.untrusted.runs
        return run.settled and (is_silent or asker_has_tests)

    def _is_awaited(self, job: JobStatus) -> bool:
        if any(matches(job.name, each) for each in self._expected):
            return True
        if not self._known.has_tests(job):
            return False
        like = self._known.like(job) if self._optional else None
        names = [job.name, like.job] if like else [job.name]
        return not any(matches(name, each) for name in names for each in self._optional)

    def _decides(self, part: RunPart) -> bool:
        name = part.run.name.removeprefix(UNTRUSTED)
        job = self._statuses.by_run.get(name.removesuffix("/reports"))
        if is_job_only(name):
            if not has_failures(part.run):
                return False
            # Its tests' own results may have come after the job was recorded.
            if job and (not self._is_awaited(job) or self._known.is_explained(job)):
                return False
        return not (job and self._is_replaced(job, part))

    def _is_replaced(self, job: JobStatus, part: RunPart) -> bool:
        """Return whether the job ran again, and its runner gave it another name than this part's.

        Under the same name, the rules for attempts decide.
        """
        builds = {job.build}
        if part.change_name:
            builds |= self._statuses.builds_at(job.head) & self._statuses.builds_of_change(
                part.change_name
            )
        jobs = [each for build in builds for each in self._statuses.of_build(build)]
        same = [each for each in jobs if (each.workflow, each.name) == (job.workflow, job.name)]
        if sum(_order(each) == _order(job) for each in same) > 1:
            return False
        later = (each for each in same if _order(each) > _order(job))
        runs = [
            run
            for each in later
            for run in self._known.runs_of(each).sure
            # An untrusted run mends a trusted one only with the CI system's word for it.
            if run.complete and (run.is_trusted >= part.run.is_trusted or each.status == "passed")
        ]
        beside = (p for run in runs if run.is_trusted == part.run.is_trusted for p in run.parts)
        return bool(runs) and job_of(part) not in map(job_of, beside)


def _number(build: str) -> int:
    return int(build) if build.isascii() and build.isdecimal() else 0


def _order(job: JobStatus) -> tuple[int, int]:
    return _number(job.build), job.job_attempt
