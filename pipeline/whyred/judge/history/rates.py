"""Each test's usual failure rate: its unattributed failures, shrunk by a beta prior."""

import numpy as np

from whyred.judge.attribution import Blames
from whyred.judge.history.indexes import Indexes
from whyred.store.arrays import Array
from whyred.store.entities import Test
from whyred.store.results import ResultStore

# Any test fails now and then, from cosmic rays or full disks.
NOISE = 1e-4
_REFIT_AFTER = 1.1


class Rates:
    """The prior is fitted to the suite: a few flaky tests among steady ones make it weak."""

    def __init__(self, store: ResultStore, indexes: Indexes, blames: Blames) -> None:
        self._store, self._indexes, self._blames = store, indexes, blames
        self._prior_failures, self._prior_trials = 0.1, 10.0
        self._fitted_at = 0
        self.mean = 0.01

    def counts(self, test: Test) -> tuple[int, int]:
        """Its unattributed failures, and its trials that no other fault spoiled."""
        attributed = self._blames.of_test.get(test, 0)
        return len(test.failures) - attributed, self._indexes.test_trials.item(test.id) - attributed

    def usual(self, test: Test, without: int = 0) -> float:
        """Return the test's rate, leaving out `without` failures: those that are being judged."""
        failures, trials = self.counts(test)
        rate = (failures - without + self._prior_failures) / (trials - without + self._prior_trials)
        return min(max(rate, NOISE), 0.9)

    def of_all_tests(self) -> Array:
        failures, trials = self._all_counts()
        rates: Array = (failures + self._prior_failures) / (trials + self._prior_trials)
        return rates

    def refit(self, *, force: bool = False) -> None:
        """Fit the prior by its moments, whenever the store has grown by a tenth."""
        if not force and self._store.table.count <= self._fitted_at * _REFIT_AFTER:
            return
        self._fitted_at = self._store.table.count
        failures, trials = self._all_counts()
        self.mean = float((failures.sum() + 1) / (trials.sum() + 100))
        # Pairs of failures within a test, against the pairs that equal rates would give.
        pairs = float((failures * (failures - 1)).sum())
        by_chance = float((trials * (trials - 1)).sum()) * self.mean**2
        spread = (pairs + 10) / (by_chance + 1) - 1
        self._prior_failures = 1 / min(max(spread, 0.05), 20)
        self._prior_trials = self._prior_failures / self.mean

    def _all_counts(self) -> tuple[Array, Array]:
        trials = self._indexes.test_trials.astype(np.float64)
        failures = np.zeros(len(trials))
        failing = [test for test in self._store.tests if test.failures]
        failures[[test.id for test in failing]] = [len(test.failures) for test in failing]
        attributed = np.zeros(len(trials))
        attributed[[test.id for test in self._blames.of_test]] = list(self._blames.of_test.values())
        return failures - attributed, trials - attributed
