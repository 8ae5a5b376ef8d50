"""The forge's pages for a finding's commit or change."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from whyred.settings.forges import ForgeSettings

_HASH = re.compile(r"[0-9a-fA-F]{7,64}")
_NUMBER = re.compile(r"[0-9]{1,20}")
# A job's address is its sender's text, so only plain hosts and paths are taken from it.
_REPOSITORY = r"(https?://[\w.-]+(?::\d+)?(?:/\w[\w.-]*|/\.\w[\w.-]*){2,8}?)"
_JOB_PAGES = {
    "github": re.compile(r"(https://github\.com/[\w.-]+/[\w.-]+)/actions/runs/\d", re.ASCII),
    "github or gitea": re.compile(rf"{_REPOSITORY}/actions/runs/\d", re.ASCII),
    "gitlab": re.compile(rf"{_REPOSITORY}/-/jobs/\d", re.ASCII),
}
_CHANGE_PATHS = {
    "github": "pull",
    "gitea": "pulls",
    # Their jobs' addresses look alike, and both redirect from here to the pull request.
    "github or gitea": "issues",
    "gitlab": "-/merge_requests",
}


class RepositoryPages(NamedTuple):
    """A link is empty for a name that the forge would not know, such as a change's branch."""

    kind: str
    url: str

    def commit(self, commit: str) -> str:
        path = "-/commit" if self.kind == "gitlab" else "commit"
        return f"{self.url}/{path}/{commit}" if _HASH.fullmatch(commit) else ""

    def change(self, change: str) -> str:
        path = _CHANGE_PATHS[self.kind]
        return f"{self.url}/{path}/{change}" if _NUMBER.fullmatch(change) else ""


def repository_of(
    project: str, forges: Sequence[ForgeSettings], job_urls: Iterable[str]
) -> RepositoryPages | None:
    """Return the project's first forge in the settings, or else the one that ran these jobs."""
    for forge in forges:
        if forge.project == project:
            return RepositoryPages(forge.kind, f"{forge.url}/{forge.repository}")
    for url in job_urls:
        for kind, job_page in _JOB_PAGES.items():
            if found := job_page.match(url):
                return RepositoryPages(kind, found[1])
    return None
