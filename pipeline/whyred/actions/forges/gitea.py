"""Gitea, as far as its API differs from GitHub's."""

import re
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import Any

from whyred.actions.forges.codeowners import without_comment, words_of
from whyred.actions.forges.forge import OwnerFinder, TicketState
from whyred.actions.forges.github import GitHub

# Its largest, unless its administrator allows more.
_PAGE_SIZE = 50


class Gitea(GitHub):
    codeowners_paths = ("CODEOWNERS", "docs/CODEOWNERS", ".gitea/CODEOWNERS")

    def _each(self, path: str, **query: str) -> AsyncIterator[Any]:
        return self.api.each(self._repo + path, limit=_PAGE_SIZE, **query)

    def _filed_by(self, user: str) -> dict[str, str]:
        return {"created_by": user, "type": "issues"}

    async def _labels(self, names: Sequence[str]) -> list[Any]:
        """It takes ids, so a label that the repository lacks is left out."""
        if not names:
            return []
        return [each["id"] async for each in self._each("/labels") if each["name"] in names]

    def _state_keys(self, state: TicketState) -> dict[str, str]:
        return {"state": "open" if state == "open" else "closed"}

    def parse_codeowners(self, text: str) -> OwnerFinder:
        """Patterns are regular expressions, which `!` negates. Every match counts."""
        rules = []
        for words in filter(None, map(words_of, map(without_comment, text.splitlines()))):
            pattern = re.sub(r"\\(.)", r"\1", words[0])
            with suppress(re.error):
                rules.append((re.compile(pattern.removeprefix("!")), pattern[0] == "!", words[1:]))
        return lambda path: [
            owner
            for rule, is_negated, owners in rules
            if bool(rule.fullmatch(path)) != is_negated
            for owner in owners
        ]
