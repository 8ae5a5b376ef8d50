"""Every failure in the windows, in pages that new results do not shift."""

from heapq import nsmallest
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import asdict

from whyred.control.days import KEPT_DAYS
from whyred.events.times import DAY
from whyred.queries.cost import Days, first_of
from whyred.queries.gate import Assessment
from whyred.queries.paging import LARGEST_LIMIT
from whyred.queries.shapes import Count, ExplainedFailure, describe_failure
from whyred.slices import paced
from whyred.stages.project import Project
from whyred.store.batch.columns import TICKS_PER_SECOND
from whyred.store.entities import Failure


class ListedFailure(ExplainedFailure, kw_only=True):
    """One failed attempt, with its cause as known now, and its job and code."""

    job: str
    platform: str
    build: str
    branch: str
    commit: str
    url: str


class FailureList(Struct):
    next_start: Annotated[Count | None, Meta(description="Null on the last page.")]
    failures: list[ListedFailure]


def list_failures(
    project: Project,
    *,
    days: Days = KEPT_DAYS,
    start: Annotated[int, Meta(ge=0, description="The `next_start` of the page before.")] = 0,
    limit: Annotated[
        int, Meta(ge=1, description=f"At most {LARGEST_LIMIT}. Those of one moment stay together.")
    ] = LARGEST_LIMIT,
) -> FailureList:
    """Every failure in the windows, oldest first."""
    since = max(start / TICKS_PER_SECOND, first_of(int(project.clock // DAY), days) * DAY)
    stores = project.store, project.untrusted
    later = [each for store in stores for each in paced(store.failures) if each.time >= since]
    times = nsmallest(min(limit, LARGEST_LIMIT), (each.time for each in later))
    page = sorted((each for each in later if each.time <= times[-1]), key=lambda each: each.time)
    runs = {each.part.run for each in page}
    retried = {failure for run in paced(runs) for failure in Assessment(project, run).retried}
    return FailureList(
        next_start=int(times[-1] * TICKS_PER_SECOND) + 1 if len(page) < len(later) else None,
        failures=[_describe(project, each, each in retried) for each in page],
    )


def _describe(project: Project, failure: Failure, passed_on_retry: bool) -> ListedFailure:
    described, part = describe_failure(failure, project.judge.explain(failure)), failure.part
    described.passed_on_retry = passed_on_retry
    return ListedFailure(
        **asdict(described),
        job=part.job,
        platform=part.platform,
        build=part.build,
        branch=part.branch,
        commit=part.commit,
        url=part.url,
    )
