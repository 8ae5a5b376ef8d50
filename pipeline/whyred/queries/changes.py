"""Whether a change is green, red or stale at its newest commit."""

from collections import defaultdict

import numpy as np

from whyred.events.errors import NotFoundError
from whyred.events.finding import Json
from whyred.events.times import DAY, HOUR, format_time, span_seconds
from whyred.queries import shapes
from whyred.queries.gate import DECISIONS, Gate, Hearing
from whyred.queries.parameters import Page, Parameters, quoted
from whyred.queries.runs import describe_hearing
from whyred.stages.project import Project
from whyred.store.entities import Leg, Run

_FAILURES_PER_RUN = Page(0, 100)
_RUNS_WITHOUT_COMMIT = 100
_SHORTEST_COMMIT_PREFIX = 7
_NO_FAILURE = (2, 0)


def change(project: Project, parameters: Parameters) -> Json:
    name = parameters.required("change")
    legs = project.ledger.changes.get(name)
    if not legs:
        raise NotFoundError(f"no window has the change {quoted(name)}")
    commit = _choose_commit(legs, parameters.text("commit"))
    hearings = _deciding(project, _runs_at(legs, commit))
    tested = min(shapes.finish_time(hearing.run) for hearing in hearings)
    state, gate = _decide(project, hearings, tested)
    described = [describe_hearing(project, hearing, _FAILURES_PER_RUN) for hearing in hearings]
    findings = [
        finding
        for finding in project.book.findings.values()
        if name in (finding.subject.get("change"), finding.evidence.get("change"))
    ]
    page, history = parameters.page(), _newest_first(legs)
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


def _choose_commit(legs: list[Leg], wanted: str) -> str:
    """The last to be tested for the first time: running an old one again does not renew it."""
    first_tested: dict[str, float] = {}
    for leg in legs:
        abbreviated = len(wanted) >= _SHORTEST_COMMIT_PREFIX and leg.commit.startswith(wanted)
        if wanted in ("", leg.commit) or abbreviated:
            first_tested[leg.commit] = min(leg.first_time, first_tested.get(leg.commit, np.inf))
    if not first_tested:
        raise NotFoundError(f"the change has no results at the commit {quoted(wanted)}")
    return max(first_tested, key=lambda commit: (bool(commit), first_tested[commit], commit))


def _runs_at(legs: list[Leg], commit: str) -> list[Run]:
    """A run that names no commit may have tested any, so the newest of those count as well."""
    unplaced = _newest_first([leg for leg in legs if not leg.commit])[:_RUNS_WITHOUT_COMMIT]
    runs = {leg.run for leg in legs if commit and leg.commit == commit}.union(unplaced)
    return [run for run in _newest_first(legs) if run in runs]


def _newest_first(legs: list[Leg]) -> list[Run]:
    ordered = sorted(legs, key=lambda leg: (leg.first_time, leg.run.name), reverse=True)
    return list(dict.fromkeys(leg.run for leg in ordered))


def _deciding(project: Project, runs: list[Run]) -> list[Hearing]:
    """The runs that no later run of the same job has replaced."""
    deciding = []
    ran_later: dict[tuple[str, str], set[int]] = defaultdict(set)
    for run in runs:
        hearing = Hearing(project, run)
        if not _is_replaced(hearing, ran_later):
            deciding.append(hearing)
        for leg, rows in hearing.rows.items():
            ran_later[leg.job, leg.platform].update(rows.test[rows.passed | rows.failed].tolist())
    return deciding


def _is_replaced(hearing: Hearing, ran_later: dict[tuple[str, str], set[int]]) -> bool:
    """Shards may share a job's name, so a later run counts only if it ran the same tests."""
    for leg, rows in hearing.rows.items():
        later = ran_later.get((leg.job, leg.platform))
        if later is None:
            return False
        failed = {failure.test for failure in leg.failures if failure not in hearing.retried}
        missed = (test for test in failed if test.id not in later)
        if not all(map(hearing.stands_for_others, missed)):
            return False
        if rows.passed.any() and later.isdisjoint(rows.test.tolist()):
            return False
    return True


def _decide(project: Project, hearings: list[Hearing], tested: float) -> tuple[str, Gate]:
    gravest = min(hearings, key=_mildness)
    gate = gravest.gate
    if len(hearings) > 1 and (gravest.failures or gate.decision != "pass"):
        reason = gate.reason[0].lower() + gate.reason[1:]
        gate = gate._replace(reason=f"In the run {gravest.run.name}, {reason}")
    limit, age = project.settings.advice.stale_after, project.clock - tested
    if gate.decision == "pass" and age > span_seconds(limit):
        reason = f"It passed {_spell(age)} ago, and a pass counts for {limit}."
        return "stale", Gate("rerun", reason)
    states = {hearing.state for hearing in hearings}
    return next(state for state in ("red", "incomplete", "green") if state in states), gate


def _mildness(hearing: Hearing) -> tuple[int, tuple[int, int]]:
    gravest_failure = min(map(hearing.mildness, hearing.failures), default=_NO_FAILURE)
    return -DECISIONS.index(hearing.gate.decision), gravest_failure


def _spell(seconds: float) -> str:
    return f"{seconds / DAY:.1f} days" if seconds >= 2 * DAY else f"{seconds / HOUR:.1f} hours"
