"""The parts that several answers share, each beside the function that builds it.

The docstrings of these types, and the descriptions of their fields, appear in the OpenAPI
description.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, NotRequired, TypedDict, TypeVar, cast

from msgspec import UNSET, Meta, Struct, UnsetType

from whyred.control.records import Overrule
from whyred.events.finding import Finding, Json, Verdict
from whyred.events.outcomes import OUTCOMES, Outcome
from whyred.events.times import format_time
from whyred.stages.project import Project
from whyred.store.arrays import Array
from whyred.store.entities import Failure, Run, RunPart, Test
from whyred.store.results import ResultStore
from whyred.store.rows import Rows
from whyred.store.windows.tallies import FAILED, PASSED, SKIPPED

T = TypeVar("T", bound=type)
Count = Annotated[int, Meta(ge=0)]
Timestamp = Annotated[str, Meta(extra_json_schema={"format": "date-time"})]
ByOutcome = Annotated[dict[str, Count], Meta(description="By outcome, without the zeros.")]
GravestCause = Annotated[
    str | None, Meta(description="The gravest among the failures that no retry passed, if any.")
]
ChangeName = Annotated[
    str, Meta(description="The change, or a branch that is not mainline. Empty on mainline.")
]


def schema_name(name: str) -> Callable[[T], T]:
    """Name a type's OpenAPI component, where another Python type already has that name."""

    def rename(cls: T) -> T:
        cls.__name__ = name
        return cls

    return rename


class JudgeError(Struct):
    """An internal error that has stopped a component of the judge."""

    component: str
    error: str


@schema_name("Counts")
class ResultCounts(Struct, gc=False):
    """Each attempt counts."""

    results: Count
    passed: Count
    failed: Count
    skipped: Count


CountsByWindow = Annotated[dict[str, ResultCounts], Meta(description="By the window's name.")]


def counts(row: Array) -> ResultCounts:
    """Describe one row of a table of counts."""
    cells = row.tolist()
    return ResultCounts(
        results=sum(cells), passed=cells[PASSED], failed=cells[FAILED], skipped=cells[SKIPPED]
    )


def windows_of(tables: Mapping[str, Array], row: int) -> CountsByWindow:
    return {window: counts(table[row]) for window, table in tables.items()}


class NamedTest(Struct):
    suite: str
    test: str
    variant: str


def name_of(test: Test) -> tuple[str, str, str]:
    """Return the fields of `NamedTest`."""
    return test.suite, test.name, test.variant


def test_named_in(finding: Finding) -> tuple[str, str, str]:
    subject = finding.subject
    return subject.get("suite", ""), subject.get("test", ""), subject.get("variant", "")


class OverruleNote(Struct):
    """The overrule that applies to a finding, a test or a failure."""

    id: str
    author: str
    reason: str
    expires: Timestamp


def note_on(overrule: Overrule) -> OverruleNote:
    made = overrule.made
    return OverruleNote(overrule.id, made.author, made.reason, format_time(overrule.expires))


# Not a Struct: a finding from a later release's worker may have subject keys that are not here.
@schema_name("Finding")
class PublicFinding(TypedDict):
    """One fault over one stretch of time. The optional keys name what is at fault."""

    id: str
    kind: str
    project: str
    opened: Timestamp
    since: Timestamp
    closed: Timestamp | None
    closed_reason: str | None
    group: str
    summary: str
    evidence: Json
    suite: NotRequired[str]
    test: NotRequired[str]
    variant: NotRequired[str]
    branch: NotRequired[str]
    job: NotRequired[str]
    platform: NotRequired[str]
    platforms: NotRequired[list[str]]
    signature: NotRequired[str]
    host: NotRequired[str]
    device: NotRequired[str]
    change: NotRequired[str]
    after: NotRequired[str]
    measurement: NotRequired[str]
    error: NotRequired[str]
    muted: NotRequired[OverruleNote]


def describe_finding(finding: Finding) -> PublicFinding:
    return cast(PublicFinding, finding.to_json())


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    """Sort open findings before closed ones, and the newest first among each."""
    return sorted(findings, key=lambda f: (f.closed is not None, -f.opened, f.id))


def describe_findings(findings: Iterable[Finding]) -> list[PublicFinding]:
    return [describe_finding(finding) for finding in in_order(findings)]


class _AttemptFields(Struct, gc=False):
    run: str
    suite: str
    test: str
    variant: str
    host: str
    devices: list[str]
    worker: str
    change: ChangeName
    time: Timestamp
    attempt: Count
    outcome: Outcome


@schema_name("Attempt")
class AttemptOutline(_AttemptFields):
    """One attempt of one test."""

    duration: float | None


def describe_results(store: ResultStore, rows: Rows) -> list[AttemptOutline]:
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
    for test_id, part_id, slot_id, time, outcome, attempt, duration in zip(
        *(column.tolist() for column in columns), strict=True
    ):
        test, part, slot = store.tests[test_id], store.parts[part_id], store.slots[slot_id]
        results.append(
            AttemptOutline(
                run=part.run.name,
                suite=test.suite,
                test=test.name,
                variant=test.variant,
                host=part.host.name,
                devices=list(slot.devices),
                worker=slot.worker,
                change=part.change_name,
                time=format_time(time),
                attempt=attempt,
                outcome=OUTCOMES[outcome],
                duration=float(f"{duration:.3g}") if math.isfinite(duration) else None,
            )
        )
    return results


@schema_name("Failure")
class ExplainedFailure(_AttemptFields):
    """One failed attempt, with its cause as known now. Its run tells the optional keys."""

    id: Annotated[str | None, Meta(description="The producer's own label.")]
    selector: Annotated[str, Meta(description="What its runner takes to run just this test.")]
    repeat: Count
    message: str
    error: Annotated[str, Meta(description="The one line that says why it failed.")]
    signature: Annotated[str, Meta(description="Shared by failures with the same error.")]
    labels: dict[str, str]
    cause: Annotated[str, Meta(description="broken, flaky, host, change, fleet or unknown.")]
    confidence: Annotated[
        float, Meta(ge=0, le=1, description="The probability that `cause` is right; 0 for unknown.")
    ]
    reason: str
    finding: str | None
    passed_on_retry: bool | UnsetType = UNSET
    quarantined: OverruleNote | UnsetType = UNSET
    before: (
        Annotated[list[AttemptOutline], Meta(description="On the same card, or else worker.")]
        | UnsetType
    ) = UNSET
    beside: (
        Annotated[
            list[AttemptOutline], Meta(description="At the same time, elsewhere on the host.")
        ]
        | UnsetType
    ) = UNSET


def selector_of(failure: Failure) -> str:
    """Where the sender gave none, the test's full name stands in."""
    test = failure.test
    return failure.selector or (f"{test.suite}::{test.name}" if test.suite else test.name)


def describe_failure(failure: Failure, verdict: Verdict) -> ExplainedFailure:
    error = failure.error
    return ExplainedFailure(
        id=failure.id or None,
        selector=selector_of(failure),
        run=failure.part.run.name,
        suite=failure.test.suite,
        test=failure.test.name,
        variant=failure.test.variant,
        host=failure.part.host.name,
        devices=list(failure.slot.devices),
        worker=failure.slot.worker,
        change=failure.part.change_name,
        time=format_time(failure.time),
        attempt=failure.attempt,
        repeat=failure.repeat,
        outcome=failure.outcome,
        message=failure.message,
        error=error.text,
        signature=error.signature,
        labels=failure.labels or {},
        cause=verdict.cause,
        confidence=verdict.confidence,
        reason=verdict.reason,
        finding=verdict.finding,
    )


def explain_failures(project: Project, failures: Iterable[Failure]) -> list[ExplainedFailure]:
    """Describe the failures with their causes, newest first."""
    ordered = sorted(failures, key=lambda failure: -failure.time)
    return [describe_failure(failure, project.judge.explain(failure)) for failure in ordered]


@schema_name("RunPart")
class PartOutline(Struct, gc=False):
    """The results of a run that share a host, a job, a platform and the code under test."""

    host: str
    change: ChangeName
    job: str
    platform: str
    build: str
    job_attempt: int | None
    url: str
    branch: str
    commit: str
    head: str
    target: str
    base: str
    results: Count
    failed: Count


def _outline_part(part: RunPart) -> PartOutline:
    return PartOutline(
        host=part.host.name,
        change=part.change_name,
        job=part.job,
        platform=part.platform,
        build=part.build,
        job_attempt=part.job_attempt,
        head=part.head,
        url=part.url,
        branch=part.branch,
        commit=part.commit,
        target=part.target,
        base=part.base,
        results=part.results,
        failed=len(part.failures),
    )


class RunOutline(Struct):
    run: str
    complete: bool
    results: Count
    failed: Annotated[Count, Meta(description="Failed attempts, retried or not.")]
    finished: Annotated[Timestamp, Meta(description="The time of its last result.")]
    parts: list[PartOutline]


def outline_run(run: Run) -> RunOutline:
    """Describe a run without reading its rows."""
    return RunOutline(
        run=run.name,
        complete=run.complete,
        results=run.results,
        failed=sum(len(part.failures) for part in run.parts),
        finished=format_time(finish_time(run)),
        parts=[_outline_part(part) for part in run.parts],
    )


def finish_time(run: Run) -> float:
    """Return the time of the run's last result, or of its end if it has no results."""
    times = [part.last_time for part in run.parts] or [end.time for end in run.ends.values()]
    return max(times)
