"""Which findings belong to which ticket, and what should become of each."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from msgspec.structs import replace

from whyred.actions.tickets.marker import MarkedTicket, TicketMarker, key_of
from whyred.events.finding import Finding
from whyred.events.times import parse_time

# The others of a larger group are known by the group.
_TESTS_REMEMBERED = 300
_ENDINGS = ("recovered", "explained")


@dataclass(eq=False)
class TestFindings:
    """One test's findings of one kind, oldest first. `former_key` is its key before a rename."""

    __test__ = False  # not for pytest to collect

    key: str
    episodes: list[Finding]
    former_key: str = ""

    @property
    def latest(self) -> Finding:
        return self.episodes[-1]

    @property
    def is_open(self) -> bool:
        return self.latest.closed is None

    @cached_property
    def last_failure(self) -> float:
        runs = self.latest.evidence.get("runs")
        return parse_time(runs[0]["time"]) if runs else self.latest.since


@dataclass(eq=False)
class TicketMatch:
    """`keys` are those in the marker that no other ticket has a better claim to."""

    marked: MarkedTicket
    keys: set[str] = field(default_factory=set)
    tests: list[TestFindings] = field(default_factory=list)

    @property
    def open_tests(self) -> list[TestFindings]:
        return [each for each in self.tests if each.is_open]

    def relapsed(self) -> list[TestFindings]:
        """Return the group that a closed ticket is to be reopened for, if there is one."""
        groups = in_groups(self.open_tests)
        return next((group for group in groups if any(map(self._has_relapsed, group))), [])

    def _has_relapsed(self, test: TestFindings) -> bool:
        marker, closed = self.marked.marker, self.marked.ticket.closed or 0.0
        if marker.state in ("fixed", "explained"):
            return test.last_failure > marker.seen
        # A person closed it, which stands for as long as the same fault does.
        return test.latest.since > closed or any(
            each.closed_reason == "recovered"
            and marker.seen <= (each.closed or 0) < test.last_failure
            for each, _ in pairwise(test.episodes)
        )

    def outcome(self) -> str:
        """With no open finding: `fixed`, `explained`, `lapsed`, or "" if too little is known."""
        marker = self.marked.marker
        closings = [each.latest.closed or 0.0 for each in self.tests]
        reasons = {each.latest.closed_reason for each in self.tests}
        # A replay passes through earlier episodes.
        if not closings or max(closings) < marker.seen:
            return ""
        if not reasons.issubset(_ENDINGS):
            return "lapsed"
        if self.keys - set(self.updated_marker().ended):
            return ""
        return "fixed" if "recovered" in reasons else "explained"

    def updated_marker(self) -> TicketMarker:
        """Its tests and `ended` only grow, so servers that disagree do not undo each other."""
        marker = with_tests(self.marked.marker, self.open_tests)
        known = self.marked.marker.tests
        ended, names = set(marker.ended), dict(marker.tests)
        by_id = {finding: key for key, finding in known.items()}
        for test in self.tests:
            keys = {test.former_key, *(by_id.get(each.id, "") for each in test.episodes)}
            former = keys & known.keys() - {test.key}
            ended |= former
            if former:
                names[test.key] = test.latest.id
            if test.latest.closed_reason in _ENDINGS and test.key in names:
                ended.add(test.key)
        return replace(marker, tests=names, ended=sorted(ended))


def with_tests(marker: TicketMarker, tests: list[TestFindings]) -> TicketMarker:
    """Return the marker with these open findings in it."""
    names = dict(marker.tests)
    for test in tests:
        if test.key in names or len(names) < _TESTS_REMEMBERED:
            names[test.key] = test.latest.id
    again = {test.key for test in tests if test.last_failure > marker.seen}
    seen = max([marker.seen, *(test.last_failure for test in tests)])
    return replace(marker, tests=names, ended=sorted(set(marker.ended) - again), seen=seen)


def by_test(findings: Iterable[Finding]) -> list[TestFindings]:
    """Return the worst first: broken before flaky, and then by the number of failures."""
    episodes = defaultdict(list)
    for finding in sorted(findings, key=lambda each: (each.closed is None, each.opened)):
        episodes[key_of(finding)].append(finding)
    return sorted(map(TestFindings, episodes, episodes.values()), key=_worst_first_key)


def _worst_first_key(test: TestFindings) -> tuple[bool, int, list[tuple[str, str]]]:
    finding = test.latest
    failures = finding.evidence.get("failures", 0)
    return finding.kind != "test_broken", -failures, sorted(finding.subject.items())


def in_groups(tests: Iterable[TestFindings]) -> list[list[TestFindings]]:
    groups = defaultdict(list)
    for test in tests:
        groups[test.latest.group].append(test)
    return list(groups.values())


def match_tickets(
    tickets: list[MarkedTicket], tests: list[TestFindings]
) -> tuple[list[TicketMatch], list[list[TestFindings]]]:
    """Return each ticket's tests, and the open groups that have no ticket.

    A test stays with the ticket that has it, however the groups change. Another joins its group's.
    """
    ordered = sorted(tickets, key=lambda each: (not each.is_open, each.ticket.number))
    matches = list(map(TicketMatch, ordered))
    by_name: dict[str, TicketMatch] = {}  # by a test's key, or by a finding's id
    for match in matches:
        for key, finding in match.marked.marker.tests.items():
            if by_name.setdefault(key, match) is match:
                match.keys.add(key)
                by_name.setdefault(finding, match)
    own = {
        test: _first_of(by_name, test.key, *(each.id for each in test.episodes), test.former_key)
        for test in tests
    }
    by_group: dict[str, TicketMatch] = {}
    for test, found in own.items():
        if found and (test.is_open or found.marked.is_open):
            by_group.setdefault(test.latest.group, found)
    unmatched = []
    for test, found in own.items():
        if found := found or (by_group.get(test.latest.group) if test.is_open else None):
            found.tests.append(test)
        elif test.is_open:
            unmatched.append(test)
    return matches, in_groups(unmatched)


def _first_of(matches: Mapping[str, TicketMatch], *names: str) -> TicketMatch | None:
    return next((matches[name] for name in names if name in matches), None)
