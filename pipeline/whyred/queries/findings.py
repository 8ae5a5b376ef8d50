"""Questions that need only a project's findings, which the server holds itself."""

from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import asdict

from whyred.events.errors import NotFoundError
from whyred.events.finding import Finding
from whyred.events.limits import COUNT
from whyred.queries.paging import Limit, NextOffset, Offset, Page
from whyred.queries.question import Question, quoted
from whyred.queries.shapes import (
    Count,
    PublicFinding,
    describe_finding,
    describe_findings,
    in_order,
)

_GROUP_SHOWN = 100


class FindingList(Struct):
    total: Count
    offset: Count
    next_offset: NextOffset
    findings: list[PublicFinding]


def list_findings(
    known: list[Finding],
    *,
    state: Literal["open", "closed", "all"] = "open",
    kind: str = "",
    limit: Limit = COUNT,
    offset: Offset = 0,
) -> FindingList:
    """Findings, open ones and the newest first. Without `limit`, all of them."""
    wanted = [
        finding
        for finding in known
        if state in ("all", "open" if finding.closed is None else "closed")
        and kind in ("", finding.kind)
    ]
    page = Page(offset, limit)
    shown = describe_findings(in_order(wanted)[page.span])
    return FindingList(**page.describe(len(wanted)), findings=shown)


class FindingDetail(Struct):
    finding: PublicFinding
    related_total: Count
    related: Annotated[list[PublicFinding], Meta(description=f"At most {_GROUP_SHOWN}.")]


def get_finding(known: list[Finding], *, id: str) -> FindingDetail:
    """One finding, and others of its group."""
    found = next((finding for finding in known if finding.id == id), None)
    if found is None:
        raise NotFoundError(f"no window has the finding {quoted(id)}")
    others = [finding for finding in known if finding.group == found.group and finding is not found]
    return FindingDetail(
        finding=describe_finding(found),
        related_total=len(others),
        related=describe_findings(in_order(others)[:_GROUP_SHOWN]),
    )


QUESTIONS: dict[str, Question[list[Finding]]] = {
    "findings": Question(list_findings),
    "finding": Question(get_finding),
}


class FindingsEnvelope(Struct):
    """The keys that every answer from a project's findings starts with."""

    project: str


def answer(
    project: str, known: list[Finding], question: str, parameters: Mapping[str, str]
) -> dict[str, object]:
    """Like `whyred.queries.answer`, for the questions of this module."""
    return asdict(FindingsEnvelope(project)) | asdict(QUESTIONS[question].ask(known, parameters))
