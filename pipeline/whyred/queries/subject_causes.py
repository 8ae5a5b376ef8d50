"""The causes of one test's or one host's failures, counted."""

from collections import Counter
from collections.abc import Iterable
from heapq import nlargest
from typing import Annotated

from msgspec import Meta

from whyred.queries.ranking import choose_window
from whyred.queries.shapes import Count
from whyred.slices import paced
from whyred.stages.project import Project
from whyred.store.entities import Failure

# Each takes the judge some work, and a subject may have any number.
MOST_EXPLAINED = 1000

CountsByCause = Annotated[
    dict[str, Count],
    Meta(
        description=f"Of the subject's latest {MOST_EXPLAINED:,} failures in the longest window. "
        "That window's `failed` says whether there are more."
    ),
]


def latest_causes(project: Project, failures: Iterable[Failure]) -> dict[Failure, str]:
    """Return the causes of the latest failures in the longest window, newest first."""
    start = choose_window(project, "").start(project.clock)
    inside = (each for each in paced(failures) if each.time >= start)
    latest = nlargest(MOST_EXPLAINED, inside, key=lambda each: each.time)
    return {each: project.judge.explain(each).cause for each in latest}


def count_causes(causes: Iterable[str]) -> dict[str, int]:
    return dict(Counter(causes).most_common())
