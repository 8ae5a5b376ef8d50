"""The tests that fail most. A test that never fails has no series."""

import numpy as np

from whyred.metrics import catalogue
from whyred.metrics.counts import Counts, by_best_place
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
            for test_id in by_best_place(self._counts.failures)[:count]
        }
        self._counts.add(subjects, catalogue.TEST_RESULTS, catalogue.TEST_FAILURES, out)
