"""Simulated fleets for `order_accuracy`: order faults, among faults that look like them."""

from collections import defaultdict
from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from whyred.demo.model import Attempt, Fault, Machine, Revision, SimulatedTest
from whyred.demo.order_faults import Poisoning, Pollution
from whyred.demo.simulator import Fleet
from whyred.events.model import Event, Result
from whyred.events.times import DAY

DAYS = 10
_ORIGIN = 1_735_689_600  # 2025-01-01T00:00:00Z
_HOSTS = 8
_SUITE_SIZE = 6

# The kind of finding, its test, and the test that it comes after, if any.
Answer = tuple[str, str, str]


class Shape(NamedTuple):
    tests: int
    cards: int
    runs: int


class History(NamedTuple):
    """`strikes` holds each planted order fault, with the number of runs that it failed."""

    events: list[Event]
    strikes: dict[Answer, int]


def simulate(shape: Shape, seed: int, *, shuffled: bool = True, planted: bool = True) -> History:
    rng = Random(f"{shape}/{seed}")
    tests = [
        SimulatedTest(f"suite_{number // _SUITE_SIZE}", f"test_{number}", rng.uniform(1, 8))
        for number in range(shape.tests)
    ]
    machines = [Machine(f"host-{number}", "gpu", shape.cards) for number in range(_HOSTS)]
    commits = list(_commits(shape.runs))
    spare = iter(rng.sample(tests, len(tests)))
    order_faults = _order_faults(spare, rng) if planted else {}
    faults = [*order_faults.values(), _Decoys(tests, spare, machines, commits, rng)]
    fleet = Fleet("order", machines, tests, faults, rng, _ORIGIN, shuffled, retries=seed % 2)
    events = list(fleet.play(commits))
    runs = defaultdict(set)
    for event in events:
        if isinstance(event, Result):
            runs[event.message].add(event.run)
    return History(events, {answer: len(runs[repr(answer)]) for answer in order_faults})


def _commits(runs: int) -> Iterator[Revision]:
    head = None
    for number in range(runs):
        time = number * DAYS * DAY / runs
        if number % 3:
            yield Revision(f"commit-{number}", time, change=str(number // 3), base=head)
        else:
            yield (head := Revision(f"commit-{number}", time))


def _order_faults(spare: Iterator[SimulatedTest], rng: Random) -> dict[Answer, Fault]:
    """The judge sees the messages, but draws nothing from them."""
    faults: dict[Answer, Fault] = {}
    for next_only in (False, False, False, True):
        first, victim = next(spare), next(spare)
        answer = ("order_dependent", victim.name, first.name)
        faults[answer] = Pollution(first, victim, repr(answer), rng.uniform(0.5, 1), next_only)
    for outcome in ("crash", "fail"):
        first = next(spare)
        answer = ("card_poisoned", first.name, "")
        rate, spread = rng.uniform(0.02, 0.06), rng.uniform(0.7, 1)
        faults[answer] = Poisoning(first, rate, repr(answer), "aftermath", outcome, spread)
    return faults


class _Spell(NamedTuple):
    start: float
    end: float

    def covers(self, time: float) -> bool:
        return self.start <= time < self.end


class _Decoys:
    """Every other reason to fail, several of which make streaks or favour late tests."""

    def __init__(
        self,
        tests: list[SimulatedTest],
        spare: Iterator[SimulatedTest],
        machines: list[Machine],
        commits: list[Revision],
        rng: Random,
    ) -> None:
        def spell(days: float) -> _Spell:
            start = rng.uniform(0, DAYS - days) * DAY
            return _Spell(start, start + days * DAY)

        self._flaky = {test: rng.uniform(0.01, 0.2) for test in rng.sample(tests, len(tests) // 10)}
        self._broken = {next(spare): spell(rng.uniform(0.2, 3)) for _ in range(2)}
        self._broken_suite = rng.choice(tests).suite, spell(1)
        self._leaking = next(spare)
        self._tests_a_card = len(tests) / machines[0].cards
        self._sick_host = rng.choice(machines), spell(2)
        self._sick_cards = {
            (machine, rng.randrange(machine.cards)): spell(3) for machine in rng.sample(machines, 2)
        }
        changes = sorted({commit.change for commit in commits if commit.change})
        self._bad_changes = {
            change: set(rng.sample(tests, rng.randint(1, 8)))
            for change in rng.sample(changes, len(changes) // 10)
        }

    def __call__(self, attempt: Attempt) -> None:
        if attempt.chance(max(self._code_risk(attempt), self._machine_risk(attempt))):
            attempt.fail("decoy")

    def _code_risk(self, attempt: Attempt) -> float:
        test, merged = attempt.test, attempt.commit.mainline_time
        if test in self._bad_changes.get(attempt.commit.change, ()):
            return 1
        if test in self._broken and self._broken[test].covers(merged):
            return 1
        if test.suite == self._broken_suite[0] and self._broken_suite[1].covers(merged):
            return 0.8
        if test == self._leaking:
            # It runs out of memory late in a run, whichever tests came before.
            return 0.8 * (len(attempt.earlier) > 0.7 * self._tests_a_card)
        return self._flaky.get(test, 0.001)

    def _machine_risk(self, attempt: Attempt) -> float:
        card = self._sick_cards.get((attempt.machine, attempt.card))
        if card and card.covers(attempt.start):
            # It fails once it is warm.
            return 0.8 * (len(attempt.earlier) > 0.3 * self._tests_a_card)
        machine, spell = self._sick_host
        return 0.2 * (attempt.machine == machine and spell.covers(attempt.start))
