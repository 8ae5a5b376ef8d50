"""`whyred report --html`: the pages of a replay as sections of one file.

Pages are added, the most wanted first, until all that are linked are in or the file is full.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, count, islice, starmap
from typing import NamedTuple

import msgspec
from markupsafe import Markup, escape
from msgspec.structs import replace

from whyred.events.errors import NotFoundError
from whyred.events.finding import Finding, Json
from whyred.events.limits import shorten
from whyred.printing import wording
from whyred.queries import answer, findings
from whyred.queries.shapes import JudgeError, in_order, test_named_in
from whyred.stages.project import Project
from whyred.stages.replay import Replay
from whyred.store.entities import Test
from whyred.web.pages.file_order import LISTS, SUBJECTS, FilePage, PageQueue
from whyred.web.pages.links import FileLinks
from whyred.web.pages.rendering import STATIC, render, style
from whyred.web.pages.views import HOME, questions

# So that the file stays small enough to attach to a job.
MOST_BYTES = 15_000_000
_PAGES = (*LISTS, *SUBJECTS, "quarantine")
# These only show the same again in another way, and would multiply the pages.
_VARIATIONS = frozenset({"window", "sort", "limit"})
_OTHER_TESTS = 50
_LEFT_OUT = "left-out"
# Beside its name: a page's entry in the index. And for each project: its index and what it lacks.
_ENTRY_BYTES, _PROJECT_BYTES = 150, 10_000
_LINK = re.compile(r' href="#(p\d+-[a-z]+-\d+)"')
_Query = dict[str, str]


class _IndexEntry(NamedTuple):
    anchor: str
    page: str
    name: str


class _Sheets:
    """One project's pages. As their `links`, it notes each page that they ask for."""

    def __init__(self, number: int, project: Project, replay: Replay) -> None:
        # No more results can come to a file, so none of its runs is still going.
        settings = project.settings
        project.settings = replace(settings, judge=replace(settings.judge, silence="0s"))
        self.project, self.index = project, list[_IndexEntry]()
        self.linked: dict[str, FilePage] = {}
        self._known = in_order(each for each in replay.findings if each.project == project.name)
        self._expired = len(replay.failures[project.name]) - len(project.store.failures)
        self._tests = _tests(project, self._known)
        self._anchors = FileLinks(f"p{number}-")
        self._anchors.add("search", {})
        self._subjects = Counter[str]()

    def to(self, page: str, /, **query: object) -> str:
        texts = {key: str(value) for key, value in query.items() if value}
        if page not in _PAGES or (page != "failures" and _VARIATIONS & texts.keys()):
            return self._anchors.to(page, **texts)
        if "test" in texts and not self._has_page(texts):
            return ""
        linked = self._page(page, texts)
        self.linked[linked.anchor] = linked
        return f"#{linked.anchor}"

    def first_pages(self) -> Iterator[tuple[FilePage, int]]:
        """Yield the lists and the subjects, each with its turn."""
        for page in LISTS:
            yield self._page(page, {}), -1
        for page, queries in _subjects(self.project, self._known, self._tests).items():
            pages = {each.anchor: each for each in (self._page(page, own) for own in queries)}
            self._subjects[page] = len(pages)
            yield from zip(pages.values(), count())

    def render(self, wanted: FilePage, shared: Json) -> tuple[str, str] | None:
        """Return the page and its name, or None if its subject has left the windows.

        `linked` then has the pages that it links to.
        """
        asked, self.linked = questions(wanted.page, wanted.query).items(), {}
        try:
            answers = {name: _answer(self.project, self._known, name, own) for name, own in asked}
        except NotFoundError:
            return None
        html = self._section(wanted.anchor, wanted.page, wanted.query, shared | answers)
        return html, shorten(_name_of(wanted, answers), 300)

    def render_index(self, shared: Json) -> str:
        entries = sorted(self.index, key=lambda entry: SUBJECTS.index(entry.page))
        return self._section(self.to("search")[1:], "index", {}, shared | {"entries": entries})

    def lacks(self) -> Json:
        held = Counter(entry.page for entry in self.index)
        return {
            "project": self.project.name,
            "expired": max(self._expired, 0),
            "subjects": self._subjects - held,
        }

    def _page(self, page: str, query: _Query) -> FilePage:
        return FilePage(self.project.name, self._anchors.add(page, query), page, query)

    def _has_page(self, query: _Query) -> bool:
        names = query.get("suite", ""), query["test"], query.get("variant", "")
        return self.project.store.find_test(*names) in self._tests

    def _section(self, anchor: str, page: str, query: _Query, values: Json) -> str:
        errors = list(starmap(JudgeError, self.project.judge_errors.last.items()))
        own = {"project": self.project.name, "links": self, "judge_errors": errors}
        return render("section", anchor=anchor, page=page, query=query, **own, **values)


def render_single_file(replay: Replay, unread: str = "") -> str:
    """`unread` says what was wrong with the input. Every page repeats it."""
    names = enumerate(sorted(replay.projects))
    projects = {name: _Sheets(number, replay.projects[name], replay) for number, name in names}
    homes = {name: sheets.to(HOME) for name, sheets in projects.items()}
    shared = {"homes": homes, "unread": unread, "is_file": True}
    frame = {"style": style(), "script": Markup((STATIC / "single_file.js").read_text("utf-8"))}
    room = MOST_BYTES - len("".join(frame.values()).encode()) - _PROJECT_BYTES * len(projects)
    sections, left_out = _fill(projects, shared, room)
    for sheets in projects.values():
        sections[sheets.to("search")[1:]] = sheets.render_index(shared)

    def mend(link: re.Match[str]) -> str:
        """The rest of a list leads to the note on what is left out. A name is just no link."""
        if link[1] in sections:
            return link[0]
        wanted = left_out.get(link[1])
        is_list = wanted and (wanted.goes_on or wanted.page in LISTS)
        return f' href="#{_LEFT_OUT}"' if is_list else ""

    return render(
        "single_file",
        body=Markup(_LINK.sub(mend, "".join(sections.values()))),
        **frame,
        megabytes=MOST_BYTES / 1e6,
        is_full=bool(left_out),
        lacks=[sheets.lacks() for sheets in projects.values()],
    )


def _fill(
    projects: Mapping[str, _Sheets], shared: Json, room: int
) -> tuple[dict[str, str], dict[str, FilePage]]:
    """Return the sections that fit and the pages that are left out, both by anchor."""
    queue, sections = PageQueue(), dict[str, str]()
    for sheets in projects.values():
        for page, turn in sheets.first_pages():
            queue.add(page, turn)
    while taken := queue.pop():
        wanted, sheets = taken.page, projects[taken.page.project]
        if not (rendered := sheets.render(wanted, shared)):
            continue
        html, name = rendered
        size = len(html.encode()) + (_ENTRY_BYTES + len(escape(name).encode()) if name else 0)
        if (room := room - size) < 0 and sections:
            return sections, {key: page for key, page in queue.known.items() if key not in sections}
        sections[wanted.anchor] = html
        queue.charge(taken, size)
        if name:
            sheets.index.append(_IndexEntry(wanted.anchor, wanted.page, name))
        for linked in sheets.linked.values():
            queue.add_linked(linked, taken)
    return sections, {}


def _name_of(wanted: FilePage, answers: Json) -> str:
    """Return what the index calls a subject's page, or "" for any other page or view."""
    page, query = wanted.page, wanted.query
    if page not in SUBJECTS or wanted.goes_on or wanted.is_narrowed:
        return ""
    if page == "finding":
        found = answers[page]["finding"]
        return f"{wording.kind(found['kind']).title}: {wording.subject(found)[0]}"
    if page == "error":
        return str(answers[page]["outline"]["error"])
    return wording.full_name(query) if page == "test" else query[page]


def _answer(project: Project, known: list[Finding], question: str, query: _Query) -> Json:
    if question in findings.QUESTIONS:
        typed = findings.answer(project.name, known, question, query)
    else:
        typed = answer(project, question, query)
    plain: Json = msgspec.to_builtins(typed)
    return plain


def _tests(project: Project, known: list[Finding]) -> dict[Test, None]:
    """Return, in order, those with a finding or a failure. Most of a suite's have neither."""
    store = project.store
    named = (store.find_test(*test_named_in(finding)) for finding in known)
    failed = (test for test, _ in Counter(each.test for each in store.failures).most_common())
    return dict.fromkeys(filter(None, chain(named, failed, islice(store.tests, _OTHER_TESTS))))


def _subjects(
    project: Project, known: list[Finding], tests: Iterable[Test]
) -> dict[str, Iterator[_Query]]:
    """Return each kind's queries: the subjects of findings first, then what failed most or last."""
    store, newest = project.store, project.store.failures[::-1]

    def commonest(names: Iterator[str]) -> Iterator[str]:
        return (name for name, _ in Counter(names).most_common())

    hosts = chain(
        (finding.subject.get("host", "") for finding in known),
        commonest(failure.part.host.name for failure in newest),
        (host.name for host in store.hosts),
    )
    runs = chain((failure.part.run for failure in newest), reversed(store.runs.values()))
    blamed = (finding.subject.get("change", "") for finding in known)
    changes = chain(blamed, (failure.part.change_name for failure in newest), store.changes)
    return {
        "finding": ({"id": finding.id} for finding in known),
        "test": (test.subject for test in tests),
        "host": ({"host": name} for name in hosts if store.hosts.get(name)),
        "error": ({"signature": each} for each in commonest(f.error.signature for f in newest)),
        "run": ({"run": run.name} for run in dict.fromkeys(runs)),
        "change": ({"change": name} for name in dict.fromkeys(changes) if name in store.changes),
    }
