"""Observed against expected failures of every host and card, for dashboards."""

from typing import NamedTuple

import numpy as np

from whyred.events.times import DAY, MINUTE
from whyred.judge.attribution import Rank
from whyred.judge.state import JudgeState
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

    def __init__(self, state: JudgeState) -> None:
        self._state = state
        self._taken_at, self._rows = 0.0, 0
        self._healths: list[Health] = []

    def at(self, clock: float) -> list[Health]:
        """At most a minute, or a hundredth of the results, out of date."""
        rows = self._state.store.table.count
        if clock - self._taken_at >= MINUTE or abs(rows - self._rows) > rows // 100:
            self._taken_at, self._rows = clock, rows
            self._healths = self._survey(int(clock - DAY))
        return self._healths

    def _survey(self, since: int) -> list[Health]:
        state, table = self._state, self._state.store.table
        if not table.count:
            return []
        start = max(state.indexes.first_row_at(since), table.count - _MOST_ROWS)
        results, expected, failed_rows = self._by_slot(start, since)
        observed = [0] * len(results)
        failures = state.store.failures[len(state.store.failures) - failed_rows :]
        for failure in state.blames.left_for(Rank.MACHINE, failures):
            observed[failure.slot.id] += failure.time >= since

        places: dict[tuple[str, str], tuple[int, int, float]] = {}
        for slot in state.store.slots:
            for device in dict.fromkeys(("", *slot.devices)) if results[slot.id] else ():
                ran, failed, usual = places.get((slot.host.name, device), (0, 0, 0.0))
                places[slot.host.name, device] = (
                    ran + results[slot.id],
                    failed + observed[slot.id],
                    usual + expected[slot.id],
                )
        return [Health(host, device, *sums) for (host, device), sums in places.items()]

    def _by_slot(self, start: int, since: int) -> tuple[list[int], list[float], int]:
        """Each slot's results and expected failures, and how many rows from `start` on failed."""
        store, rates = self._state.store, self._state.rates.of_all_tests()
        size, end = store.slots.size, store.table.count
        results, expected, failed_rows = np.zeros(size), np.zeros(size), 0
        for first in range(start, end, _CHUNK):
            rows = Rows(store.table, slice(first, min(first + _CHUNK, end)))
            counted = (rows.passed | rows.failed) & (rows.column("seconds") >= since)
            slots = rows.slot.astype(np.intp)
            results += np.bincount(slots, counted, size)
            expected += np.bincount(slots, rates.take(rows.test) * counted, size)
            failed_rows += int(np.count_nonzero(rows.failed))
        return results.astype(int).tolist(), expected.tolist(), failed_rows
