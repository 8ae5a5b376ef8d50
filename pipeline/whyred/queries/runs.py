"""One run, with the cause of each failure."""

from typing import Annotated

from msgspec import Meta, Struct

from whyred.events.errors import NotFoundError
from whyred.events.limits import COUNT
from whyred.events.model import UNTRUSTED
from whyred.events.outcomes import JOB_TEST
from whyred.judge.policy import WORTH_A_RETRY
from whyred.queries import shapes
from whyred.queries.failure_groups import (
    Grouped,
    Groups,
    GroupsOffset,
    describe_in_run,
    group_failures,
)
from whyred.queries.gate import Assessment, Decision, Gate, RunState, gravest_cause
from whyred.queries.neighbours import MOST_WITH_NEIGHBOURS, Neighbours, WithNeighbours
from whyred.queries.paging import Limit, NextOffset, Offset, Page
from whyred.queries.question import quoted
from whyred.queries.shapes import Count, schema_name
from whyred.stages.project import Project


@schema_name("Gate")
class GateDecision(Struct, omit_defaults=True):
    """Whether the code may go on, should be tested again, or is at fault."""

    decision: Decision
    reason: str
    waiting: Annotated[bool, Meta(description="A run is still going, so `rerun` means wait.")]
    fails_again: Annotated[
        bool, Meta(description="A run did not end well, and its broken test would fail again.")
    ] = False


def describe_gate(gate: Gate) -> GateDecision:
    return GateDecision(gate.decision, gate.reason, gate.waiting, gate.fails_again)


class TestToRetry(Struct):
    """A test that failed for a reason other than the code."""

    __test__ = False  # not for pytest to collect

    selector: Annotated[str, Meta(description="What its runner takes to run just this test.")]
    cause: str
    avoid: Annotated[list[str], Meta(description="The hosts that are at fault.")]


@schema_name("Run")
class RunDetail(shapes.RunOutline):
    """The page is of `failures`: the most serious first, and those that passed on a retry last."""

    expected: Annotated[Count, Meta(description="How many results its `run_end` records announce.")]
    settled: Annotated[
        bool, Meta(description="It has ended, well or badly, and all that it sent has been judged.")
    ]
    state: RunState
    cause: shapes.GravestCause
    gate: GateDecision
    outcomes: shapes.ByOutcome
    causes: Annotated[
        dict[str, Count],
        Meta(description="By cause, of the failures that did not pass on a retry."),
    ]
    retry: Annotated[list[TestToRetry], Meta(description="Of all its failures, not one page.")]
    findings: list[shapes.PublicFinding]
    total: Count
    offset: Count
    next_offset: NextOffset
    failures: list[shapes.ExplainedFailure]
    grouped: Grouped = None


def get_run(
    project: Project,
    *,
    run: str,
    neighbours: WithNeighbours = "false",
    limit: Limit = COUNT,
    offset: Offset = 0,
    groups: Groups = 0,
    groups_offset: GroupsOffset = 0,
) -> RunDetail:
    """A run, and the cause of each failure as known now. Without `limit`, every failure."""
    found = project.store.runs.get(run)
    found = found or project.untrusted.runs.get(UNTRUSTED + run.removeprefix(UNTRUSTED))
    if not found:
        raise NotFoundError(f"no window has the run {quoted(run)}")
    with_neighbours = neighbours == "true"
    page = Page(offset, min(limit, MOST_WITH_NEIGHBOURS) if with_neighbours else limit)
    assessment = Assessment(project, found)
    detail = describe_assessment(project, assessment, page, with_neighbours=with_neighbours)
    if groups:
        page = Page(groups_offset, groups)
        detail.grouped = group_failures([assessment], page, with_neighbours=with_neighbours)
    return detail


def describe_assessment(
    project: Project, assessment: Assessment, page: Page, *, with_neighbours: bool = False
) -> RunDetail:
    neighbours = Neighbours(assessment.store) if with_neighbours else None
    shown = sorted(assessment.failures, key=assessment.priority)[page.span]
    failures = [describe_in_run(assessment, failure, neighbours) for failure in shown]
    cited = {verdict.finding for verdict in assessment.verdicts.values()}
    known = project.findings.by_id
    outline = shapes.outline_run(assessment.run)
    return RunDetail(
        run=outline.run,
        complete=outline.complete,
        results=outline.results,
        failed=outline.failed,
        finished=outline.finished,
        parts=outline.parts,
        expected=assessment.run.expected,
        settled=assessment.run.settled,
        state=assessment.state,
        cause=gravest_cause((assessment, failure) for failure in assessment.standing),
        gate=describe_gate(assessment.gate),
        outcomes=assessment.outcomes,
        causes=dict(assessment.causes.most_common()),
        retry=_worth_a_retry(assessment),
        findings=shapes.describe_findings(known[key] for key in cited if key and key in known),
        **page.describe(len(assessment.failures)),
        failures=failures,
    )


def _worth_a_retry(assessment: Assessment) -> list[TestToRetry]:
    tests: dict[str, TestToRetry] = {}
    for failure in assessment.standing:
        cause = assessment.verdicts[failure].cause
        host = assessment.waits.get(failure, failure).part.host.name
        if cause in WORTH_A_RETRY and failure.test.name != JOB_TEST:
            selector = shapes.selector_of(failure)
            test = tests.setdefault(selector, TestToRetry(selector, cause, []))
            if cause == "host" and host not in test.avoid:
                test.avoid.append(host)
    return list(tests.values())
