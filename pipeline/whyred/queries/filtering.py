"""What the filtered lists of runs and of failures share."""

from collections.abc import Callable
from typing import NamedTuple

from whyred.store.entities import RunPart
from whyred.store.results import ResultStore

SEARCH_BUDGET = 5000
"""How many failures a search may have the judge explain, since no cause is stored."""


class SearchedPage(NamedTuple):
    """`previous` and `next` are the places at which the pages beside it start, if there are any."""

    places: list[int]
    searched: int
    previous: int | None
    next: int | None


def search_page(
    total: int, first: int, limit: int, cost: Callable[[int], int], fits: Callable[[int], bool]
) -> SearchedPage:
    """Take up to `limit` places that fit, from `first` on, where it takes the judge to tell.

    The search stops once its places have cost `SEARCH_BUDGET`, so the page may be short.
    """

    def take(places: range, most: int) -> tuple[list[int], int]:
        taken, searched, spent = list[int](), 0, 0
        for place in places:
            if len(taken) == most or spent >= SEARCH_BUDGET:
                break
            searched, spent = searched + 1, spent + cost(place)
            if fits(place):
                taken.append(place)
        return taken, searched

    places, searched = take(range(first, total), limit)
    # One more is taken on the way back, since the page before starts just after that one.
    before = min(first, total)
    earlier, back = take(range(before - 1, -1, -1), limit + 1)
    return SearchedPage(
        places,
        searched,
        previous=before - back + (len(earlier) > limit) if first else None,
        next=first + searched if first + searched < total else None,
    )


def is_on_host(store: ResultStore, part: RunPart, host: str) -> bool:
    """An empty name stands for any host, and an alias for its host."""
    return not host or part.host.name in (host, store.history.real_host(host))
