"""Whether a change is green, red or stale at its newest commit."""

from collections import defaultdict

import numpy as np

from whyred.events.errors import NotFoundError
from whyred.events.finding import Json
from whyred.events.times import DAY, HOUR, format_time, span_seconds
from whyred.queries import shapes
from whyred.queries.gate import DECISIONS, Assessment, Gate
from whyred.queries.parameters import Page, Parameters, quoted
from whyred.queries.runs import describe_assessment
from whyred.stages.project import Project
from whyred.store.entities import Run, RunPart

_FAILURES_PER_RUN = Page(0, 100)
_RUNS_WITHOUT_COMMIT = 100
_SHORTEST_COMMIT_PREFIX = 7
_NO_FAILURE = (2, 0)


def change(project: Project, parameters: Parameters) -> Json:
    name = parameters.required("change")
    parts = project.store.changes.get(name)
    if not parts:
        raise NotFoundError(f"no window has the change {quoted(name)}")
    commit = _choose_commit(parts, parameters.text("commit"))
    assessments = _deciding(project, _runs_at(parts, commit))
    tested = min(shapes.finish_time(assessment.run) for assessment in assessments)
    state, gate = _decide(project, assessments, tested)
    described = [
        describe_assessment(project, assessment, _FAILURES_PER_RUN) for assessment in assessments
    ]
    findings = [
        finding
        for finding in project.findings.by_id.values()
        if name in (finding.subject.get("change"), finding.evidence.get("change"))
    ]
    page, history = parameters.page(), _newest_first(parts)
    return {
        "change": name,
        "commit": commit,
        "state": state,
        "gate": gate._asdict(),
        "tested": format_time(tested),
        "settled": all(run["settled"] for run in described),
        "runs": described,
        "findings": shapes.listed(findings),
        **page.describe(len(history)),
        "history": [shapes.outline_run(run) for run in history[page.span]],
    }


def _choose_commit(parts: list[RunPart], wanted: str) -> str:
    """The last to be tested for the first time: running an old one again does not renew it."""
    first_tested: dict[str, float] = {}
    for part in parts:
        abbreviated = len(wanted) >= _SHORTEST_COMMIT_PREFIX and part.commit.startswith(wanted)
        if wanted in ("", part.commit) or abbreviated:
            first_tested[part.commit] = min(part.first_time, first_tested.get(part.commit, np.inf))
    if not first_tested:
        raise NotFoundError(f"the change has no results at the commit {quoted(wanted)}")
    return max(first_tested, key=lambda commit: (bool(commit), first_tested[commit], commit))


def _runs_at(parts: list[RunPart], commit: str) -> list[Run]:
    """A run that names no commit may have tested any, so the newest of those count as well."""
    unplaced = _newest_first([part for part in parts if not part.commit])[:_RUNS_WITHOUT_COMMIT]
    runs = {part.run for part in parts if commit and part.commit == commit}.union(unplaced)
    return [run for run in _newest_first(parts) if run in runs]


def _newest_first(parts: list[RunPart]) -> list[Run]:
    ordered = sorted(parts, key=lambda part: (part.first_time, part.run.name), reverse=True)
    return list(dict.fromkeys(part.run for part in ordered))


def _deciding(project: Project, runs: list[Run]) -> list[Assessment]:
    """The runs that no later run of the same job has replaced."""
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
    """Shards may share a job's name, so a later run counts only if it ran the same tests."""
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


def _decide(project: Project, assessments: list[Assessment], tested: float) -> tuple[str, Gate]:
    gravest = min(assessments, key=_mildness)
    gate = gravest.gate
    if len(assessments) > 1 and (gravest.failures or gate.decision != "pass"):
        reason = gate.reason[0].lower() + gate.reason[1:]
        gate = gate._replace(reason=f"In the run {gravest.run.name}, {reason}")
    limit, age = project.settings.advice.stale_after, project.clock - tested
    if gate.decision == "pass" and age > span_seconds(limit):
        reason = f"It passed {_spell(age)} ago, and a pass counts for {limit}."
        return "stale", Gate("rerun", reason)
    states = {assessment.state for assessment in assessments}
    return next(state for state in ("red", "incomplete", "green") if state in states), gate


def _mildness(assessment: Assessment) -> tuple[int, tuple[int, int]]:
    gravest_failure = min(map(assessment.mildness, assessment.failures), default=_NO_FAILURE)
    return -DECISIONS.index(assessment.gate.decision), gravest_failure


def _spell(seconds: float) -> str:
    return f"{seconds / DAY:.1f} days" if seconds >= 2 * DAY else f"{seconds / HOUR:.1f} hours"
