"""The things that a ledger knows of. Each compares by identity; lists are in arrival order."""

import math
from array import array
from dataclasses import dataclass, field

from whyred.events.model import Outcome, RunEnd


@dataclass(slots=True, eq=False)
class Test:
    """One variant of one test. `rows` holds the numbers of its rows."""

    __test__ = False  # not for pytest to collect

    id: int
    suite: str
    name: str
    variant: str
    rows: "array[int]" = field(default_factory=lambda: array("I"), repr=False)
    failures: "list[Failure]" = field(default_factory=list, repr=False)

    @property
    def subject(self) -> dict[str, str]:
        """Its keys in a finding or an answer."""
        variant = {"variant": self.variant} if self.variant else {}
        return {"suite": self.suite, "test": self.name, **variant}


@dataclass(slots=True, eq=False)
class Host:
    """A machine, by its name after aliases."""

    id: int
    name: str
    legs: "list[Leg]" = field(default_factory=list, repr=False)
    lanes: "list[Lane]" = field(default_factory=list, repr=False)
    last_time: float = 0.0


@dataclass(slots=True, eq=False)
class Lane:
    """Where on a host a result ran: the worker process and the cards, either of them unknown."""

    id: int
    host: Host
    worker: str
    devices: tuple[str, ...]


def _rank(end: RunEnd) -> tuple[float, int, bool]:
    return end.time, end.results, end.status == "finished"


@dataclass(slots=True, eq=False)
class Run:
    name: str
    legs: "list[Leg]" = field(default_factory=list, repr=False)
    ends: dict[tuple[object, ...], RunEnd] = field(default_factory=dict, repr=False)

    @property
    def results(self) -> int:
        return sum(leg.results for leg in self.legs)

    @property
    def expected(self) -> int:
        """How many results its producers say that they sent."""
        return sum(end.results for end in self.ends.values())

    @property
    def complete(self) -> bool:
        """Every host that took part has finished, and all that they sent has arrived."""
        statuses = {end.status for end in self.ends.values()}
        unclosed = {leg.reported_host for leg in self.legs} - {e.host for e in self.ends.values()}
        return statuses == {"finished"} and not unclosed and self.results >= self.expected

    def close(self, end: RunEnd) -> None:
        part = (end.host, end.producer or (end.time, end.status, end.results))
        known = self.ends.setdefault(part, end)
        if _rank(end) >= _rank(known):
            self.ends[part] = end


@dataclass(slots=True, eq=False)
class Leg:
    """The results of a run that share a host, a job, a platform and the code under test.

    Most runs have one leg. Its rows lie among others' in `range(first_row, end_row)`.
    """

    id: int
    run: Run
    host: Host
    reported_host: str
    job: str
    platform: str
    build: str
    url: str
    branch: str
    commit: str
    change: str
    target: str
    base: str
    mainline: bool
    first_row: int
    end_row: int = 0
    results: int = 0
    first_time: float = math.inf
    last_time: float = 0.0
    failures: "list[Failure]" = field(default_factory=list, repr=False)

    @property
    def change_name(self) -> str:
        """Empty on mainline. A branch that is not mainline counts as a change."""
        return "" if self.mainline else self.change or self.branch


@dataclass(slots=True, eq=False)
class Failure:
    """One failed attempt, in full."""

    test: Test
    leg: Leg
    lane: Lane
    time: float
    outcome: Outcome
    attempt: int
    repeat: int
    id: str
    message: str
    labels: dict[str, str] | None
