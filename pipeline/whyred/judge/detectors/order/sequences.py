"""The order in which a leg's tests ran on each worker and each card."""

from collections import defaultdict
from typing import Literal, NamedTuple

import numpy as np

from whyred.events.times import MINUTE
from whyred.store.arrays import Array
from whyred.store.entities import Lane, Leg, Test
from whyred.store.results import Arrival, Ledger

Scope = Literal["worker", "card"]
SCOPES: tuple[Scope, ...] = ("worker", "card")
Place = tuple[Scope, str]

_QUIET = 5 * MINUTE
_CACHED_LEGS = 4096
_NOTHING: Array = np.empty(0, np.uint8)


class Seat(NamedTuple):
    """The first attempts on one worker or card, in order and without skips. `tests` are ids."""

    tests: Array
    failed: Array


def places(lane: Lane) -> list[Place]:
    """Results that name neither a worker nor a card count as one worker's."""
    cards: list[Place] = [("card", device) for device in lane.devices]
    return [("worker", lane.worker), *cards] if lane.worker or not cards else cards


def seats(ledger: Ledger, leg: Leg) -> dict[Place, Seat]:
    """A worker that has a card to itself shares its seat. One whose order is unknown has none."""
    rows = ledger.rows_of_leg(leg)
    counted = np.flatnonzero((rows.passed | rows.failed) & (rows.attempt == 1))
    by_lane = counted[np.argsort(rows.lane[counted], kind="stable")]
    lane_ids = rows.lane[by_lane]
    starts = [0, *(np.flatnonzero(lane_ids[1:] != lane_ids[:-1]) + 1).tolist()][: len(by_lane)]
    parts: dict[Lane, Array] = {}
    sharing: dict[Place, list[Lane]] = defaultdict(list)
    for start, end in zip(starts, [*starts[1:], len(by_lane)], strict=False):
        lane = ledger.lanes[lane_ids.item(start)]
        parts[lane] = by_lane[start:end]
        for place in places(lane):
            sharing[place].append(lane)

    def seat_of(lanes: tuple[Lane, ...]) -> Seat | None:
        index = np.concatenate([parts[lane] for lane in lanes])
        times = rows.time[index]
        if not all(lane.worker and lane.worker == lanes[0].worker for lane in lanes):
            # These may overlap, and a failure changes when a test ends but not when it starts.
            times = times - np.nan_to_num(rows.duration[index]) * _differ(times)
        order = np.argsort(times, kind="stable")
        if not _differ(times[order]):
            return None
        return Seat(rows.test[index[order]], rows.failed[index[order]])

    found = {lanes: seat_of(lanes) for lanes in set(map(tuple, sharing.values()))}
    return {place: seat for place, lanes in sharing.items() if (seat := found[tuple(lanes)])}


def _differ(times: Array) -> bool:
    """A report that gives most of its results one time does not tell their order."""
    return bool(2 * np.count_nonzero(times[1:] != times[:-1]) >= len(times))


class Growing:
    """The legs whose results may still be arriving, in any order."""

    def __init__(self) -> None:
        self.legs: dict[Leg, None] = {}
        self.clock = 0.0

    def notice(self, arrival: Arrival) -> None:
        for leg in arrival.legs:
            self.legs[leg] = None
            self.clock = max(self.clock, leg.last_time)

    def settle(self) -> list[Leg]:
        """Those that have just become whole, or quiet. More results make one grow again."""
        quiet = self.clock - _QUIET
        settled = [
            leg
            for leg in self.legs
            if leg.last_time <= quiet or (leg.run.ends and leg.run.complete)
        ]
        for leg in settled:
            del self.legs[leg]
        return settled

    def forget(self, legs: list[Leg]) -> None:
        for leg in legs:
            self.legs.pop(leg, None)


class Predecessors:
    """What ran before a test, from a cache of two to four bytes a result."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        # Each with the number of results that the leg had then. The first was read longest ago.
        self._orders: dict[Leg, tuple[int, dict[Place, Array]]] = {}

    def of(self, test: Test, leg: Leg, lane: Lane, scope: Scope) -> Array:
        """Ids, in order."""
        order = self.order(leg, lane, scope)
        return order[: (order == test.id).argmax()] if len(order) else order

    def order(self, leg: Leg, lane: Lane, scope: Scope) -> Array:
        """The ids of all that ran on the lane's worker, or on the first of its cards."""
        name = lane.worker if scope == "worker" else lane.devices[0] if lane.devices else ""
        known = self._orders.get(leg)
        orders = known[1] if known and known[0] == leg.results else self._read(leg)
        return orders.get((scope, name), _NOTHING)

    def forget(self, legs: list[Leg]) -> None:
        for leg in legs:
            self._orders.pop(leg, None)

    def _read(self, leg: Leg) -> dict[Place, Array]:
        if len(self._orders) >= _CACHED_LEGS:
            del self._orders[next(iter(self._orders))]
        orders = {place: seat.tests for place, seat in seats(self._ledger, leg).items()}
        self._orders[leg] = (leg.results, orders)
        return orders
