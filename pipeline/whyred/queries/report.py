"""What `whyred report --json` prints."""

from collections import Counter

from msgspec import UNSET, Struct, UnsetType

from whyred.events.finding import Cause
from whyred.events.outcomes import Outcome
from whyred.queries.shapes import JudgeError, PublicFinding, describe_finding
from whyred.stages.replay import Judged, Replay


class ReplayedFailure(Struct, kw_only=True, gc=False):
    """`variant` is left out when it is empty, and `project` when there is only one."""

    id: str | None
    run: str
    suite: str
    test: str
    variant: str | UnsetType
    host: str
    attempt: int
    outcome: Outcome
    cause: Cause
    cause_at_run_end: Cause
    confidence: float
    confidence_at_run_end: float
    reason: str
    error: str
    signature: str
    project: str | UnsetType


class ReplayError(JudgeError):
    project: str


class ReplayReport(Struct, omit_defaults=True):
    results: int
    duplicates: int
    rejected: int
    outcomes: dict[str, int]
    findings: list[PublicFinding]
    failures: list[ReplayedFailure]
    judge_errors: list[ReplayError] = []
    unreadable: bool = False


def describe_replay(replay: Replay, rejected: int, *, unreadable: bool = False) -> ReplayReport:
    totals = [project.totals for project in replay.projects.values()]
    outcomes: Counter[str] = Counter()
    for each in totals:
        outcomes.update(each.outcomes)
    several = len(replay.projects) > 1
    return ReplayReport(
        results=sum(each.results for each in totals),
        duplicates=sum(each.duplicates for each in totals),
        rejected=rejected,
        unreadable=unreadable,
        outcomes=dict(outcomes),
        findings=[describe_finding(finding) for finding in replay.findings],
        failures=[
            _describe(judged, project if several else UNSET)
            for project, failures in replay.failures.items()
            for judged in failures
        ],
        judge_errors=[
            ReplayError(component, error, project.name)
            for project in replay.projects.values()
            for component, error in project.judge_errors.last.items()
        ],
    )


def _describe(judged: Judged, project: str | UnsetType) -> ReplayedFailure:
    failure, error = judged.failure, judged.failure.error
    return ReplayedFailure(
        id=failure.id or None,
        run=failure.part.run.name,
        suite=failure.test.suite,
        test=failure.test.name,
        variant=failure.test.variant or UNSET,
        host=failure.part.host.name,
        attempt=failure.attempt,
        outcome=failure.outcome,
        cause=judged.hindsight.cause,
        cause_at_run_end=judged.at_run_end.cause,
        confidence=judged.hindsight.confidence,
        confidence_at_run_end=judged.at_run_end.confidence,
        reason=judged.hindsight.reason,
        error=error.text,
        signature=error.signature,
        project=project,
    )
