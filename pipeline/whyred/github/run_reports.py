"""The reports in one workflow run's artifacts, sent without any that a job has streamed."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from whyred.events.errors import WhyredError
from whyred.events.job_runs import artifact_run_name, reports_run_name
from whyred.events.model import UNTRUSTED, JobStatus, Result, RunEnd
from whyred.events.outcomes import FAILURES, RunStatus
from whyred.github.api import WorkflowApi
from whyred.github.artifacts import (
    ArtifactReports,
    Contents,
    earlier_authors,
    fetch,
    placed,
    read_reports,
    uploaders_of,
)
from whyred.github.destination import Destination
from whyred.github.payloads import Artifact, seconds
from whyred.github.records import result_fields
from whyred.github.tally import ImportTally
from whyred.queries.builds.job_records import JobDetail, JobList
from whyred.store.jobs import family_of

_PROBLEMS_SHOWN = 3


class RunReports:
    """`known` is what the server has of the workflow run. `folder` takes the downloads."""

    def __init__(
        self,
        api: WorkflowApi,
        destination: Destination,
        tally: ImportTally,
        known: JobList,
        folder: Path,
    ) -> None:
        self._api, self._destination, self._tally = api, destination, tally
        self._build = known.jobs[0].status.build
        self._folder, self._has_unmatched = folder, known.unmatched
        self._details = {job.status.run: job for job in known.jobs if job.status.host}
        self._jobs = [job.status for job in self._details.values()]
        self._fetched: list[tuple[set[tuple[str, str]], Contents]] = []
        self._unread: set[str] = set()

    async def send(self, artifacts: list[Artifact]) -> None:
        sources = [(each, jobs) for each in artifacts if (jobs := self._possible_jobs(each))]
        has_new = not all(self._is_known(jobs) for _, jobs in sources)
        by_job: dict[str, dict[Path, Artifact]] = defaultdict(dict)
        for artifact, jobs in sources:
            # One that is known shows whether a later one is only a copy.
            path = await self._fetch(artifact, jobs) if has_new else None
            if self._is_known(jobs):
                self._tally.counts["known"] += 1
            elif path and len(uploaders_of(artifact, self._jobs)) == 1:
                by_job[jobs[0].run][path] = artifact
            elif path:
                self._send_without_job({path: artifact}, jobs)
        for name, archives in by_job.items():
            self._send_of_job(archives, self._details[name])
        self._mark_unread()

    def _possible_jobs(self, artifact: Artifact) -> list[JobStatus]:
        earlier = [job for job in self._jobs if job.started <= seconds(artifact.created_at)]
        return uploaders_of(artifact, self._jobs) or earlier

    def _is_known(self, jobs: list[JobStatus]) -> bool:
        runs = [run for job in jobs for run in self._details[job.run].runs]
        is_imported = len(jobs) == 1 and any(run.complete for run in runs)
        return self._has_unmatched or is_imported or any(run.streamed for run in runs)

    def _mark_unread(self) -> None:
        """Keep a job whose failed tests may be in a report from counting as a `(job)` failure."""
        failed = (job for job in self._jobs if job.run in self._unread and job.status == "failed")
        unread = {job.run: replace(job, unread_reports=True) for job in failed}

        def is_current(answer: JobList) -> bool:
            return all(job.status.unread_reports for job in answer.jobs if job.status.run in unread)

        if unread and not self._destination.send(unread.values()):
            self._destination.jobs(is_current, build=self._build)

    async def _fetch(self, artifact: Artifact, jobs: list[JobStatus]) -> Path | None:
        """Return None if it cannot be had, or if it only gathers other jobs' artifacts."""
        tally, path, contents = self._tally, self._folder / f"{artifact.id}.zip", None
        try:
            if tally.can_fetch(self._build, artifact):
                contents = await fetch(self._api, artifact, path, tally.artifact_bytes)
        except WhyredError as error:
            tally.survive(f"run {self._build}: {artifact.name}", error)
        if contents is None:
            self._unread.update(job.run for job in jobs)
            return None
        # Two legs or attempts of one job may well write the same report.
        families = set(map(family_of, jobs))
        others = [files for its, files in self._fetched if its.isdisjoint(families)]
        self._fetched.append((families, contents))
        return None if contents <= frozenset().union(*others) else path

    def _send_of_job(self, archives: dict[Path, Artifact], detail: JobDetail) -> None:
        job, fields = detail.status, result_fields(detail)
        name = _as_trusted_as(fields["run"], reports_run_name(job.run))
        reports = read_reports(archives, name)
        if authors := earlier_authors(reports.results, job, self._jobs):
            fetched = {family for families, _ in self._fetched for family in families}
            if any(self._details[e.run].runs or family_of(e) in fetched for e in authors):
                self._tally.counts["known"] += len(archives)
            else:
                self._send_without_job(archives, authors)
            return
        reports.is_whole &= job.run not in self._unread
        if not reports.is_whole:
            self._unread.add(job.run)
        ending: RunStatus = "cancelled" if job.status == "cancelled" else "finished"
        self._send(archives, reports, fields | {"run": name}, (job.started, job.time), ending)

    def _send_without_job(self, archives: dict[Path, Artifact], possible: list[JobStatus]) -> None:
        """Such results keep the host that their report names, if any."""
        artifact, last = next(iter(archives.values())), max(possible, key=lambda job: job.started)
        fields = result_fields(self._details[last.run])
        name = artifact_run_name(last.build, last.job_attempt, artifact.id)
        name = _as_trusted_as(fields["run"], name)
        reports = read_reports(archives, name)
        platforms = {job.platform for job in possible}
        fields |= {"run": name, "job": artifact.name, "url": last.url.partition("/job/")[0]}
        fields["platform"] = platforms.pop() if len(platforms) == 1 else ""
        del fields["host"]
        if not reports.is_whole or any(each.outcome in FAILURES for each in reports.results):
            self._unread.update(job.run for job in possible)
        start = min(job.started for job in possible)
        span = start, max(start, seconds(artifact.created_at))
        is_stopped = any(job.status == "cancelled" for job in possible)
        self._send(archives, reports, fields, span, "cancelled" if is_stopped else "finished")
        self._tally.counts["without a job"] += len(archives) * bool(reports.results)

    def _send(
        self,
        archives: dict[Path, Artifact],
        reports: ArtifactReports,
        fields: dict[str, Any],
        span: tuple[float, float],
        ending: RunStatus,
    ) -> None:
        counts = self._tally.counts
        for problem in reports.problems[:_PROBLEMS_SHOWN]:
            self._tally.warn(f"run {self._build}: {problem}")
        counts["unreadable"] += not reports.is_whole and bool(reports.problems)
        if not (results := list(placed(reports.results, fields, span))):
            return
        ends = [
            RunEnd(
                project=fields["project"],
                run=fields["run"],
                host=host,
                time=span[1],
                status=ending if reports.is_whole else "died",
                results=number,
                producer="import",
            )
            for host, number in Counter(key[0] for key in set(map(_identity, results))).items()
        ]
        if not self._destination.send([*results, *ends]):
            self._destination.wait_for_run(fields["run"])
        counts.update({"artifacts": len(archives), "results": sum(end.results for end in ends)})


def _identity(result: Result) -> tuple[Any, ...]:
    names = result.suite, result.test, result.variant
    return result.host, *names, result.repeat, result.attempt, result.outcome


def _as_trusted_as(model: str, name: str) -> str:
    return UNTRUSTED * model.startswith(UNTRUSTED) + name
