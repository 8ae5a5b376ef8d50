"""An explanation, apart from its markup. All of its text is untrusted, except the links."""

from dataclasses import dataclass, field
from typing import Literal

Tone = Literal["good", "bad", "doubtful"]


@dataclass
class Item:
    """`name` is shown as code, `note` beside it, and `details` and `message` below."""

    name: str
    note: str = ""
    details: list[str] = field(default_factory=list)
    message: str = ""
    link: str = ""
    # How many of its section's total it accounts for.
    stands_for: int = 1


@dataclass
class DocumentSection:
    title: str
    items: list[Item]
    total: int

    @property
    def left_out(self) -> int:
        return self.total - sum(item.stands_for for item in self.items)


@dataclass
class Document:
    title: str
    tone: Tone
    lines: list[str]
    sections: list[DocumentSection]
    closing: list[str] = field(default_factory=list)
    link: str = ""
