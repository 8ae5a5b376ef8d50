"""What a simulated fleet is made of. Times are seconds from the simulation's origin."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Literal, NamedTuple

from whyred.events.model import Measurement
from whyred.events.outcomes import JOB_TEST, Outcome


class Check(NamedTuple):
    """A numeric comparison in a test, with its usual error."""

    name: str
    dtype: str
    error: float
    limit: float


class SimulatedTest(NamedTuple):
    suite: str
    name: str
    seconds: float
    checks: tuple[Check, ...] = ()

    @property
    def subject(self) -> dict[str, str]:
        return {"suite": self.suite, "test": self.name}

    @property
    def path(self) -> str:
        return f"{self.suite.replace('.', '/')}.py"


class Machine(NamedTuple):
    name: str
    platform: str
    cards: int
    pace: float = 1.0


class Revision(NamedTuple):
    """Code to test. A change's commit stands on a mainline `base`."""

    sha: str
    time: float
    change: str = ""
    base: "Revision | None" = None

    @property
    def mainline_time(self) -> float:
        """It holds whatever was merged before this time."""
        return (self.base or self).time


@dataclass(slots=True)
class Attempt:
    """A test about to pass, unless a fault says otherwise. `earlier` ran on the same card."""

    test: SimulatedTest
    machine: Machine
    card: int
    commit: Revision
    start: float
    number: int
    earlier: "list[Attempt]"
    rng: Random
    duration: float
    measurements: list[Measurement]
    job_attempt: int = 1
    outcome: Outcome = "pass"
    message: str = ""
    traceback: str = ""
    ending: Literal["", "died", "lost"] = ""
    """The run stops here. One that is `lost` reports neither this attempt nor its end."""

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def fail(self, message: str, outcome: Outcome = "fail") -> None:
        """The first fault to strike is the one that shows."""
        if self.outcome == "pass":
            self.outcome, self.message = outcome, message
            self.duration *= self.rng.uniform(0.3, 1)

    def kill_job(self, message: str) -> None:
        self.test, self.ending = SimulatedTest("", JOB_TEST, 0), "died"
        self.fail(message, "error")


Fault = Callable[[Attempt], None]
