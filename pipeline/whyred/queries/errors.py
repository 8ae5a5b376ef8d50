"""Errors as a subject: signatures ranked, and where and when each one occurs."""

from collections import Counter
from functools import cached_property
from typing import Annotated, Literal, TypedDict

import numpy as np
from msgspec import Meta, Struct

from whyred.events.errors import NotFoundError
from whyred.events.times import format_time
from whyred.queries import shapes
from whyred.queries.paging import DEFAULT_LIMIT, Limit, NextOffset, Offset, Page
from whyred.queries.question import quoted
from whyred.queries.ranking import WindowName, choose_window
from whyred.queries.shapes import Count, Timestamp
from whyred.slices import paced
from whyred.stages.project import Project
from whyred.store.arrays import Array, distinct, number
from whyred.store.windows.buckets import Window

_PLACES_SHOWN = 20
_EXPLAINED = 50
_Sort = Literal["runs", "failures", "newest"]


class _ErrorFields(Struct):
    signature: str
    error: Annotated[str, Meta(description="Its latest wording in the window.")]
    new: Annotated[bool, Meta(description="Its first failure in any window is under a day old.")]
    first_seen: Annotated[Timestamp, Meta(description="In any window.")]
    last_seen: Timestamp
    failed: Count
    run_count: Count
    test_count: Count
    host_count: Count
    change_count: Count
    trend: Annotated[list[Count], Meta(description="Failures in each step from `start`.")]


class _Period(TypedDict):
    window: str
    window_names: list[str]
    start: str
    step_seconds: int


class RankedError(_ErrorFields):
    """The counts are of the window."""


class ErrorRanking(Struct):
    window: str
    window_names: list[str]
    start: Timestamp
    step_seconds: int
    sort: _Sort
    total: Count
    offset: Count
    next_offset: NextOffset
    errors: list[RankedError]


def rank_errors(
    project: Project,
    *,
    window: WindowName = "",
    sort: _Sort = "runs",
    limit: Limit = DEFAULT_LIMIT,
    offset: Offset = 0,
) -> ErrorRanking:
    """Every signature that failed in the window, ranked."""
    errors, page = _Errors(project, choose_window(project, window)), Page.capped(offset, limit)
    ranked = errors.ranked(sort).tolist()
    shown = [errors.outline(each, errors.places_of(each)) for each in paced(ranked[page.span])]
    return ErrorRanking(**errors.period, sort=sort, **page.describe(len(ranked)), errors=shown)


class TestWithError(shapes.NamedTest):
    __test__ = False  # not for pytest to collect

    failed: Count


class HostWithError(Struct):
    host: str
    failed: Count


class ChangeWithError(Struct):
    change: shapes.ChangeName
    failed: Count


class ErrorDetail(Struct):
    window: str
    window_names: list[str]
    start: Timestamp
    step_seconds: int
    outline: RankedError
    tests: Annotated[list[TestWithError], Meta(description=f"The {_PLACES_SHOWN} commonest.")]
    hosts: Annotated[list[HostWithError], Meta(description="Likewise.")]
    changes: Annotated[list[ChangeWithError], Meta(description="Likewise.")]
    findings: Annotated[
        list[shapes.PublicFinding], Meta(description=f"Of its latest {_EXPLAINED} failures.")
    ]


def get_error(project: Project, *, signature: str, window: WindowName = "") -> ErrorDetail:
    """One signature's trend, tests, hosts and changes. `/failures` lists its failures."""
    errors = _Errors(project, choose_window(project, window))
    if (error := errors.index.numbers.get(signature)) is None:
        raise NotFoundError(f"no window has the signature {quoted(signature)}")
    places, store, known = errors.places_of(error), project.store, project.findings.by_id
    rows = errors.index.rows[places]
    hosts, changes = Counter[str](), Counter[str]()
    for part_id, failed in _commonest(rows["part"]):
        hosts[store.parts[part_id].host.name] += failed
        changes[store.parts[part_id].change_name] += failed
    latest = map(errors.index.failures.__getitem__, places[-_EXPLAINED:].tolist())
    cited = {project.judge.explain(failure).finding for failure in latest}
    return ErrorDetail(
        **errors.period,
        outline=errors.outline(error, places),
        tests=[
            TestWithError(*shapes.name_of(store.tests[test_id]), failed)
            for test_id, failed in _commonest(rows["test"])[:_PLACES_SHOWN]
        ],
        hosts=[HostWithError(*each) for each in hosts.most_common(_PLACES_SHOWN)],
        changes=[ChangeWithError(*each) for each in changes.most_common(_PLACES_SHOWN)],
        findings=shapes.describe_findings(known[key] for key in cited if key and key in known),
    )


class _Errors:
    """A project's errors in one window. A place is one in the index's `rows`."""

    def __init__(self, project: Project, window: Window) -> None:
        self.index = project.errors = project.errors.caught_up()
        self._project, self._window = project, window
        self._start = max(window.start(project.clock), 0)
        self._first_times = self.index.first_times()
        self._new_since = self.index.new_since(project.clock)
        self._places = np.flatnonzero(self.index.rows["time"] >= self._start)
        self._errors = self.index.rows["error"][self._places]

    @property
    def period(self) -> _Period:
        return _Period(
            window=self._window.name,
            window_names=[each.name for each in self._project.tallies.windows],
            start=format_time(self._start),
            step_seconds=self._window.bucket,
        )

    def ranked(self, sort: _Sort) -> Array:
        failed = self.index.counts_since(self._start)
        runs = self._run_numbers[self.index.rows["part"][self._places]]
        pairs = distinct(self._errors.astype(np.int64) << 32 | runs)
        run_counts = np.bincount(pairs >> 32, minlength=len(failed))
        first = {"runs": run_counts, "failures": failed, "newest": self._first_times}[sort]
        order: Array = np.lexsort((-run_counts, -failed, -first))
        ranked: Array = order[failed[order] > 0]
        return ranked

    def places_of(self, error: int) -> Array:
        """Return them oldest first."""
        places = self._places[self._errors == error]
        ordered: Array = places[self.index.rows["time"][places].argsort(kind="stable")]
        return ordered

    def outline(self, error: int, places: Array) -> RankedError:
        index, step = self.index, self._window.bucket
        rows = index.rows[places]
        anywhen = places if len(places) else np.flatnonzero(index.rows["error"] == error)
        latest = index.failures[anywhen[-1]]
        parts = list(map(self._project.store.parts.__getitem__, distinct(rows["part"]).tolist()))
        steps = int((self._project.clock - self._start) // step) + 1
        # A result may be dated a little ahead of the clock.
        step_of = np.minimum((rows["time"] - self._start) // step, steps - 1).astype(np.intp)
        return RankedError(
            signature=latest.error.signature,
            error=latest.error.text,
            new=bool(self._first_times[error] > self._new_since),
            first_seen=format_time(self._first_times.item(error)),
            last_seen=format_time(latest.time),
            failed=len(rows),
            run_count=len({part.run for part in parts}),
            test_count=len(distinct(rows["test"])),
            host_count=len({part.host for part in parts}),
            change_count=len({part.change_name for part in parts} - {""}),
            trend=np.bincount(step_of, minlength=steps).tolist(),
        )

    @cached_property
    def _run_numbers(self) -> Array:
        """By the id of a part."""
        parts = list(self._project.store.parts)
        numbers = np.zeros(self._project.store.parts.size, np.int64)
        numbers[[part.id for part in parts]] = number([part.run for part in parts], {})
        return numbers


def _commonest(ids: Array) -> list[tuple[int, int]]:
    found, counts = np.unique(ids, return_counts=True)
    order = (-counts).argsort(kind="stable")
    return list(zip(found[order].tolist(), counts[order].tolist(), strict=True))
