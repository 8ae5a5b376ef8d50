"""The failures in the windows, filtered, in pages that new results do not shift."""

import re
from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import asdict

from whyred.control.days import KEPT_DAYS
from whyred.events.errors import BadQuestionError
from whyred.events.finding import Cause
from whyred.events.model import UNTRUSTED
from whyred.events.times import DAY
from whyred.queries.cost import Days, first_of
from whyred.queries.failure_groups import describe_in_run
from whyred.queries.filtering import is_on_host, search_page
from whyred.queries.gate import Assessment
from whyred.queries.neighbours import MOST_WITH_NEIGHBOURS, Neighbours, WithNeighbours
from whyred.queries.paging import DEFAULT_LIMIT, LARGEST_LIMIT, Limit
from whyred.queries.question import quoted
from whyred.queries.ranking import choose_window
from whyred.queries.shapes import Count, ExplainedFailure
from whyred.slices import paced
from whyred.stages.project import Project
from whyred.store.arrays import Array, distinct
from whyred.store.entities import Failure, RunPart
from whyred.store.errors import ErrorIndex
from whyred.store.results import ResultStore

_CURSOR = re.compile(r"([0-9]{1,18})-([0-9]{1,18})")
_Start = Annotated[str | None, Meta(description="A `start`, or null if there is no such page.")]


class ListedFailure(ExplainedFailure, kw_only=True):
    """One failed attempt, with its cause as known now, and its job and code."""

    job: str
    platform: str
    build: str
    branch: str
    commit: str
    url: str


class FailureList(Struct):
    total: Annotated[Count, Meta(description="Those that fit every filter but `cause`.")]
    offset: Annotated[Count, Meta(description="How many of `total` come before this page.")]
    searched: Annotated[Count, Meta(description="How many of `total` this page was chosen from.")]
    previous_start: _Start
    next_start: _Start
    failures: list[ListedFailure]


def list_failures(
    project: Project,
    *,
    suite: str = "",
    test: Annotated[
        str, Meta(description="If none has just this name, in any suite or variant.")
    ] = "",
    variant: str = "",
    host: str = "",
    device: str = "",
    run: str = "",
    change: str = "",
    commit: Annotated[str, Meta(description="What was tested, or what was pushed.")] = "",
    signature: str = "",
    cause: Literal["any", Cause] = "any",
    window: Annotated[str, Meta(description="A window's name. By default, all.")] = "",
    days: Days = KEPT_DAYS,
    neighbours: WithNeighbours = "false",
    order: Literal["newest", "oldest"] = "newest",
    start: Annotated[str, Meta(description="A page's `next_start` or `previous_start`.")] = "",
    limit: Limit = DEFAULT_LIMIT,
) -> FailureList:
    """The failures that fit every filter, each with its cause as known now."""
    since: float = first_of(int(project.clock // DAY), days) * DAY
    if window:
        since = max(since, choose_window(project, window).start(project.clock))
    wanted = _FailureFilter(
        suite, test, variant, host, device, run, change, commit, signature, since
    )
    found = _Ordered(project, wanted, is_newest_first=order == "newest")
    first, with_neighbours = found.place_of(start), neighbours == "true"
    limit = min(limit, MOST_WITH_NEIGHBOURS if with_neighbours else LARGEST_LIMIT)

    def has_cause(place: int) -> bool:
        return cause == "any" or project.judge.explain(found[place]).cause == cause

    page = search_page(len(found), first, limit, lambda _: 1, has_cause)
    return FailureList(
        total=len(found),
        offset=first,
        searched=page.searched,
        previous_start="" if page.previous == 0 else found.start_at(page.previous),
        next_start=found.start_at(page.next),
        failures=list(_describe(project, [found[p] for p in page.places], with_neighbours)),
    )


class _FailureFilter(NamedTuple):
    suite: str
    test: str
    variant: str
    host: str
    device: str
    run: str
    change: str
    commit: str
    signature: str
    since: float

    def places_in(self, store: ResultStore, index: ErrorIndex) -> Array:
        """Return the index's places of the failures that fit, in the order of their arrival."""
        rows = index.rows
        fits = rows["time"] >= self.since
        if self.signature:
            fits &= rows["error"] == index.numbers.get(self.signature, len(index.numbers))
        if self.suite or self.test or self.variant:
            fits &= np.isin(rows["test"], self._tests(store, distinct(rows["test"][fits])))
        if self.host or self.run or self.change or self.commit:
            parts = paced(distinct(rows["part"][fits]).tolist())
            fits &= np.isin(rows["part"], [p for p in parts if self._fits(store, store.parts[p])])
        places = np.flatnonzero(fits)
        if self.device:
            failures = map(index.failures.__getitem__, paced(places.tolist()))
            places = places[np.fromiter((self.device in f.slot.devices for f in failures), bool)]
        return places

    def _tests(self, store: ResultStore, failed: Array) -> list[int]:
        if exact := store.find_test(self.suite, self.test, self.variant):
            return [exact.id]
        return [
            test.id
            for test in map(store.tests.__getitem__, paced(failed.tolist()))
            if self.suite in ("", test.suite)
            and self.test in ("", test.name)
            and self.variant in ("", test.variant)
        ]

    def _fits(self, store: ResultStore, part: RunPart) -> bool:
        return (
            is_on_host(store, part, self.host)
            and self.run in ("", part.run.name, part.run.name.removeprefix(UNTRUSTED))
            and self.change in ("", part.change_name)
            and (part.commit.startswith(self.commit) or part.head.startswith(self.commit))
        )


class _Ordered:
    """Failures by time, and those of one moment by store and then by arrival.

    A page starts at a moment and a rank within it, which a failure that arrives later cannot move.
    """

    def __init__(self, project: Project, wanted: _FailureFilter, *, is_newest_first: bool) -> None:
        project.errors = project.errors.caught_up()
        self._indexes = project.errors, ErrorIndex(project.untrusted).caught_up()
        stores = zip((project.store, project.untrusted), self._indexes, strict=True)
        places = [wanted.places_in(*each) for each in stores]
        times = [index.rows["time"][own] for index, own in zip(self._indexes, places, strict=True)]
        self._sign, self._trusted = -1 if is_newest_first else 1, len(places[0])
        moments = self._sign * np.rint(np.concatenate(times) * 1e6).astype(np.int64)
        self._order = moments.argsort(kind="stable")
        self._moments, self._places = moments[self._order], np.concatenate(places)

    def __len__(self) -> int:
        return len(self._order)

    def __getitem__(self, place: int) -> Failure:
        entry = self._order[place]
        failures = self._indexes[int(entry >= self._trusted)].failures
        return failures[int(self._places[entry])]

    def start_at(self, place: int | None) -> str | None:
        if place is None:
            return None
        moment = self._moments[place]
        return f"{abs(moment)}-{place - self._moments.searchsorted(moment)}"

    def place_of(self, start: str) -> int:
        if not start:
            return 0
        if not (found := _CURSOR.fullmatch(start)):
            raise BadQuestionError(f"`start` is {quoted(start)}, not a page's `next_start`")
        moment = self._sign * int(found[1])
        first, end = self._moments.searchsorted([moment, moment + 1]).tolist()
        return int(min(first + int(found[2]), end))


def _describe(
    project: Project, failures: list[Failure], with_neighbours: bool
) -> Iterator[ListedFailure]:
    runs = {run: Assessment(project, run) for run in paced({each.part.run for each in failures})}
    neighbours = {run.store: Neighbours(run.store) for run in runs.values() if with_neighbours}
    for failure in failures:
        run, part = runs[failure.part.run], failure.part
        described = describe_in_run(run, failure, neighbours.get(run.store))
        yield ListedFailure(
            **asdict(described),
            job=part.job,
            platform=part.platform,
            build=part.build,
            branch=part.branch,
            commit=part.commit,
            url=part.url,
        )
