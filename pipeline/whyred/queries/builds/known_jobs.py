"""The CI system's jobs beside the runs: which of them report tests, and under what names."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from heapq import nlargest
from itertools import chain

from whyred.events.job_runs import is_streamed
from whyred.events.model import UNTRUSTED, JobStatus
from whyred.queries.builds.job_matching import (
    JobRuns,
    has_failures,
    is_runner_of,
    match_runs,
    short_name,
)
from whyred.slices import pause
from whyred.stages.project import Project
from whyred.store.entities import Run, RunPart
from whyred.store.jobs import family_of

_JOBS_SEARCHED, _NAMES_SEARCHED = 200, 20
# A job that has passed this often with no results no longer reports tests.
_SILENT_PASSES = 10


class KnownJobs:
    """It caches, so it serves one question."""

    def __init__(self, project: Project) -> None:
        self.project, self.statuses = project, project.store.jobs
        self._matches: dict[str, dict[str, JobRuns]] = {}
        self._legs: dict[str, dict[str, list[JobStatus]]] = {}
        self._families: dict[tuple[str, str], bool] = {}

    def parts_of(self, build: str) -> list[RunPart]:
        """Untrusted runs speak only for a build of a change that has no trusted tests."""
        project, code = self.project, self.statuses.code.get(build)
        trusted = project.store.builds.get(build, [])
        if any(is_streamed(part.run.name) for part in trusted) or (code and self.is_mainline(code)):
            return trusted
        return trusted + project.untrusted.builds.get(build, [])

    def is_mainline(self, code: JobStatus) -> bool:
        history = self.project.settings.history
        return not (code.change or code.fork) and history.is_mainline(code.project, code.branch)

    def runs_of(self, job: JobStatus) -> JobRuns:
        if job.build not in self._matches:
            pause()
            jobs = self.statuses.of_build(job.build)
            self._matches[job.build] = match_runs(jobs, self.parts_of(job.build))
        return self._matches[job.build][job.run]

    def own_run(self, job: JobStatus) -> Run | None:
        """Return the run that holds only how the job ended, if that was recorded."""
        project = self.project
        return project.store.runs.get(job.run) or project.untrusted.runs.get(UNTRUSTED + job.run)

    def is_explained(self, job: JobStatus) -> bool:
        """Return whether the failures that it reported can be why the job failed."""
        return not job.runner_failed and any(map(has_failures, self.runs_of(job).all))

    def reports_tests(self, job: JobStatus) -> bool:
        """Return whether a leg of it has lately, or a runner has reported under its name."""
        family = family_of(job)
        if family not in self._families:
            self._families[family] = self._has_reported(job)
        return self._families[family]

    def has_tests(self, job: JobStatus) -> bool:
        """Like `reports_tests`, but its own build may show it too, even a fork's."""
        if self.reports_tests(job):
            return True
        legs = (e for e in self.statuses.of_build(job.build) if family_of(e) == family_of(job))
        return any(self.runs_of(each).of_matrix for each in legs)

    def host_of(self, job: JobStatus) -> str:
        """Return the name under which its runner has reported, or most likely would."""
        for part in self._streamed_parts(self.statuses.on_runner(job.host)):
            return part.reported_host
        hosts = self.project.store.hosts
        starts = (job.host[:end] for end in range(len(job.host), 0, -1))
        return next((h for h in starts if hosts.get(h) and is_runner_of(job.host, h)), job.host)

    def like(self, job: JobStatus) -> RunPart | None:
        """Return a part that this leg streamed in another build or attempt."""
        family = family_of(job)[1]
        if family not in self._legs:
            self._legs[family] = defaultdict(list)
            for each in self.statuses.named_like(job):
                self._legs[family][each.name].append(each)
        same = self._legs[family][job.name]
        own = (each for each in same if each.workflow == job.workflow)
        parts = chain(self._streamed_parts(own), self._streamed_parts(same))
        named = (self._by_job_name.get(name) for name in (job.name, short_name(job)))
        return next(parts, None) or next(filter(None, named), None)

    def _has_reported(self, job: JobStatus) -> bool:
        """The nearest evidence decides, since a job of another workflow may have its name."""
        for jobs in (self.statuses.of_family(job), self.statuses.named_like(job)):
            passes = 0
            for each in _newest(jobs):
                if any(run.is_trusted for run in self.runs_of(each).of_matrix):
                    return True
                passes += each.status == "passed" and not self.runs_of(each).likely
                if passes == _SILENT_PASSES:
                    break
            if passes:
                return False
        return family_of(job)[1].rpartition(" / ")[2] in self._job_names

    def _streamed_parts(self, jobs: Iterable[JobStatus]) -> Iterator[RunPart]:
        for job in _newest(jobs)[:_NAMES_SEARCHED]:
            for run in self.runs_of(job).sure:
                if run.is_trusted and is_streamed(run.name):
                    yield part_on_runner(run, job)

    @cached_property
    def _by_job_name(self) -> dict[str, RunPart]:
        last = {part.job: part for part in self.project.store.parts if part.build}
        return {name: part for name, part in last.items() if is_streamed(part.run.name)}

    @cached_property
    def _job_names(self) -> set[str]:
        return {name.partition(" (")[0] for name in self._by_job_name}


def part_on_runner(run: Run, job: JobStatus) -> RunPart:
    """A run with ranks on several hosts has a part for each."""
    return min(run.parts, key=lambda part: not is_runner_of(job.host, part.reported_host))


def _newest(jobs: Iterable[JobStatus]) -> list[JobStatus]:
    started = (job for job in jobs if job.host and job.status != "skipped")
    return nlargest(_JOBS_SEARCHED, started, key=lambda job: job.time)
