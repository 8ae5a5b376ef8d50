"""Dropping from a store what has left the longest window. It happens once a day of event time."""

from array import array
from typing import NamedTuple

import numpy as np

from whyred.events.times import DAY
from whyred.slices import paced, pause
from whyred.store.arrays import Array
from whyred.store.counts import StoreCounts
from whyred.store.entities import Failure, Host, RunPart, Slot, Test
from whyred.store.results import ResultStore


class Expired(NamedTuple):
    """Everything before `horizon` is gone, and these ids will be reused."""

    horizon: float
    results: int
    tests: list[Test]
    hosts: list[Host]
    slots: list[Slot]
    parts: list[RunPart]
    failures: list[Failure]


NOTHING_EXPIRED = Expired(0.0, 0, [], [], [], [], [])


def expire(store: ResultStore, horizon: float) -> Expired:
    """No row moves. The store is not whole in the pauses, so nothing may be asked of it then."""
    before = int(store.counts.part_results.sum())
    _expire_full_rows(store, horizon)
    store.summaries.expire(horizon)
    counts = store.counts = _count_again(store)
    failures = _expire_failures(store, horizon)
    store.readings.expire(horizon)
    store.jobs = store.jobs.since(horizon)
    resets = store.reported_resets.items()
    store.reported_resets = {key: time for key, time in resets if time >= horizon}

    unannounced = store.test_index.unannounced_since(horizon)
    idle_tests = {test_id for test_id in unannounced if not counts.test_results[test_id]}
    tests = store.tests.remove(idle_tests)
    store.test_index.forget(idle_tests)
    parts = _remove_empty_parts(store, horizon)
    slots = _remove_unused_slots(store)
    hosts = store.hosts.remove({host.id for host in store.hosts if not host.parts})
    results = before - int(counts.part_results.sum())
    return Expired(horizon, results, tests, hosts, slots, parts, failures)


def _expire_full_rows(store: ResultStore, horizon: float) -> None:
    has_expired = np.zeros(store.tests.size, bool)
    for rows in paced(store.table.chunks()):
        has_expired[rows.test[rows.column("seconds") < horizon]] = True
    for test in paced(map(store.tests.__getitem__, np.flatnonzero(has_expired).tolist())):
        numbers = np.frombuffer(test.rows[:], np.uint32)
        live = store.table.numbered(numbers).column("seconds") >= horizon
        test.rows[:] = array("I", numbers[live].tobytes())
    store.table.expire(horizon)


def _count_again(store: ResultStore) -> StoreCounts:
    """Return the counts of what is left, and give each part its own."""
    counts, first_times = StoreCounts(), np.full(store.parts.size, np.inf)
    counts.make_room(store.tests.size, store.parts.size, store.slots.size)
    for rows in paced(store.table.chunks()):
        counts.add(rows)
        np.minimum.at(first_times, rows.part, rows.time)
    for rows in paced(store.summaries.groups.chunks()):
        counts.add_by_part(rows, rows.column("results"))
        np.minimum.at(first_times, rows.part, rows.time)
    for rows in store.summaries.by_test(_days):
        counts.add_by_test(rows, rows.column("results"))
    for part in paced(store.parts):
        part.results, part.first_time = counts.part_results.item(part.id), first_times.item(part.id)
    return counts


def _days(seconds: Array) -> Array:
    starts: Array = seconds // DAY * DAY
    return starts


def _expire_failures(store: ResultStore, horizon: float) -> list[Failure]:
    kept: list[Failure] = []
    expired: list[Failure] = []
    for failure in paced(store.failures):
        (kept if failure.time >= horizon else expired).append(failure)
    holders: set[Test | RunPart] = set()
    for failure in paced(expired):
        holders.update((failure.test, failure.part))
    for holder in paced(holders):
        holder.failures = [failure for failure in holder.failures if failure.time >= horizon]
    store.failures = kept
    return expired


def _remove_empty_parts(store: ResultStore, horizon: float) -> list[RunPart]:
    removed = store.parts.remove({part.id for part in store.parts if not part.results})
    for holder in paced({part.host for part in removed} | {part.run for part in removed}):
        holder.parts = [part for part in holder.parts if part.results]
    store.changes, store.builds = _with_results(store.changes), _with_results(store.builds)
    for run in paced(store.runs.values()):
        run.ends = {key: end for key, end in run.ends.items() if end.time >= horizon}
    store.runs = {name: run for name, run in store.runs.items() if run.parts or run.ends}
    pause()
    return removed


def _with_results(index: dict[str, list[RunPart]]) -> dict[str, list[RunPart]]:
    kept = {name: [part for part in parts if part.results] for name, parts in paced(index.items())}
    return {name: parts for name, parts in kept.items() if parts}


def _remove_unused_slots(store: ResultStore) -> list[Slot]:
    used = np.isfinite(store.counts.slot_heard)
    removed = store.slots.remove({slot.id for slot in store.slots if not used[slot.id]})
    for host in {slot.host for slot in removed}:
        host.slots = [slot for slot in host.slots if used[slot.id]]
    return removed
