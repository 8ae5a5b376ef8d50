"""Cutting a JSON array, or indented objects in a row, into its objects without parsing them."""

import re
from collections.abc import Iterator

from whyred.events import limits
from whyred.readers.problems import Problem, UnreadableError, cut_short
from whyred.readers.source import Source

_STRING = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_UP_TO_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|%s)*+([\[\]{}])' % _STRING, re.DOTALL)
_SCALAR = re.compile(rb'(?:%s|[^"\s,\[\]{}]++)(?=[\s,\]])' % _STRING, re.DOTALL)
_BETWEEN = re.compile(rb"[\s,]*+")

# The values, and the line on which each starts.
JsonValues = tuple[list[bytes], list[int]]


def split_values(source: Source) -> Iterator[JsonValues | Problem]:
    """Yield the outermost array's items unparsed, so that a bad one does not hide the rest."""
    pending = b""
    line = 1
    in_array = False
    for chunk in source.chunks():
        pending += chunk
        values, numbers = [], []
        position = 0
        while True:
            start = _skip_separators(pending, position)
            line += pending.count(b"\n", position, start)
            position = start
            if pending.startswith(b"]" if in_array else b"[", start):
                in_array = not in_array
                position += 1
            elif end := _end_of_value(pending, start):
                values.append(pending[start:end])
                numbers.append(line)
                line += pending.count(b"\n", start, end)
                position = end
            else:
                break
        yield values, numbers
        pending = pending[position:]
        if len(pending) > limits.LINE_BYTES:
            raise UnreadableError(f"a JSON value is over {limits.LINE_BYTES} bytes", line)
    if pending or in_array:
        yield cut_short(source.name, line, "the JSON is cut short")


def _skip_separators(data: bytes, position: int) -> int:
    match = _BETWEEN.match(data, position)
    return match.end() if match else position


def _end_of_value(data: bytes, position: int) -> int | None:
    """None if the value runs past the data."""
    if scalar := _SCALAR.match(data, position):
        return scalar.end()
    depth = 0
    while bracket := _UP_TO_BRACKET.match(data, position):
        position = bracket.end()
        depth += 1 if bracket[1] in b"[{" else -1
        if depth <= 0:
            return position
    return None
