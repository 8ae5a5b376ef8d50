"""Tests and hosts, worst first, and the heat map of one against the other."""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct

from whyred.events.finding import Finding
from whyred.events.times import format_time
from whyred.queries import shapes
from whyred.queries.paging import DEFAULT_LIMIT, Limit, NextOffset, Offset, Page
from whyred.slices import paced
from whyred.stages.project import Project
from whyred.store.arrays import Array
from whyred.store.windows.buckets import Window
from whyred.store.windows.tallies import FAILED, PASSED

_HEAT_TESTS = 30
_HEAT_HOSTS = 40
_DIGITS = re.compile(r"([0-9]+)")

SortOrder = Literal["failed", "rate", "results"]
WindowName = Annotated[str, Meta(description="Such as `24h`. By default the longest.")]
_OpenKinds = Annotated[list[str], Meta(description="The kinds of its open findings.")]


class _Ranking(Struct):
    window: str
    window_names: list[str]
    sort: SortOrder
    total: shapes.Count
    offset: shapes.Count
    next_offset: NextOffset


class RankedTest(shapes.NamedTest):
    open: _OpenKinds
    windows: shapes.CountsByWindow


class TestRanking(_Ranking):
    tests: list[RankedTest]


def rank_tests(
    project: Project,
    *,
    window: WindowName = "",
    sort: SortOrder = "failed",
    test: Annotated[str, Meta(description="Only the tests of exactly this name.")] = "",
    limit: Limit = DEFAULT_LIMIT,
    offset: Offset = 0,
) -> TestRanking:
    """Every test, ranked."""
    window, page = choose_window(project, window).name, Page.capped(offset, limit)
    tables = tables_by_window(project, project.tallies.by_test)
    ids = _rank(tables[window], _ids_with_results(tables), sort)
    if test:
        ids = ids[np.isin(ids, [each.id for each in project.store.tests if each.name == test])]
    kinds = _open_kinds(project, shapes.test_named_in)
    tests = [
        RankedTest(
            *shapes.name_of(each),
            open=sorted(kinds[shapes.name_of(each)]),
            windows=shapes.windows_of(tables, each.id),
        )
        for each in map(project.store.tests.__getitem__, ids[page.span].tolist())
    ]
    return TestRanking(window, list(tables), sort, **page.describe(len(ids)), tests=tests)


class RankedHost(Struct):
    host: str
    platform: str
    last_seen: shapes.Timestamp
    open: _OpenKinds
    windows: shapes.CountsByWindow


class HostRanking(_Ranking):
    hosts: list[RankedHost]


def rank_hosts(
    project: Project,
    *,
    window: WindowName = "",
    sort: SortOrder = "failed",
    limit: Limit = DEFAULT_LIMIT,
    offset: Offset = 0,
) -> HostRanking:
    """Every host, ranked."""
    window, page = choose_window(project, window).name, Page.capped(offset, limit)
    tables = tables_by_window(project, project.tallies.by_host)
    ids = _rank(tables[window], _ids_with_results(tables), sort)
    kinds = _open_kinds(project, lambda finding: finding.subject.get("host"))
    hosts = [
        RankedHost(
            host=host.name,
            platform=host.parts[-1].platform,
            last_seen=format_time(host.last_time),
            open=sorted(kinds[host.name]),
            windows=shapes.windows_of(tables, host.id),
        )
        for host in map(project.store.hosts.__getitem__, ids[page.span].tolist())
    ]
    return HostRanking(window, list(tables), sort, **page.describe(len(ids)), hosts=hosts)


class HeatmapRow(shapes.NamedTest):
    cells: Annotated[
        list[shapes.ResultCounts | None],
        Meta(description="In the order of `hosts`. Null where the test did not run."),
    ]


class Heatmap(Struct):
    window: str
    window_names: list[str]
    total: Annotated[shapes.Count, Meta(description="The tests that failed in the window.")]
    offset: shapes.Count
    next_offset: NextOffset
    limit: Annotated[shapes.Count, Meta(description="The most tests on a page.")]
    host_total: Annotated[shapes.Count, Meta(description="The hosts with results in the window.")]
    host_offset: shapes.Count
    next_host_offset: NextOffset
    host_limit: shapes.Count
    hosts: list[str]
    tests: list[HeatmapRow]


def get_heatmap(
    project: Project,
    *,
    window: WindowName = "",
    offset: Offset = 0,
    host_offset: Annotated[
        int, Meta(ge=0, description="The `next_host_offset` of the page before.")
    ] = 0,
) -> Heatmap:
    """The tests that failed most, with a cell for each of the hosts that failed most."""
    tallies, store = project.tallies, project.store
    chosen = choose_window(project, window)
    by_test, by_host = tallies.by_test(chosen), tallies.by_host(chosen)
    test_ids = _rank(by_test, np.flatnonzero(by_test[:, FAILED]), "failed")
    host_ids = _rank(by_host, np.flatnonzero(by_host.any(axis=1)), "failed")
    down, across = Page(offset, _HEAT_TESTS), Page(host_offset, _HEAT_HOSTS)
    columns = [store.hosts[each] for each in host_ids[across.span].tolist()]
    columns.sort(key=lambda host: natural_order(host.name))
    rows = []
    for test in paced([store.tests[each] for each in test_ids[down.span].tolist()]):
        table = tallies.by_test_and_host(chosen, test)
        cells = [shapes.counts(table[host]) if host in table else None for host in columns]
        rows.append(HeatmapRow(*shapes.name_of(test), cells))
    return Heatmap(
        window=chosen.name,
        window_names=[each.name for each in tallies.windows],
        **down.describe(len(test_ids)),
        limit=down.limit,
        host_total=len(host_ids),
        host_offset=host_offset,
        next_host_offset=across.describe(len(host_ids))["next_offset"],
        host_limit=across.limit,
        hosts=[host.name for host in columns],
        tests=rows,
    )


def natural_order(name: str) -> list[tuple[int, str]]:
    """Return a key by which `gpu-10` sorts after `gpu-9`."""
    return [(len(piece) * (place % 2), piece) for place, piece in enumerate(_DIGITS.split(name))]


def tables_by_window(project: Project, table_of: Callable[[Window], Array]) -> dict[str, Array]:
    return {window.name: table_of(window) for window in project.tallies.windows}


def _open_kinds(
    project: Project, subject_of: Callable[[Finding], object]
) -> defaultdict[object, set[str]]:
    """Return the kinds of the open findings, by subject."""
    kinds = defaultdict(set)
    for finding in project.findings.open_findings():
        kinds[subject_of(finding)].add(finding.kind)
    return kinds


def choose_window(project: Project, name: str) -> Window:
    tallies = project.tallies
    return tallies.window(name) if name else max(tallies.windows, key=lambda each: each.span)


def _ids_with_results(tables: dict[str, Array]) -> Array:
    """Return the ids that have a result in any window."""
    return np.flatnonzero(_results(np.add.reduce(list(tables.values()))))


def _results(table: Array) -> Array:
    # Several times faster than `sum(axis=1)` over three columns.
    results: Array = sum(table.T[1:], table.T[0])
    return results


def _rank(table: Array, ids: Array, sort: SortOrder) -> Array:
    """Sort the ids, worst first. Ties keep their order, so that pages never overlap."""
    failed = table[ids, FAILED]
    rate = failed / np.maximum(failed + table[ids, PASSED], 1)
    if sort == "results":
        keys = (-failed, -_results(table)[ids])
    else:
        keys = (-failed, -rate) if sort == "rate" else (-rate, -failed)
    ranked: Array = ids[np.lexsort(keys)]
    return ranked
