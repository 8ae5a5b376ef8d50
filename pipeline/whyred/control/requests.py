"""What a person sends to overrule whyred. These are the bodies of the routes."""

from typing import Annotated

from msgspec import Meta, Struct, field
from msgspec.structs import fields

from whyred.events import limits
from whyred.events.finding import Cause
from whyred.events.model import Name, Text
from whyred.events.times import DAY, SPAN, span_seconds

SHORTEST_TEXT = 6
LONGEST_DAYS = 3650

_Words = Annotated[str, Meta(pattern=r"\S", max_length=limits.NAME)]
_Span = Annotated[
    str, Meta(pattern=SPAN, max_length=12, description="How long it lasts, such as `36h` or `7d`.")
]
_TestName = Annotated[str, Meta(min_length=1, max_length=limits.TEST_NAME)]
_Suite = Annotated[
    Annotated[str, Meta(max_length=limits.TEST_NAME)] | None,
    Meta(description="Needed only if several suites have a test of that name."),
]
_Variant = Annotated[Text | None, Meta(description="By default, every variant.")]


class Request(Struct, kw_only=True, forbid_unknown_fields=True):
    reason: _Words
    author: Annotated[Text, Meta(description="By default the login, or the token's name.")] = ""
    project: Annotated[Text, Meta(description="By default the only one that the token covers.")] = (
        ""
    )


class LastingRequest(Request, kw_only=True):
    span: _Span = field(default="365d", name="for")

    @classmethod
    def usual_span(cls) -> str:
        return str(next(each.default for each in fields(cls) if each.name == "span"))

    def __post_init__(self) -> None:
        if span_seconds(self.span) > LONGEST_DAYS * DAY:
            raise ValueError(f"`for` may be at most {LONGEST_DAYS}d")


class QuarantineRequest(LastingRequest, kw_only=True):
    """Put a test into quarantine, whatever its error, or keep it out."""

    test: _TestName
    suite: _Suite = None
    variant: _Variant = None
    keep_out: bool = False
    span: _Span = field(default="30d", name="for")


class MuteRequest(LastingRequest, kw_only=True):
    """Keep a finding open, with no alert."""

    finding: Name
    span: _Span = field(default="7d", name="for")


class CorrectRequest(LastingRequest, kw_only=True):
    """Set the cause of a test's failures in a run."""

    run: Name
    test: _TestName
    cause: Cause
    suite: _Suite = None
    variant: _Variant = None


class ResetRequest(LastingRequest, kw_only=True):
    """Say that a host, or one card of it, was repaired."""

    host: Name
    device: Text = ""
    reason: _Words = "repaired"


class UndoRequest(Request, kw_only=True):
    """End an overrule now. It needs the scope that making it did."""

    id: Name
    reason: _Words = "no longer wanted"


class PurgeRequest(Request, kw_only=True):
    """Remove a run, a text, or with `everything` the project. It cannot be undone."""

    run: Name | None = None
    text: Annotated[str, Meta(min_length=SHORTEST_TEXT, max_length=limits.MESSAGE)] | None = None
    everything: bool = False
    reason: _Words = "none given"

    def __post_init__(self) -> None:
        if sum(map(bool, (self.run, self.text, self.everything))) != 1:
            raise ValueError("give exactly one of `run`, `text` and `everything`")
