"""Where a link from one page to another leads."""

from collections.abc import Mapping
from typing import Protocol
from urllib.parse import urlencode

from whyred.web.pages.views import HOME


class Links(Protocol):
    def to(self, page: str, /, **query: object) -> str:
        """Return the page's address, or "" if there is no such page."""


class ServerLinks:
    """Relative links, so that the pages work under any prefix behind a proxy."""

    def __init__(self, project: str) -> None:
        self._project = project

    def to(self, page: str, /, **query: object) -> str:
        path = "./" if page == HOME else page
        encoded = _encode({"project": self._project, **query})
        return f"{path}?{encoded}" if encoded else path


class FileLinks:
    """Links within one HTML file, where each page is a section with an anchor."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._anchors: dict[tuple[str, str], str] = {}

    def add(self, page: str, query: Mapping[str, object]) -> str:
        anchor = f"{self._prefix}{page}-{len(self._anchors)}"
        return self._anchors.setdefault((page, _encode(query)), anchor)

    def to(self, page: str, /, **query: object) -> str:
        anchor = self._anchors.get((page, _encode(query)))
        return f"#{anchor}" if anchor else ""


def _encode(query: Mapping[str, object]) -> str:
    return urlencode(sorted((key, str(value)) for key, value in query.items() if value))
