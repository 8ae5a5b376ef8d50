"""The parts of an OTLP trace export that whyred reads, from JSON or from protobuf."""

import msgspec
from msgspec import Struct

from whyred.events.errors import TooLargeError, WhyredError
from whyred.readers.otlp import protobuf
from whyred.readers.otlp.protobuf import BOOLEAN, DOUBLE, FIXED_INTEGER, HEX, INTEGER, TEXT, Field

# They bound the time and memory of one export, at a hundred times an SDK's usual batch or more.
MOST_FIELDS = 4_000_000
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
        """OTLP asks for the number, but protobuf's own JSON printer gives the name."""
        return self.code in (2, "STATUS_CODE_ERROR")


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


_SCALAR = {
    1: Field("stringValue", TEXT),
    2: Field("boolValue", BOOLEAN),
    3: Field("intValue", INTEGER),
    4: Field("doubleValue", DOUBLE),
}
_VALUE = _SCALAR | {5: Field("arrayValue", {1: Field("values", _SCALAR, repeated=True)})}
_ATTRIBUTES = Field("attributes", {1: Field("key", TEXT), 2: Field("value", _VALUE)}, repeated=True)
_SPAN = {
    1: Field("traceId", HEX),
    2: Field("spanId", HEX),
    7: Field("startTimeUnixNano", FIXED_INTEGER),
    8: Field("endTimeUnixNano", FIXED_INTEGER),
    9: _ATTRIBUTES,
    11: Field("events", {2: Field("name", TEXT), 3: _ATTRIBUTES}, repeated=True),
    15: Field("status", {2: Field("message", TEXT), 3: Field("code", INTEGER)}),
}
_SCOPE_SPANS = {1: Field("scope", {3: _ATTRIBUTES}), 2: Field("spans", _SPAN, repeated=True)}
_RESOURCE_SPANS = {
    1: Field("resource", {1: _ATTRIBUTES}),
    2: Field("scopeSpans", _SCOPE_SPANS, repeated=True),
}
_EXPORT = {1: Field("resourceSpans", _RESOURCE_SPANS, repeated=True)}


def from_protobuf(data: bytes) -> Export:
    try:
        return msgspec.convert(protobuf.decode(data, _EXPORT, MOST_FIELDS), Export)
    except ValueError as error:
        raise WhyredError(f"not an OTLP trace export in protobuf: {error}") from None


def from_json(data: bytes) -> Export:
    if data.count(b"{") > MOST_OBJECTS:
        raise TooLargeError(f"an export may have {MOST_OBJECTS} JSON objects: send less")
    try:
        # Not strict: 64-bit numbers come as text.
        return msgspec.json.decode(data, type=Export, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise WhyredError(f"not an OTLP trace export in JSON: {error}") from None
