"""Dropping from a store what has left the longest window. It happens once a day of event time."""

from array import array
from typing import NamedTuple

import numpy as np

from whyred.store.arrays import Array
from whyred.store.entities import Failure, Host, RunPart, Slot, Test
from whyred.store.results import ResultStore


class Expired(NamedTuple):
    """Everything before `horizon` is gone, rows are renumbered, and these ids will be reused."""

    horizon: float
    rows: int
    tests: list[Test]
    hosts: list[Host]
    slots: list[Slot]
    parts: list[RunPart]
    failures: list[Failure]


def expire(store: ResultStore, horizon: float) -> Expired:
    dropped_rows, their_parts = store.table.drop_before(horizon)
    if len(dropped_rows):
        _renumber_tests(store, dropped_rows)
        _shrink_parts(store, dropped_rows, their_parts, horizon)
    failures = _expire_failures(store, horizon)
    store.readings.expire(horizon)
    store.resets = {key: time for key, time in store.resets.items() if time >= horizon}

    unannounced = store.test_index.unannounced_since(horizon)
    idle_tests = {test_id for test_id in unannounced if not store.tests[test_id].rows}
    tests = store.tests.remove(idle_tests)
    store.test_index.forget(idle_tests)
    parts = _remove_empty_parts(store, horizon)
    slots = _remove_unused_slots(store)
    hosts = store.hosts.remove({host.id for host in store.hosts if not host.parts})
    return Expired(horizon, len(dropped_rows), tests, hosts, slots, parts, failures)


def _renumber_tests(store: ResultStore, dropped: Array) -> None:
    for test in store.tests:
        rows = np.array(test.rows, np.intp)
        dropped_before = dropped.searchsorted(rows)
        kept = dropped.take(dropped_before, mode="clip") != rows
        test.rows[:] = array("I", (rows - dropped_before)[kept].astype(np.uint32).tobytes())


def _shrink_parts(store: ResultStore, dropped: Array, their_parts: Array, horizon: float) -> None:
    parts = list(store.parts)
    bounds = np.array([(part.first_row, part.end_row) for part in parts])
    bounds -= dropped.searchsorted(bounds)
    lost = np.bincount(their_parts, minlength=store.parts.size).tolist()
    for part, (first_row, end_row) in zip(parts, bounds.tolist(), strict=True):
        part.first_row, part.end_row = first_row, end_row
        part.results -= lost[part.id]
        if part.results and part.first_time < horizon:
            part.first_time = float(store.rows_of_part(part).time.min())


def _expire_failures(store: ResultStore, horizon: float) -> list[Failure]:
    expired = [failure for failure in store.failures if failure.time < horizon]
    holders: set[Test | RunPart | ResultStore] = {store}
    for failure in expired:
        holders.update((failure.test, failure.part))
    for holder in holders:
        holder.failures = [failure for failure in holder.failures if failure.time >= horizon]
    return expired


def _remove_empty_parts(store: ResultStore, horizon: float) -> list[RunPart]:
    removed = store.parts.remove({part.id for part in store.parts if not part.results})
    for holder in {part.host for part in removed} | {part.run for part in removed}:
        holder.parts = [part for part in holder.parts if part.results]
    changes = {
        name: [part for part in parts if part.results] for name, parts in store.changes.items()
    }
    store.changes = {name: parts for name, parts in changes.items() if parts}
    for run in store.runs.values():
        run.ends = {key: end for key, end in run.ends.items() if end.time >= horizon}
    store.runs = {name: run for name, run in store.runs.items() if run.parts or run.ends}
    return removed


def _remove_unused_slots(store: ResultStore) -> list[Slot]:
    used = np.zeros(store.slots.size, bool)
    for chunk in store.table.chunks():
        used[chunk.slot] = True
    removed = store.slots.remove({slot.id for slot in store.slots if not used[slot.id]})
    for host in {slot.host for slot in removed}:
        host.slots = [slot for slot in host.slots if used[slot.id]]
    return removed
