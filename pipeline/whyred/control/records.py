"""The control records, as the data folder and the control topic store them."""

from typing import Literal, get_args

import msgspec
from msgspec import Struct

from whyred.control.fingerprint import Fingerprint
from whyred.events.errors import StoredFormatError
from whyred.events.finding import Cause, Finding

VERSION = 1


class Signed(Struct, frozen=True, kw_only=True):
    """Who did something, when and why. `token` is the name of the token that they used."""

    author: str
    reason: str
    time: float
    token: str = ""


class _RecordFields(Struct, frozen=True, kw_only=True, tag_field="kind"):
    id: str
    project: str
    v: int = VERSION

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class _OverruleFields(_RecordFields, frozen=True, kw_only=True):
    made: Signed
    expires: float
    undone: Signed | None = None

    def is_in_force(self, now: float) -> bool:
        return not self.undone and now < self.expires

    def replaces(self, older: "_OverruleFields") -> bool:
        return type(older) is type(self) and older._about() == self._about()

    def _about(self) -> object:
        return self.id


class QuarantineRule(_OverruleFields, frozen=True, kw_only=True, tag="quarantine"):
    """Puts a test into quarantine, or keeps it out. With no `variant` it is about all of them."""

    suite: str
    test: str
    variant: str | None
    keep_out: bool

    def _about(self) -> object:
        return self.suite, self.test, self.variant


class Mute(_OverruleFields, frozen=True, kw_only=True, tag="mute"):
    finding: str
    finding_kind: str
    subject: dict[str, str]

    def covers(self, finding: Finding) -> bool:
        """A rebuild may give the finding another id."""
        is_alike = (finding.kind, finding.subject) == (self.finding_kind, self.subject)
        return finding.id == self.finding or is_alike

    def _about(self) -> object:
        return self.finding_kind, self.subject


class Correction(_OverruleFields, frozen=True, kw_only=True, tag="correction"):
    """Sets the cause of a test's failures in a run. `signatures` are those of their errors."""

    run: str
    suite: str
    test: str
    variant: str | None
    cause: Cause
    signatures: tuple[str, ...]
    failed: float

    def _about(self) -> object:
        return self.run, self.suite, self.test, self.variant


class HostReset(_OverruleFields, frozen=True, kw_only=True, tag="reset"):
    """`repaired` is a time on the project's clock."""

    host: str
    device: str
    repaired: float


class Purge(_RecordFields, frozen=True, kw_only=True, tag="purge"):
    """Removes a run, a text, or with neither all that the project had sent.

    `offsets` are where each partition of the raw results ended then, and `topic` is the id of the
    topic that they are in. `is_erased` says that a data folder no longer holds any of it.
    """

    made: Signed
    run: Fingerprint | None = None
    text: Fingerprint | None = None
    offsets: tuple[int, ...] = ()
    topic: str = ""
    is_erased: bool = False

    @property
    def target(self) -> str:
        return "run" if self.run else "text" if self.text else "project"


DrainStage = Literal["draining", "drained", "releasing", "released", "left"]


class Drain(_RecordFields, frozen=True, kw_only=True, tag="drain"):
    """A sick host, or `device` of it, that the actor for `fleet` has taken out of service.

    `node` and `card` are what it took out, as the other system names them, and `mark` tells this
    drain from any other there. `since`, `failed` and `reset` are times on the project's clock,
    and `time` is when it entered its `stage`. One that is `left` is for someone else to decide.
    `reset_by` is the id of the overrule that ended it.
    """

    fleet: str
    host: str
    device: str
    node: str
    card: str
    platforms: tuple[str, ...]
    cards: int
    finding: str
    summary: str
    since: float
    failed: float
    stage: DrainStage = "draining"
    time: float = 0.0
    mark: str = ""
    reset: float = 0.0
    reset_by: str = ""

    @property
    def is_holding(self) -> bool:
        return self.stage in ("draining", "drained")

    @property
    def is_out(self) -> bool:
        """Whether the machine may be out of service because of it."""
        return self.is_holding or self.stage == "releasing"

    def is_ended_by(self, host: str, device: str, reset: float) -> bool:
        is_covered = host == self.host and device in ("", self.device)
        # `failed` comes from an answer, which has milliseconds.
        return is_covered and round(reset, 3) >= self.failed


class ClosedDay(_RecordFields, frozen=True, kw_only=True, tag="day"):
    """A day that has left the windows. `day` counts from 1970, and `totals` are packed.

    `closed` is a real time, and `epoch` is how often the whole project had been purged by then.
    """

    day: int
    closed: float
    epoch: int
    results: int
    totals: bytes
    optional: bool = True

    def holds_over(self, other: "ClosedDay") -> bool:
        """Return whether to keep this one, where the same day was closed twice."""
        return (self.epoch, self.results, self.closed) >= (other.epoch, other.results, other.closed)


Overrule = QuarantineRule | Mute | Correction | HostReset
ControlRecord = Overrule | Purge | Drain | ClosedDay
_KINDS = {each.__struct_config__.tag for each in get_args(ControlRecord)}


class _Head(Struct):
    v: int
    kind: str
    optional: bool = False


def encode_record(record: ControlRecord) -> bytes:
    return msgspec.json.encode(record)


def decode_record(value: bytes, place: str) -> ControlRecord | None:
    """Return None for a later release's record that says it is `optional`.

    Any other that cannot be read raises StoredFormatError, since it could be a purge.
    """
    try:
        head = msgspec.json.decode(value, type=_Head)
        if head.v == VERSION and head.kind in _KINDS:
            record: ControlRecord = msgspec.json.decode(value, type=ControlRecord)
            return record
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise StoredFormatError(f"{place} holds a damaged control record: {error}") from None
    if head.optional:
        return None
    raise StoredFormatError(
        f"{place} holds a {head.kind!r} record of version {head.v}, "
        "which this release cannot read: upgrade whyred"
    )
