"""The errors that occur most, and the new ones."""

import numpy as np

from whyred.metrics import catalogue
from whyred.metrics.counts import by_best_place
from whyred.metrics.exposition import Exposition, labels
from whyred.stages.project import Project


class WorstErrors:
    def __init__(self, project: Project) -> None:
        self._project, self._index = project, project.errors
        self._windows = project.tallies.windows
        starts = (window.start(project.clock) for window in self._windows)
        self._failures = np.array([self._index.counts_since(start) for start in starts])

    def __len__(self) -> int:
        return int(self._failures.any(axis=0).sum())

    def add_worst(self, count: int, out: Exposition) -> None:
        index, project = self._index, self._project
        first_times = index.first_times()
        is_new = first_times > index.new_since(project.clock)
        # As if it were one more window, so that new errors get their share of the cap.
        rankings = np.vstack([self._failures, self._failures.max(axis=0) * is_new])
        for number in by_best_place(rankings)[:count]:
            error = index.examples[number].error
            keys = labels(project=project.name, signature=error.signature, error=error.text)
            out.add(catalogue.ERROR_NEW, keys, int(is_new[number]))
            out.add(catalogue.ERROR_FIRST_SEEN, keys, first_times.item(number))
            for window, failed in zip(self._windows, self._failures[:, number], strict=True):
                out.add(catalogue.ERROR_FAILURES, f'{keys},window="{window.name}"', int(failed))
