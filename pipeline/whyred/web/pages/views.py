"""Each page, and the questions that it asks."""

from collections.abc import Mapping

HOME = "overview"

# By page, then by question: default parameters, which the page's own query overrides.
_VIEWS: dict[str, dict[str, dict[str, str]]] = {
    HOME: {"summary": {}, "findings": {}, "drain": {}, "quarantine": {}, "runs": {"limit": "10"}},
    "findings": {"findings": {"limit": "100", "state": "all"}},
    "finding": {"finding": {}},
    "runs": {"runs": {}},
    "run": {"run": {"limit": "1", "groups": "25", "neighbours": "true"}},
    "change": {"change": {"limit": "1", "groups": "25"}, "runs": {"limit": "20"}},
    "tests": {"tests": {}},
    "test": {"test": {"limit": "150"}},
    "hosts": {"hosts": {}},
    "host": {"host": {"limit": "15"}},
    "heatmap": {"heatmap": {}},
    "quarantine": {"quarantine": {}},
    "errors": {"errors": {}},
    "error": {"error": {}, "failures": {"limit": "10"}},
    "failures": {"failures": {"limit": "25"}},
    "cost": {"cost": {}},
    "overrules": {"overrules": {"limit": "100"}},
    "actions": {"actions": {}},
    "search": {"search": {}},
}
PAGES = tuple(_VIEWS)


def questions(page: str, query: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """Return the page's questions and their parameters. Its template gets each answer by name."""
    return {question: {**defaults, **query} for question, defaults in _VIEWS[page].items()}
