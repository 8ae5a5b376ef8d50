"""Durations in bulk. On a log scale, a duration is its test's level plus its part's pace."""

import math

import numpy as np

from whyred.store.arrays import Array, grown
from whyred.store.expiry import Expired
from whyred.store.results import ResultStore
from whyred.store.rows import Rows

# Added to every duration, so that the jitter of very quick tests does not count as a ratio.
_SLACK = 0.1
_MEMORY = 200  # results
_QUICK = 0.25
_CLIP = 1.5
_SHRINK = 2
_SIGNAL = 1.6
_LEAST_KNOWN = 10
_LEAST_PIECE = 1024


def log_seconds(durations: Array) -> Array:
    logs: Array = np.log(durations + _SLACK)
    return logs


def seconds(log: float) -> float:
    return max(0.0, math.exp(log) - _SLACK)


class Pace:
    """Running estimates, good enough to say which tests and hosts deserve a proper look."""

    def __init__(self, store: ResultStore, slowdown: float) -> None:
        self._store, self._notable = store, 0.6 * math.log(slowdown)
        self._tests: Array = np.zeros((0, 4), np.float32)  # count, level, drift, jitter
        self._part_sums: Array = np.zeros(0)
        self._part_counts: Array = np.zeros(0)
        self.drifting: Array = np.zeros(0, np.intp)
        """The tests of the latest arrival that have lately been slow."""

    def notice(self, rows: Rows) -> None:
        self._tests = grown(self._tests, self._store.tests.size)
        self._part_sums = grown(self._part_sums, self._store.parts.size)
        self._part_counts = grown(self._part_counts, self._store.parts.size)
        durations = rows.column("duration").astype(np.float32)
        timed = np.flatnonzero(rows.passed & np.isfinite(durations))
        tests, parts, logs = rows.test[timed], rows.part[timed], log_seconds(durations[timed])
        # Of a test's rows in one piece only the last counts, so a piece should have few each.
        step = max(len(self._store.tests), _LEAST_PIECE)
        drifting = [
            self._learn(tests[at : at + step], parts[at : at + step], logs[at : at + step])
            for at in range(0, len(timed), step)
        ]
        self.drifting = np.concatenate(drifting) if drifting else timed

    def forget(self, expired: Expired) -> None:
        parts = [part.id for part in expired.parts]
        self._part_sums[parts] = self._part_counts[parts] = 0
        self._tests[[test.id for test in expired.tests]] = 0

    def of_parts(self, parts: Array | list[int]) -> Array:
        """How much slower than usual their tests ran, as a log."""
        paces: Array = self._part_sums[parts] / (self._part_counts[parts] + _SHRINK)
        return paces

    def timed_in(self, parts: Array | list[int]) -> Array:
        counts: Array = self._part_counts[parts]
        return counts

    def without_pace(self, rows: Rows) -> Array:
        """One test's log durations, less what the other tests of each part say of its pace."""
        logs = log_seconds(rows.duration)
        own = np.clip(logs - self._tests[rows.test[0], 1], -_CLIP, _CLIP)
        others = self._part_counts[rows.part] - 1
        paces = (self._part_sums[rows.part] - own) / (others + _SHRINK)
        levels: Array = logs - paces * (others > 0)
        return levels

    def _learn(self, tests: Array, parts: Array, logs: Array) -> Array:
        state = self._tests.take(tests, axis=0)
        count, level, drift, jitter = state.T
        known = count > 0
        excess = np.clip(logs - level, -_CLIP, _CLIP) * known
        np.add.at(self._part_sums, parts, excess.astype(np.float64))
        np.add.at(self._part_counts, parts, known.astype(np.float64))
        pace = (self._part_sums[parts] - excess) / (self._part_counts[parts] + _SHRINK)
        surprise = excess - pace - drift
        count += count < _MEMORY
        level += (logs - level) / count
        jitter += (np.abs(surprise) - jitter) / count
        drift += _QUICK * surprise
        self._tests[tests] = state
        noise = jitter * (_SIGNAL + 4 / count)  # the jitter itself is uncertain at first
        drifting: Array = tests[(drift > self._notable) & (drift > noise) & (count > _LEAST_KNOWN)]
        return drifting
