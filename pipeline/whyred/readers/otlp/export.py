"""The parts of an OTLP trace export that whyred reads, and how they are read from JSON."""

import msgspec
from msgspec import Struct

from whyred.events.errors import TooLargeError, WhyredError

# It bounds the time and memory of one export, at a hundred times an SDK's usual batch or more.
MOST_OBJECTS = 2_000_000


class _Message(Struct, rename="camel", frozen=True, gc=False):
    pass


class Scalar(_Message, frozen=True):
    string_value: str | None = None
    bool_value: bool | None = None
    int_value: int | None = None
    double_value: float | None = None

    @property
    def text(self) -> str:
        if self.bool_value is not None:
            return str(self.bool_value).lower()
        number = self.double_value if self.int_value is None else self.int_value
        return self.string_value or ("" if number is None else str(number).removesuffix(".0"))


class Scalars(_Message, frozen=True):
    values: tuple[Scalar, ...] = ()


class Value(Scalar, frozen=True):
    array_value: Scalars | None = None


class Attribute(_Message, frozen=True):
    key: str = ""
    value: Value | None = None

    @property
    def text(self) -> str:
        """A list's items are joined by commas."""
        if self.value and self.value.array_value:
            return ",".join(item.text for item in self.value.array_value.values)
        return self.value.text if self.value else ""


class Described(_Message, frozen=True):
    """A resource, a scope, or an event in a span."""

    name: str = ""
    attributes: tuple[Attribute, ...] = ()


class Status(_Message, frozen=True):
    message: str = ""
    code: int | str = 0

    @property
    def failed(self) -> bool:
        """OTLP asks for the number, which may come quoted. Protobuf's printer gives the name."""
        return self.code in (2, "2", "STATUS_CODE_ERROR")


class TraceSpan(Described, frozen=True):
    trace_id: str = ""
    span_id: str = ""
    start_time_unix_nano: int = 0
    end_time_unix_nano: int = 0
    events: tuple[Described, ...] = ()
    status: Status | None = None


class ScopeSpans(_Message, frozen=True):
    scope: Described | None = None
    spans: tuple[TraceSpan, ...] = ()


class ResourceSpans(_Message, frozen=True):
    resource: Described | None = None
    scope_spans: tuple[ScopeSpans, ...] = ()


class Export(_Message, frozen=True):
    resource_spans: tuple[ResourceSpans, ...] = ()


def from_json(data: bytes) -> Export:
    if data.count(b"{") > MOST_OBJECTS:
        raise TooLargeError(f"an export may have {MOST_OBJECTS} JSON objects: send less")
    try:
        # Not strict: 64-bit numbers come as text.
        return msgspec.json.decode(data, type=Export, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise WhyredError(f"not an OTLP trace export in JSON: {error}") from None
