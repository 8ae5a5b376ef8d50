"""Indexes over the store that every detector reads: counts, retries, and rows by time."""

from array import array
from bisect import bisect_left
from collections import Counter

import numpy as np

from whyred.events.times import MINUTE
from whyred.store.arrays import Array, grown
from whyred.store.entities import Failure, RunPart, Slot, Test
from whyred.store.expiry import Expired
from whyred.store.results import Arrival, ResultStore
from whyred.store.rows import Rows

_BLOCK = 256
_NEAR = 200  # results of one test
_LATE = 10 * MINUTE


class Indexes:
    """Arrays are indexed by the store's ids. A trial is a pass or a failure, never a skip."""

    def __init__(self, store: ResultStore) -> None:
        self._store = store
        self.test_trials: Array = np.zeros(0, np.int64)
        self.test_results: Array = np.zeros(0, np.int64)
        """All that it ever had: expiry does not lower this."""
        self.test_heard: Array = np.zeros(0)
        self.part_trials: Array = np.zeros(0, np.int64)
        self.part_host: Array = np.zeros(0, np.int32)
        self.slot_heard: Array = np.zeros(0)
        self.first_attempts_failed: Counter[RunPart] = Counter()
        self.new_parts: list[RunPart] = []
        """Those that the latest arrival began."""
        self.late: Array = np.zeros(0, bool)
        """Which rows of the latest arrival are well behind their test's newest."""
        self._part_code: Array = np.zeros(0, np.int64)  # a hash of its commit and platform
        self._in_changes: dict[str, dict[Test, list[Failure]]] = {}
        self._retried: dict[RunPart, set[Test]] = {}
        self._slot_trials: dict[RunPart, tuple[int, dict[Slot, int]]] = {}
        self._peaks = array("I")  # the newest second up to the end of each whole block of rows

    def notice(self, arrival: Arrival) -> None:
        self._make_room()
        self.new_parts = [part for part in arrival.parts if self.part_host[part.id] < 0]
        for part in self.new_parts:
            self.part_host[part.id] = part.host.id
            self._part_code[part.id] = hash((part.commit, part.platform))
        self.first_attempts_failed.update(f.part for f in arrival.failures if f.attempt == 1)
        for failure in arrival.failures:
            if name := failure.part.change_name:
                self._in_changes.setdefault(name, {}).setdefault(failure.test, []).append(failure)
        self.late = arrival.rows.time < self.test_heard[arrival.rows.test] - _LATE
        self._count(arrival.rows)
        self._note_retries(arrival.rows)
        self._extend_peaks()

    def forget(self, expired: Expired) -> None:
        self.part_host[[part.id for part in expired.parts]] = -1
        self.test_heard[[test.id for test in expired.tests]] = 0
        self.slot_heard[[slot.id for slot in expired.slots]] = 0
        self.first_attempts_failed -= Counter(f.part for f in expired.failures if f.attempt == 1)
        for part in expired.parts:
            self._retried.pop(part, None)
        for name, test in {(f.part.change_name, f.test) for f in expired.failures}:
            self._expire_in_change(name, test, expired.horizon)
        self.test_trials[:] = self.part_trials[:] = 0
        for chunk in self._store.table.chunks():
            self._count_trials(chunk)
        self._slot_trials.clear()
        del self._peaks[:]
        self._extend_peaks()

    def trials(self, part: RunPart) -> int:
        return int(self.part_trials[part.id])

    def slot_trials(self, part: RunPart) -> dict[Slot, int]:
        """Return the part's trials in each slot. It is cached, since finding its rows is slow."""
        results, trials = self._slot_trials.get(part, (0, {}))
        if results != part.results:
            rows = self._store.rows_of_part(part)
            slots = Counter(rows.slot[rows.passed | rows.failed].tolist())
            trials = {self._store.slots[slot]: n for slot, n in slots.items()}
            self._slot_trials[part] = (part.results, trials)
        return trials

    def first_row_at(self, time: float) -> int:
        """Return a row number such that every earlier row is older than `time`."""
        return bisect_left(self._peaks, time - 1) * _BLOCK

    def rows_since(self, test: Test, time: float, earlier: int = 0) -> Rows:
        """In arrival order: all its rows from `time` on, and at least `earlier` more."""
        start = bisect_left(test.rows, self.first_row_at(time))
        return self._store.rows_of_test(test, max(1, len(test.rows) - start + earlier))

    def in_change(self, name: str, test: Test) -> list[Failure]:
        """Its failures in the runs of one change."""
        return self._in_changes.get(name, {}).get(test, [])

    def passed_on_retry(self, failure: Failure) -> bool:
        return failure.test in self._retried.get(failure.part, ())

    def passed_on_commit(self, failure: Failure) -> bool:
        """Return whether the test passed in another, nearby part of that commit and platform."""
        part, numbers = failure.part, failure.test.rows
        if not part.commit:
            return False
        start = max(0, bisect_left(numbers, part.first_row) - _NEAR)
        near = np.frombuffer(numbers[start : bisect_left(numbers, part.end_row) + _NEAR], np.uint32)
        parts = self._store.table.columns["part"].take(near)
        twins = near[(self._part_code.take(parts) == self._part_code[part.id]) & (parts != part.id)]
        return bool(len(twins) and Rows(self._store.table, twins).passed.any())

    def passes_in(self, test: Test, parts: list[RunPart]) -> Counter[RunPart]:
        """How often it passed in each of these parts."""
        if not parts:
            return Counter()
        start = bisect_left(test.rows, min(part.first_row for part in parts))
        end = bisect_left(test.rows, max(part.end_row for part in parts))
        rows = Rows(self._store.table, np.array(test.rows[start:end], np.intp))
        passes = Counter(rows.part[rows.passed].tolist())
        return Counter({part: passes[part.id] for part in parts if part.id in passes})

    def _expire_in_change(self, name: str, test: Test, horizon: float) -> None:
        if not name:
            return
        tests = self._in_changes[name]
        if kept := [failure for failure in tests.pop(test) if failure.time >= horizon]:
            tests[test] = kept
        elif not tests:
            del self._in_changes[name]

    def _make_room(self) -> None:
        tests, parts = self._store.tests.size, self._store.parts.size
        self.test_trials = grown(self.test_trials, tests)
        self.test_results = grown(self.test_results, tests)
        self.test_heard = grown(self.test_heard, tests)
        self.part_trials = grown(self.part_trials, parts)
        self._part_code = grown(self._part_code, parts)
        self.part_host = grown(self.part_host, parts, -1)
        self.slot_heard = grown(self.slot_heard, self._store.slots.size)

    def _count(self, rows: Rows) -> None:
        self._count_trials(rows)
        np.add.at(self.test_results, rows.test, 1)
        # A test that is only skipped is as silent as a deleted one.
        times = rows.time * (rows.passed | rows.failed)
        np.maximum.at(self.test_heard, rows.test, times)
        np.maximum.at(self.slot_heard, rows.slot, rows.time)

    def _count_trials(self, rows: Rows) -> None:
        tried = (rows.passed | rows.failed).astype(np.int64)
        np.add.at(self.test_trials, rows.test, tried)
        np.add.at(self.part_trials, rows.part, tried)

    def _note_retries(self, rows: Rows) -> None:
        index = np.flatnonzero(rows.passed & (rows.attempt > 1))
        for part, test in zip(rows.part[index].tolist(), rows.test[index].tolist(), strict=True):
            self._retried.setdefault(self._store.parts[part], set()).add(self._store.tests[test])

    def _extend_peaks(self) -> None:
        table = self._store.table
        start, end = len(self._peaks) * _BLOCK, table.count // _BLOCK * _BLOCK
        if end > start:
            peaks = table.columns["seconds"][start:end].reshape(-1, _BLOCK).max(axis=1)
            peaks[0] = max(peaks[0], self._peaks[-1] if self._peaks else 0)
            self._peaks.frombytes(np.maximum.accumulate(peaks).tobytes())
