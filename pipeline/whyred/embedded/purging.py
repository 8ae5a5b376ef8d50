"""Taking what was purged out of the raw records of a data folder."""

import orjson

from whyred.control.state import ControlState
from whyred.events.errors import InvalidEventError
from whyred.events.model import Reset
from whyred.events.wire import decode_event
from whyred.stages.records import Record


def purged_value(record: Record, control: ControlState) -> bytes:
    """Return the record's lines without the purged ones, and with purged texts masked."""
    names = [orjson.dumps(project) for project in control.purges]
    # Only with an escape can a line spell a project's name in another way.
    lines = (
        _purged_line(line, record.offset, control)
        if b"\\" in line or any(name in line for name in names)
        else line
        for line in record.value.split(b"\n")
    )
    return b"\n".join(filter(None, lines))


def _purged_line(line: bytes, offset: int, control: ControlState) -> bytes:
    try:
        event = decode_event(line, float("inf"))
    except InvalidEventError:
        return line
    purges = control.purges_of(event.project)
    if offset < purges.first_offset(0) or (
        not isinstance(event, Reset) and purges.has_run(event.run)
    ):
        return b""
    return purges.masked_line(line, event)
