"""Tests and hosts, worst first, and the heat map of one against the other."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from whyred.events.finding import Json
from whyred.events.times import format_time
from whyred.queries.parameters import Parameters
from whyred.queries.shapes import counts, name_of, test_named_in, windows_of
from whyred.stages.project import Project
from whyred.store.arrays import Array
from whyred.store.windows.buckets import Window
from whyred.store.windows.tallies import FAILED, PASSED

SORTS = ("failed", "rate", "results")
_HEAT_TESTS = 30
_HEAT_HOSTS = 40


def tests(project: Project, parameters: Parameters) -> Json:
    tables = tables_by_window(project, project.tallies.by_test)
    ids, paging = _page(project, tables, parameters)
    kinds = defaultdict(set)
    for finding in project.findings.open_findings():
        kinds[test_named_in(finding)].add(finding.kind)
    entries = [
        {
            **name_of(test),
            "open": sorted(kinds[test.suite, test.name, test.variant]),
            "windows": windows_of(tables, test.id),
        }
        for test in map(project.store.tests.__getitem__, ids)
    ]
    return {**paging, "tests": entries}


def hosts(project: Project, parameters: Parameters) -> Json:
    tables = tables_by_window(project, project.tallies.by_host)
    ids, paging = _page(project, tables, parameters)
    kinds = defaultdict(set)
    for finding in project.findings.open_findings():
        kinds[finding.subject.get("host")].add(finding.kind)
    entries = [
        {
            "host": host.name,
            "platform": host.parts[-1].platform,
            "last_seen": format_time(host.last_time),
            "open": sorted(kinds[host.name]),
            "windows": windows_of(tables, host.id),
        }
        for host in map(project.store.hosts.__getitem__, ids)
    ]
    return {**paging, "hosts": entries}


def heatmap(project: Project, parameters: Parameters) -> Json:
    """The tests that failed most, against the hosts that failed most."""
    tallies, store = project.tallies, project.store
    window = parameters.window(tallies)
    by_test, by_host = tallies.by_test(window), tallies.by_host(window)
    test_ids = _rank(by_test, np.flatnonzero(by_test[:, FAILED]), "failed")[:_HEAT_TESTS]
    host_ids = _rank(by_host, np.flatnonzero(by_host.any(axis=1)), "failed")[:_HEAT_HOSTS]
    columns = sorted((store.hosts[each] for each in host_ids.tolist()), key=lambda h: h.name)
    rows = []
    for test in map(store.tests.__getitem__, test_ids.tolist()):
        cells = tallies.by_test_and_host(window, test)
        row = [counts(cells[host]) if host in cells else None for host in columns]
        rows.append({**name_of(test), "cells": row})
    return {**_naming(project, window), "hosts": [host.name for host in columns], "tests": rows}


def tables_by_window(project: Project, table_of: Callable[[Window], Array]) -> dict[str, Array]:
    return {window.name: table_of(window) for window in project.tallies.windows}


def _page(
    project: Project, tables: dict[str, Array], parameters: Parameters
) -> tuple[list[int], Json]:
    """The ids on the page that was asked for. Whatever has a result in any window is listed."""
    window, sort = parameters.window(project.tallies), parameters.choice("sort", SORTS)
    page = parameters.page()
    present = np.flatnonzero(_results(np.add.reduce(list(tables.values()))))
    ids = _rank(tables[window.name], present, sort)[page.span].tolist()
    return ids, {**_naming(project, window), "sort": sort, **page.describe(len(present))}


def _naming(project: Project, chosen: Window) -> Json:
    return {"window": chosen.name, "window_names": [w.name for w in project.tallies.windows]}


def _results(table: Array) -> Array:
    # Several times faster than `sum(axis=1)` over three columns.
    results: Array = sum(table.T[1:], table.T[0])
    return results


def _rank(table: Array, ids: Array, sort: str) -> Array:
    """Ties keep the order of ids, so that pages neither overlap nor leave gaps."""
    failed = table[ids, FAILED]
    rate = failed / np.maximum(failed + table[ids, PASSED], 1)
    if sort == "results":
        keys = (-failed, -_results(table)[ids])
    else:
        keys = (-failed, -rate) if sort == "rate" else (-rate, -failed)
    ranked: Array = ids[np.lexsort(keys)]
    return ranked
