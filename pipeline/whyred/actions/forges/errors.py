"""What a forge's refusals mean."""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from whyred.actions.actor import ActionError
from whyred.events.limits import shorten
from whyred.events.text import printable

# Any wait ends the round, so that the other steps do not each wait for a forge that is down.
WAIT_WHEN_DOWN = 1.0
# GitHub asks for this where it names no time.
_WAIT_WHEN_LIMITED = 60.0
_LONGEST_WAIT = 3600.0


class ForgeRefusalError(ActionError):
    """The forge answered with an error. `retry_after` is set if it is down or limits our rate."""

    def __init__(self, message: str, status: int, retry_after: float = 0.0) -> None:
        super().__init__(message, retry_after)
        self.status = status


def refusal(call: str, status: int, headers: Mapping[str, str], body: str) -> ForgeRefusalError:
    said = ""
    with suppress(ValueError, AttributeError):
        reply = json.loads(body)
        said = " ".join(str(reply[key]) for key in ("message", "error", "errors") if reply.get(key))
    message = f"{call} was answered with {status}"
    if said:
        message += f": {printable(shorten(said, 300))}"
    wait = min(_wait(status, headers, said), _LONGEST_WAIT)
    return ForgeRefusalError(message, status, wait)


def _wait(status: int, headers: Mapping[str, str], said: str) -> float:
    # The forge's own clock, since ours may differ.
    now = _seconds(headers.get("date", "")) or time.time()
    if after := headers.get("retry-after", ""):
        return max(_seconds(after) - (0 if after.isdecimal() else now), WAIT_WHEN_DOWN)
    if status in (403, 429):
        for prefix in ("x-ratelimit", "ratelimit"):
            reset = _seconds(headers.get(f"{prefix}-reset", ""))
            if reset and headers.get(f"{prefix}-remaining") == "0":
                return max(reset - now, 0) + WAIT_WHEN_DOWN
        if status == 429 or "rate limit" in said.lower():
            return _WAIT_WHEN_LIMITED
    return WAIT_WHEN_DOWN if status in (401, 502, 503, 504) else 0.0


def _seconds(header: str) -> float:
    """Read a number or an HTTP date. Return 0 for anything else."""
    try:
        return float(header) if header.isdecimal() else parsedate_to_datetime(header).timestamp()
    except ValueError:
        return 0.0
