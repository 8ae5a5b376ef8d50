"""Which code each leg ran: its commit, the mainline branch under it, and how old that is."""

from bisect import bisect_left
from collections import Counter

from whyred.store.entities import Leg
from whyred.store.expiry import Expired
from whyred.store.results import Ledger

_NEAREST = 48


def source(leg: Leg) -> str:
    """Legs with one source ran the same work, so they are not independent evidence about it."""
    return leg.change_name or leg.commit or leg.run.name


def mainline_commit(leg: Leg) -> str:
    return leg.commit if leg.mainline else leg.base


class Lineage:
    """Events do not say how commits are ordered, so they are dated by their first result."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._commits: dict[str, list[Leg]] = {}
        self._first_seen: dict[str, float] = {}
        self._branches: dict[str, str] = {}
        self._default_branch = ""
        self._lines: Counter[tuple[str, str]] = Counter()
        self.legs: Counter[bool] = Counter()
        """How many are mainline, and how many are not."""

    def notice(self, legs: list[Leg], new_legs: list[Leg]) -> None:
        for leg in new_legs:
            if leg.commit:
                self._commits.setdefault(leg.commit, []).append(leg)
            self._learn_branch(leg.branch if leg.mainline else leg.target)
            self._lines[self.branch(leg), leg.platform] += 1
            self.legs[leg.mainline] += 1
        for leg in legs:
            if commit := mainline_commit(leg):
                known = self._first_seen.get(commit, leg.first_time)
                self._first_seen[commit] = min(known, leg.first_time)

    def forget(self, expired: Expired) -> None:
        if expired.legs:
            legs, first_seen = list(self._ledger.legs), self._first_seen
            commits = {mainline_commit(leg) for leg in legs}
            self._first_seen = {commit: first_seen[commit] for commit in commits if commit}
            self._commits, self._branches, self._lines = {}, {}, Counter()
            self.legs.clear()
            self.notice([], legs)

    def branch(self, leg: Leg) -> str:
        """The mainline branch that it ran on or goes into: the default one if it does not say."""
        return (
            self._branches.get(leg.branch if leg.mainline else leg.target) or self._default_branch
        )

    def share_of_line(self, leg: Leg) -> float:
        """The share of all legs that ran on its branch and platform."""
        return max(1, self._lines[self.branch(leg), leg.platform]) / len(self._ledger.legs)

    def code_time(self, leg: Leg) -> float:
        """A change on an old base runs old code, however late it runs."""
        return self._first_seen.get(mainline_commit(leg), leg.first_time)

    def legs_of(self, commit: str, like: Leg) -> list[Leg]:
        """Other legs of a commit on the same platform. Of very many, those nearest in time."""
        legs = self._commits.get(commit, [])
        if len(legs) > 2 * _NEAREST:
            middle = bisect_left(legs, like.first_time, key=lambda leg: leg.first_time)
            legs = legs[max(0, middle - _NEAREST) : middle + _NEAREST]
        return [leg for leg in legs if leg.platform == like.platform and leg is not like]

    def _learn_branch(self, reported: str) -> None:
        history, project = self._ledger.history, self._ledger.project
        if reported in self._branches:
            return
        name = reported.removeprefix("refs/heads/")
        self._branches[reported] = name if history.is_mainline(project, name) else ""
        patterns = history.project_mainline.get(project, history.mainline)
        seen = set(self._branches.values())
        self._default_branch = next((each for each in patterns if each in seen), "")
