"""The fields of a very long line, without the parts that cannot change what becomes of it."""

from itertools import islice
from typing import Any

import msgspec
import orjson

from whyred.events import limits
from whyred.events.large_json import (
    Slice,
    elements_of,
    fields_of,
    member_groups,
    shortened_text,
    split_member,
)
from whyred.events.model import JobStatus, Measurement, Reset, Result, RunEnd

# As much as is searched for a job's error, and past the limit of every other field.
_KEPT_CHARACTERS = 2**20
_NOTICE_FIELDS = {
    "run_end": RunEnd.__struct_fields__,
    "reset": Reset.__struct_fields__,
    "job": JobStatus.__struct_fields__,
}
_ALL_FIELDS = tuple(set(Result.__struct_fields__).union(*_NOTICE_FIELDS.values()))
_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def long_line_fields(line: bytes) -> object:
    """Unknown fields are left out, and a collection ends one member past its limit."""
    json = Slice.of(line)
    if json.opening != b"{":
        return _scalar(json)
    found = fields_of(json, _ALL_FIELDS)
    kind = _scalar(found.pop("type")) if "type" in found else None
    names = _NOTICE_FIELDS.get(str(kind), Result.__struct_fields__)
    fields = {"type": kind}
    for name, value in found.items():
        if name in names:
            fields[name] = _field(name, value)
        else:
            value.check()
    return fields


def _field(name: str, value: Slice) -> object:
    match name, value.opening:
        case "devices", b"[":
            return list(map(_scalar, islice(elements_of(value), limits.DEVICES + 1)))
        case "measurements", b"[":
            return list(map(_measurement, islice(elements_of(value), limits.MEASUREMENTS + 1)))
        case "labels", b"{":
            return _labels(value)
    return _scalar(value)


def _measurement(value: Slice) -> object:
    if value.opening != b"{":
        return _scalar(value)
    found = fields_of(value, Measurement.__struct_fields__)
    return {name: _scalar(each) for name, each in found.items()}


def _labels(value: Slice) -> dict[str, object]:
    """Keys may repeat, so a long object need not be past the limit."""
    labels: dict[str, object] = {}
    for group in member_groups(value):
        if group.is_large:
            name, text = split_member(group)
            labels[name] = _scalar(text)
        else:
            for name, raw in group.decode(_decode_members, b"{}").items():
                labels[name] = _scalar(Slice.of(bytes(raw), group.offset + group.start))
        if len(labels) > limits.LABELS:
            break
    return labels


def _scalar(value: Slice) -> Any:
    """An array or an object is wrong here whatever it holds, so it comes back empty."""
    if value.opening == b'"':
        return shortened_text(value, _KEPT_CHARACTERS)
    value.check()
    if value.opening in (b"[", b"{"):
        return [] if value.opening == b"[" else {}
    try:
        return orjson.loads(value.view)
    except orjson.JSONDecodeError as error:
        raise msgspec.DecodeError(f"{error.msg} (byte {value.offset + value.start})") from None
