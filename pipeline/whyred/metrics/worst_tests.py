"""The tests that fail most. A test that never fails has no series."""

import numpy as np

from whyred.metrics import catalogue
from whyred.metrics.counts import Counts
from whyred.metrics.exposition import Exposition, labels
from whyred.stages.project import Project


class WorstTests:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._counts = Counts.of(project.tallies.windows, project.tallies.by_test)
        self._failing = np.flatnonzero(self._counts.failures.any(axis=0))

    def __len__(self) -> int:
        return len(self._failing)

    def add_worst(self, count: int, out: Exposition) -> None:
        tests = self._project.store.tests
        subjects = {
            test_id: labels(project=self._project.name, **tests[test_id].subject)
            for test_id in self._worst(count)
        }
        self._counts.add(subjects, catalogue.TEST_RESULTS, catalogue.TEST_FAILURES, out)

    def _worst(self, count: int) -> list[int]:
        """By best place in any window, so that a month's failures do not hide this hour's."""
        places = np.full(len(self._failing), len(self._failing))
        for failures in self._counts.failures[:, self._failing]:
            worst = np.argsort(-failures, kind="stable")[: np.count_nonzero(failures)]
            places[worst] = np.minimum(places[worst], np.arange(len(worst)))
        return list(self._failing[np.argsort(places, kind="stable")[:count]].tolist())
