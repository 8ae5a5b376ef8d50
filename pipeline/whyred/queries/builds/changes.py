"""Which changes have new results. It judges nothing, so it is cheap enough to ask often."""

from collections import Counter
from heapq import nlargest
from typing import Annotated

from msgspec import Meta, Struct

from whyred.queries.paging import DEFAULT_LIMIT, Limit, Page
from whyred.queries.shapes import Count
from whyred.stages.project import Project


class ChangeOutline(Struct):
    change: str
    heads: Annotated[list[str], Meta(description="The pushed commits that have results.")]
    results: Count
    failed: Annotated[Count, Meta(description="Failed attempts, retried or not.")]
    ends: Annotated[Count, Meta(description="It grows as the change's runs end.")]
    jobs: Annotated[
        dict[str, Count], Meta(description="The CI system's jobs at those commits, by status.")
    ]


class ChangeList(Struct):
    changes: list[ChangeOutline]


def list_changes(
    project: Project,
    *,
    include: Annotated[str, Meta(description="Changes to list too, one on each line.")] = "",
    limit: Limit = DEFAULT_LIMIT,
) -> ChangeList:
    """The changes whose runs began last. A branch's runs that state no `change` are left out."""
    stores, started = (project.store, project.untrusted), dict[str, float]()
    for store in stores:
        for name, parts in store.changes.items():
            if parts and parts[-1].change:
                started[name] = max(started.get(name, 0.0), parts[-1].first_time)
    latest = nlargest(Page.capped(0, limit).span.stop, started, key=started.__getitem__)
    outlines = []
    for name in dict.fromkeys([*latest, *include.splitlines()]):
        parts = [part for store in stores for part in store.changes.get(name, ())]
        if stated := [part for part in parts if part.change]:
            heads = sorted({part.head or part.commit for part in stated} - {""})
            jobs = (job for head in heads for job in project.store.jobs.at_head(head))
            outline = ChangeOutline(
                change=name,
                heads=heads,
                results=sum(part.results for part in parts),
                failed=sum(len(part.failures) for part in parts),
                ends=sum(len(run.ends) for run in {part.run for part in parts}),
                jobs=dict(Counter(job.status for job in jobs)),
            )
            outlines.append(outline)
    return ChangeList(outlines)
