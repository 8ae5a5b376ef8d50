"""A project's totals, since it began and in each window."""

from whyred.events.finding import Json
from whyred.events.model import FAILURES, PASSES
from whyred.events.times import format_time
from whyred.queries.parameters import Parameters
from whyred.stages.project import Project
from whyred.store.windows.buckets import Window


def summary(project: Project, _: Parameters) -> Json:
    totals, store = project.totals, project.store
    return {
        "results": totals.results,
        "duplicates": totals.duplicates,
        "late": totals.late,
        "outcomes": totals.outcomes,
        "tests": len(store.tests),
        "hosts": len(store.hosts),
        "runs": len(store.runs),
        "windows": {window.name: _within(project, window) for window in project.tallies.windows},
    }


def _within(project: Project, window: Window) -> Json:
    outcomes = project.tallies.outcomes(window)
    passed = sum(outcomes.get(name, 0) for name in PASSES)
    failed = sum(outcomes.get(name, 0) for name in FAILURES)
    duplicates, late = project.totals.unapplied(window, project.clock)
    return {
        "start": format_time(max(window.start(project.clock), 0)) if project.clock else None,
        "results": sum(outcomes.values()),
        "passed": passed,
        "failed": failed,
        "skipped": sum(outcomes.values()) - passed - failed,
        "duplicates": duplicates,
        "late": late,
        "outcomes": outcomes,
    }
