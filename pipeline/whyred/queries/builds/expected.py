"""The jobs that a change should have: those that recent changes ran, and those named outright."""

from collections import Counter
from collections.abc import Hashable, Iterable
from fnmatch import fnmatchcase
from heapq import nlargest
from statistics import median_high
from typing import NamedTuple

from whyred.events.job_runs import is_streamed
from whyred.events.times import HOUR
from whyred.stages.project import Project
from whyred.store.entities import RunPart

_CHANGES_COMPARED, _LEAST_CHANGES = 20, 3
# So many may lack a job, or one lost job would excuse the next.
_ONE_IN = 5
# A change that reported more lately than this may have jobs yet to start.
_QUIET = HOUR
_PARTIAL = 0.5  # of a job's usual number of results


class JobKey(NamedTuple):
    job: str
    platform: str


def job_of(part: RunPart) -> JobKey:
    return JobKey(part.job, part.platform)


def attempt_of(part: RunPart) -> Hashable:
    """Return what the runs of one attempt of a build share. With no build, a run stands alone."""
    return (part.build, part.job_attempt) if part.build else part.run


def count_legs(parts: Iterable[RunPart]) -> Counter[JobKey]:
    """Return each job's largest number of runs in one attempt of a build."""
    runs = {(job_of(part), attempt_of(part), part.run) for part in parts}
    legs: Counter[JobKey] = Counter()
    for (job, _), count in Counter(run[:2] for run in runs).items():
        legs[job] = max(legs[job], count)
    return legs


def recent_changes(project: Project, own: RunPart) -> list[list[RunPart]]:
    """Return the parts of each of the last changes for its target, unless these are too few."""
    others = [
        parts
        for name, parts in project.store.changes.items()
        if name != own.change_name and _is_alike(parts[-1], own)
    ]
    quiet = [parts for parts in others if parts[-1].last_time < project.clock - _QUIET]
    compared = quiet if len(quiet) >= _LEAST_CHANGES else others
    recent = nlargest(_CHANGES_COMPARED, compared, key=lambda parts: parts[-1].arrival)
    # A run that was made from the CI system's account may name its job as no runner does.
    recent = [[part for part in parts if is_streamed(part.run.name)] for parts in recent]
    recent = list(filter(None, recent))
    return recent if len(recent) >= _LEAST_CHANGES else []


def usual_jobs(recent: list[list[RunPart]]) -> Counter[JobKey]:
    """Return the jobs that nearly all of these changes ran, with their legs."""
    return _usual(list(map(count_legs, recent)))


def partial_jobs(own: list[RunPart], recent: list[list[RunPart]], optional: list[str]) -> list[str]:
    """Name the jobs of which far smaller runs than usual are all that has arrived.

    Such a run may be a retry of the failed tests, with the whole run still in a runner's spool.
    """
    if not any(part.build for part in own):
        return []
    sizes = _usual(list(map(_largest_runs, recent)))

    def whole_legs(parts: list[RunPart]) -> Counter[JobKey]:
        return count_legs(p for p in parts if p.run.results >= _PARTIAL * sizes[job_of(p)])

    return missing_jobs(whole_legs(own), _usual(list(map(whole_legs, recent))), [], optional)


def _largest_runs(parts: list[RunPart]) -> Counter[JobKey]:
    sizes: Counter[JobKey] = Counter()
    for part in parts:
        sizes[job_of(part)] = max(sizes[job_of(part)], part.run.results)
    return sizes


def _usual(counts: list[Counter[JobKey]]) -> Counter[JobKey]:
    """Return the median count of each job that nearly all of them have."""
    spared = max(1, len(counts) // _ONE_IN) if len(counts) > _LEAST_CHANGES else 0
    jobs = Counter(job for each in counts for job in each)
    usual = (job for job, times in jobs.items() if times >= len(counts) - spared)
    return Counter({job: median_high(each[job] for each in counts) for job in usual})


def missing_jobs(
    reported: Counter[JobKey], usual: Counter[JobKey], expected: list[str], optional: list[str]
) -> list[str]:
    """Name the jobs that have not reported. `expected` and `optional` are patterns."""
    missing = {each for each in expected if not any(matches(key.job, each) for key in reported)}
    platforms = Counter(job for job, _ in usual)
    for key in usual - reported:
        if not any(matches(key.job, each) for each in (*optional, *missing)):
            name = key.job or "(unnamed)"
            name += f" on {key.platform}" if platforms[key.job] > 1 and key.platform else ""
            legs = f" ({usual[key] - reported[key]} of its {usual[key]} legs)"
            missing.add(name + (legs if usual[key] > 1 else ""))
    return sorted(missing)


def _is_alike(other: RunPart, own: RunPart) -> bool:
    """A pull request runs other jobs than a push to a branch does, or one for another target."""
    same_target = not (other.target and own.target) or other.target == own.target
    return same_target and bool(other.change) == bool(own.change)


def matches(job: str, pattern: str) -> bool:
    """A job's name stands for any of its legs. A leg's brackets are not taken for a glob's."""
    is_leg = job.startswith((f"{pattern} (", f"{pattern}: ["))
    return job == pattern or is_leg or fnmatchcase(job, pattern.replace("[", "[[]"))
