"""Indexes over the ledger that every detector reads: counts, retries, and rows by time."""

from array import array
from bisect import bisect_left
from collections import Counter

import numpy as np

from whyred.events.times import MINUTE
from whyred.store.arrays import Array, grown
from whyred.store.entities import Failure, Lane, Leg, Test
from whyred.store.expiry import Expired
from whyred.store.results import Arrival, Ledger
from whyred.store.rows import Rows

_BLOCK = 256
_NEAR = 200  # results of one test
_LATE = 10 * MINUTE


class Record:
    """Arrays are indexed by the ledger's ids. A trial is a pass or a failure, never a skip."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.test_trials: Array = np.zeros(0, np.int64)
        self.test_results: Array = np.zeros(0, np.int64)
        """All that it ever had: expiry does not lower this."""
        self.test_heard: Array = np.zeros(0)
        self.leg_trials: Array = np.zeros(0, np.int64)
        self.leg_host: Array = np.zeros(0, np.int32)
        self.lane_heard: Array = np.zeros(0)
        self.first_attempts_failed: Counter[Leg] = Counter()
        self.new_legs: list[Leg] = []
        """Those that the latest arrival began."""
        self.late: Array = np.zeros(0, bool)
        """Which rows of the latest arrival are well behind their test's newest."""
        self._leg_code: Array = np.zeros(0, np.int64)  # a hash of its commit and platform
        self._in_changes: dict[str, dict[Test, list[Failure]]] = {}
        self._retried: dict[Leg, set[Test]] = {}
        self._lane_trials: dict[Leg, tuple[int, dict[Lane, int]]] = {}
        self._peaks = array("I")  # the newest second up to the end of each whole block of rows

    def notice(self, arrival: Arrival) -> None:
        self._make_room()
        self.new_legs = [leg for leg in arrival.legs if self.leg_host[leg.id] < 0]
        for leg in self.new_legs:
            self.leg_host[leg.id] = leg.host.id
            self._leg_code[leg.id] = hash((leg.commit, leg.platform))
        self.first_attempts_failed.update(f.leg for f in arrival.failures if f.attempt == 1)
        for failure in arrival.failures:
            if name := failure.leg.change_name:
                self._in_changes.setdefault(name, {}).setdefault(failure.test, []).append(failure)
        self.late = arrival.rows.time < self.test_heard[arrival.rows.test] - _LATE
        self._count(arrival.rows)
        self._note_retries(arrival.rows)
        self._extend_peaks()

    def forget(self, expired: Expired) -> None:
        self.leg_host[[leg.id for leg in expired.legs]] = -1
        self.test_heard[[test.id for test in expired.tests]] = 0
        self.lane_heard[[lane.id for lane in expired.lanes]] = 0
        self.first_attempts_failed -= Counter(f.leg for f in expired.failures if f.attempt == 1)
        for leg in expired.legs:
            self._retried.pop(leg, None)
        for name, test in {(f.leg.change_name, f.test) for f in expired.failures}:
            self._expire_in_change(name, test, expired.horizon)
        self.test_trials[:] = self.leg_trials[:] = 0
        for chunk in self._ledger.store.chunks():
            self._count_trials(chunk)
        self._lane_trials.clear()
        del self._peaks[:]
        self._extend_peaks()

    def trials(self, leg: Leg) -> int:
        return int(self.leg_trials[leg.id])

    def lane_trials(self, leg: Leg) -> dict[Lane, int]:
        """Remembered, since finding a leg's rows means reading all that arrived among them."""
        results, trials = self._lane_trials.get(leg, (0, {}))
        if results != leg.results:
            rows = self._ledger.rows_of_leg(leg)
            lanes = Counter(rows.lane[rows.passed | rows.failed].tolist())
            trials = {self._ledger.lanes[lane]: n for lane, n in lanes.items()}
            self._lane_trials[leg] = (leg.results, trials)
        return trials

    def first_row_at(self, time: float) -> int:
        """No row before this one is as new as `time`."""
        return bisect_left(self._peaks, time - 1) * _BLOCK

    def rows_since(self, test: Test, time: float, earlier: int = 0) -> Rows:
        """In arrival order: all its rows from `time` on, and at least `earlier` more."""
        start = bisect_left(test.rows, self.first_row_at(time))
        return self._ledger.rows_of_test(test, max(1, len(test.rows) - start + earlier))

    def in_change(self, name: str, test: Test) -> list[Failure]:
        """Its failures in the runs of one change."""
        return self._in_changes.get(name, {}).get(test, [])

    def passed_on_retry(self, failure: Failure) -> bool:
        return failure.test in self._retried.get(failure.leg, ())

    def passed_on_commit(self, failure: Failure) -> bool:
        """In another leg of its commit and platform, among the test's results near this one."""
        leg, numbers = failure.leg, failure.test.rows
        if not leg.commit:
            return False
        start = max(0, bisect_left(numbers, leg.first_row) - _NEAR)
        near = np.frombuffer(numbers[start : bisect_left(numbers, leg.end_row) + _NEAR], np.uint32)
        legs = self._ledger.store.columns["leg"].take(near)
        twins = near[(self._leg_code.take(legs) == self._leg_code[leg.id]) & (legs != leg.id)]
        return bool(len(twins) and Rows(self._ledger.store, twins).passed.any())

    def passes_in(self, test: Test, legs: list[Leg]) -> Counter[Leg]:
        """How often it passed in each of these legs."""
        if not legs:
            return Counter()
        start = bisect_left(test.rows, min(leg.first_row for leg in legs))
        end = bisect_left(test.rows, max(leg.end_row for leg in legs))
        rows = Rows(self._ledger.store, np.array(test.rows[start:end], np.intp))
        passes = Counter(rows.leg[rows.passed].tolist())
        return Counter({leg: passes[leg.id] for leg in legs if leg.id in passes})

    def _expire_in_change(self, name: str, test: Test, horizon: float) -> None:
        if not name:
            return
        tests = self._in_changes[name]
        if kept := [failure for failure in tests.pop(test) if failure.time >= horizon]:
            tests[test] = kept
        elif not tests:
            del self._in_changes[name]

    def _make_room(self) -> None:
        tests, legs = self._ledger.tests.size, self._ledger.legs.size
        self.test_trials = grown(self.test_trials, tests)
        self.test_results = grown(self.test_results, tests)
        self.test_heard = grown(self.test_heard, tests)
        self.leg_trials = grown(self.leg_trials, legs)
        self._leg_code = grown(self._leg_code, legs)
        self.leg_host = grown(self.leg_host, legs, -1)
        self.lane_heard = grown(self.lane_heard, self._ledger.lanes.size)

    def _count(self, rows: Rows) -> None:
        self._count_trials(rows)
        np.add.at(self.test_results, rows.test, 1)
        # A test that is only skipped is as silent as a deleted one.
        times = rows.time * (rows.passed | rows.failed)
        np.maximum.at(self.test_heard, rows.test, times)
        np.maximum.at(self.lane_heard, rows.lane, rows.time)

    def _count_trials(self, rows: Rows) -> None:
        tried = (rows.passed | rows.failed).astype(np.int64)
        np.add.at(self.test_trials, rows.test, tried)
        np.add.at(self.leg_trials, rows.leg, tried)

    def _note_retries(self, rows: Rows) -> None:
        index = np.flatnonzero(rows.passed & (rows.attempt > 1))
        for leg, test in zip(rows.leg[index].tolist(), rows.test[index].tolist(), strict=True):
            self._retried.setdefault(self._ledger.legs[leg], set()).add(self._ledger.tests[test])

    def _extend_peaks(self) -> None:
        store = self._ledger.store
        start, end = len(self._peaks) * _BLOCK, store.count // _BLOCK * _BLOCK
        if end > start:
            peaks = store.columns["seconds"][start:end].reshape(-1, _BLOCK).max(axis=1)
            peaks[0] = max(peaks[0], self._peaks[-1] if self._peaks else 0)
            self._peaks.frombytes(np.maximum.accumulate(peaks).tobytes())
