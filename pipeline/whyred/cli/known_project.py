"""Telling a misspelt project from a quiet one, since the server answers both with empty lists."""

from whyred.events.errors import NotFoundError
from whyred.queries.question import quoted
from whyred.runner.delivery.http import get_json

_LISTED = 20


def known_project(server: str, project: str | None) -> str:
    """Return the name to ask for, which is empty for the server's only project."""
    if not project or project in (known := get_json(server, "/api/v1/projects", {})["projects"]):
        return project or ""
    # One that has been silent for longer than the windows still has its daily totals.
    if not get_json(server, "/api/v1/cost", {"project": project})["days"]:
        others = f": it has {', '.join(known[:_LISTED])}" if known else ""
        raise NotFoundError(f"the server has no project {quoted(project)}{others}")
    return project
