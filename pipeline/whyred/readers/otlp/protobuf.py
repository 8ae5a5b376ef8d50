"""Just enough of protobuf's wire format for OTLP.

The protobuf package pins tightly, and whyred shares an environment with its users' tests.
"""

import struct
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from whyred.events.errors import TooLargeError

_VARINT, _FIXED_64, _SIZED, _FIXED_32 = 0, 1, 2, 5
_FIXED_BYTES = {_FIXED_64: 8, _FIXED_32: 4}
_VARINT_BYTES = 10


class Scalar(NamedTuple):
    wire_type: int
    convert: Callable[[Any], object]


TEXT = Scalar(_SIZED, lambda raw: raw.decode(errors="replace"))
HEX = Scalar(_SIZED, bytes.hex)
BOOLEAN = Scalar(_VARINT, bool)
INTEGER = Scalar(_VARINT, lambda number: number - 2**64 if number >= 2**63 else number)
FIXED_INTEGER = Scalar(_FIXED_64, lambda raw: int.from_bytes(raw, "little"))
DOUBLE = Scalar(_FIXED_64, lambda raw: struct.unpack("<d", raw)[0])


class Field(NamedTuple):
    name: str
    kind: "Scalar | Schema"
    repeated: bool = False


# The fields worth reading, by number. It holds no cycle, which bounds the depth.
Schema = Mapping[int, Field]


def decode(data: bytes, schema: Schema, most_fields: int) -> dict[str, Any]:
    """A message as plain values. Raises ValueError, or TooLargeError past `most_fields`."""
    return _Decoder(data, most_fields).message(len(data), schema)


def encode(fields: Mapping[int, int | bytes]) -> bytes:
    """A message of whole numbers that are not negative, and of bytes: text or other messages."""
    encoded = b""
    for number, value in fields.items():
        if isinstance(value, int):
            encoded += _varint(number << 3 | _VARINT) + _varint(value)
        else:
            encoded += _varint(number << 3 | _SIZED) + _varint(len(value)) + value
    return encoded


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


class _Decoder:
    def __init__(self, data: bytes, most_fields: int) -> None:
        self._data, self._most_fields = data, most_fields
        self._position = 0
        self._fields = 0

    def message(self, end: int, schema: Schema) -> dict[str, Any]:
        values: dict[str, Any] = {}
        while self._position < end:
            self._fields += 1
            if self._fields > self._most_fields:
                raise TooLargeError(f"a message may have {self._most_fields} fields: send less")
            number, wire_type = divmod(self._varint(end), 8)
            if not number:
                raise self._damage("a field has the number 0")
            field = schema.get(number)
            if field is None:
                self._raw(wire_type, end)
            elif field.repeated:
                values.setdefault(field.name, []).append(self._value(field, wire_type, end))
            else:
                values[field.name] = self._value(field, wire_type, end)
        return values

    def _value(self, field: Field, wire_type: int, end: int) -> object:
        kind = field.kind
        if wire_type != (kind.wire_type if isinstance(kind, Scalar) else _SIZED):
            raise self._damage(f"`{field.name}` has the wrong wire type")
        if isinstance(kind, Scalar):
            return kind.convert(self._raw(wire_type, end))
        return self.message(self._field_end(wire_type, end), kind)

    def _raw(self, wire_type: int, end: int) -> int | bytes:
        if wire_type == _VARINT:
            return self._varint(end)
        field_end = self._field_end(wire_type, end)
        start, self._position = self._position, field_end
        return self._data[start:field_end]

    def _field_end(self, wire_type: int, end: int) -> int:
        if wire_type != _SIZED and wire_type not in _FIXED_BYTES:
            raise self._damage(f"wire type {wire_type} is not in use")
        size = _FIXED_BYTES.get(wire_type) or self._varint(end)
        if self._position + size > end:
            raise self._damage("a field is cut short")
        return self._position + size

    def _varint(self, end: int) -> int:
        number = shift = 0
        while self._position < end and shift < 7 * _VARINT_BYTES:
            byte = self._data[self._position]
            self._position += 1
            number |= (byte & 127) << shift
            if byte < 128:
                return number
            shift += 7
        raise self._damage("a number does not end")

    def _damage(self, reason: str) -> ValueError:
        return ValueError(f"{reason} at byte {self._position}")
