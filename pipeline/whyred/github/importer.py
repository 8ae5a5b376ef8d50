"""Sending a repository's past workflow runs, oldest first, and then recording their failed jobs."""

import tempfile
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec.structs import replace

from whyred.events.errors import WhyredError
from whyred.events.model import JobStatus
from whyred.github.api import WorkflowApi
from whyred.github.code import code_of
from whyred.github.destination import Destination
from whyred.github.job_error import job_error, plain_error
from whyred.github.payloads import Artifact, WorkflowRun, status_of
from whyred.github.records import recorded, records_of
from whyred.github.run_reports import RunReports
from whyred.github.tally import ImportTally, is_fatal
from whyred.queries.builds.job_records import JobList
from whyred.store.jobs import has_ended


@dataclass
class ImportOptions:
    """`patterns` choose artifacts by name. `platform` replaces the guess from a job's labels."""

    project: str
    patterns: tuple[str, ...]
    platform: str = ""


class Importer:
    """With no `destination`, it is a dry run."""

    def __init__(
        self,
        api: WorkflowApi,
        destination: Destination | None,
        options: ImportOptions,
        tally: ImportTally,
    ) -> None:
        self.api, self.options, self.tally = api, options, tally
        self._destination = destination

    async def send_run(self, run: WorkflowRun) -> bool:
        """Return whether it is done with. Otherwise a later import should try it again."""
        errors = self.tally.counts["errors"]
        try:
            await self._send_run(run)
        except WhyredError as error:
            self.tally.survive(f"run {run.id}", error)
        return self.tally.counts["errors"] == errors

    async def record_jobs(self) -> None:
        """This comes last, since only then is it known which jobs report tests, and as what."""
        done: set[str] = set()

        def is_current(answer: JobList) -> bool:
            return done.isdisjoint(job.status.run for job in answer.jobs)

        while self._destination:
            jobs = self._destination.jobs(is_current, imported="true").jobs
            if not (jobs := [job for job in jobs if job.needs in ("failure", "pass", "end")]):
                return
            for job in jobs:
                message = await self._error_of(job.status) if job.needs == "failure" else ""
                self._destination.send(records_of(job, message))
                self._destination.send(recorded(job))
                self.tally.counts["failed jobs"] += job.needs == "failure"
                done.add(job.status.run)

    async def _error_of(self, job: JobStatus) -> str:
        try:
            return await job_error(self.api, job)
        except WhyredError as error:
            if is_fatal(error):
                raise
            self.tally.warn(f"the log of {job.run}: {error}")
            return plain_error(job)

    async def _send_run(self, run: WorkflowRun) -> None:
        jobs = await self._jobs_of(run)
        artifacts = await self.api.artifacts(str(run.id)) if jobs else []
        artifacts = sorted(filter(self._is_wanted, artifacts), key=lambda each: each.id)
        self.tally.counts.update({"runs": 1, "jobs": len(jobs)})
        if not self._destination:
            self.tally.counts["artifacts"] += sum(
                self.tally.can_fetch(run.id, each) for each in artifacts
            )
            return
        rejected = self._destination.send(jobs)

        def is_current(answer: JobList) -> bool:
            ended = {job.status.run for job in answer.jobs if has_ended(job.status)}
            return sum(j.run not in ended and j.time >= answer.horizon for j in jobs) <= rejected

        known = self._destination.jobs(is_current, build=str(run.id))
        if any(job.started < known.horizon for job in jobs if job.started):
            self.tally.counts["too old"] += 1
        elif artifacts and known.jobs:
            with tempfile.TemporaryDirectory(prefix="whyred-") as folder:
                reports = RunReports(self.api, self._destination, self.tally, known, Path(folder))
                await reports.send(artifacts)

    async def _jobs_of(self, run: WorkflowRun) -> list[JobStatus]:
        """Return those that ran, each once, though later attempts list them again."""
        jobs: dict[object, JobStatus] = {}
        for attempt in range(1, run.run_attempt + 1):
            earlier = {(job.name, job.host, job.started, job.time) for job in jobs.values()}
            for each in await self.api.jobs(str(run.id), attempt):
                job = status_of(each, self.options.project)
                is_copy = (job.name, job.host, job.started, job.time) in earlier
                if has_ended(job) and job.status != "skipped" and not is_copy:
                    platform = self.options.platform or job.platform
                    jobs[job.run] = replace(job, imported=True, platform=platform)
        return list(map((await code_of(self.api, run)).added_to, jobs.values())) if jobs else []

    def _is_wanted(self, artifact: Artifact) -> bool:
        name = artifact.name.lower()
        return any(fnmatchcase(name, pattern.lower()) for pattern in self.options.patterns)
