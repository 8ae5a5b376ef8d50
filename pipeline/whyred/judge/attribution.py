"""Which fault explains each failure. It has at most one, so it counts against one subject."""

from collections import Counter
from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import NamedTuple

from whyred.events.finding import Verdict
from whyred.store.entities import Failure, RunPart, Test

Explainer = Callable[[Failure], Verdict]


class Rank(IntEnum):
    """Where two explanations fit one failure, the lower number wins."""

    NEWS = 0  # never held: a move of this rank is told to every detector
    CASCADE = 1
    BROKEN = 2
    ORDER = 3
    CHANGE = 4
    FLEET = 5
    MACHINE = 6
    MASS_FAILURE = 7
    NOBODY = 8


class Blame(NamedTuple):
    """A detector's hold on a failure, with the function that gives the failure's verdict."""

    rank: Rank
    explain: Explainer


class Blames:
    """The blame of each failure. Those with none make up a test's usual failure rate.

    `moved` lists the failures whose rank changed, each with the better of its old and new ranks.
    """

    def __init__(self) -> None:
        self._owners: dict[Failure, Blame] = {}
        self.moved: list[tuple[Failure, Rank]] = []
        self.of_test: Counter[Test] = Counter()
        # Failed first attempts by part: those of a broken test, and those of any fault.
        self.broken: Counter[RunPart] = Counter()
        self.explained: Counter[RunPart] = Counter()

    def get(self, failure: Failure) -> Blame | None:
        return self._owners.get(failure)

    def rank(self, failure: Failure) -> Rank:
        blame = self._owners.get(failure)
        return blame.rank if blame else Rank.NOBODY

    def left_for(self, rank: Rank, failures: Iterable[Failure]) -> list[Failure]:
        """Return the failures that no better rank has taken."""
        owner = self._owners.get
        return [each for each in failures if not (blame := owner(each)) or blame.rank >= rank]

    def held_at(self, rank: Rank, failures: Iterable[Failure]) -> list[Failure]:
        """Return the failures that are held at exactly this rank."""
        return [failure for failure in failures if self.rank(failure) == rank]

    def take(self, failures: Iterable[Failure], blame: Blame) -> None:
        """Put the blame on these failures, except where a better rank holds them."""
        owners = self._owners
        for failure in failures:
            held = owners.get(failure)
            old = held.rank if held else Rank.NOBODY
            if blame.rank <= old:
                owners[failure] = blame
                if blame.rank != old:
                    self._move(failure, old, blame.rank)

    def release(self, failures: Iterable[Failure], rank: Rank) -> None:
        """Remove the blame from those of these failures that are held at this rank."""
        for failure in failures:
            if (blame := self._owners.get(failure)) and blame.rank == rank:
                del self._owners[failure]
                self._move(failure, rank, Rank.NOBODY)

    def mark_moved(self, failures: Iterable[Failure]) -> None:
        """Have every detector reconsider these failures."""
        self.moved += [(failure, Rank.NEWS) for failure in failures]

    def forget(self, failures: list[Failure]) -> None:
        gone = set(failures)
        for failure in failures:
            if blame := self._owners.pop(failure, None):
                self._move(failure, blame.rank, Rank.NOBODY)
        self.moved = [move for move in self.moved if move[0] not in gone]
        self.of_test, self.broken, self.explained = +self.of_test, +self.broken, +self.explained

    def _move(self, failure: Failure, old: Rank, new: Rank) -> None:
        self.moved.append((failure, min(old, new)))
        self.of_test[failure.test] += (old == Rank.NOBODY) - (new == Rank.NOBODY)
        if failure.attempt > 1:
            return
        if step := (new <= Rank.BROKEN) - (old <= Rank.BROKEN):
            self.broken[failure.part] += step
        if step := (new < Rank.MASS_FAILURE) - (old < Rank.MASS_FAILURE):
            self.explained[failure.part] += step
