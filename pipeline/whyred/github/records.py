"""The events that say how a job ended, where its runner did not."""

from typing import Any

from msgspec.structs import replace

from whyred.events.model import Event, Result, RunEnd
from whyred.events.outcomes import JOB_TEST, RunStatus
from whyred.queries.builds.job_records import JobDetail

_PRODUCER = "github"


def result_fields(job: JobDetail) -> dict[str, Any]:
    status = job.status
    own = {"build": status.build, "job_attempt": str(status.job_attempt), "url": status.url}
    return job.fields | own | {"project": status.project}


def records_of(job: JobDetail, message: str = "") -> list[Event]:
    """Return the same events each time, so that recording a job twice counts it once."""
    status, fields = job.status, result_fields(job)
    events: list[Event] = []
    ends: dict[tuple[str, str], tuple[RunStatus, int]] = {}
    if status.status != "passed":
        how: RunStatus = "cancelled" if status.status == "cancelled" else "died"
        ends = {(run.run, host): (how, 0) for run in job.runs for host in run.unended}
    if job.needs == "pass":
        events.append(Result(**fields, test=JOB_TEST, outcome="pass", time=status.time))
        ends[fields["run"], fields["host"]] = "finished", 1
    elif job.needs == "failure":
        failure = Result(
            **fields, test=JOB_TEST, outcome="error", time=status.time, message=message
        )
        events.append(failure)
        ends[fields["run"], fields["host"]] = "died", 1
    events += [
        RunEnd(
            project=status.project,
            run=run,
            host=host,
            time=status.time,
            status=ending,
            results=results,
            producer=_PRODUCER,
        )
        for (run, host), (ending, results) in ends.items()
    ]
    return events


def recorded(job: JobDetail) -> list[Event]:
    """Send this after the job's records, so that a stop in between loses none."""
    return [replace(job.status, recorded=True)]
