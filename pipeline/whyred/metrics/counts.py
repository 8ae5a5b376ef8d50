"""Subjects' results and failures in each window."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from whyred.metrics.catalogue import Metric
from whyred.metrics.exposition import Exposition
from whyred.store.arrays import Array
from whyred.store.windows.buckets import Window
from whyred.store.windows.tallies import FAILED, PASSED


class Counts(NamedTuple):
    """A row for each window and a column for each subject's id. Skips are no results here."""

    windows: list[Window]
    results: Array
    failures: Array

    @classmethod
    def of(cls, windows: list[Window], tally: Callable[[Window], Array]) -> "Counts":
        tables = np.stack([tally(window) for window in windows])
        failures = tables[:, :, FAILED]
        return cls(windows, tables[:, :, PASSED] + failures, failures)

    def add(
        self, subjects: dict[int, str], results: Metric, failures: Metric, out: Exposition
    ) -> None:
        """`subjects` holds the labels of each id to export."""
        for metric, table in ((results, self.results), (failures, self.failures)):
            for window, row in zip(self.windows, table[:, list(subjects)].tolist(), strict=True):
                for keys, count in zip(subjects.values(), row, strict=True):
                    out.add(metric, f'{keys},window="{window.name}"', count)


def by_best_place(failures: Array) -> list[int]:
    """Rank the columns that have any failure by their best place in any row, such as a window's.

    A month's failures then do not hide this hour's.
    """
    failing = np.flatnonzero(failures.any(axis=0))
    places = np.full(len(failing), len(failing))
    for row in failures[:, failing]:
        worst = np.argsort(-row, kind="stable")[: np.count_nonzero(row)]
        places[worst] = np.minimum(places[worst], np.arange(len(worst)))
    return list(failing[np.argsort(places, kind="stable")].tolist())
