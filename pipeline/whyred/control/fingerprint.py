"""Recognising a text without keeping it, so that a purge does not store what it removes."""

import secrets
from hashlib import sha256
from typing import Self

from msgspec import Struct

MASK = "***"
_ANCHOR = 2


class Fingerprint(Struct, frozen=True):
    """A salted hash. `anchor` is two characters from the text's middle, by which it is sought."""

    salt: str
    digest: str
    length: int
    anchor: str = ""

    @classmethod
    def of(cls, text: str, *, is_sought: bool = False) -> Self:
        salt = secrets.token_hex(8)
        anchor = text[len(text) // 2 :][:_ANCHOR] if is_sought else ""
        return cls(salt, _digest(salt, text), len(text), anchor)

    def matches(self, text: str) -> bool:
        return len(text) == self.length and _digest(self.salt, text) == self.digest

    def masked(self, text: str) -> str:
        """Return the text with `MASK` for each copy in it. It must have been made `is_sought`."""
        lead = at = self.length // 2
        while (at := text.find(self.anchor, at)) >= 0:
            if self.matches(found := text[at - lead : at - lead + self.length]):
                return text.replace(found, MASK)
            at += 1
        return text


def _digest(salt: str, text: str) -> str:
    return sha256((salt + text).encode(errors="replace")).hexdigest()
