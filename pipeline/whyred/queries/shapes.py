"""The parts that several answers share."""

import math
from collections.abc import Iterable, Mapping

from whyred.events.finding import Finding, Json, Verdict
from whyred.events.model import OUTCOMES
from whyred.events.times import format_time
from whyred.stages.project import Project
from whyred.store.arrays import Array
from whyred.store.entities import Failure, Run, RunPart, Test
from whyred.store.results import ResultStore
from whyred.store.rows import Rows
from whyred.store.windows.tallies import FAILED, PASSED, SKIPPED


def counts(row: Array) -> Json:
    """One row of a table of counts."""
    cells = row.tolist()
    return {
        "results": sum(cells),
        "passed": cells[PASSED],
        "failed": cells[FAILED],
        "skipped": cells[SKIPPED],
    }


def windows_of(tables: Mapping[str, Array], row: int) -> Json:
    return {window: counts(table[row]) for window, table in tables.items()}


def name_of(test: Test) -> dict[str, str]:
    return {"suite": test.suite, "test": test.name, "variant": test.variant}


def test_named_in(finding: Finding) -> tuple[str, str, str]:
    subject = finding.subject
    return subject.get("suite", ""), subject.get("test", ""), subject.get("variant", "")


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    """The open ones first, and the newest first among each."""
    return sorted(findings, key=lambda f: (f.closed is not None, -f.opened, f.id))


def listed(findings: Iterable[Finding]) -> list[Json]:
    return [finding.to_json() for finding in in_order(findings)]


def describe_failure(failure: Failure, verdict: Verdict) -> Json:
    return {
        "id": failure.id or None,
        "run": failure.part.run.name,
        **name_of(failure.test),
        "host": failure.part.host.name,
        "devices": list(failure.slot.devices),
        "worker": failure.slot.worker,
        "change": failure.part.change_name,
        "time": format_time(failure.time),
        "attempt": failure.attempt,
        "repeat": failure.repeat,
        "outcome": failure.outcome,
        "message": failure.message,
        "labels": failure.labels or {},
        "cause": verdict.cause,
        "reason": verdict.reason,
        "finding": verdict.finding,
    }


def explained(project: Project, failures: Iterable[Failure]) -> list[Json]:
    """Newest first."""
    ordered = sorted(failures, key=lambda failure: -failure.time)
    return [describe_failure(failure, project.judge.explain(failure)) for failure in ordered]


def describe_results(store: ResultStore, rows: Rows) -> list[Json]:
    columns = (
        rows.test,
        rows.part,
        rows.slot,
        rows.time,
        rows.outcome,
        rows.attempt,
        rows.duration,
    )
    results = []
    for test, part_id, slot_id, time, outcome, attempt, duration in zip(
        *(column.tolist() for column in columns), strict=True
    ):
        part, slot = store.parts[part_id], store.slots[slot_id]
        results.append(
            {
                "run": part.run.name,
                **name_of(store.tests[test]),
                "host": part.host.name,
                "devices": list(slot.devices),
                "worker": slot.worker,
                "change": part.change_name,
                "time": format_time(time),
                "attempt": attempt,
                "outcome": OUTCOMES[outcome],
                "duration": float(f"{duration:.3g}") if math.isfinite(duration) else None,
            }
        )
    return results


def describe_part(part: RunPart) -> Json:
    fields = ("job", "platform", "build", "url", "branch", "commit", "target", "base", "results")
    return {
        "host": part.host.name,
        "change": part.change_name,
        **{field: getattr(part, field) for field in fields},
        "failed": len(part.failures),
    }


def finish_time(run: Run) -> float:
    """Its last result's time, or for a run with no results, when it was closed."""
    times = [part.last_time for part in run.parts] or [end.time for end in run.ends.values()]
    return max(times)


def outline_run(run: Run) -> Json:
    """What is known of a run without reading its rows."""
    return {
        "run": run.name,
        "complete": run.complete,
        "results": run.results,
        "failed": sum(len(part.failures) for part in run.parts),
        "finished": format_time(finish_time(run)),
        "parts": [describe_part(part) for part in run.parts],
    }
