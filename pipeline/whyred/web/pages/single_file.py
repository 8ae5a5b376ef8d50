"""`whyred report --html`: the pages of a replay as sections of one file."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, starmap
from typing import NamedTuple, TypeVar

import msgspec
from markupsafe import Markup

from whyred.events.finding import Finding, Json
from whyred.printing import wording
from whyred.queries import answer, findings
from whyred.queries.shapes import JudgeError, in_order, test_named_in
from whyred.settings import Settings
from whyred.stages.project import Project
from whyred.stages.replay import Replay
from whyred.web.pages.handlers import STATIC
from whyred.web.pages.links import FileLinks
from whyred.web.pages.rendering import render
from whyred.web.pages.views import HOME, questions

# Of each kind of page, so that the file stays small enough to attach to a job.
MOST_PAGES = 100
_LISTS = (HOME, "findings", "runs", "tests", "hosts", "heatmap", "errors")
Subject = TypeVar("Subject")


class _FilePage(NamedTuple):
    anchor: str
    page: str
    query: dict[str, str]
    name: str


def render_single_file(replay: Replay) -> str:
    projects = replay.projects or {"default": Project("default", Settings())}
    links = {name: FileLinks(f"p{number}-") for number, name in enumerate(sorted(projects))}
    homes = {name: "#" + links[name].add(HOME, {}) for name in links}
    body: list[str] = []
    for name in links:
        known = [finding for finding in replay.findings if finding.project == name]
        body += _render_project(projects[name], known, links[name], homes)
    return render(
        "single_file",
        body=Markup("".join(body)),
        style=Markup("".join(path.read_text("utf-8") for path in sorted(STATIC.glob("*.css")))),
        script=Markup((STATIC / "filter.js").read_text("utf-8")),
        most_pages=MOST_PAGES,
    )


def _render_project(
    project: Project, known: list[Finding], links: FileLinks, homes: dict[str, str]
) -> Iterator[str]:
    sections = [
        _FilePage(links.add(page, query), page, query, name)
        for page, query, name in _contents(project, known)
    ]
    errors = list(starmap(JudgeError, project.judge_errors.last.items()))
    shared = {"project": project.name, "homes": homes, "links": links, "judge_errors": errors}
    index = _FilePage(links.add("search", {}), "index", {}, "")
    for section in sections:
        answers = {
            question: _answer(project, known, question, parameters)
            for question, parameters in questions(section.page, section.query).items()
        }
        yield render("section", **shared, **section._asdict(), **answers)
    yield render("section", **shared, **index._asdict(), sections=sections)


def _answer(project: Project, known: list[Finding], question: str, query: dict[str, str]) -> Json:
    if question in findings.QUESTIONS:
        typed = findings.answer(project.name, known, question, query)
    else:
        typed = answer(project, question, query)
    plain: Json = msgspec.to_builtins(typed)
    return plain


def _contents(project: Project, known: list[Finding]) -> Iterator[tuple[str, dict[str, str], str]]:
    """Yield each page, its query and its name: subjects of findings first, then what failed."""
    store, known = project.store, in_order(known)
    newest_failures = store.failures[::-1]
    for page in _LISTS:
        yield page, {}, ""
    for finding in known[:MOST_PAGES]:
        name, _ = wording.subject(finding.to_json())
        yield "finding", {"id": finding.id}, f"{wording.kind(finding.kind).title}: {name}"

    ranked = _answer(project, known, "tests", {})["tests"]
    tests = chain(
        map(test_named_in, known), ((t["suite"], t["test"], t["variant"]) for t in ranked)
    )
    for test in _first(store.find_test(*test) for test in tests):
        yield "test", test.subject, wording.full_name(test.subject)

    ranked = _answer(project, known, "hosts", {"limit": str(MOST_PAGES)})["hosts"]
    hosts = chain(
        (finding.subject.get("host", "") for finding in known), (h["host"] for h in ranked)
    )
    for host in _first(map(store.hosts.get, hosts)):
        yield "host", {"host": host.name}, host.name

    for error in _answer(project, known, "errors", {})["errors"]:
        yield "error", {"signature": error["signature"]}, error["error"]

    red_runs = (failure.part.run for failure in newest_failures)
    for run in _first(chain(red_runs, reversed(store.runs.values()))):
        yield "run", {"run": run.name}, run.name

    blamed = (finding.subject.get("change", "") for finding in known)
    changes = chain(blamed, (failure.part.change_name for failure in newest_failures))
    for change in _first(change for change in changes if change in store.changes):
        yield "change", {"change": change}, change


def _first(subjects: Iterable[Subject | None]) -> Iterator[Subject]:
    return islice((subject for subject in dict.fromkeys(subjects) if subject), MOST_PAGES)
