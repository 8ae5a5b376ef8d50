"""Reading a question's parameters, which arrive as text."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from whyred.events.errors import BadQuestionError
from whyred.events.finding import Json
from whyred.events.limits import COUNT, shorten
from whyred.store.windows.buckets import Window
from whyred.store.windows.tallies import Tallies

DEFAULT_LIMIT = 50
LARGEST_LIMIT = 1000


class Page(NamedTuple):
    offset: int
    limit: int

    @property
    def span(self) -> slice:
        return slice(self.offset, self.offset + self.limit)

    def describe(self, total: int) -> Json:
        end = self.span.stop
        return {"total": total, "offset": self.offset, "next_offset": end if end < total else None}


class Parameters:
    """An empty value is the same as none."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = values

    def text(self, name: str) -> str:
        return self._values.get(name, "")

    def required(self, name: str) -> str:
        if not self.text(name):
            raise BadQuestionError(f"the parameter `{name}` is required")
        return self.text(name)

    def choice(self, name: str, choices: Sequence[str]) -> str:
        """The first choice is the default."""
        value = self.text(name) or choices[0]
        if value not in choices:
            raise BadQuestionError(f"`{name}` is {quoted(value)}, not one of {', '.join(choices)}")
        return value

    def number(self, name: str, default: int, least: int = 0) -> int:
        text = self.text(name)
        if not text:
            return default
        if not (text.isdecimal() and len(text) <= len(str(COUNT)) and int(text) >= least):
            raise BadQuestionError(f"`{name}` is {quoted(text)}, not a whole number from {least}")
        return int(text)

    def page(self, default_limit: int = DEFAULT_LIMIT) -> Page:
        limit = self.number("limit", default_limit, least=1)
        return Page(self.number("offset", 0), min(limit, max(LARGEST_LIMIT, default_limit)))

    def window(self, tallies: Tallies) -> Window:
        """The longest by default."""
        name = self.text("window")
        return tallies.window(name) if name else max(tallies.windows, key=lambda w: w.span)


def quoted(text: str) -> str:
    """A user's text, short enough for an error message."""
    return repr(shorten(text, 200))
