"""OTLP in protobuf. Import this only for such a request: the protobuf package is slow to load."""

from collections.abc import Iterable
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from whyred.events.errors import TooLargeError, WhyredError
from whyred.readers.otlp.export import (
    Attribute,
    Described,
    Export,
    ResourceSpans,
    Scalar,
    Scalars,
    ScopeSpans,
    Status,
    TraceSpan,
    Value,
)

# An empty span is two bytes to send and over a hundred to hold, and the library sets no limit.
MOST_FIELDS = 4_000_000
# Each nested message or string opens with a byte whose low three bits are 2. Other bytes may look
# the same, so counting them gives an upper bound.
_OPENS_NO_FIELD = bytes(byte for byte in range(256) if byte & 7 != 2)
_SCALARS = ("string_value", "bool_value", "int_value", "double_value")


def from_protobuf(data: bytes) -> Export:
    """Raises WhyredError, or TooLargeError if the data could hold over `MOST_FIELDS` fields."""
    if len(data.translate(None, _OPENS_NO_FIELD)) > MOST_FIELDS:
        raise TooLargeError(f"an export may have room for {MOST_FIELDS} protobuf fields: send less")
    try:
        request = trace_service_pb2.ExportTraceServiceRequest.FromString(data)
    except (DecodeError, UnicodeDecodeError, RecursionError):
        raise WhyredError(
            "not an OTLP trace export in protobuf: it is cut short or damaged, "
            "or has text that is not UTF-8"
        ) from None
    return Export(tuple(map(_resource_spans, request.resource_spans)))


def encode_response(rejections: list[str]) -> bytes:
    """The answer to an export, given the reason for each span that was rejected."""
    response = trace_service_pb2.ExportTraceServiceResponse()
    if rejections:
        response.partial_success.rejected_spans = len(rejections)
        response.partial_success.error_message = rejections[0]
    return bytes(response.SerializeToString())


def encode_refusal(reason: str) -> bytes:
    """A `google.rpc.Status`. A span's status has the same `message` field, and needs no package."""
    return bytes(trace_pb2.Status(message=reason).SerializeToString())


def _resource_spans(group: trace_pb2.ResourceSpans) -> ResourceSpans:
    resource = _described(group.resource.attributes) if group.HasField("resource") else None
    return ResourceSpans(resource, tuple(map(_scope_spans, group.scope_spans)))


def _scope_spans(scoped: trace_pb2.ScopeSpans) -> ScopeSpans:
    scope = _described(scoped.scope.attributes) if scoped.HasField("scope") else None
    return ScopeSpans(scope, tuple(map(_span, scoped.spans)))


def _span(span: trace_pb2.Span) -> TraceSpan:
    return TraceSpan(
        attributes=_attributes(span.attributes),
        trace_id=span.trace_id.hex(),
        span_id=span.span_id.hex(),
        start_time_unix_nano=span.start_time_unix_nano,
        end_time_unix_nano=span.end_time_unix_nano,
        events=tuple(_described(event.attributes, event.name) for event in span.events),
        status=Status(span.status.message, span.status.code) if span.HasField("status") else None,
    )


def _described(pairs: Iterable[KeyValue], name: str = "") -> Described:
    return Described(name, _attributes(pairs))


def _attributes(pairs: Iterable[KeyValue]) -> tuple[Attribute, ...]:
    return tuple(Attribute(pair.key, _value(pair.value)) for pair in pairs)


def _value(value: AnyValue) -> Value:
    if value.HasField("array_value"):
        items = tuple(Scalar(*_scalar_fields(item)) for item in value.array_value.values)
        return Value(array_value=Scalars(items))
    return Value(*_scalar_fields(value))


def _scalar_fields(value: AnyValue) -> list[Any]:
    kind = value.WhichOneof("value")
    return [getattr(value, name) if name == kind else None for name in _SCALARS]
