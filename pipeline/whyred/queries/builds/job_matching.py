"""Which of the CI system's jobs sent which run.

The CI system knows a job by its display name and its runner. A run knows the job's id in the
workflow, perhaps its leg, and a host that may have another name. Both know the build, the attempt
and the time.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from whyred.events.job_runs import is_streamed, reports_run_name
from whyred.events.model import UNTRUSTED, JobStatus
from whyred.events.times import MINUTE
from whyred.runner.context.fields import digest
from whyred.store.entities import Run, RunPart
from whyred.store.jobs import family_of, has_ended

_CLOCK_SKEW = 2 * MINUTE
# How much each sign says that a run is a job's.
_SAME_RUNNER, _SAME_NAME, _SAME_HOST, _LIKE_NAME, _IN_TIME = 8, 6, 4, 2, 1


@dataclass
class JobRuns:
    """`sure` are the runs that hold a job's tests. `likely` ones fit another job as well.

    `of_matrix` are those that are surely its own or another leg's.
    """

    sure: list[Run] = field(default_factory=list)
    likely: list[Run] = field(default_factory=list)
    of_matrix: list[Run] = field(default_factory=list)

    @property
    def all(self) -> list[Run]:
        return self.sure + self.likely


def match_runs(jobs: list[JobStatus], parts: Iterable[RunPart]) -> dict[str, JobRuns]:
    """Return the runs of one build's jobs, by each job's `run`."""
    found: dict[str, JobRuns] = defaultdict(JobRuns)
    imported = {reports_run_name(job.run): job for job in jobs}
    doubtful: list[tuple[Run, list[JobStatus]]] = []
    for run in dict.fromkeys(part.run for part in parts):
        if job := imported.get(run.name.removeprefix(UNTRUSTED)):
            found[job.run].sure.append(run)
            found[job.run].of_matrix.append(run)
        elif is_streamed(run.name):
            scores = [max(_score(job, part) for part in run.parts) for job in jobs]
            most = max(scores, default=0)
            best = [job for job, score in zip(jobs, scores, strict=True) if score == most]
            has_sign = most > 2 * _IN_TIME
            for job in best if has_sign and len(set(map(family_of, best))) == 1 else ():
                found[job.run].of_matrix.append(run)
            if len(best) == 1 and has_sign:
                found[best[0].run].sure.append(run)
            elif most:
                doubtful.append((run, best))
    # A failed job is the last to get one, since a run of its own may excuse its failure.
    for run, best in sorted(doubtful, key=lambda each: (has_failures(each[0]), each[0].name)):
        job = min(best, key=lambda job: (len(found[job.run].all), job.status == "failed", job.run))
        found[job.run].likely.append(run)
    return found


def has_failures(run: Run) -> bool:
    return any(part.failures for part in run.parts)


def ran_on(job: JobStatus, run: str, leg: str = "") -> bool:
    """Return whether a run's name has the hash of this job's runner. A leg as JSON hides it."""
    marks = {digest(job.host), digest(job.host, leg)}
    return bool(job.host) and run.rpartition("/")[2][:8] in marks


def is_runner_of(runner: str, host: str) -> bool:
    """Runners such as `gpu-7-1` and `gpu-7-2` report as their machine, `gpu-7`."""
    return bool(re.match(rf"{re.escape(host)}([-_. ]|$)", runner))


def short_name(job: JobStatus) -> str:
    """A job of a reusable workflow is shown as `caller / job`."""
    return job.name.rpartition(" / ")[2]


def _score(job: JobStatus, part: RunPart) -> int:
    if not job.host or job.status == "skipped" or part.job_attempt not in (None, job.job_attempt):
        return 0
    has_name = part.job in (job.name, short_name(job))
    end = job.time if has_ended(job) else math.inf
    # The newest result, since a report's first time may be that of a cached one.
    if not job.started - _CLOCK_SKEW <= part.last_time <= end + _CLOCK_SKEW:
        return _SAME_NAME * has_name
    return (
        _IN_TIME * (1 + (job.started <= part.last_time <= end + 1))
        + _SAME_RUNNER * ran_on(job, part.run.name, part.leg)
        + _SAME_NAME * has_name
        + _SAME_HOST * is_runner_of(job.host, part.reported_host)
        + _LIKE_NAME * _is_named_alike(job, part)
    )


def _is_named_alike(job: JobStatus, part: RunPart) -> bool:
    if part.leg:
        return names_leg(job.name, part.leg)
    return short_name(job).startswith(f"{part.job} (")


def names_leg(name: str, leg: str) -> bool:
    """Return whether the name has each of the leg's values as a word."""
    patterns = (rf"(?<![^\W_]){re.escape(value)}(?![^\W_]|\.\d)" for value in leg.split(", "))
    return all(re.search(pattern, name, re.IGNORECASE) for pattern in patterns)
