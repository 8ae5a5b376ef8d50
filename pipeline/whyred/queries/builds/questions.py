"""Whether a change may be merged at its newest push, and how one build went."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Annotated, Any

from msgspec import Meta, Struct

from whyred.events.errors import NotFoundError
from whyred.events.model import UNTRUSTED
from whyred.events.times import format_time
from whyred.queries import shapes
from whyred.queries.builds.decision import (
    BuildDecision,
    BuildState,
    decide,
    unless_held,
    unless_partial,
    unless_stale,
)
from whyred.queries.builds.expected import (
    count_legs,
    missing_jobs,
    partial_jobs,
    recent_changes,
    usual_jobs,
)
from whyred.queries.builds.job_gate import JobGate
from whyred.queries.builds.pushes import PartGroup, newest, pushes_of
from whyred.queries.failure_groups import Grouped, Groups, GroupsOffset, group_failures
from whyred.queries.gate import gravest_cause
from whyred.queries.paging import DEFAULT_LIMIT, Limit, NextOffset, Offset, Page
from whyred.queries.question import quoted
from whyred.queries.runs import GateDecision, RunDetail, describe_assessment, describe_gate
from whyred.stages.project import Project
from whyred.store.entities import Run, RunPart

_FAILURES_PER_RUN = Page(0, 100)
_RUNS_WITHOUT_COMMIT = 100
_IN_DOUBT = " Which push is the newest is in doubt, so name its commit."

_Expected = Annotated[str, Meta(description="Jobs that must have reported, one on each line.")]
_Optional = Annotated[str, Meta(description="Jobs that need not have, one on each line.")]
_Asker = Annotated[str, Meta(description="The run of the job that asks, which is not waited for.")]


class _BuildFields(Struct):
    state: BuildState
    cause: shapes.GravestCause
    gate: GateDecision
    tested: Annotated[shapes.Timestamp, Meta(description="When the oldest of `runs` finished.")]
    settled: Annotated[bool, Meta(description="No job is missing, and each run is settled.")]
    missing: Annotated[list[str], Meta(description="The expected jobs that have not reported.")]
    runs: Annotated[list[RunDetail], Meta(description="Those that no later attempt replaced.")]


class BuildDetail(_BuildFields):
    build: str


class ChangeDetail(_BuildFields):
    change: str
    commit: Annotated[str, Meta(description="What was tested, which may be a merge commit.")]
    head: Annotated[str, Meta(description="What was pushed.")]
    findings: list[shapes.PublicFinding]
    total: shapes.Count
    offset: shapes.Count
    next_offset: NextOffset
    history: list[shapes.RunOutline]
    grouped: Grouped = None


def get_change(
    project: Project,
    *,
    change: str,
    commit: Annotated[str, Meta(description="A head or a merge, instead of the newest.")] = "",
    expect: _Expected = "",
    optional: _Optional = "",
    asker: _Asker = "",
    limit: Limit = DEFAULT_LIMIT,
    offset: Offset = 0,
    groups: Groups = 0,
    groups_offset: GroupsOffset = 0,
) -> ChangeDetail:
    """A change at its newest push. The page is of its `history`."""
    parts = [*project.store.changes.get(change, []), *project.untrusted.changes.get(change, [])]
    if not parts:
        raise NotFoundError(f"no window has the change {quoted(change)}")
    advice = project.settings.advice
    expected = [*advice.expected_jobs.get(project.name, ()), *_lines(expect)]
    spared = [*advice.optional_jobs.get(project.name, ()), *_lines(optional)]
    decisions = list(_decide_pushes(project, change, commit, expected, spared, asker))
    if not decisions:
        where = f"at the commit {quoted(commit)}" if commit else "of tests"
        raise NotFoundError(f"the change has no results {where}")
    push, decision = max(decisions, key=lambda each: each[1].gravity)
    heads = {each.head for each, _ in decisions}
    if len(heads) > 1 and len({each.gate.decision for _, each in decisions}) > 1:
        decision.gate = decision.gate._replace(reason=decision.gate.reason + _IN_DOUBT)
    findings = [
        finding
        for finding in project.findings.by_id.values()
        if change in (finding.subject.get("change"), finding.evidence.get("change"))
    ]
    page, history = Page.capped(offset, limit), _newest_first(parts)
    return ChangeDetail(
        **_describe(project, decision),
        change=change,
        commit=push.commit,
        head=push.head,
        findings=shapes.describe_findings(findings),
        **page.describe(len(history)),
        history=[shapes.outline_run(run) for run in history[page.span]],
        grouped=group_failures(decision.runs, Page(groups_offset, groups)) if groups else None,
    )


def get_build(
    project: Project,
    *,
    build: Annotated[str, Meta(description="The CI system's id for it, or a page's address.")],
    runs: Annotated[
        str, Meta(description="Only runs whose names start with one of these lines.")
    ] = "",
    expect: _Expected = "",
    asker: _Asker = "",
) -> BuildDetail:
    """The runs of one build of a CI system, such as a workflow run or a pipeline."""
    starts = tuple(_lines(runs) or [""])
    jobs = JobGate(project, _lines(expect), [], asker)
    # Untrusted runs never join a trusted build.
    for store in (project.store, project.untrusted):
        parts = jobs.deciding_parts(_find_build(list(store.parts), build))
        if parts := [p for p in parts if p.run.name.removeprefix(UNTRUSTED).startswith(starts)]:
            missing = missing_jobs(count_legs(parts), Counter(), _lines(expect), [])
            decision = decide(project, _newest_first(parts), Counter(), missing)
            if not runs:
                decision = unless_held(decision, jobs.holds_on_build(parts[0].build))
            return BuildDetail(**_describe(project, decision), build=parts[0].build or build)
    raise NotFoundError(f"no window has the run or build {quoted(build)}")


def _decide_pushes(
    project: Project, change: str, commit: str, expected: list[str], optional: list[str], asker: str
) -> Iterator[tuple[PartGroup, BuildDecision]]:
    """Decide each push that may be the one asked about.

    Trusted and untrusted runs are decided apart, so that the second cannot mend the first.
    """
    trusted: dict[str, list[RunPart]] = {}  # by head
    jobs = JobGate(project, expected, optional, asker)
    for store in (project.store, project.untrusted):
        if not (parts := jobs.deciding_parts(store.changes.get(change, []))):
            continue
        pushes, unplaced = pushes_of(parts)
        chosen = [push for push in pushes if push.is_at(commit)] if commit else newest(pushes)
        if not pushes and not commit:
            chosen = [PartGroup([])]
        # Runs that name no commit may have tested any.
        anywhere = _newest_first(unplaced)[:_RUNS_WITHOUT_COMMIT]
        for push in chosen:
            own = push.parts + [part for run in anywhere for part in run.parts]
            reported = own + trusted.get(push.head, [])
            if store is project.store:
                trusted[push.head] = own
            recent = recent_changes(project, own[0])
            usual = usual_jobs(recent)
            missing = missing_jobs(count_legs(reported), usual, expected, optional)
            decision = decide(project, _newest_first(own), usual, missing)
            decision = unless_partial(decision, partial_jobs(reported, recent, optional))
            decision = unless_held(decision, jobs.holds_on_push(change, push, or_later=not commit))
            yield push, unless_stale(project, decision)


def _find_build(parts: list[RunPart], wanted: str) -> list[RunPart]:
    matchers: list[Callable[[RunPart], bool]] = [
        lambda part: part.build == wanted,
        lambda part: part.build.endswith(f"/{wanted}"),
    ]
    if "://" in wanted:
        # An address is at or under the page that results name, or else holds the build's id.
        site, *words = re.split(r"[/?&=#]+", wanted.partition("://")[2])
        parts = [part for part in parts if part.url.partition("://")[2].startswith(f"{site}/")]
        # Not the number of an attempt or a pull request.
        ids = {word for before, word in pairwise(words) if before not in ("attempts", "pr")}
        page = re.split(r"[?#]", wanted)[0].rstrip("/") + "/"
        matchers = [
            lambda part: part.url == wanted,
            lambda part: page.startswith(part.url.partition("#")[0].rstrip("/") + "/"),
            lambda part: part.build in ids,
        ]
    return next(filter(None, (list(filter(matches, parts)) for matches in matchers)), [])


def _describe(project: Project, decision: BuildDecision) -> dict[str, Any]:
    runs = [describe_assessment(project, each, _FAILURES_PER_RUN) for each in decision.runs]
    return {
        "state": decision.state,
        "cause": gravest_cause((each, f) for each in decision.runs for f in each.standing),
        "gate": describe_gate(decision.gate),
        "tested": format_time(decision.tested),
        "settled": not decision.missing and all(run.settled for run in runs),
        "missing": decision.missing,
        "runs": runs,
    }


def _newest_first(parts: list[RunPart]) -> list[Run]:
    ordered = sorted(parts, key=lambda part: (part.first_time, part.run.name), reverse=True)
    return list(dict.fromkeys(part.run for part in ordered))


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]
