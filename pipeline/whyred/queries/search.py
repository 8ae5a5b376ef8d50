"""Finding tests, hosts, runs and changes by parts of their names."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

from whyred.events.finding import Json
from whyred.queries.parameters import Parameters
from whyred.queries.shapes import name_of
from whyred.stages.project import Project
from whyred.store.entities import Test

Entry = TypeVar("Entry")


class _NameIndex(Generic[Entry]):
    """The names of some entries as one text, which `str.find` scans far faster than a loop."""

    def __init__(self, spell: Callable[[Entry], str]) -> None:
        self._spell = spell
        self._entries: list[Entry] = []
        self._starts = [0]
        self._text = ""

    def matching(self, entries: Iterable[Entry], words: Collection[str]) -> Iterator[Entry]:
        """The entries whose names hold every word, newest first."""
        if not words:
            return
        self._catch_up(list(entries))
        rarest = min(words, key=self._text.count)
        end = len(self._text)
        while (hit := self._text.rfind(rarest, 0, end)) >= 0:
            place = bisect_right(self._starts, hit) - 1
            end = self._starts[place]
            name = self._text[end : self._starts[place + 1]]
            if all(word in name for word in words):
                yield self._entries[place]

    def _catch_up(self, entries: list[Entry]) -> None:
        """Entries are only ever appended, until some expire."""
        if entries[: len(self._entries)] != self._entries:
            self._entries, self._starts, self._text = [], [0], ""
        names = [self._spell(entry).casefold() + "\n" for entry in entries[len(self._entries) :]]
        for name in names:
            self._starts.append(self._starts[-1] + len(name))
        self._entries = entries
        self._text += "".join(names)


class _Index:
    def __init__(self) -> None:
        self.tests: _NameIndex[Test] = _NameIndex(lambda t: f"{t.suite}::{t.name} {t.variant}")
        self.hosts: _NameIndex[str] = _NameIndex(str)
        self.runs: _NameIndex[str] = _NameIndex(str)
        self.changes: _NameIndex[str] = _NameIndex(str)


# Built at a project's first search, and gone with the project.
_INDEXES: WeakKeyDictionary[Project, _Index] = WeakKeyDictionary()


def search(project: Project, parameters: Parameters) -> Json:
    """Up to `limit` of each kind. `q` is words, in any case and order."""
    query, limit = parameters.text("q"), parameters.page().limit
    words = set(query.casefold().split())
    index, store = _INDEXES.setdefault(project, _Index()), project.store
    matches: dict[str, Iterator[object]] = {
        "tests": map(name_of, index.tests.matching(store.tests, words)),
        "hosts": index.hosts.matching(store.hosts.ids, words),
        "runs": index.runs.matching(store.runs, words),
        "changes": index.changes.matching(store.changes, words),
    }
    found = {kind: list(islice(each, limit)) for kind, each in matches.items()}
    return {"q": query, **found, "more": any(next(each, None) for each in matches.values())}
