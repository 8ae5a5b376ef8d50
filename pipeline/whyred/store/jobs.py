"""What the CI system has said of its jobs, merged so that order and repeats do not matter."""

import re
from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from whyred.events.model import JobStatus
from whyred.slices import paced

_STAGES = {"queued": 0, "running": 1}
_ENDED = 2
_LEG = re.compile(r" \(.*")


def has_ended(job: JobStatus) -> bool:
    return job.status not in _STAGES


def family_of(job: JobStatus) -> tuple[str, str]:
    """Return what the legs of one matrix share."""
    return job.workflow, _LEG.sub("", job.name)


class JobStatuses:
    """`by_run` has each job's merged status, and `code` a status that names each build's code."""

    def __init__(self) -> None:
        self.by_run: dict[str, JobStatus] = {}
        self.code: dict[str, JobStatus] = {}
        self._index: dict[tuple[str, ...], dict[str, None]] = defaultdict(dict)

    def add(self, status: JobStatus) -> None:
        known = self.by_run.get(status.run, status)
        job = self.by_run[status.run] = replace(
            max(known, status, key=_progress),
            imported=known.imported and status.imported,
            recorded=known.recorded or status.recorded,
            unread_reports=known.unread_reports or status.unread_reports,
        )
        keys = [("build", job.build), ("head", job.head), ("host", job.host)]
        if status.branch:
            self.code[job.build] = max(self.code.get(job.build, status), status, key=_certainty)
            keys.append(("change", status.change or status.branch))
        for key in (*keys, ("family", *family_of(job)), ("name", family_of(job)[1])):
            self._index[key][job.run] = None

    def of_build(self, build: str) -> list[JobStatus]:
        return self._find("build", build)

    def of_family(self, job: JobStatus) -> list[JobStatus]:
        return self._find("family", *family_of(job))

    def named_like(self, job: JobStatus) -> list[JobStatus]:
        """Return the legs of its name in any workflow. A workflow's name may differ in each run."""
        return self._find("name", family_of(job)[1])

    def on_runner(self, host: str) -> list[JobStatus]:
        return self._find("host", host)

    def at_head(self, head: str) -> list[JobStatus]:
        return self._find("head", head) if head else []

    def builds_at(self, head: str) -> set[str]:
        return {job.build for job in self.at_head(head)}

    def builds_of_change(self, change: str) -> set[str]:
        return {job.build for job in self._find("change", change)}

    def since(self, horizon: float) -> "JobStatuses":
        kept = JobStatuses()
        statuses: Iterable[JobStatus] = (*self.by_run.values(), *self.code.values())
        for status in paced(statuses):
            if status.time >= horizon:
                kept.add(status)
        return kept

    def _find(self, *key: str) -> list[JobStatus]:
        return [self.by_run[run] for run in self._index.get(key, ())]


def _progress(job: JobStatus) -> tuple[int, float, bool, str, str]:
    return _STAGES.get(job.status, _ENDED), job.time, job.status == "failed", job.status, job.host


def _certainty(job: JobStatus) -> tuple[bool, bool, str]:
    """A build that could not be looked up at first was taken for a fork's, of no change."""
    return bool(job.change), not job.fork, job.branch
