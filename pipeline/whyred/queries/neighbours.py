"""What ran just before a failure on its card, and beside it on its host."""

from functools import cache
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from whyred.events.times import HOUR
from whyred.queries.shapes import AttemptOutline, describe_results
from whyred.store.entities import Failure, Slot
from whyred.store.results import ResultStore
from whyred.store.rows import Rows

MOST_WITH_NEIGHBOURS = 50
WithNeighbours = Annotated[
    Literal["false", "true"],
    Meta(description=f"Add `before` and `beside`, to pages of {MOST_WITH_NEIGHBOURS} at most."),
]
_BEFORE = 5
_BESIDE = 8
_REACH = HOUR
# Rows keep times to a fraction of a millisecond.
_SAME_TIME = 1e-3


class Neighbours:
    """Finds a failure's neighbours in any run. It caches rows, so make one for each question."""

    def __init__(self, store: ResultStore) -> None:
        self._store = store
        self._rows_of_part = cache(store.full_rows_of_part)

    def before_and_beside(
        self, failure: Failure
    ) -> tuple[list[AttemptOutline], list[AttemptOutline]]:
        if failure.part.is_summarized:
            return [], []
        rows = self._around(failure)
        slots = [slot.id for slot in failure.part.host.slots if _same_place(slot, failure.slot)]
        here = np.isin(rows.slot, slots)
        itself = (rows.test == failure.test.id) & (rows.slot == failure.slot.id) & rows.failed
        place = int(np.where(itself, np.abs(rows.time - failure.time), np.inf).argmin())
        starts = rows.time - np.nan_to_num(rows.duration)
        overlaps = (starts <= failure.time + _SAME_TIME) & (rows.time >= starts[place])
        before, beside = rows[:place][here[:place]][-_BEFORE:], rows[overlaps & ~here][-_BESIDE:]
        return describe_results(self._store, before), describe_results(self._store, beside)

    def _around(self, failure: Failure) -> Rows:
        start, end = failure.time - _REACH, failure.time + _REACH
        found = []
        for part in failure.part.host.parts:
            if part.last_time >= start and part.first_time <= end:
                rows = self._rows_of_part(part)
                found.append(rows[(rows.time >= start) & (rows.time <= end)])
        return Rows.joined(found).by_time()


def _same_place(one: Slot, other: Slot) -> bool:
    """Return whether the slots share a card or, where the cards are unknown, a worker."""
    if one.devices and other.devices:
        return not set(one.devices).isdisjoint(other.devices)
    return one.worker == other.worker
