"""Observed against expected failures of every host and card, for dashboards."""

from typing import NamedTuple

import numpy as np

from whyred.events.times import DAY, MINUTE
from whyred.judge.attribution import Rank
from whyred.judge.state import Case
from whyred.store.rows import Rows

_MOST_ROWS = 2**21
# Small enough that its temporaries stay in the processor's cache: this runs inside a scrape.
_CHUNK = 2**16


class Health(NamedTuple):
    """`device` is empty for the host as a whole.

    `observed` leaves out the failures that a test, a change or an outage answers for. `expected`
    is what the same tests fail at their usual rates.
    """

    host: str
    device: str
    results: int
    observed: int
    expected: float


class HealthSurvey:
    """Reads the last day, or the last two million results if they are fewer."""

    def __init__(self, case: Case) -> None:
        self._case = case
        self._taken_at, self._rows = 0.0, 0
        self._healths: list[Health] = []

    def at(self, clock: float) -> list[Health]:
        """At most a minute, or a hundredth of the results, out of date."""
        rows = self._case.ledger.store.count
        if clock - self._taken_at >= MINUTE or abs(rows - self._rows) > rows // 100:
            self._taken_at, self._rows = clock, rows
            self._healths = self._survey(int(clock - DAY))
        return self._healths

    def _survey(self, since: int) -> list[Health]:
        case, store = self._case, self._case.ledger.store
        if not store.count:
            return []
        start = max(case.record.first_row_at(since), store.count - _MOST_ROWS)
        results, expected, failed_rows = self._by_lane(start, since)
        observed = [0] * len(results)
        failures = case.ledger.failures[len(case.ledger.failures) - failed_rows :]
        for failure in case.claims.left_for(Rank.MACHINE, failures):
            observed[failure.lane.id] += failure.time >= since

        places: dict[tuple[str, str], tuple[int, int, float]] = {}
        for lane in case.ledger.lanes:
            for device in dict.fromkeys(("", *lane.devices)) if results[lane.id] else ():
                ran, failed, usual = places.get((lane.host.name, device), (0, 0, 0.0))
                places[lane.host.name, device] = (
                    ran + results[lane.id],
                    failed + observed[lane.id],
                    usual + expected[lane.id],
                )
        return [Health(host, device, *sums) for (host, device), sums in places.items()]

    def _by_lane(self, start: int, since: int) -> tuple[list[int], list[float], int]:
        """Each lane's results and expected failures, and how many rows from `start` on failed."""
        ledger, rates = self._case.ledger, self._case.rates.of_all_tests()
        size, end = ledger.lanes.size, ledger.store.count
        results, expected, failed_rows = np.zeros(size), np.zeros(size), 0
        for first in range(start, end, _CHUNK):
            rows = Rows(ledger.store, slice(first, min(first + _CHUNK, end)))
            counted = (rows.passed | rows.failed) & (rows.column("seconds") >= since)
            lanes = rows.lane.astype(np.intp)
            results += np.bincount(lanes, counted, size)
            expected += np.bincount(lanes, rates.take(rows.test) * counted, size)
            failed_rows += int(np.count_nonzero(rows.failed))
        return results.astype(int).tolist(), expected.tolist(), failed_rows
