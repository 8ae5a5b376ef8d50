"""A store's failures by the signature of their error."""

import numpy as np

from whyred.events.times import DAY
from whyred.slices import paced
from whyred.store.arrays import Array, grown
from whyred.store.entities import Failure
from whyred.store.results import ResultStore

_COLUMNS = np.dtype([("error", "<u4"), ("test", "<u4"), ("part", "<u4"), ("time", "<f8")])


class ErrorIndex:
    """Errors are numbered. `rows` is in step with `failures`, and is whole at every pause.

    `examples` has each error's first failure to arrive. An expiry needs a new index.
    """

    def __init__(self, store: ResultStore) -> None:
        self.failures = store.failures
        self.numbers: dict[str, int] = {}
        self.examples: list[Failure] = []
        self._store = store
        self._rows: Array = np.zeros(0, _COLUMNS)
        self._count = 0

    @property
    def rows(self) -> Array:
        return self._rows[: self._count]

    def caught_up(self) -> "ErrorIndex":
        """Return itself with the store's new failures, or else its successor."""
        index = self if self.failures is self._store.failures else ErrorIndex(self._store)
        index._add(index.failures[index._count :])
        return index

    def counts_since(self, start: float) -> Array:
        errors = self.rows["error"][self.rows["time"] >= start]
        return np.bincount(errors, minlength=len(self.examples))

    def first_times(self) -> Array:
        times = np.full(len(self.examples), np.inf)
        np.minimum.at(times, self.rows["error"], self.rows["time"])
        return times

    def new_since(self, clock: float) -> float:
        """Return the time after which an error's first failure makes it new.

        On a project's first day, no error is.
        """
        has_past = any(part.first_time < clock - DAY for part in self._store.parts)
        return clock - DAY if has_past else np.inf

    def _add(self, failures: list[Failure]) -> None:
        rows = []
        for failure in paced(failures):
            number = self.numbers.setdefault(failure.error.signature, len(self.numbers))
            if number == len(self.examples):
                self.examples.append(failure)
            rows.append((number, failure.test.id, failure.part.id, failure.time))
        end = self._count + len(rows)
        self._rows = grown(self._rows, end)
        self._rows[self._count : end], self._count = rows, end
