"""The parts of GitHub's objects that whyred reads, and a job as an event."""

import re
from datetime import datetime
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from whyred.events import limits
from whyred.events.errors import WhyredError
from whyred.events.job_runs import job_run_name
from whyred.events.model import JobState, JobStatus

T = TypeVar("T")
_ENDINGS: dict[str | None, JobState] = {
    "success": "passed",
    "skipped": "skipped",
    "neutral": "skipped",
    "failure": "failed",
    "timed_out": "failed",
    "startup_failure": "failed",
}
# The runner does these before any step of the workflow.
_RUNNER_STEPS = ("Set up job", "Set up runner", "Initialize containers")
# What `platform.machine()` gives, by the system and whether it is ARM.
_MACHINES = {
    "linux": ("x86_64", "aarch64"),
    "darwin": ("x86_64", "arm64"),
    "windows": ("amd64", "arm64"),
}
_SYSTEMS = {"linux": "linux", "ubuntu": "linux", "macos": "darwin", "windows": "windows"}


class WorkflowStep(Struct):
    name: str
    conclusion: str | None = None
    started_at: datetime | None = None


class WorkflowJob(Struct):
    id: int
    run_id: int
    name: str
    status: str
    head_sha: str
    started_at: datetime | None = None
    created_at: datetime | None = None
    completed_at: datetime | None = None
    conclusion: str | None = None
    run_attempt: int = 1
    workflow_name: str | None = None
    html_url: str | None = None
    runner_name: str | None = None
    labels: list[str] = []
    steps: list[WorkflowStep] | None = None


class Repository(Struct):
    full_name: str


class Ref(Struct):
    ref: str
    sha: str


class PullRequestRefs(Struct):
    number: int
    head: Ref
    base: Ref
    created_at: datetime | None = None
    closed_at: datetime | None = None


class WorkflowRun(Struct):
    id: int
    event: str
    head_sha: str
    created_at: datetime
    repository: Repository
    head_repository: Repository | None = None
    head_branch: str | None = None
    status: str | None = None
    run_attempt: int = 1


class Artifact(Struct):
    id: int
    name: str
    size_in_bytes: int
    expired: bool
    created_at: datetime | None = None


def parsed(data: Any, shape: type[T], what: str) -> T:
    try:
        return msgspec.convert(data, shape)
    except msgspec.ValidationError as error:
        raise WhyredError(f"{what} is not as GitHub describes it: {error}") from None


def seconds(moment: datetime | None) -> float:
    return moment.timestamp() if moment else 0.0


def job_id_of(job: JobStatus) -> str:
    return job.run.rpartition("-")[2]


def status_of(job: WorkflowJob, project: str) -> JobStatus:
    state = _state(job)
    has_started = state not in ("queued", "skipped")
    failed = next((step for step in job.steps or () if step.conclusion == "failure"), None)
    # A runner that is lost leaves its step unfinished, so that none has failed.
    runner_failed = failed.name in _RUNNER_STEPS if failed else job.conclusion != "timed_out"
    return JobStatus(
        project=project,
        run=job_run_name(str(job.run_id), job.run_attempt, job.id),
        build=str(job.run_id),
        job_attempt=job.run_attempt,
        name=_fitted(job.name) or "(unnamed)",
        workflow=_fitted(job.workflow_name),
        status=state,
        host=_fitted(job.runner_name) * has_started,
        time=seconds(job.completed_at or job.started_at or job.created_at),
        started=seconds(job.started_at) * has_started,
        step=_fitted(failed.name) if failed else "",
        step_started=seconds(failed.started_at) if failed else 0.0,
        runner_failed=state == "failed" and runner_failed,
        platform=_platform(job.labels),
        url=job.html_url or "",
        head=job.head_sha,
    )


def _state(job: WorkflowJob) -> JobState:
    if job.status != "completed":
        return "running" if job.status == "in_progress" else "queued"
    # An attempt lists the jobs that it did not run again too, with new ids and their old times.
    if (
        job.run_attempt > 1
        and job.runner_name
        and 0 < seconds(job.completed_at) < seconds(job.created_at)
    ):
        return "skipped"
    return _ENDINGS.get(job.conclusion, "cancelled")


def _platform(labels: list[str]) -> str:
    """Guess what a runner there would report. Most runners whose labels do not say are Linux."""
    words = set(re.split(r"[^a-z0-9]+", " ".join(labels).lower()))
    system = next((name for word, name in _SYSTEMS.items() if word in words), "linux")
    is_arm = bool(words & {"arm", "arm64", "aarch64"})
    is_arm |= system == "darwin" and not words & {"x64", "intel", "large"}
    return f"{system}-{_MACHINES[system][is_arm]}"


def _fitted(text: str | None) -> str:
    return limits.shorten(text or "", limits.NAME)
