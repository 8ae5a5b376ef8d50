"""One project's results in the longest window, reachable by test, host, run and change."""

from dataclasses import dataclass, field
from functools import lru_cache
from sys import intern

import numpy as np

from whyred.events.model import OUTCOMES, Reset, RunEnd
from whyred.settings.history import History
from whyred.store.arrays import Array
from whyred.store.batch.columns import FIRST_FAILURE, Announcement, Batch, LaneKey, LegKey
from whyred.store.catalog import Catalog
from whyred.store.entities import Failure, Host, Lane, Leg, Run, Test
from whyred.store.hashing import hash_texts
from whyred.store.index import TestIndex
from whyred.store.readings import Readings
from whyred.store.rows import Rows, RowStore


@lru_cache(maxsize=2**13)
def _one_copy(message: str) -> str:
    """A fault's failures mostly say the same. `intern` would never let go, on Python 3.12."""
    return message


@dataclass
class Arrival:
    """What one batch added. `legs` are those that gained rows."""

    rows: Rows
    legs: list[Leg]
    failures: list[Failure] = field(default_factory=list)
    measured: set[Test] = field(default_factory=set)
    resets: list[Reset] = field(default_factory=list)


class Ledger:
    """`resets` holds when each host, or card, was last repaired; a whole host's device is ""."""

    def __init__(self, project: str, history: History) -> None:
        self.project, self.history = project, history
        self.store = RowStore()
        self.tests: Catalog[int, Test] = Catalog()
        self.test_index = TestIndex()
        self.hosts: Catalog[str, Host] = Catalog()
        self.lanes: Catalog[LaneKey, Lane] = Catalog()
        self.legs: Catalog[LegKey, Leg] = Catalog()
        self.runs: dict[str, Run] = {}
        self.changes: dict[str, list[Leg]] = {}
        self.failures: list[Failure] = []
        self.readings = Readings()
        self.resets: dict[tuple[str, str], float] = {}

    def find_test(self, suite: str, name: str, variant: str = "") -> Test | None:
        return self.tests.get(hash_texts((suite, name, variant)))

    def rows_of_test(self, test: Test, last: int | None = None) -> Rows:
        """Its rows in arrival order, or only the `last` to arrive."""
        numbers = test.rows[:] if last is None else test.rows[-last:]
        return Rows(self.store, np.frombuffer(numbers, np.uint32).astype(np.intp))

    def rows_of_leg(self, leg: Leg) -> Rows:
        among = self.store.columns["leg"][leg.first_row : leg.end_row]
        return Rows(self.store, leg.first_row + np.flatnonzero(among == leg.id))

    def add(self, batch: Batch) -> Arrival:
        self._learn(batch.names)
        legs = [self.legs.get(key) or self._new_leg(key) for key in batch.legs]
        lanes = [self.lanes.get(key) or self._new_lane(key) for key in batch.lanes]
        tests = self.test_index.ids(batch.rows["test"])
        self.test_index.add_rows(tests, self.store.count)
        rows = self.store.append(
            batch.rows,
            tests=tests,
            legs=np.array([leg.id for leg in legs], np.intp)[batch.rows["leg"]],
            lanes=np.array([lane.id for lane in lanes], np.intp)[batch.rows["lane"]],
        )
        self._extend_legs(legs, batch.rows)

        arrival = Arrival(rows, legs)
        self._add_details(batch, tests, lanes, arrival)
        for _, notice in batch.notices:
            if isinstance(notice, RunEnd):
                self._run(notice.run).close(notice)
            else:
                self._add_reset(notice, arrival)
        return arrival

    def _learn(self, names: dict[int, Announcement]) -> None:
        new = {}
        for key in self.test_index.announce(names):
            _, suite, name, variant = names[key]
            new[key] = self.tests.add(key, Test(self.tests.next_id, intern(suite), name, variant))
        if new:
            self.test_index.learn(new, names)

    def _host(self, reported: str) -> Host:
        name = self.history.real_host(reported)
        return self.hosts.get(name) or self.hosts.add(name, Host(self.hosts.next_id, name))

    def _run(self, name: str) -> Run:
        return self.runs.get(name) or self.runs.setdefault(name, Run(name))

    def _new_lane(self, key: LaneKey) -> Lane:
        reported_host, worker, devices = key
        lane = Lane(self.lanes.next_id, self._host(reported_host), worker, devices)
        lane.host.lanes.append(lane)
        return self.lanes.add(key, lane)

    def _new_leg(self, key: LegKey) -> Leg:
        run, job, platform, host, build, url, branch, commit, change, target, base = key
        leg = Leg(
            id=self.legs.next_id,
            run=self._run(run),
            host=self._host(host),
            reported_host=host,
            job=job,
            platform=platform,
            build=build,
            url=url,
            branch=branch,
            commit=commit,
            change=change,
            target=target,
            base=base,
            mainline=not change and self.history.is_mainline(self.project, branch),
            first_row=self.store.count,
        )
        leg.run.legs.append(leg)
        leg.host.legs.append(leg)
        if leg.change_name:
            self.changes.setdefault(leg.change_name, []).append(leg)
        return self.legs.add(key, leg)

    def _extend_legs(self, legs: list[Leg], rows: Array) -> None:
        index, times = rows["leg"].astype(np.intp), rows["time"].copy()
        firsts, lasts = np.full(len(legs), np.inf), np.zeros(len(legs))
        np.minimum.at(firsts, index, times)
        np.maximum.at(lasts, index, times)
        counts = np.bincount(index).tolist()
        for leg, count, first, last in zip(
            legs, counts, firsts.tolist(), lasts.tolist(), strict=True
        ):
            leg.results += count
            leg.end_row = self.store.count
            leg.first_time, leg.last_time = min(leg.first_time, first), max(leg.last_time, last)
            leg.host.last_time = max(leg.host.last_time, last)

    def _add_details(self, batch: Batch, tests: Array, lanes: list[Lane], arrival: Arrival) -> None:
        index = np.flatnonzero(batch.details)
        fields = ("leg", "lane", "time", "outcome", "attempt", "repeat")
        columns = [batch.rows[name][index].tolist() for name in fields]
        for test_id, detail, leg_index, lane_index, time, outcome, attempt, repeat in zip(
            tests[index].tolist(), batch.details[index], *columns, strict=True
        ):
            test, leg = self.tests[test_id], arrival.legs[leg_index]
            failed = outcome >= FIRST_FAILURE
            for measurement in detail.measurements:
                self.readings.add(test, leg, time, failed, measurement)
                arrival.measured.add(test)
            if failed:
                failure = Failure(
                    test=test,
                    leg=leg,
                    lane=lanes[lane_index],
                    time=time,
                    outcome=OUTCOMES[outcome],
                    attempt=attempt,
                    repeat=repeat,
                    id=detail.id,
                    message=_one_copy(detail.message),
                    labels=detail.labels,
                )
                test.failures.append(failure)
                leg.failures.append(failure)
                arrival.failures.append(failure)
        self.failures += arrival.failures

    def _add_reset(self, reset: Reset, arrival: Arrival) -> None:
        key = (self.history.real_host(reset.host), reset.device)
        if reset.time > self.resets.get(key, -1):
            self.resets[key] = reset.time
            arrival.resets.append(
                Reset(project=reset.project, host=key[0], device=key[1], time=reset.time)
            )
