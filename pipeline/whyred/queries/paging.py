"""The parameters that choose a page of a list, and the keys that say which page it is."""

from typing import Annotated, NamedTuple, TypedDict

from msgspec import Meta

from whyred.queries.shapes import Count

DEFAULT_LIMIT = 50
LARGEST_LIMIT = 1000

Limit = Annotated[int, Meta(ge=1, description=f"Above {LARGEST_LIMIT}, a page may be cut short.")]
Offset = Annotated[int, Meta(ge=0, description="The `next_offset` of the page before.")]
NextOffset = Annotated[Count | None, Meta(description="Null on the last page.")]


class PageKeys(TypedDict):
    total: int
    offset: int
    next_offset: int | None


class Page(NamedTuple):
    offset: int
    limit: int

    @classmethod
    def capped(cls, offset: int, limit: int) -> "Page":
        return cls(offset, min(limit, LARGEST_LIMIT))

    @property
    def span(self) -> slice:
        return slice(self.offset, self.offset + self.limit)

    def describe(self, total: int) -> PageKeys:
        end = self.span.stop
        return {"total": total, "offset": self.offset, "next_offset": end if end < total else None}
