"""What the parameters in a page's address mean, from the questions that the page asks."""

from collections.abc import Mapping
from inspect import Parameter

from whyred import queries
from whyred.printing import wording
from whyred.queries import findings, overrules
from whyred.queries.question import quoted
from whyred.web.pages.views import questions

_PARAMETERS: dict[str, list[Parameter]] = {
    name: question.parameters
    for table in (queries.QUESTIONS, findings.QUESTIONS, overrules.QUESTIONS)
    for name, question in table.items()
}
_MOST_NAMED = 5


def page_size(page: str, query: Mapping[str, str]) -> int:
    """Return how many rows a full page has, which the last page's answer does not show."""
    for question, given in questions(page, query).items():
        for parameter in _PARAMETERS.get(question, ()):
            if parameter.name == "limit":
                return int(given.get("limit") or parameter.default)
    raise LookupError(f"the page {page} has no list")


def unknown_filters(page: str, query: Mapping[str, str]) -> list[str]:
    """Return a sentence for what the address asks that means nothing here. The API ignores it."""
    known = {each.name for asked in questions(page, {}) for each in _PARAMETERS.get(asked, ())}
    problems = []
    if unknown := sorted(query.keys() - known - {"project"}):
        named = ", ".join(map(quoted, unknown[:_MOST_NAMED]))
        takes = ", ".join(sorted({"project", *known}))
        problems.append(f"Unknown filter, which was ignored: {named}. This page takes {takes}.")
    if "kind" in known and query.get("kind") and query["kind"] not in wording.KINDS:
        kinds = ", ".join(wording.KINDS)
        problems.append(f"The kind {quoted(query['kind'])} is unknown. The kinds are {kinds}.")
    return problems
