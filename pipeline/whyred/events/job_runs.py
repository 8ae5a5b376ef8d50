"""The names of the runs that are made from the CI system's account, and not by a runner."""

import re

_MADE = re.compile(
    r"(?:untrusted:)?\d+/\d+/(?:(?P<job>job-\d+)(?P<reports>/reports)?|artifact-\d+)"
)


def job_run_name(build: str, attempt: int, job_id: int) -> str:
    return f"{build}/{attempt}/job-{job_id}"


def reports_run_name(job_run: str) -> str:
    return f"{job_run}/reports"


def artifact_run_name(build: str, attempt: int, artifact_id: int) -> str:
    """Name the run of an artifact whose job is not known."""
    return f"{build}/{attempt}/artifact-{artifact_id}"


def is_streamed(run: str) -> bool:
    """Return whether the job sent it itself."""
    return not _MADE.fullmatch(run)


def is_job_only(run: str) -> bool:
    """Return whether it holds no test, but only how its job ended."""
    return bool((found := _MADE.fullmatch(run)) and found["job"] and not found["reports"])
