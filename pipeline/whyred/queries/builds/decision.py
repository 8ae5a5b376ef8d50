"""One state and one gate for the runs of a push or a build."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from whyred.events.times import DAY, HOUR, span_seconds
from whyred.queries.builds.attempts import deciding_runs, has_unnamed_legs
from whyred.queries.builds.expected import JobKey
from whyred.queries.builds.job_gate import Hold
from whyred.queries.gate import BLAMED, DECISIONS, Assessment, Gate, blame, excuse
from whyred.queries.shapes import finish_time
from whyred.stages.project import Project
from whyred.store.entities import Run

BuildState = Literal["green", "red", "stale", "running", "incomplete"]
_WORST_FIRST: tuple[BuildState, ...] = ("red", "running", "incomplete", "stale", "green")
# Sorts after the key of any failure.
_NO_FAILURE = (2, 0, 0)
_JOBS_NAMED = 5


@dataclass
class BuildDecision:
    """`tested` is when the oldest of `runs` finished."""

    runs: list[Assessment]
    missing: list[str]
    tested: float
    state: BuildState
    gate: Gate

    @property
    def gravity(self) -> tuple[int, int]:
        return DECISIONS.index(self.gate.decision), -_WORST_FIRST.index(self.state)


def decide(
    project: Project, runs: list[Run], legs: Counter[JobKey], missing: list[str]
) -> BuildDecision:
    """`runs` are the newest first. `legs` has each job's usual number of unnamed legs."""
    deciding = deciding_runs(project, runs, legs)
    worst = min(deciding, key=_worst_first_key)
    gate, states = worst.gate, {each.state for each in deciding}
    if len(deciding) > 1 and (worst.failures or gate.decision != "pass"):
        reason = _reason_for_all(deciding, worst)
        if gate.decision == "rerun" and not gate.waiting and has_unnamed_legs(runs, worst.run):
            reason += " Its job's legs have no names, so all of them must run again."
        gate = gate._replace(reason=reason)
    # Another of its runs may be well worth running again.
    if any(each.gate.decision == "rerun" and not each.gate.fails_again for each in deciding):
        gate = gate._replace(fails_again=False)
    if missing:
        states.add("incomplete")
        if gate.decision == "pass":
            gate = Gate("rerun", f"{_jobs_have(missing)} not reported.")
    state = next(state for state in _WORST_FIRST if state in states)
    return BuildDecision(deciding, missing, min(finish_time(a.run) for a in deciding), state, gate)


def unless_partial(decision: BuildDecision, partial: list[str]) -> BuildDecision:
    if decision.gate.decision == "pass" and partial:
        reason = f"{_jobs_have(partial)} reported under half of the usual number of tests."
        decision.state, decision.gate = "incomplete", Gate("rerun", reason)
    return decision


def unless_held(decision: BuildDecision, holds: list[Hold]) -> BuildDecision:
    if not holds:
        return decision
    hold, gate = max(holds, key=lambda each: each.waiting), decision.gate
    decision.missing = sorted({*decision.missing, *(each.job for each in holds if each.waiting)})
    is_red = decision.state == "red"
    if gate.decision == "pass" or (gate.decision == "rerun" and hold.waiting and not gate.waiting):
        decision.gate = Gate("rerun", hold.reason, hold.waiting)
        decision.state = "red" if is_red else "running" if hold.waiting else "incomplete"
    return decision


def unless_stale(project: Project, decision: BuildDecision) -> BuildDecision:
    limit, age = project.settings.advice.stale_after, project.clock - decision.tested
    if decision.gate.decision == "pass" and age > span_seconds(limit):
        reason = f"It passed {_format_age(age)} ago, and a pass counts for {limit}."
        decision.state, decision.gate = "stale", Gate("rerun", reason)
    return decision


def _reason_for_all(runs: list[Assessment], worst: Assessment) -> str:
    """Give the worst run's reason. If it counts failures, count those of every run."""
    gate = worst.gate
    if gate.decision == "pass":
        return excuse(runs)
    if not gate.blames:
        return _in_runs([worst], gate.reason)
    sentences = []
    for cause in dict.fromkeys((gate.blames, *BLAMED[gate.decision])):
        if blamed := [each for each in runs if each.blamed_on(cause)]:
            count = sum(each.blamed_on(cause) for each in blamed)
            sentences.append(_in_runs(blamed, blame(cause, count)))
    return " ".join(sentences)


def _in_runs(runs: list[Assessment], sentence: str) -> str:
    where = f"{len(runs):,} runs" if len(runs) > 1 else f"the run {runs[0].run.name}"
    return f"In {where}, {sentence[0].lower()}{sentence[1:]}"


def _jobs_have(jobs: list[str]) -> str:
    more = f" and {len(jobs) - _JOBS_NAMED} more" if len(jobs) > _JOBS_NAMED else ""
    names = ", ".join(jobs[:_JOBS_NAMED]) + more
    return f"The jobs {names} have" if len(jobs) > 1 else f"The job {names} has"


def _worst_first_key(assessment: Assessment) -> tuple[int, bool, tuple[int, int, int]]:
    """Sort runs by their gate's decision, and then by their worst failure."""
    gate = assessment.gate
    worst_failure = min(map(assessment.priority, assessment.failures), default=_NO_FAILURE)
    return -DECISIONS.index(gate.decision), gate.waiting, worst_failure


def _format_age(seconds: float) -> str:
    return f"{seconds / DAY:.1f} days" if seconds >= 2 * DAY else f"{seconds / HOUR:.1f} hours"
