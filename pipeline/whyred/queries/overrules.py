"""The list of a project's overrules and purges, which the server holds itself."""

from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct
from msgspec.structs import asdict

from whyred.control import records
from whyred.control.records import ControlRecord, Overrule, Purge, Signed
from whyred.events.times import format_time
from whyred.queries.findings import FindingsEnvelope
from whyred.queries.paging import LARGEST_LIMIT, Limit, NextOffset, Offset, Page
from whyred.queries.question import Question
from whyred.queries.shapes import Count, Timestamp, schema_name

OverruleState = Literal["in_force", "expired", "undone"]


class KnownRecords(NamedTuple):
    records: list[ControlRecord]
    now: float


class Authorship(Struct):
    author: str
    reason: str
    time: Timestamp
    token: Annotated[str, Meta(description="The name of the token that was used, if it has one.")]


@schema_name("Overrule")
class OverruleOutline(Authorship):
    """One thing that a person told whyred. A purge never expires, and cannot be undone."""

    id: str
    project: str
    kind: Annotated[
        str, Meta(description="quarantine, keep_out, mute, correction, reset or purge.")
    ]
    subject: Annotated[dict[str, str], Meta(description="The keys that say what it is about.")]
    state: OverruleState
    expires: Timestamp | None
    undone: Authorship | None


class OverruleList(Struct):
    total: Count
    offset: Count
    next_offset: NextOffset
    overrules: list[OverruleOutline]


def list_overrules(
    known: KnownRecords,
    *,
    state: Literal["in_force", "all"] = "in_force",
    kind: str = "",
    limit: Limit = LARGEST_LIMIT,
    offset: Offset = 0,
) -> OverruleList:
    """Overrules and purges, the newest first."""
    own = [each for each in known.records if isinstance(each, Overrule | Purge)]
    own.sort(key=lambda each: -each.made.time)
    described = (describe_overrule(each, known.now) for each in own)
    wanted = [
        each for each in described if state in ("all", each.state) and kind in ("", each.kind)
    ]
    page = Page.capped(offset, limit)
    return OverruleList(**page.describe(len(wanted)), overrules=wanted[page.span])


def describe_overrule(record: Overrule | Purge, now: float) -> OverruleOutline:
    state: OverruleState = "in_force"
    expires = undone = None
    if not isinstance(record, Purge):
        expires, undone = format_time(record.expires), record.undone
        state = "undone" if undone else "in_force" if record.is_in_force(now) else "expired"
    is_kept_out = isinstance(record, records.QuarantineRule) and record.keep_out
    return OverruleOutline(
        **asdict(_authorship(record.made)),
        id=record.id,
        project=record.project,
        kind="keep_out" if is_kept_out else record.kind,
        subject=_subject(record),
        state=state,
        expires=expires,
        undone=_authorship(undone) if undone else None,
    )


def _authorship(signed: Signed) -> Authorship:
    return Authorship(signed.author, signed.reason, format_time(signed.time), signed.token)


def _subject(record: Overrule | Purge) -> dict[str, str]:
    if isinstance(record, Purge):
        return {"target": record.target}
    if isinstance(record, records.Mute):
        return {"finding": record.finding, "finding_kind": record.finding_kind, **record.subject}
    if isinstance(record, records.HostReset):
        return {"host": record.host} | ({"device": record.device} if record.device else {})
    subject = {"suite": record.suite, "test": record.test}
    if record.variant is not None:
        subject["variant"] = record.variant
    if isinstance(record, records.Correction):
        subject |= {"run": record.run, "cause": record.cause}
    return subject


QUESTIONS: dict[str, Question[KnownRecords]] = {"overrules": Question(list_overrules)}


def answer(
    project: str, known: KnownRecords, question: str, parameters: Mapping[str, str]
) -> dict[str, object]:
    """Like `whyred.queries.answer`, for the questions of this module."""
    return asdict(FindingsEnvelope(project)) | asdict(QUESTIONS[question].ask(known, parameters))
