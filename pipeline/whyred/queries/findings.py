"""Questions that need only a project's findings, which the server holds itself."""

from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct
from msgspec.structs import asdict

from whyred.control.overrules import NO_OVERRULES, Overrules
from whyred.events.errors import NotFoundError
from whyred.events.finding import Finding
from whyred.events.limits import COUNT
from whyred.queries.paging import Limit, NextOffset, Offset, Page
from whyred.queries.question import Question, quoted
from whyred.queries.shapes import (
    Count,
    PublicFinding,
    describe_finding,
    in_order,
    note_on,
)

_GROUP_SHOWN = 100


class KnownFindings(NamedTuple):
    findings: list[Finding]
    overrules: Overrules

    def describe(self, finding: Finding) -> PublicFinding:
        described = describe_finding(finding)
        if finding.closed is None and (mute := self.overrules.mute_of(finding)):
            described["muted"] = note_on(mute)
        return described


class FindingList(Struct):
    total: Count
    offset: Count
    next_offset: NextOffset
    findings: list[PublicFinding]


def list_findings(
    known: KnownFindings,
    *,
    state: Literal["open", "closed", "all"] = "open",
    kind: str = "",
    limit: Limit = COUNT,
    offset: Offset = 0,
) -> FindingList:
    """Findings, open ones and the newest first. Without `limit`, all of them."""
    wanted = [
        finding
        for finding in known.findings
        if state in ("all", "open" if finding.closed is None else "closed")
        and kind in ("", finding.kind)
    ]
    page = Page(offset, limit)
    shown = list(map(known.describe, in_order(wanted)[page.span]))
    return FindingList(**page.describe(len(wanted)), findings=shown)


class FindingDetail(Struct):
    finding: PublicFinding
    related_total: Count
    related: Annotated[list[PublicFinding], Meta(description=f"At most {_GROUP_SHOWN}.")]


def get_finding(known: KnownFindings, *, id: str) -> FindingDetail:
    """One finding, and others of its group."""
    found = next((finding for finding in known.findings if finding.id == id), None)
    if found is None:
        raise NotFoundError(f"no window has the finding {quoted(id)}")
    others = [each for each in known.findings if each.group == found.group and each is not found]
    return FindingDetail(
        finding=known.describe(found),
        related_total=len(others),
        related=list(map(known.describe, in_order(others)[:_GROUP_SHOWN])),
    )


QUESTIONS: dict[str, Question[KnownFindings]] = {
    "findings": Question(list_findings),
    "finding": Question(get_finding),
}


class FindingsEnvelope(Struct):
    """The keys that every answer from a project's findings starts with."""

    project: str


def answer(
    project: str,
    known: list[Finding],
    question: str,
    parameters: Mapping[str, str],
    overrules: Overrules = NO_OVERRULES,
) -> dict[str, object]:
    """Like `whyred.queries.answer`, for the questions of this module."""
    found = QUESTIONS[question].ask(KnownFindings(known, overrules), parameters)
    return asdict(FindingsEnvelope(project)) | asdict(found)
