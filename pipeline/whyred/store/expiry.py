"""Dropping from a ledger what has left the longest window. It happens once a day of event time."""

from array import array
from typing import NamedTuple

import numpy as np

from whyred.store.arrays import Array
from whyred.store.entities import Failure, Host, Lane, Leg, Test
from whyred.store.results import Ledger


class Expired(NamedTuple):
    """Everything before `horizon` is gone, rows are renumbered, and these ids will be reused."""

    horizon: float
    tests: list[Test]
    hosts: list[Host]
    lanes: list[Lane]
    legs: list[Leg]
    failures: list[Failure]


def expire(ledger: Ledger, horizon: float) -> Expired:
    dropped_rows, their_legs = ledger.store.drop_before(horizon)
    if len(dropped_rows):
        _renumber_tests(ledger, dropped_rows)
        _shrink_legs(ledger, dropped_rows, their_legs, horizon)
    failures = _expire_failures(ledger, horizon)
    ledger.readings.expire(horizon)
    ledger.resets = {key: time for key, time in ledger.resets.items() if time >= horizon}

    unannounced = ledger.test_index.unannounced_since(horizon)
    idle_tests = {test_id for test_id in unannounced if not ledger.tests[test_id].rows}
    tests = ledger.tests.remove(idle_tests)
    ledger.test_index.forget(idle_tests)
    legs = _remove_empty_legs(ledger, horizon)
    lanes = _remove_unused_lanes(ledger)
    hosts = ledger.hosts.remove({host.id for host in ledger.hosts if not host.legs})
    return Expired(horizon, tests, hosts, lanes, legs, failures)


def _renumber_tests(ledger: Ledger, dropped: Array) -> None:
    for test in ledger.tests:
        rows = np.array(test.rows, np.intp)
        dropped_before = dropped.searchsorted(rows)
        kept = dropped.take(dropped_before, mode="clip") != rows
        test.rows[:] = array("I", (rows - dropped_before)[kept].astype(np.uint32).tobytes())


def _shrink_legs(ledger: Ledger, dropped: Array, their_legs: Array, horizon: float) -> None:
    legs = list(ledger.legs)
    bounds = np.array([(leg.first_row, leg.end_row) for leg in legs])
    bounds -= dropped.searchsorted(bounds)
    lost = np.bincount(their_legs, minlength=ledger.legs.size).tolist()
    for leg, (first_row, end_row) in zip(legs, bounds.tolist(), strict=True):
        leg.first_row, leg.end_row = first_row, end_row
        leg.results -= lost[leg.id]
        if leg.results and leg.first_time < horizon:
            leg.first_time = float(ledger.rows_of_leg(leg).time.min())


def _expire_failures(ledger: Ledger, horizon: float) -> list[Failure]:
    expired = [failure for failure in ledger.failures if failure.time < horizon]
    holders: set[Test | Leg | Ledger] = {ledger}
    for failure in expired:
        holders.update((failure.test, failure.leg))
    for holder in holders:
        holder.failures = [failure for failure in holder.failures if failure.time >= horizon]
    return expired


def _remove_empty_legs(ledger: Ledger, horizon: float) -> list[Leg]:
    removed = ledger.legs.remove({leg.id for leg in ledger.legs if not leg.results})
    for holder in {leg.host for leg in removed} | {leg.run for leg in removed}:
        holder.legs = [leg for leg in holder.legs if leg.results]
    changes = {name: [leg for leg in legs if leg.results] for name, legs in ledger.changes.items()}
    ledger.changes = {name: legs for name, legs in changes.items() if legs}
    for run in ledger.runs.values():
        run.ends = {part: end for part, end in run.ends.items() if end.time >= horizon}
    ledger.runs = {name: run for name, run in ledger.runs.items() if run.legs or run.ends}
    return removed


def _remove_unused_lanes(ledger: Ledger) -> list[Lane]:
    used = np.zeros(ledger.lanes.size, bool)
    for chunk in ledger.store.chunks():
        used[chunk.lane] = True
    removed = ledger.lanes.remove({lane.id for lane in ledger.lanes if not used[lane.id]})
    for host in {lane.host for lane in removed}:
        host.lanes = [lane for lane in host.lanes if used[lane.id]]
    return removed
