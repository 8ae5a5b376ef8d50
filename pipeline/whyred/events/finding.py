"""What the judge concludes."""

from typing import Any, Literal, NamedTuple

from msgspec import Struct

from whyred.events.times import format_time

Json = dict[str, Any]
Cause = Literal["broken", "flaky", "host", "change", "fleet", "unknown"]
ClosedReason = Literal["recovered", "explained", "lapsed", "reset"]
# Keys of the evidence that also stand at the top level of a finding's public form.
_LIFTED = ("platforms", "error")


class Verdict(NamedTuple):
    """Why one result failed: a cause, one sentence, and the id of the finding behind it.

    `confidence` is the probability that the cause is right. For `unknown` it is 0, and
    `leans_to_machine` says whether a host or an outage is still likelier than all else.
    For `broken`, `starts_here` says that mainline did not fail like this before this commit.
    """

    cause: Cause
    reason: str
    finding: str | None = None
    confidence: float = 0.0
    leans_to_machine: bool = False
    starts_here: bool = False


class Finding(Struct, kw_only=True):
    """One fault over one stretch of time.

    `subject` holds the keys that name who is at fault. `evidence` is plain JSON for people to
    check. `memo` is plain JSON that the judge keeps for itself: stored, and never shown.
    """

    id: str
    kind: str
    project: str
    subject: dict[str, str]
    opened: float
    since: float
    group: str
    summary: str
    evidence: Json
    closed: float | None = None
    closed_reason: ClosedReason | None = None
    memo: Json = {}

    def to_json(self) -> Json:
        """The public form, as `schemas/finding.schema.json` describes it."""
        return {
            "id": self.id,
            "kind": self.kind,
            "project": self.project,
            **self.subject,
            **{key: self.evidence[key] for key in _LIFTED if self.evidence.get(key)},
            "opened": format_time(self.opened),
            "since": format_time(self.since),
            "closed": None if self.closed is None else format_time(self.closed),
            "closed_reason": self.closed_reason,
            "group": self.group,
            "summary": self.summary,
            "evidence": self.evidence,
        }
