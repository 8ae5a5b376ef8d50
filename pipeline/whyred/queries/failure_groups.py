"""The failures of a run or a change, counted by cause and grouped by test or by shared error."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Annotated, Literal, NamedTuple, get_args

from msgspec import Meta, Struct

from whyred.events.finding import Cause
from whyred.judge.policy import gravity
from whyred.queries import shapes
from whyred.queries.gate import Assessment
from whyred.queries.neighbours import Neighbours
from whyred.queries.paging import NextOffset, Page
from whyred.queries.shapes import Count
from whyred.slices import paced
from whyred.store.entities import Failure

MOST_GROUPS = 50
_MOST_NAMED = 5

Groups = Annotated[
    int, Meta(ge=0, description=f"Add `grouped`, with so many groups. At most {MOST_GROUPS}.")
]
GroupsOffset = Annotated[int, Meta(ge=0, description="The `next_offset` in `grouped`.")]
# In the order in which they are shown. `replaced` is by a later attempt of the job.
_Status = Literal["standing", "quarantined", "replaced", "retried"]


class FailedTest(shapes.NamedTest):
    failed: Count


class FailureGroup(Struct):
    """Failures with one status and cause, of one test or else with one error."""

    status: _Status
    cause: str
    by: Literal["test", "error"]
    failed: Count
    test_count: Count
    host_count: Count
    run_count: Count
    error_count: Count
    tests: Annotated[list[FailedTest], Meta(description=f"The {_MOST_NAMED} commonest.")]
    hosts: Annotated[list[str], Meta(description="Likewise.")]
    runs: Annotated[list[str], Meta(description="Likewise.")]
    first: shapes.ExplainedFailure


class FailureCount(Struct):
    status: _Status
    cause: Annotated[str | None, Meta(description="Only those that stand are counted by cause.")]
    failed: Count
    test_count: Count


class FailureGroups(Struct):
    """Each failed attempt is in one of `counts`, and in one group. The page is of `groups`."""

    failed: Count
    counts: list[FailureCount]
    total: Count
    offset: Count
    previous_offset: Annotated[Count | None, Meta(description="Null on the first page.")]
    next_offset: NextOffset
    groups: list[FailureGroup]


Grouped = Annotated[FailureGroups | None, Meta(description="Null without `groups`.")]


class _Kind(NamedTuple):
    status: _Status
    cause: Cause


def group_failures(
    assessments: Sequence[Assessment], page: Page, *, with_neighbours: bool = False
) -> FailureGroups:
    """The gravest come first, and among those the group that began first."""
    page = Page(page.offset, min(page.limit, MOST_GROUPS))
    owners = {failure: each for each in assessments for failure in each.failures}
    kinds: dict[_Kind, list[Failure]] = defaultdict(list)
    for failure in paced(sorted(owners, key=lambda failure: failure.time)):
        kinds[_kind_of(owners[failure], failure)].append(failure)
    groups: list[tuple[_Kind, list[Failure]]] = []
    counted: dict[tuple[_Status, Cause | None], list[Failure]] = defaultdict(list)
    for kind in sorted(kinds, key=lambda k: (get_args(_Status).index(k.status), gravity(k.cause))):
        counted[kind.status, kind.cause if kind.status == "standing" else None] += kinds[kind]
        # A rank that only waited comes after the one that it waited for.
        split = sorted(_split(kinds[kind]), key=lambda own: own[0] in owners[own[0]].waits)
        groups += [(kind, own) for own in split]
    neighbours = {each.store: Neighbours(each.store) for each in assessments if with_neighbours}
    described = []
    for kind, failures in paced(groups[page.span]):
        owner = owners[failures[0]]
        first = describe_in_run(owner, failures[0], neighbours.get(owner.store))
        described.append(_describe(kind, failures, first))
    return FailureGroups(
        failed=len(owners),
        counts=[FailureCount(*key, len(own), len(_tests(own))) for key, own in counted.items()],
        **page.describe(len(groups)),
        previous_offset=max(min(page.offset, len(groups)) - page.limit, 0) if page.offset else None,
        groups=described,
    )


def describe_in_run(
    assessment: Assessment, failure: Failure, neighbours: Neighbours | None
) -> shapes.ExplainedFailure:
    """Describe a failure, with the keys that only its run can tell."""
    described = shapes.describe_failure(failure, assessment.verdict(failure))
    described.passed_on_retry = not assessment.stands(failure)
    if rule := assessment.quarantined.get(failure):
        described.quarantined = shapes.note_on(rule)
    if neighbours:
        described.before, described.beside = neighbours.before_and_beside(failure)
    return described


def _kind_of(assessment: Assessment, failure: Failure) -> _Kind:
    cause = assessment.verdicts[failure].cause
    if assessment.stands(failure):
        return _Kind("quarantined" if failure in assessment.quarantined else "standing", cause)
    return _Kind("retried" if failure in assessment.retried else "replaced", cause)


def _split(failures: list[Failure]) -> list[list[Failure]]:
    """An error that several tests share is one group. The other failures go by their test."""
    tests: dict[str, set[Hashable]] = defaultdict(set)
    for failure in paced(failures):
        if failure.message:
            tests[failure.error.signature].add(shapes.name_of(failure.test))
    groups: dict[Hashable, list[Failure]] = defaultdict(list)
    for failure in paced(failures):
        is_shared = failure.message and len(tests[failure.error.signature]) > 1
        key = failure.error.signature if is_shared else shapes.name_of(failure.test)
        groups[key].append(failure)
    return list(groups.values())


def _tests(failures: list[Failure]) -> Counter[tuple[str, str, str]]:
    return Counter(shapes.name_of(failure.test) for failure in failures)


def _describe(kind: _Kind, failures: list[Failure], first: shapes.ExplainedFailure) -> FailureGroup:
    tests = _tests(failures)
    hosts = Counter(failure.part.host.name for failure in failures)
    runs = Counter(failure.part.run.name for failure in failures)
    return FailureGroup(
        *kind,
        by="error" if len(tests) > 1 else "test",
        failed=len(failures),
        test_count=len(tests),
        host_count=len(hosts),
        run_count=len(runs),
        error_count=len({failure.error.signature for failure in failures}),
        tests=[FailedTest(*name, failed) for name, failed in tests.most_common(_MOST_NAMED)],
        hosts=[name for name, _ in hosts.most_common(_MOST_NAMED)],
        runs=[name for name, _ in runs.most_common(_MOST_NAMED)],
        first=first,
    )
