"""One test or one host: its windows and its recent history."""

from collections import defaultdict
from itertools import chain, islice
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from whyred.events.errors import NotFoundError
from whyred.events.times import format_time
from whyred.queries import shapes
from whyred.queries.drain import MachineOnProbation, list_probations
from whyred.queries.measurements import MeasurementSeries, measurements_of
from whyred.queries.paging import DEFAULT_LIMIT, Limit, NextOffset, Offset, Page
from whyred.queries.question import quoted
from whyred.queries.ranking import tables_by_window
from whyred.queries.shapes import Count, CountsByWindow, Timestamp
from whyred.stages.project import Project
from whyred.store.entities import Host, Test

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


class TestDetail(shapes.NamedTest):
    windows: CountsByWindow
    hosts: list[CountsOnHost]
    findings: list[shapes.PublicFinding]
    failures: _RecentFailures
    measurements: list[MeasurementSeries]
    total: Count
    offset: Count
    next_offset: NextOffset
    history: list[shapes.AttemptOutline]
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
    limit: Limit = _HISTORY,
    offset: Offset = 0,
) -> TestDetail:
    """One test. The page is of its `history`, newest first."""
    name = (suite, test, variant)
    found = project.store.find_test(*name)
    if found is None:
        raise NotFoundError(f"no window has the test {quoted(' '.join(filter(None, name)))}")
    page = Page.capped(offset, limit)
    history = project.store.rows_of_test(found).by_time()[::-1]
    rule = project.overrules.quarantine_rule(*name)
    renames = project.judge.renames
    names = {(each.suite, test, variant) for each in renames.names_of(found)}
    findings = [f for f in project.findings.by_id.values() if shapes.test_named_in(f) in names]
    former = renames.former.get(found)
    return TestDetail(
        *shapes.name_of(found),
        windows=shapes.windows_of(tables_by_window(project, project.tallies.by_test), found.id),
        hosts=_hosts_of(project, found),
        findings=shapes.describe_findings(findings),
        failures=shapes.explain_failures(project, found.failures[-_RECENT:]),
        measurements=measurements_of(project, found),
        **page.describe(len(history)),
        history=shapes.describe_results(project.store, history[page.span]),
        overrule=shapes.note_on(rule) if rule else None,
        kept_out=bool(rule and rule.keep_out),
        former_suite=former.suite if former else None,
    )


def _hosts_of(project: Project, test: Test) -> list[CountsOnHost]:
    tallies = project.tallies
    tables = {window.name: tallies.by_test_and_host(window, test) for window in tallies.windows}
    return [
        CountsOnHost(
            host=host.name,
            windows={
                window: shapes.counts(table.get(host, _NO_RESULTS))
                for window, table in tables.items()
            },
        )
        for host in sorted(set().union(*tables.values()), key=lambda host: host.name)
    ]


class CountsOnCard(Struct):
    device: str
    reset: _ResetTime
    windows: CountsByWindow


class HostDetail(Struct):
    host: str
    platform: str
    last_seen: Timestamp
    reset: _ResetTime
    windows: CountsByWindow
    cards: list[CountsOnCard]
    probation: list[MachineOnProbation]
    findings: list[shapes.PublicFinding]
    failures: _RecentFailures
    total: Count
    offset: Count
    next_offset: NextOffset
    history: list[shapes.RunOutline]


def get_host(
    project: Project, *, host: str, limit: Limit = DEFAULT_LIMIT, offset: Offset = 0
) -> HostDetail:
    """One host and its cards. The page is of its `history`, newest first."""
    store = project.store
    found = store.hosts.get(host) or store.hosts.get(store.history.real_host(host))
    if found is None:
        raise NotFoundError(f"no window has the host {quoted(host)}")
    page = Page.capped(offset, limit)
    parts = sorted(found.parts, key=lambda part: -part.last_time)
    runs = list(dict.fromkeys(part.run for part in parts))
    failures = chain.from_iterable(reversed(part.failures) for part in parts)
    findings = [f for f in project.findings.by_id.values() if f.subject.get("host") == found.name]
    return HostDetail(
        host=found.name,
        platform=parts[0].platform,
        last_seen=format_time(found.last_time),
        reset=_reset_time(project, found, ""),
        windows=shapes.windows_of(tables_by_window(project, project.tallies.by_host), found.id),
        cards=_cards_of(project, found),
        probation=list_probations(project, found.name),
        findings=shapes.describe_findings(findings),
        failures=shapes.explain_failures(project, islice(failures, _RECENT)),
        **page.describe(len(runs)),
        history=[shapes.outline_run(run) for run in runs[page.span]],
    )


def _cards_of(project: Project, host: Host) -> list[CountsOnCard]:
    cards: dict[str, CountsByWindow] = defaultdict(dict)
    for window in project.tallies.windows:
        for (_, device), row in project.tallies.by_card(window, [host]).items():
            cards[device][window.name] = shapes.counts(row)
    return [
        CountsOnCard(device, _reset_time(project, host, device), cards[device])
        # Card 10 comes after card 9.
        for device in sorted(cards, key=lambda device: (len(device), device))
    ]


def _reset_time(project: Project, host: Host, device: str) -> str | None:
    time = project.store.resets.get((host.name, device))
    return None if time is None else format_time(time)
