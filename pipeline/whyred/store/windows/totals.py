"""What a project has received since it began, including what it did not apply."""

import numpy as np
from msgspec import Struct

from whyred.events.outcomes import OUTCOMES
from whyred.store.arrays import Array
from whyred.store.windows.buckets import Buckets, Window
from whyred.store.windows.tallies import named_outcomes

_DUPLICATES, _LATE = range(2)


class SavedTotals(Struct):
    outcomes: list[int]
    duplicates: int
    late: int
    unapplied: list[tuple[int, int, list[int]]]


class Totals:
    def __init__(self, windows: list[Window]) -> None:
        self.duplicates = 0
        self.late = 0
        self._outcomes = np.zeros(len(OUTCOMES), np.int64)
        self._unapplied = Buckets(windows)

    @property
    def results(self) -> int:
        return int(self._outcomes.sum())

    @property
    def outcomes(self) -> dict[str, int]:
        return named_outcomes(self._outcomes)

    def add(self, outcomes: Array, duplicates: int, late: int, clock: float) -> None:
        self._outcomes += np.bincount(outcomes, minlength=len(OUTCOMES))
        self.duplicates += duplicates
        self.late += late
        for counter, amount in ((_DUPLICATES, duplicates), (_LATE, late)):
            if amount:
                self._unapplied.add(np.array([int(clock)]), np.array([counter]), clock, amount)
                self._unapplied.expire(clock)

    def remove(self, outcomes: Array) -> None:
        self._outcomes -= np.bincount(outcomes, minlength=len(OUTCOMES))

    def unapplied(self, window: Window, clock: float) -> tuple[int, int]:
        """The duplicates and the late results that arrived during the window."""
        duplicates, late = self._unapplied.total(window, clock, 2).tolist()
        return duplicates, late

    def save(self) -> SavedTotals:
        outcomes = self._outcomes.tolist()
        return SavedTotals(outcomes, self.duplicates, self.late, self._unapplied.dump())

    def load(self, saved: SavedTotals) -> None:
        self._outcomes[:] = saved.outcomes
        self.duplicates, self.late = saved.duplicates, saved.late
        self._unapplied.load(saved.unapplied)
