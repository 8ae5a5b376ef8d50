"""The body of `POST /api/v1/events` as lines: JSON lines, an array, or one indented object."""

import msgspec

from whyred.events import limits
from whyred.events.errors import InvalidEventError, TooLargeError
from whyred.events.wire import BOM
from whyred.readers.decoding import unicode_encoding

LINES_PER_REQUEST = 1_000_000
_decode_array = msgspec.json.Decoder(list[msgspec.Raw]).decode


def event_lines(body: bytes) -> list[bytes]:
    """An array's elements count as its lines."""
    if not (encoding := unicode_encoding(body)).startswith("utf-8"):
        body = body.decode(encoding, errors="replace").encode()
    body = body.removeprefix(BOM).rstrip()
    opening = body[:4096].lstrip()
    if opening.startswith(b"["):
        lines = _elements(body)
    elif opening.partition(b"\n")[0].rstrip() == b"{":
        lines = [_one_line(body)]
    else:
        lines = body.split(b"\n", LINES_PER_REQUEST)
    if len(lines) > LINES_PER_REQUEST:
        raise TooLargeError(f"a request may have {LINES_PER_REQUEST} lines: send it in parts")
    return lines


def _elements(body: bytes) -> list[bytes]:
    try:
        elements = _decode_array(body)
    except RecursionError:
        raise TooLargeError(f"JSON may nest {limits.NESTING} levels deep") from None
    except msgspec.DecodeError as error:
        if b"\n{" in body and not body.endswith(b"]"):
            return body.split(b"\n", LINES_PER_REQUEST)  # JSON lines, of which the first is bad
        raise InvalidEventError(f"the body is not a JSON array: {error}") from None
    return [_one_line(bytes(element)) for element in elements[: LINES_PER_REQUEST + 1]]


def _one_line(json: bytes) -> bytes:
    """A line end cannot be inside a JSON string, so nothing changes but the layout."""
    return json.replace(b"\n", b" ")
