"""Runs as a list shows them: each with the state of its own page, and its gravest cause."""

from collections.abc import Reversible
from functools import cache
from heapq import merge
from itertools import islice
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct
from msgspec.structs import asdict

from whyred.events.finding import Cause
from whyred.judge.stats import even_sample
from whyred.queries import shapes
from whyred.queries.filtering import SEARCH_BUDGET, is_on_host, search_page
from whyred.queries.gate import Assessment, RunState, gravest_cause
from whyred.queries.paging import DEFAULT_LIMIT, LARGEST_LIMIT, Limit, NextOffset, Offset
from whyred.queries.shapes import Count
from whyred.slices import paced
from whyred.stages.project import Project
from whyred.store.entities import Failure, Run, RunPart
from whyred.store.results import ResultStore

MOST_EXPLAINED = 200
"""Of one run's failures."""

# What it takes to read a run's rows, as a number of failures explained.
_COST_OF_A_RUN = 5


class ListedRun(shapes.RunOutline):
    state: RunState
    standing: Annotated[Count, Meta(description="Failures that did not pass on a retry.")]
    cause: shapes.GravestCause
    sampled: Annotated[
        bool, Meta(description=f"Whether `cause` is that of only {MOST_EXPLAINED} of them.")
    ]
    reason: Annotated[str, Meta(description="The gate's reason, where there is no `cause`.")]


def describe_run(project: Project, run: Run) -> ListedRun:
    """Describe a run for a list. The work is bounded however many failures stand."""
    assessment = Assessment(project, run)
    standing = assessment.standing
    return ListedRun(
        **asdict(shapes.outline_run(run)),
        state=assessment.state,
        standing=len(standing),
        cause=gravest_cause((assessment, failure) for failure in _sample(standing)),
        sampled=len(standing) > MOST_EXPLAINED,
        reason="" if standing else assessment.gate.reason,
    )


def _sample(failures: list[Failure]) -> list[Failure]:
    """Each error is in it as far as there is room, so that a rare one is not lost among many."""
    if len(failures) <= MOST_EXPLAINED:
        return failures
    by_error = {failure.error.signature: failure for failure in paced(failures)}
    kinds = even_sample(list(by_error.values()), MOST_EXPLAINED // 2)
    return [*kinds, *even_sample(failures, MOST_EXPLAINED - len(kinds))]


class RunList(Struct):
    total: Annotated[Count, Meta(description="Those that fit all filters but `state` and `cause`.")]
    offset: Count
    searched: Annotated[Count, Meta(description="How many of `total` this page was chosen from.")]
    previous_offset: Annotated[Count | None, Meta(description="Null on the first page.")]
    next_offset: NextOffset
    runs: list[ListedRun]


def list_runs(
    project: Project,
    *,
    state: Literal["any", RunState] = "any",
    cause: Literal["any", Cause] = "any",
    code: Literal["any", "mainline", "changes"] = "any",
    branch: str = "",
    change: str = "",
    host: str = "",
    job: Annotated[str, Meta(description="A job's name stands for any of its legs too.")] = "",
    limit: Limit = DEFAULT_LIMIT,
    offset: Offset = 0,
) -> RunList:
    """The runs that fit every filter, the last to arrive first."""
    wanted, limit = _RunFilter(code, branch, change, host, job), min(limit, LARGEST_LIMIT)
    known = [wanted.runs_in(store) for store in (project.store, project.untrusted)]
    is_search = (state, cause) != ("any", "any")
    latest = merge(*(reversed(each) for _, each in known), key=shapes.finish_time, reverse=True)
    runs = list(paced(islice(latest, offset + (SEARCH_BUDGET if is_search else limit))))
    described = cache(lambda place: describe_run(project, runs[place]))

    def failed(place: int) -> int:
        return sum(len(part.failures) for part in runs[place].parts)

    def needs_judging(place: int) -> bool:
        return is_search and (failed(place) > 0 or (state != "red" and cause == "any"))

    def cost(place: int) -> int:
        if needs_judging(place):
            return _COST_OF_A_RUN + min(failed(place), MOST_EXPLAINED)
        return int(is_search)

    def fits(place: int) -> bool:
        if not needs_judging(place):
            return not is_search
        return state in ("any", described(place).state) and cause in ("any", described(place).cause)

    total = sum(count for count, _ in known)
    page = search_page(total, offset, limit, cost, fits)
    return RunList(
        total=total,
        offset=offset,
        searched=page.searched,
        previous_offset=page.previous,
        next_offset=page.next,
        runs=list(map(described, paced(page.places))),
    )


class _RunFilter(NamedTuple):
    code: str = "any"
    branch: str = ""
    change: str = ""
    host: str = ""
    job: str = ""

    def runs_in(self, store: ResultStore) -> tuple[int, Reversible[Run]]:
        """Return how many fit, and those in the order of their arrival."""
        if self == _RunFilter():
            return len(store.runs), store.runs.values()
        runs = [run for run in paced(store.runs.values()) if self._fits_run(store, run)]
        return len(runs), runs

    def _fits_run(self, store: ResultStore, run: Run) -> bool:
        if run.parts:
            return any(self._fits(store, part) for part in run.parts)
        # A run with no results is known only by its ends, which name nothing but a host.
        hosts = {store.history.real_host(end.host) for end in run.ends.values()}
        return self == _RunFilter(host=self.host) and store.history.real_host(self.host) in hosts

    def _fits(self, store: ResultStore, part: RunPart) -> bool:
        job = part.job.removesuffix(f" ({part.leg})").removesuffix(f": [{part.leg}]")
        return (
            self.code in ("any", "mainline" if part.mainline else "changes")
            and self.branch in ("", part.branch)
            and self.change in ("", part.change_name)
            and self.job in ("", part.job, job)
            and is_on_host(store, part, self.host)
        )
