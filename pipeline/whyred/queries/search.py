"""Finding tests, hosts, runs and changes by parts of their names, and errors by their text."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain, islice
from typing import Annotated, Generic, TypeVar
from weakref import WeakKeyDictionary

from msgspec import Meta, Struct

from whyred.events.signature import read_error
from whyred.queries.paging import DEFAULT_LIMIT, LARGEST_LIMIT
from whyred.queries.shapes import NamedTest, name_of
from whyred.slices import paced
from whyred.stages.project import Project
from whyred.store.entities import Failure, Test

_MESSAGES_SEARCHED = 20_000
Entry = TypeVar("Entry")


class _NameIndex(Generic[Entry]):
    """The names of some entries as one text, which `str.find` scans far faster than a loop."""

    def __init__(self, name_of: Callable[[Entry], str]) -> None:
        self._name_of = name_of
        self._entries: list[Entry] = []
        self._starts = [0]
        self._text = ""

    def matching(self, entries: Iterable[Entry], words: Collection[str]) -> Iterator[Entry]:
        """Yield the entries whose names hold every word, newest first."""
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
        """Index the entries that were appended, or all of them again if some have expired."""
        if entries[: len(self._entries)] != self._entries:
            self._entries, self._starts, self._text = [], [0], ""
        names = [self._name_of(entry).casefold() + "\n" for entry in entries[len(self._entries) :]]
        for name in names:
            self._starts.append(self._starts[-1] + len(name))
        self._entries = entries
        self._text += "".join(names)


class _ProjectIndex:
    def __init__(self) -> None:
        self.tests: _NameIndex[Test] = _NameIndex(lambda t: f"{t.suite}::{t.name} {t.variant}")
        self.hosts: _NameIndex[str] = _NameIndex(str)
        self.runs: _NameIndex[str] = _NameIndex(str)
        self.changes: _NameIndex[str] = _NameIndex(str)


# Built at a project's first search, and gone with the project.
_INDEXES: WeakKeyDictionary[Project, _ProjectIndex] = WeakKeyDictionary()


class FoundError(Struct):
    signature: str
    error: str


class SearchResults(Struct):
    q: str
    tests: list[NamedTest]
    hosts: list[str]
    runs: list[str]
    changes: list[str]
    errors: list[FoundError]
    more: Annotated[bool, Meta(description="Whether `limit` cut any list short.")]


def search(
    project: Project,
    *,
    q: Annotated[str, Meta(description="Words, in any case and order.")] = "",
    limit: Annotated[int, Meta(ge=1, description="Of each kind.")] = DEFAULT_LIMIT,
) -> SearchResults:
    """Tests, hosts, runs and changes whose names hold every word, and errors that do."""
    words, limit = set(q.casefold().split()), min(limit, LARGEST_LIMIT)
    index, store = _INDEXES.setdefault(project, _ProjectIndex()), project.store
    # A name outlasts its results, as after a purge.
    tests = filter(store.results_of, index.tests.matching(store.tests, words))
    hosts = index.hosts.matching(store.hosts.ids, words)
    runs = index.runs.matching(chain(project.untrusted.runs, store.runs), words)
    changes = index.changes.matching(project.untrusted.changes | store.changes, words)
    errors = _errors(store.failures, q, words)
    return SearchResults(
        q=q,
        tests=[NamedTest(*name_of(test)) for test in islice(tests, limit)],
        hosts=list(islice(hosts, limit)),
        runs=list(islice(runs, limit)),
        changes=list(islice(changes, limit)),
        errors=list(islice(errors, limit)),
        more=any(next(rest, None) for rest in (tests, hosts, runs, changes, errors)),
    )


def _errors(failures: list[Failure], q: str, words: Collection[str]) -> Iterator[FoundError]:
    """Yield each signature once, newest first. A line from a log finds its like by signature."""
    if not words:
        return
    pasted, found, tried = read_error(q, "fail").signature, set(), set()
    for age, failure in enumerate(paced(reversed(failures))):
        error = failure.error
        texts = error.text, failure.message if age < _MESSAGES_SEARCHED else ""
        if error.signature not in found and texts not in tried:
            tried.add(texts)
            text = "\n".join(texts).casefold()
            if error.signature == pasted or all(word in text for word in words):
                found.add(error.signature)
                yield FoundError(error.signature, error.text)
