"""The entities in a store. Each compares by identity, and its lists are in arrival order."""

import math
import re
from array import array
from dataclasses import dataclass, field
from functools import lru_cache

from whyred.events.model import UNTRUSTED, RunEnd
from whyred.events.outcomes import JOB_TEST, Outcome
from whyred.events.signature import ErrorLine, read_error
from whyred.store.batch.columns import PartKey, SlotKey

_LEG = re.compile(r" [(\[](.+)[)\]]$")


@lru_cache(maxsize=2**12)
def leg_of(job: str) -> str:
    return found[1] if job.endswith((")", "]")) and (found := _LEG.search(job)) else ""


@dataclass(slots=True, eq=False)
class Test:
    """One variant of one test. `rows` holds the numbers of its full rows."""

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
    parts: "list[RunPart]" = field(default_factory=list, repr=False)
    slots: "list[Slot]" = field(default_factory=list, repr=False)
    last_time: float = 0.0


@dataclass(slots=True, eq=False)
class Slot:
    """Where on a host a result ran: the worker process and the cards, either of them unknown."""

    id: int
    host: Host
    worker: str
    devices: tuple[str, ...]
    key: SlotKey


def _rank(end: RunEnd) -> tuple[float, int, bool]:
    return end.time, end.results, end.status == "finished"


@dataclass(slots=True, eq=False)
class Run:
    name: str
    parts: "list[RunPart]" = field(default_factory=list, repr=False)
    ends: dict[tuple[object, ...], RunEnd] = field(default_factory=dict, repr=False)

    @property
    def is_trusted(self) -> bool:
        return not self.name.startswith(UNTRUSTED)

    @property
    def results(self) -> int:
        return sum(part.results for part in self.parts)

    @property
    def expected(self) -> int:
        """How many results its producers say that they sent."""
        return sum(end.results for end in self.ends.values())

    @property
    def settled(self) -> bool:
        """Every host that took part has ended, well or badly, and all that they sent is here."""
        closed = {end.host for end in self.ends.values()}
        ended = bool(closed) and all(part.reported_host in closed for part in self.parts)
        return ended and self.results >= self.expected

    @property
    def complete(self) -> bool:
        """It is settled, and every host finished."""
        return self.settled and all(end.status == "finished" for end in self.ends.values())

    def close(self, end: RunEnd) -> None:
        producer = (end.host, end.producer or (end.time, end.status, end.results))
        known = self.ends.setdefault(producer, end)
        if _rank(end) >= _rank(known):
            self.ends[producer] = end


@dataclass(slots=True, eq=False)
class RunPart:
    """The results of a run that share a host, a job, a platform and the code under test.

    `job_attempt` grows each time that the CI system runs the build's job again, if that is known.
    Most runs have one part. `arrival` is its place in the order in which parts first arrived.
    Its full rows lie among others' in `range(first_row, end_row)`, and likewise its groups.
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
    head: str
    job_attempt: int | None
    mainline: bool
    key: PartKey = field(repr=False)
    arrival: int
    first_row: int
    end_row: int = 0
    first_group: int = 0
    end_group: int = 0
    results: int = 0
    first_time: float = math.inf
    last_time: float = 0.0
    failures: "list[Failure]" = field(default_factory=list, repr=False)

    @property
    def is_summarized(self) -> bool:
        """Whether any of its results are in a summary, which keeps no durations and no order."""
        return self.end_group > 0

    @property
    def leg(self) -> str:
        """The end of a job's name such as `test (3.12, cuda)` or `test: [3.12, cuda]`, or ""."""
        return leg_of(self.job)

    @property
    def change_name(self) -> str:
        """Empty on mainline. A branch that is not mainline counts as a change."""
        return "" if self.mainline else self.change or self.branch


@dataclass(slots=True, eq=False)
class Failure:
    """One failed attempt, in full."""

    test: Test
    part: RunPart
    slot: Slot
    time: float
    outcome: Outcome
    attempt: int
    repeat: int
    id: str
    message: str
    labels: dict[str, str] | None
    selector: str
    _error: ErrorLine | None = field(default=None, repr=False)

    @property
    def error(self) -> ErrorLine:
        if self._error is None:
            self._error = read_error(self.message, self.outcome, self.test.name == JOB_TEST)
        return self._error
