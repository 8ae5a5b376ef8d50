"""Which code each run part tested: its commit, the mainline branch under it, and its age."""

from bisect import bisect_left
from collections import Counter

from whyred.store.entities import RunPart
from whyred.store.expiry import Expired
from whyred.store.results import ResultStore

_NEAREST = 48


def source(part: RunPart) -> str:
    """Return the change, commit or run. Parts that share it are not independent evidence."""
    return part.change_name or part.commit or part.run.name


def mainline_commit(part: RunPart) -> str:
    return part.commit if part.mainline else part.base


class Lineage:
    """Events do not say how commits are ordered, so they are dated by their first result."""

    def __init__(self, store: ResultStore) -> None:
        self._store = store
        self._commits: dict[str, list[RunPart]] = {}
        self._first_seen: dict[str, float] = {}
        self._branches: dict[str, str] = {}
        self._default_branch = ""
        self._lines: Counter[tuple[str, str]] = Counter()
        self.parts: Counter[bool] = Counter()
        """How many are mainline, and how many are not."""

    def notice(self, parts: list[RunPart], new_parts: list[RunPart]) -> None:
        for part in new_parts:
            if part.commit:
                self._commits.setdefault(part.commit, []).append(part)
            self._learn_branch(part.branch if part.mainline else part.target)
            self._lines[self.branch(part), part.platform] += 1
            self.parts[part.mainline] += 1
        for part in parts:
            if commit := mainline_commit(part):
                known = self._first_seen.get(commit, part.first_time)
                self._first_seen[commit] = min(known, part.first_time)

    def forget(self, expired: Expired) -> None:
        if expired.parts:
            parts, first_seen = list(self._store.parts), self._first_seen
            commits = {mainline_commit(part) for part in parts}
            self._first_seen = {commit: first_seen[commit] for commit in commits if commit}
            self._commits, self._branches, self._lines = {}, {}, Counter()
            self.parts.clear()
            self.notice([], parts)

    def branch(self, part: RunPart) -> str:
        """The mainline branch that it ran on or goes into: the default one if it does not say."""
        return (
            self._branches.get(part.branch if part.mainline else part.target)
            or self._default_branch
        )

    def share_of_line(self, part: RunPart) -> float:
        """The share of all parts that ran on its branch and platform."""
        return max(1, self._lines[self.branch(part), part.platform]) / len(self._store.parts)

    def code_time(self, part: RunPart) -> float:
        """Return when the part's mainline commit was first tested, however late the part ran."""
        return self._first_seen.get(mainline_commit(part), part.first_time)

    def parts_of(self, commit: str, like: RunPart) -> list[RunPart]:
        """Other parts of a commit on the same platform. Of very many, those nearest in time."""
        parts = self._commits.get(commit, [])
        if len(parts) > 2 * _NEAREST:
            middle = bisect_left(parts, like.first_time, key=lambda part: part.first_time)
            parts = parts[max(0, middle - _NEAREST) : middle + _NEAREST]
        return [part for part in parts if part.platform == like.platform and part is not like]

    def _learn_branch(self, reported: str) -> None:
        history, project = self._store.history, self._store.project
        if reported in self._branches:
            return
        name = reported.removeprefix("refs/heads/")
        self._branches[reported] = name if history.is_mainline(project, name) else ""
        patterns = history.project_mainline.get(project, history.mainline)
        seen = set(self._branches.values())
        self._default_branch = next((each for each in patterns if each in seen), "")
