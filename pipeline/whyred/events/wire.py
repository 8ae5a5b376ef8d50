"""Events as JSON lines: the one validator and the one encoder."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import compress, product
from typing import Any, NamedTuple

import msgspec
import orjson

from whyred.events import limits
from whyred.events.errors import InvalidEventError
from whyred.events.large_json import PIECE_BYTES, Slice, deepest, position_in
from whyred.events.long_line import long_line_fields
from whyred.events.model import Event, JobStatus, Reset, Result, RunEnd
from whyred.events.times import format_time

# Under a broker's default limit of 1 MB, with room for the record's envelope.
RECORD_BYTES = 900_000
# This many decoded events fit in the processor's cache.
BULK_LINES = 256
BOM = b"\xef\xbb\xbf"
# CI systems number these, so a whole number is taken as its digits.
NUMBERED_FIELDS = (
    *("run", "id", "build", "job", "job_attempt"),
    *("change", "worker", "device", "producer"),
)

_COUNTS = ("v", "attempt", "repeat", "results")
_TYPES: dict[str, type[Event]] = {
    "result": Result,
    "run_end": RunEnd,
    "reset": Reset,
    "job": JobStatus,
}
_decode_result = msgspec.json.Decoder(Result).decode
_STRING_OR_FILLER = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|[^"\[\]{}]++', re.DOTALL)
# A shorter line has no room to nest past the limit.
_SHALLOW_BYTES = 2 * limits.NESTING
# A longer line is encoded afresh, which cuts its message and drops unknown fields.
_VERBATIM_BYTES = 4 * limits.MESSAGE


class Rejection(NamedTuple):
    line: int
    reason: str


@dataclass
class Decoded:
    """The valid events, each with its line number (from 1) and the bytes to pass on."""

    events: list[Event] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)
    lines: list[bytes] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)

    def extend(self, other: "Decoded") -> None:
        self.events += other.events
        self.numbers += other.numbers
        self.lines += other.lines
        self.rejections += other.rejections

    def refusing(self, reasons: Mapping[int, str]) -> "Decoded":
        """The same, but with the events rejected whose index has a reason."""
        kept = [index not in reasons for index in range(len(self.events))]
        return Decoded(
            list(compress(self.events, kept)),
            list(compress(self.numbers, kept)),
            list(compress(self.lines, kept)),
            self.rejections + [Rejection(self.numbers[i], why) for i, why in reasons.items()],
        )


def decode_lines(lines: list[bytes], now: float, first: int = 1) -> Decoded:
    """Validate each line. Blank lines are skipped, and a bad line costs only itself."""
    decoded = Decoded()
    for start in range(0, len(lines), BULK_LINES):
        some = lines[start : start + BULK_LINES]
        if not _decode_in_bulk(some, first + start, now, decoded):
            for number, line in enumerate(some, first + start):
                _decode_alone(line, number, now, decoded)
    return decoded


def _decode_in_bulk(lines: list[bytes], first: int, now: float, decoded: Decoded) -> bool:
    """Returns False, having done nothing, if a line is too long or too deep to be trusted."""
    longest = max(map(len, lines))
    long_lines = (line for line in lines if len(line) > _SHALLOW_BYTES)
    if longest > _VERBATIM_BYTES or (longest > _SHALLOW_BYTES and any(map(_too_deep, long_lines))):
        return False
    latest = now + limits.FUTURE_SECONDS
    events, pending, start = decoded.events, iter(lines), 0
    while start < len(lines):
        # Take plain results until a line is anything else; it gets a closer look.
        before = len(events)
        try:
            for result in map(_decode_result, pending):
                if not 0 <= result.time <= latest:
                    break
                events.append(result)
        except (msgspec.DecodeError, UnicodeDecodeError):
            pass
        end = start + len(events) - before
        decoded.numbers += range(first + start, first + end)
        decoded.lines += lines[start:end]
        if end < len(lines):
            _decode_alone(lines[end], first + end, now, decoded)
        start = end + 1
    return True


def _decode_alone(line: bytes, number: int, now: float, decoded: Decoded) -> None:
    line = line.removeprefix(BOM).strip()
    if not line:
        return
    try:
        event = decode_event(line, now)
        decoded.lines.append(line if len(line) <= _VERBATIM_BYTES else encode_event(event))
    except InvalidEventError as error:
        decoded.rejections.append(Rejection(number, str(error)))
    else:
        decoded.events.append(event)
        decoded.numbers.append(number)


def decode_event(line: bytes, now: float) -> Event:
    """Validate one line, or raise InvalidEventError with the reason."""
    if len(line) <= PIECE_BYTES:
        _check_depth(line)
        try:
            return _check_time(_decode_result(line), now)
        except (msgspec.DecodeError, UnicodeDecodeError):
            pass
    return event_from_fields(parse_line(line), now)


def parse_line(line: bytes) -> object:
    """The line's JSON, or InvalidEventError. Of a long line, only what validation needs."""
    if len(line) > limits.LINE_BYTES:
        raise InvalidEventError(f"{limits.OVER}a line may have {limits.LINE_BYTES} bytes")
    try:
        if len(line) <= PIECE_BYTES:
            return orjson.loads(line)
        _check_depth(line)
        return long_line_fields(line)
    except orjson.JSONDecodeError as error:
        raise InvalidEventError(f"not JSON: {error.msg} at column {error.colno}") from None
    except msgspec.DecodeError as error:
        cause = str(error).removeprefix("JSON is malformed: ").partition(" (byte")[0]
        at = position_in(error)
        column = 1 + (len(line) if at is None else at)
        raise InvalidEventError(f"not JSON: {cause} at column {column}") from None
    except UnicodeDecodeError:
        raise InvalidEventError("not JSON: a label's name is not UTF-8") from None


def event_from_fields(fields: object, now: float = math.inf) -> Event:
    """Validate a mapping of an event's fields. A null field is an absent one."""
    if not isinstance(fields, dict):
        raise InvalidEventError("an event is a JSON object")
    fields = {key: value for key, value in fields.items() if value is not None}
    if fields.get("v", 1) != 1:
        raise InvalidEventError(f"`v` is {fields['v']!r:.40}; this release reads version 1")
    kind = fields.get("type", "result")
    if not isinstance(kind, str) or kind not in _TYPES:
        raise InvalidEventError(f"`type` is {kind!r:.40}, not one of {', '.join(_TYPES)}")
    for key in fields.keys() & NUMBERED_FIELDS:
        is_count = (kind, key) == ("job", "job_attempt")
        fields[key] = _whole(fields[key]) if is_count else _digits(fields[key])
    for key in fields.keys() & _COUNTS:
        fields[key] = _whole(fields[key])
    if isinstance(fields.get("devices"), list | tuple):
        fields["devices"] = [_digits(device) for device in fields["devices"]]
    try:
        return _check_time(msgspec.convert(fields, _TYPES[kind]), now)
    except msgspec.ValidationError as error:
        reason = limits.shorten(str(error), 200)
        raise InvalidEventError(limits.OVER + reason if "length <=" in reason else reason) from None


def _whole(value: object) -> object:
    """Spreadsheets and data frames write 2 as 2.0."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _digits(value: object) -> object:
    return str(_whole(value)) if type(_whole(value)) is int else value


def _check_time(event: Event, now: float) -> Event:
    if not event.time >= 0:
        raise InvalidEventError(f"`time` is {event.time}, which is before 1970")
    if event.time > now + limits.FUTURE_SECONDS:
        raise InvalidEventError(
            f"`time` is over an hour in the future (it is now {format_time(now)}): "
            "check the sender's clock and zone, and that it sends seconds"
        )
    return event


def _check_depth(line: bytes) -> None:
    if len(line) > _SHALLOW_BYTES and _too_deep(line):
        raise InvalidEventError(f"{limits.OVER}JSON may nest {limits.NESTING} levels deep")


def _too_deep(line: bytes) -> bool:
    if len(line) > PIECE_BYTES:
        return deepest(Slice.of(line)) > limits.NESTING
    if line.count(b"[") + line.count(b"{") <= limits.NESTING:
        return False
    depth = 0
    for bracket in _STRING_OR_FILLER.sub(b"", line):
        depth += 1 if bracket in b"[{" else -1
        if depth > limits.NESTING:
            return True
    return False


def encode_event(event: Event) -> bytes:
    """Return one line of JSON, without its end. Raises InvalidEventError if it is too large."""
    fields: Any = event
    if isinstance(event, Result) and event.measurements:
        fields = msgspec.to_builtins(event)
        for measurement, key in product(fields["measurements"], ("value", "limit")):
            measurement[key] = spell_number(measurement[key])
    line = encode_json(fields)
    if len(line) > limits.EVENT_BYTES:
        raise InvalidEventError(f"{limits.OVER}an event may have {limits.EVENT_BYTES} bytes")
    return line


def encode_json(value: object) -> bytes:
    """Return one line of JSON. A lone surrogate, as from an undecodable file name, becomes `?`."""
    # The standard library's encoder takes those as they are, but doubles the cost of sending.
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return msgspec.json.encode(_without_surrogates(msgspec.to_builtins(value)))


def _without_surrogates(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if isinstance(value, dict):
        return {_without_surrogates(k): _without_surrogates(v) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [_without_surrogates(item) for item in value]
    return value


def spell_number(number: float) -> float | str:
    """JSON has no NaN or infinity, so they travel as text."""
    if math.isfinite(number):
        return number
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"


def pack_lines(lines: Iterable[bytes], limit: int = RECORD_BYTES) -> Iterator[bytes]:
    """Join lines into as few records as fit under `limit` bytes each."""
    packed: list[bytes] = []
    size = 0
    for line in lines:
        if packed and size + len(line) > limit:
            yield b"\n".join(packed)
            packed, size = [], 0
        packed.append(line)
        size += len(line) + 1
    if packed:
        yield b"\n".join(packed)
