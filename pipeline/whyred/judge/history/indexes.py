"""Counts over the stored rows, and a way to find rows by their time."""

from array import array
from bisect import bisect_left
from collections import Counter

import numpy as np

from whyred.events.times import MINUTE
from whyred.store.arrays import Array, grown
from whyred.store.entities import RunPart, Test
from whyred.store.expiry import Expired
from whyred.store.results import Arrival, ResultStore
from whyred.store.rows import Rows

_BLOCK = 256
_LATE = 10 * MINUTE

Cards = tuple[str, ...]


class Indexes:
    """Arrays are indexed by the store's ids. They count passes and failures, never skips."""

    def __init__(self, store: ResultStore) -> None:
        self._store = store
        self.test_trials: Array = np.zeros(0, np.int64)
        self.test_results: Array = np.zeros(0, np.int64)
        """All that it ever had: expiry does not lower this."""
        self.test_heard: Array = np.zeros(0)
        self.slot_heard: Array = np.zeros(0)
        self.late: Array = np.zeros(0, bool)
        """Which rows of the latest arrival are well behind their test's newest."""
        self.has_passes = False
        """False for a project that sends only its failures."""
        self._part_results: Array = np.zeros(0, np.int64)
        self._part_tests: Array = np.zeros(0, np.int64)
        self._cards: dict[RunPart, tuple[int, Counter[Cards]]] = {}
        self._peaks = array("I")  # the newest second up to the end of each whole block of rows

    def notice(self, arrival: Arrival) -> None:
        rows = arrival.rows
        self._make_room()
        self.late = rows.time < self.test_heard[rows.test] - _LATE
        self._count_trials(rows)
        np.add.at(self.test_results, rows.test, 1)
        # A test that is only skipped is as silent as a deleted one.
        np.maximum.at(self.test_heard, rows.test, rows.time * (rows.passed | rows.failed))
        np.maximum.at(self.slot_heard, rows.slot, rows.time)
        self._extend_peaks()

    def forget(self, expired: Expired) -> None:
        self.test_heard[[test.id for test in expired.tests]] = 0
        self.slot_heard[[slot.id for slot in expired.slots]] = 0
        self.test_trials[:] = self._part_results[:] = self._part_tests[:] = 0
        self.has_passes = False
        for chunk in self._store.table.chunks():
            self._count_trials(chunk)
        self._cards.clear()
        del self._peaks[:]
        self._extend_peaks()

    def results(self, part: RunPart) -> int:
        return int(self._part_results.item(part.id))

    def tests(self, part: RunPart) -> int:
        """Return how many tests the part ran, however often it ran each."""
        return int(self._part_tests.item(part.id)) or self.results(part)

    def results_by_cards(self, part: RunPart) -> Counter[Cards]:
        """Count the part's results that name cards. It is cached, since finding rows is slow."""
        results, counts = self._cards.get(part, (0, Counter()))
        if results != part.results:
            rows, counts = self._store.rows_of_part(part), Counter()
            for slot, times in Counter(rows.slot[rows.passed | rows.failed].tolist()).items():
                if cards := self._store.slots[slot].devices:
                    counts[cards] += times
            self._cards[part] = (part.results, counts)
        return counts

    def first_row_at(self, time: float) -> int:
        """Return a row number such that every earlier row is older than `time`."""
        return bisect_left(self._peaks, time - 1) * _BLOCK

    def rows_since(self, test: Test, time: float) -> Rows:
        """In arrival order: all its rows from `time` on, and perhaps a few more."""
        start = bisect_left(test.rows, self.first_row_at(time))
        return self._store.rows_of_test(test, max(1, len(test.rows) - start))

    def _make_room(self) -> None:
        tests, parts = self._store.tests.size, self._store.parts.size
        self.test_trials = grown(self.test_trials, tests)
        self.test_results = grown(self.test_results, tests)
        self.test_heard = grown(self.test_heard, tests)
        self._part_results = grown(self._part_results, parts)
        self._part_tests = grown(self._part_tests, parts)
        self.slot_heard = grown(self.slot_heard, self._store.slots.size)

    def _count_trials(self, rows: Rows) -> None:
        tried = (rows.passed | rows.failed).astype(np.int64)
        np.add.at(self.test_trials, rows.test, tried)
        np.add.at(self._part_results, rows.part, tried)
        np.add.at(self._part_tests, rows.part, tried * ((rows.attempt == 1) & ~rows.repeated))
        self.has_passes = self.has_passes or bool(rows.passed.any())

    def _extend_peaks(self) -> None:
        table = self._store.table
        start, end = len(self._peaks) * _BLOCK, table.count // _BLOCK * _BLOCK
        if end > start:
            peaks = table.columns["seconds"][start:end].reshape(-1, _BLOCK).max(axis=1)
            peaks[0] = max(peaks[0], self._peaks[-1] if self._peaks else 0)
            self._peaks.frombytes(np.maximum.accumulate(peaks).tobytes())
