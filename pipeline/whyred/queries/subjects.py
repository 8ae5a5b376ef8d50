"""One test or one host: its windows and its recent history."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import chain, islice
from typing import Annotated

import numpy as np
from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import asdict

from whyred.events.errors import NotFoundError
from whyred.events.times import format_time
from whyred.queries import shapes
from whyred.queries.drain import MachineOnProbation, list_probations
from whyred.queries.measurements import MeasurementSeries, measurements_of
from whyred.queries.paging import DEFAULT_LIMIT, Limit, NextOffset, Offset, Page
from whyred.queries.question import quoted
from whyred.queries.ranking import natural_order, tables_by_window
from whyred.queries.run_list import ListedRun, describe_run
from whyred.queries.shapes import Count, CountsByWindow, Timestamp
from whyred.queries.subject_causes import CountsByCause, count_causes, latest_causes
from whyred.slices import paced
from whyred.stages.project import Project
from whyred.store.entities import Failure, Host, Run, Test
from whyred.store.rows import Rows

_RECENT = 20
_HISTORY = 200
_NO_RESULTS = np.zeros(3, np.int64)
_ResetTime = Annotated[Timestamp | None, Meta(description="When it was last reset.")]
_RecentFailures = Annotated[
    list[shapes.ExplainedFailure], Meta(description=f"The latest {_RECENT}, newest first.")
]


class CountsOnHost(Struct):
    host: str
    windows: CountsByWindow
    causes: CountsByCause


class AttemptInHistory(shapes.AttemptOutline):
    """One attempt of one test. A failure has its `cause`, as known now."""

    cause: str | UnsetType = UNSET


class TestDetail(shapes.NamedTest):
    host: Annotated[str, Meta(description="The host that the answer keeps to, or empty.")]
    windows: CountsByWindow
    causes: CountsByCause
    hosts: list[CountsOnHost]
    findings: list[shapes.PublicFinding]
    failures: _RecentFailures
    measurements: list[MeasurementSeries]
    total: Count
    offset: Count
    next_offset: NextOffset
    history: list[AttemptInHistory]
    overrule: Annotated[
        shapes.OverruleNote | None, Meta(description="Who put it into quarantine, or keeps it out.")
    ]
    kept_out: bool
    former_suite: Annotated[
        str | None, Meta(description="Its suite before a rename. Earlier results are listed there.")
    ] = None


def get_test(
    project: Project,
    *,
    suite: str = "",
    test: str,
    variant: str = "",
    host: Annotated[str, Meta(description="Only its results on this host.")] = "",
    limit: Limit = _HISTORY,
    offset: Offset = 0,
) -> TestDetail:
    """One test. The page is of its `history`, newest first."""
    name = (suite, test, variant)
    found = project.store.find_test(*name)
    if found is None:
        raise NotFoundError(f"no window has the test {quoted(' '.join(filter(None, name)))}")
    page = Page.capped(offset, limit)
    only = _find_host(project, host) if host else None
    failures = found.failures
    windows = shapes.windows_of(tables_by_window(project, project.tallies.by_test), found.id)
    by_host = _counts_by_host(project, found)
    if only:
        failures = [each for each in failures if each.part.host is only]
        windows = by_host.get(only) or dict.fromkeys(windows, shapes.counts(_NO_RESULTS))
        by_host = {only: windows} if only in by_host else {}
    causes = latest_causes(project, failures)
    rows = project.store.rows_of_test(found)
    rows = rows[np.isin(rows.slot, [slot.id for slot in only.slots])] if only else rows
    history = _describe_history(project, rows.by_time()[::-1][page.span], failures, causes)
    rule = project.overrules.quarantine_rule(*name)
    renames = project.judge.renames
    names = {(each.suite, test, variant) for each in renames.names_of(found)}
    findings = [f for f in project.findings.by_id.values() if shapes.test_named_in(f) in names]
    former = renames.former.get(found)
    return TestDetail(
        *shapes.name_of(found),
        host=only.name if only else "",
        windows=windows,
        causes=count_causes(causes.values()),
        hosts=_describe_hosts(by_host, causes),
        findings=shapes.describe_findings(findings),
        failures=shapes.explain_failures(project, islice(causes, _RECENT)),
        measurements=measurements_of(project, found, only),
        **page.describe(len(rows)),
        history=history,
        overrule=shapes.note_on(rule) if rule else None,
        kept_out=bool(rule and rule.keep_out),
        former_suite=former.suite if former else None,
    )


def _counts_by_host(project: Project, test: Test) -> dict[Host, CountsByWindow]:
    tallies = project.tallies
    tables = {each.name: tallies.by_test_and_host(each, test) for each in paced(tallies.windows)}
    return {
        host: {name: shapes.counts(table.get(host, _NO_RESULTS)) for name, table in tables.items()}
        for host in set().union(*tables.values())
    }


def _describe_hosts(
    counts: Mapping[Host, CountsByWindow], causes: Mapping[Failure, str]
) -> list[CountsOnHost]:
    on_host = defaultdict(list)
    for failure, cause in causes.items():
        on_host[failure.part.host].append(cause)
    return [
        CountsOnHost(host.name, counts[host], count_causes(on_host[host]))
        for host in sorted(counts, key=lambda host: host.name)
    ]


def _describe_history(
    project: Project, rows: Rows, failures: list[Failure], known: Mapping[Failure, str]
) -> list[AttemptInHistory]:
    outlines = shapes.describe_results(project.store, rows)
    history = [AttemptInHistory(**asdict(each)) for each in outlines]
    # A row does not point to its failure, but they share a part, a slot and a time.
    failed = defaultdict(list)
    for place in np.flatnonzero(rows.failed).tolist():
        key = rows.part.item(place), rows.slot.item(place), rows.time.item(place)
        failed[key].append(history[place])
    for failure in paced(failures):
        if attempts := failed.get((failure.part.id, failure.slot.id, failure.time)):
            attempts.pop().cause = known.get(failure) or project.judge.explain(failure).cause
    return history


class CountsOnCard(Struct):
    device: str
    reset: _ResetTime
    windows: CountsByWindow


class CountsInRun(Struct):
    results: Count
    failed: Count


class RunOnHost(ListedRun, kw_only=True):
    """A run may span several hosts. Only `on_host` is of this one alone."""

    on_host: CountsInRun


class HostDetail(Struct):
    host: str
    platform: str
    last_seen: Timestamp
    reset: _ResetTime
    windows: CountsByWindow
    causes: CountsByCause
    cards: list[CountsOnCard]
    probation: list[MachineOnProbation]
    findings: list[shapes.PublicFinding]
    failures: _RecentFailures
    total: Count
    offset: Count
    next_offset: NextOffset
    history: list[RunOnHost]


def get_host(
    project: Project, *, host: str, limit: Limit = DEFAULT_LIMIT, offset: Offset = 0
) -> HostDetail:
    """One host and its cards. The page is of its `history`, newest first."""
    found, page = _find_host(project, host), Page.capped(offset, limit)
    parts = sorted(found.parts, key=lambda part: -part.last_time)
    runs = list(dict.fromkeys(part.run for part in parts))
    causes = latest_causes(project, chain.from_iterable(part.failures[::-1] for part in parts))
    findings = [f for f in project.findings.by_id.values() if f.subject.get("host") == found.name]
    return HostDetail(
        host=found.name,
        platform=parts[0].platform,
        last_seen=format_time(found.last_time),
        reset=_reset_time(project, found, ""),
        windows=shapes.windows_of(tables_by_window(project, project.tallies.by_host), found.id),
        causes=count_causes(causes.values()),
        cards=_cards_of(project, found),
        probation=list_probations(project, found.name),
        findings=shapes.describe_findings(findings),
        failures=shapes.explain_failures(project, islice(causes, _RECENT)),
        **page.describe(len(runs)),
        history=[_outline_on_host(project, run, found) for run in paced(runs[page.span])],
    )


def _find_host(project: Project, name: str) -> Host:
    store = project.store
    found = store.hosts.get(name) or store.hosts.get(store.history.real_host(name))
    if found is None:
        raise NotFoundError(f"no window has the host {quoted(name)}")
    return found


def _outline_on_host(project: Project, run: Run, host: Host) -> RunOnHost:
    own = [part for part in run.parts if part.host is host]
    counts = CountsInRun(sum(p.results for p in own), sum(len(p.failures) for p in own))
    return RunOnHost(**asdict(describe_run(project, run)), on_host=counts)


def _cards_of(project: Project, host: Host) -> list[CountsOnCard]:
    cards: dict[str, CountsByWindow] = defaultdict(dict)
    for window in project.tallies.windows:
        for (_, device), row in project.tallies.by_card(window, [host]).items():
            cards[device][window.name] = shapes.counts(row)
    return [
        CountsOnCard(device, _reset_time(project, host, device), cards[device])
        for device in sorted(cards, key=natural_order)
    ]


def _reset_time(project: Project, host: Host, device: str) -> str | None:
    time = project.store.resets.get((host.name, device))
    return None if time is None else format_time(time)
