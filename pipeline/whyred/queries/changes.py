"""Whether a change is green, red or stale at its newest commit."""

from collections import defaultdict
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct

from whyred.events.errors import NotFoundError
from whyred.events.times import DAY, HOUR, format_time, span_seconds
from whyred.queries import shapes
from whyred.queries.gate import DECISIONS, Assessment, Gate
from whyred.queries.paging import DEFAULT_LIMIT, Limit, NextOffset, Offset, Page
from whyred.queries.question import quoted
from whyred.queries.runs import GateDecision, RunDetail, describe_assessment
from whyred.stages.project import Project
from whyred.store.entities import Run, RunPart

_FAILURES_PER_RUN = Page(0, 100)
_RUNS_WITHOUT_COMMIT = 100
_SHORTEST_COMMIT_PREFIX = 7
# Sorts after the key of any failure.
_NO_FAILURE = (2, 0)

ChangeState = Literal["green", "red", "stale", "incomplete"]
_WORST_FIRST: tuple[ChangeState, ...] = ("red", "incomplete", "green")


class ChangeDetail(Struct):
    change: str
    commit: str
    state: ChangeState
    gate: GateDecision
    tested: Annotated[shapes.Timestamp, Meta(description="When the oldest of `runs` finished.")]
    settled: bool
    runs: Annotated[
        list[RunDetail], Meta(description="Those that no later run of the job replaced.")
    ]
    findings: list[shapes.PublicFinding]
    total: shapes.Count
    offset: shapes.Count
    next_offset: NextOffset
    history: list[shapes.RunOutline]


def get_change(
    project: Project,
    *,
    change: str,
    commit: Annotated[str, Meta(description="Instead of the newest.")] = "",
    limit: Limit = DEFAULT_LIMIT,
    offset: Offset = 0,
) -> ChangeDetail:
    """A change at its newest commit. The page is of its `history`."""
    parts = project.store.changes.get(change)
    if not parts:
        raise NotFoundError(f"no window has the change {quoted(change)}")
    commit = _choose_commit(parts, commit)
    assessments = _deciding_runs(project, _runs_at(parts, commit))
    tested = min(shapes.finish_time(assessment.run) for assessment in assessments)
    state, gate = _decide(project, assessments, tested)
    runs = [describe_assessment(project, each, _FAILURES_PER_RUN) for each in assessments]
    findings = [
        finding
        for finding in project.findings.by_id.values()
        if change in (finding.subject.get("change"), finding.evidence.get("change"))
    ]
    page, history = Page.capped(offset, limit), _newest_first(parts)
    return ChangeDetail(
        change=change,
        commit=commit,
        state=state,
        gate=GateDecision(gate.decision, gate.reason),
        tested=format_time(tested),
        settled=all(run.settled for run in runs),
        runs=runs,
        findings=shapes.describe_findings(findings),
        **page.describe(len(history)),
        history=[shapes.outline_run(run) for run in history[page.span]],
    )


def _choose_commit(parts: list[RunPart], wanted: str) -> str:
    """Return the newest commit that matches `wanted`, which may be empty or abbreviated.

    A commit's age is that of its first result, so testing an old one again does not make it newest.
    """
    first_tested: dict[str, float] = {}
    for part in parts:
        abbreviated = len(wanted) >= _SHORTEST_COMMIT_PREFIX and part.commit.startswith(wanted)
        if wanted in ("", part.commit) or abbreviated:
            first_tested[part.commit] = min(part.first_time, first_tested.get(part.commit, np.inf))
    if not first_tested:
        raise NotFoundError(f"the change has no results at the commit {quoted(wanted)}")
    return max(first_tested, key=lambda commit: (bool(commit), first_tested[commit], commit))


def _runs_at(parts: list[RunPart], commit: str) -> list[Run]:
    """Return the commit's runs, and the latest runs with no commit, which may have tested it."""
    unplaced = _newest_first([part for part in parts if not part.commit])[:_RUNS_WITHOUT_COMMIT]
    runs = {part.run for part in parts if commit and part.commit == commit}.union(unplaced)
    return [run for run in _newest_first(parts) if run in runs]


def _newest_first(parts: list[RunPart]) -> list[Run]:
    ordered = sorted(parts, key=lambda part: (part.first_time, part.run.name), reverse=True)
    return list(dict.fromkeys(part.run for part in ordered))


def _deciding_runs(project: Project, runs: list[Run]) -> list[Assessment]:
    """Assess the runs, given newest first, that no later run of the same job has replaced."""
    deciding = []
    ran_later: dict[tuple[str, str], set[int]] = defaultdict(set)
    for run in runs:
        assessment = Assessment(project, run)
        if not _is_replaced(assessment, ran_later):
            deciding.append(assessment)
        for part, rows in assessment.rows.items():
            ran_later[part.job, part.platform].update(rows.test[rows.passed | rows.failed].tolist())
    return deciding


def _is_replaced(assessment: Assessment, ran_later: dict[tuple[str, str], set[int]]) -> bool:
    """Return whether later runs of its jobs ran the same tests. Shards may share a job's name."""
    for part, rows in assessment.rows.items():
        later = ran_later.get((part.job, part.platform))
        if later is None:
            return False
        failed = {failure.test for failure in part.failures if failure not in assessment.retried}
        missed = (test for test in failed if test.id not in later)
        if not all(map(assessment.stands_for_others, missed)):
            return False
        if rows.passed.any() and later.isdisjoint(rows.test.tolist()):
            return False
    return True


def _decide(
    project: Project, assessments: list[Assessment], tested: float
) -> tuple[ChangeState, Gate]:
    worst = min(assessments, key=_worst_first_key)
    gate = worst.gate
    if len(assessments) > 1 and (worst.failures or gate.decision != "pass"):
        reason = gate.reason[0].lower() + gate.reason[1:]
        gate = gate._replace(reason=f"In the run {worst.run.name}, {reason}")
    limit, age = project.settings.advice.stale_after, project.clock - tested
    if gate.decision == "pass" and age > span_seconds(limit):
        reason = f"It passed {_format_age(age)} ago, and a pass counts for {limit}."
        return "stale", Gate("rerun", reason)
    states = {assessment.state for assessment in assessments}
    return next(state for state in _WORST_FIRST if state in states), gate


def _worst_first_key(assessment: Assessment) -> tuple[int, tuple[int, int]]:
    """Sort runs by their gate's decision, and then by their worst failure."""
    worst_failure = min(map(assessment.priority, assessment.failures), default=_NO_FAILURE)
    return -DECISIONS.index(assessment.gate.decision), worst_failure


def _format_age(seconds: float) -> str:
    return f"{seconds / DAY:.1f} days" if seconds >= 2 * DAY else f"{seconds / HOUR:.1f} hours"
