"""One test or one host: its windows and its recent history."""

from collections import defaultdict
from itertools import chain, islice

import numpy as np

from whyred.events.errors import NotFoundError
from whyred.events.finding import Json
from whyred.events.times import format_time
from whyred.queries import shapes
from whyred.queries.measurements import measurements_of
from whyred.queries.parameters import Parameters, quoted
from whyred.queries.ranking import tables_by_window
from whyred.stages.project import Project
from whyred.store.entities import Host, Test

_RECENT = 20
_HISTORY = 200
_NO_RESULTS = np.zeros(3, np.int64)


def test(project: Project, parameters: Parameters) -> Json:
    name = (parameters.text("suite"), parameters.required("test"), parameters.text("variant"))
    found = project.store.find_test(*name)
    if found is None:
        raise NotFoundError(f"no window has the test {quoted(' '.join(filter(None, name)))}")
    page = parameters.page(_HISTORY)
    history = project.store.rows_of_test(found).by_time()[::-1]
    findings = [f for f in project.findings.by_id.values() if shapes.test_named_in(f) == name]
    return {
        **shapes.name_of(found),
        "windows": shapes.windows_of(tables_by_window(project, project.tallies.by_test), found.id),
        "hosts": _hosts_of(project, found),
        "findings": shapes.listed(findings),
        "failures": shapes.explained(project, found.failures[-_RECENT:]),
        "measurements": measurements_of(project, found),
        **page.describe(len(history)),
        "history": shapes.describe_results(project.store, history[page.span]),
    }


def host(project: Project, parameters: Parameters) -> Json:
    store, name = project.store, parameters.required("host")
    found = store.hosts.get(name) or store.hosts.get(store.history.real_host(name))
    if found is None:
        raise NotFoundError(f"no window has the host {quoted(name)}")
    page = parameters.page()
    parts = sorted(found.parts, key=lambda part: -part.last_time)
    runs = list(dict.fromkeys(part.run for part in parts))
    failures = chain.from_iterable(reversed(part.failures) for part in parts)
    findings = [f for f in project.findings.by_id.values() if f.subject.get("host") == found.name]
    return {
        "host": found.name,
        "platform": parts[0].platform,
        "last_seen": format_time(found.last_time),
        "reset": _reset_time(project, found, ""),
        "windows": shapes.windows_of(tables_by_window(project, project.tallies.by_host), found.id),
        "cards": _cards_of(project, found),
        "findings": shapes.listed(findings),
        "failures": shapes.explained(project, islice(failures, _RECENT)),
        **page.describe(len(runs)),
        "history": [shapes.outline_run(run) for run in runs[page.span]],
    }


def _hosts_of(project: Project, found: Test) -> list[Json]:
    tallies = project.tallies
    tables = {window.name: tallies.by_test_and_host(window, found) for window in tallies.windows}
    return [
        {
            "host": each.name,
            "windows": {
                window: shapes.counts(table.get(each, _NO_RESULTS))
                for window, table in tables.items()
            },
        }
        for each in sorted(set().union(*tables.values()), key=lambda each: each.name)
    ]


def _cards_of(project: Project, found: Host) -> list[Json]:
    cards: dict[str, Json] = defaultdict(dict)
    for window in project.tallies.windows:
        for (_, device), row in project.tallies.by_card(window, [found]).items():
            cards[device][window.name] = shapes.counts(row)
    return [
        {"device": device, "reset": _reset_time(project, found, device), "windows": cards[device]}
        # Slot 10 comes after slot 9.
        for device in sorted(cards, key=lambda device: (len(device), device))
    ]


def _reset_time(project: Project, found: Host, device: str) -> str | None:
    time = project.store.resets.get((found.name, device))
    return None if time is None else format_time(time)
