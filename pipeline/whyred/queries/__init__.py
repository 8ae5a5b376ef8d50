"""The questions about one project, answered wherever its state lives.

To add one, write a function as `Question` describes, and list it in `QUESTIONS`. Its route and its
part of the OpenAPI description follow from that.
"""

from collections.abc import Mapping
from itertools import starmap
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import asdict

from whyred.events.errors import BadQuestionError, NotFoundError
from whyred.events.times import format_time
from whyred.queries import (
    cost,
    drain,
    errors,
    failures,
    quarantine,
    ranking,
    run_list,
    runs,
    search,
    subjects,
    summary,
)
from whyred.queries.builds.changes import list_changes
from whyred.queries.builds.job_records import list_jobs
from whyred.queries.builds.questions import BuildDetail, ChangeDetail, get_build, get_change
from whyred.queries.question import Question, quoted
from whyred.queries.shapes import JudgeError, Timestamp
from whyred.stages.project import Project

# Each is served at /api/v1/NAME.
QUESTIONS: dict[str, Question[Project]] = {
    "summary": Question(summary.get_summary),
    "runs": Question(run_list.list_runs),
    "run": Question(runs.get_run),
    "changes": Question(list_changes),
    "change": Question(get_change),
    "build": Question(get_build),
    "jobs": Question(list_jobs),
    "tests": Question(ranking.rank_tests),
    "test": Question(subjects.get_test),
    "hosts": Question(ranking.rank_hosts),
    "host": Question(subjects.get_host),
    "heatmap": Question(ranking.get_heatmap),
    "errors": Question(errors.rank_errors),
    "error": Question(errors.get_error),
    "search": Question(search.search),
    "cost": Question(cost.get_cost),
    "failures": Question(failures.list_failures),
    "drain": Question(drain.get_drain_list),
    "quarantine": Question(quarantine.get_quarantine_list),
}


class Envelope(Struct):
    """The keys that every answer from a project's state starts with."""

    project: str
    clock: Annotated[Timestamp | None, Meta(description="Where the windows end.")]
    judge_errors: Annotated[
        list[JudgeError], Meta(description="While there are any, the gate passes no failure.")
    ]
    judge_behind: Annotated[
        float,
        Meta(
            description="0 if all that was counted before the question has been judged. Otherwise "
            "the seconds for which results have waited, and the gate passes nothing."
        ),
    ]


def answer(
    project: Project, question: str, parameters: Mapping[str, str], behind: float = 0.0
) -> dict[str, object]:
    """Return the envelope's keys and the answer's, for msgspec to encode or to make plain.

    It changes no count and no finding. Raises NotFoundError or BadQuestionError.
    """
    if question not in QUESTIONS:
        raise BadQuestionError(f"there is no question {quoted(question)}")
    lag = f"the judge is {behind:.0f} s behind"
    # The answer comes first, since finding it may be what makes the judge fail.
    try:
        found = QUESTIONS[question].ask(project, parameters)
    except NotFoundError as error:
        raise NotFoundError(f"{error}, but {lag}") if behind else error from None
    if behind:
        _make_provisional(found, f"Results are still being judged: {lag}.")
    envelope = Envelope(
        project=project.name,
        clock=format_time(project.clock) if project.clock else None,
        judge_errors=list(starmap(JudgeError, project.judge_errors.current.items())),
        judge_behind=round(behind, 1),
    )
    return asdict(envelope) | asdict(found)


def _make_provisional(found: Struct, reason: str) -> None:
    """Have a gate wait, since what is not judged yet may be a failure, a retry or a newer push."""
    if isinstance(found, runs.RunDetail | BuildDetail | ChangeDetail):
        found.gate, found.settled = runs.GateDecision("rerun", reason, waiting=True), False
        if found.state == "green":
            found.state = "running"
    if isinstance(found, BuildDetail | ChangeDetail):
        for run in found.runs:
            _make_provisional(run, reason)
