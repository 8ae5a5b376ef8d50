"""One project's results in the longest window, reachable by test, host, run and change."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count, islice
from sys import intern

import numpy as np

from whyred.control.fingerprint import MASK
from whyred.events.model import UNTRUSTED, JobStatus, Measurement, Reset, RunEnd
from whyred.events.outcomes import OUTCOMES
from whyred.events.times import MINUTE
from whyred.settings.history import History
from whyred.slices import paced
from whyred.store.arrays import Array
from whyred.store.batch.columns import FIRST_FAILURE, Announcement, Batch, PartKey, SlotKey
from whyred.store.catalog import Catalog
from whyred.store.counts import StoreCounts
from whyred.store.entities import Failure, Host, Run, RunPart, Slot, Test
from whyred.store.hashing import hash_texts
from whyred.store.index import TestIndex
from whyred.store.jobs import JobStatuses
from whyred.store.readings import Readings
from whyred.store.rows import NO_ROWS, Rows, RowTable, facts_of
from whyred.store.summaries import BucketStarts, Summaries, Summary, group_rows

_LATE = 10 * MINUTE


@lru_cache(maxsize=2**13)
def _one_copy(text: str) -> str:
    """Messages and names mostly repeat. `intern` would never let go, on Python 3.12."""
    return text


def _attempt_number(stated: str, run: str, build: str, url: str) -> int | None:
    """Older runners state none, but on GitHub and GitLab the run's name shows it."""
    if not stated and run.removeprefix(UNTRUSTED).startswith(f"{build}/"):
        stated = url.partition(f"/actions/runs/{build}/attempts/")[2]
    stated = stated or url.partition("/-/jobs/")[2]
    return int(stated) if stated.isascii() and stated.isdecimal() else None


@dataclass
class Arrival:
    """What one batch added. `parts` are those that gained rows; `new_tests` may have none.

    `late` marks the rows that are well behind their test's newest. `ended` are the runs that gained
    an end.
    """

    rows: Rows
    parts: list[RunPart]
    new_tests: list[Test] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    measured: list[tuple[Test, tuple[Measurement, ...]]] = field(default_factory=list)
    resets: list[Reset] = field(default_factory=list)
    ended: list[Run] = field(default_factory=list)
    late: Array = field(default_factory=lambda: np.zeros(0, bool))


class ResultStore:
    """The newest results have full rows in `table`, and the others are in `summaries`.

    `reported_resets` come from events, and `stated_resets` from overrules.
    """

    def __init__(self, project: str, history: History) -> None:
        self.project, self.history = project, history
        self.table = RowTable("test", "part", "slot")
        self.tests: Catalog[int, Test] = Catalog()
        self.test_index = TestIndex()
        self.summaries = Summaries(self.test_index)
        self.counts = StoreCounts()
        self.hosts: Catalog[str, Host] = Catalog()
        self.slots: Catalog[SlotKey, Slot] = Catalog()
        self.parts: Catalog[PartKey, RunPart] = Catalog()
        self.runs: dict[str, Run] = {}
        self.changes: dict[str, list[RunPart]] = {}
        self.builds: dict[str, list[RunPart]] = {}
        self.jobs = JobStatuses()
        self.failures: list[Failure] = []
        self.readings = Readings()
        self.reported_resets: dict[tuple[str, str], float] = {}
        self.stated_resets: dict[tuple[str, str], float] = {}
        self._masked_names: dict[tuple[str, str, str], int] = {}
        self._arrivals = count()

    @property
    def resets(self) -> dict[tuple[str, str], float]:
        """When each host, or card, was last repaired. A whole host's device is ""."""
        reported, stated = self.reported_resets, self.stated_resets
        if not stated:
            return reported
        return reported | {key: max(time, reported.get(key, 0)) for key, time in stated.items()}

    def find_test(self, suite: str, name: str, variant: str = "") -> Test | None:
        names = suite, name, variant
        return self.tests.get(self._masked_names.get(names, 0)) or self.tests.get(hash_texts(names))

    def part_for(self, key: PartKey) -> RunPart:
        """Return the part, which is added if it is new."""
        return self.parts.get(key) or self._new_part(key)

    def results_of(self, test: Test) -> int:
        return int(self.counts.test_results.item(test.id))

    def rows_of_test(self, test: Test, last: int | None = None) -> Rows:
        """Return its results in arrival order, or only the `last` to arrive."""
        full = self.full_rows_of_test(test, last)
        if len(full) == last or not self.summaries.groups.count:
            return full
        older = self.summaries.of_test(self.test_index.hashes.item(test.id), test.id)
        return Rows.joined([older if last is None else older[len(full) - last :], full])

    def full_rows_of_test(self, test: Test, last: int | None = None) -> Rows:
        """Like `rows_of_test`, but only those that still have their exact times and durations."""
        numbers = test.rows[:] if last is None else test.rows[-last:]
        return self.table.numbered(np.frombuffer(numbers, np.uint32))

    def rows_of_part(self, part: RunPart) -> Rows:
        return Rows.joined([self.summaries.of_part(part), self.full_rows_of_part(part)])

    def full_rows_of_part(self, part: RunPart) -> Rows:
        return self.table.numbered(self.table.of_part(part.id, part.first_row, part.end_row))

    def add(self, batch: Batch) -> Arrival:
        new_tests, parts, slots, tests = self._find_entities(batch)
        self.test_index.add_rows(tests, self.table.end)
        ids = {
            "test": tests,
            "part": np.array([part.id for part in parts], np.intp)[batch.rows["part"]],
            "slot": np.array([slot.id for slot in slots], np.intp)[batch.rows["slot"]],
        }
        rows = self.table.append(facts_of(batch.rows) | ids)
        late = rows.time < self.counts.test_heard[tests] - _LATE
        self.counts.add(rows)
        self._extend_parts(parts, batch.rows)
        arrival = Arrival(rows, parts, new_tests, late=late)
        self._add_details(batch, tests, slots, arrival)
        return arrival

    def add_details(self, batch: Batch) -> None:
        """Take all of a stored batch but its rows, which a summary will bring."""
        _, parts, slots, tests = self._find_entities(batch)
        self._add_details(batch, tests, slots, Arrival(NO_ROWS, parts))

    def add_summary(self, summary: Summary) -> None:
        """Take a stored summary. The counts are wrong until the store next expires."""
        parts = list(map(self.part_for, summary.parts))
        slots = list(map(self._slot, summary.slots))
        self.summaries.add(summary, parts, [slot.id for slot in slots])
        for part, last_time in zip(parts, summary.last_times, strict=True):
            part.last_time = max(part.last_time, last_time)
            part.host.last_time = max(part.host.last_time, last_time)

    def summarize(self, end: int, bucket_starts: BucketStarts) -> Summary | None:
        """Replace the full rows before this number with a summary, and return that."""
        rows, summary = self.table.between(0, end), None
        if len(rows):
            summary = self._summary_of(rows, bucket_starts)
            self.add_summary(summary)
            self.test_index.drop_oldest_rows(rows.test)
        self.table.drop_until(end)
        return summary

    def as_arrivals(self, start: int, end: int) -> Iterator[Arrival]:
        """Yield the full rows in this range of numbers as if they were arriving now."""
        since = sum(int(rows.failed.sum()) for rows in self.table.chunks(start))
        failures = iter(self.failures[len(self.failures) - since :])  # in the order of their rows
        for rows in self.table.chunks(start, end):
            parts = [self.parts[each] for each in dict.fromkeys(rows.part.tolist())]
            failed = list(islice(failures, int(rows.failed.sum())))
            yield Arrival(rows, parts, failures=failed, late=np.zeros(len(rows), bool))

    def _summary_of(self, rows: Rows, bucket_starts: BucketStarts) -> Summary:
        groups, group_of = group_rows(rows, bucket_starts)
        by_part = rows.part.argsort(kind="stable")
        hashes = self.test_index.hashes[rows.test[by_part]]
        tests = self.summaries.shared_sets.pack(group_of[by_part], hashes)
        part_ids, groups["part"] = np.unique(groups["part"], return_inverse=True)
        slot_ids, groups["slot"] = np.unique(groups["slot"], return_inverse=True)
        last_times = np.zeros(len(part_ids))
        np.maximum.at(last_times, groups["part"][group_of], rows.time)
        parts = [self.parts[each].key for each in part_ids.tolist()]
        slots = [self.slots[each].key for each in slot_ids.tolist()]
        return Summary(groups, tests, parts, slots, last_times.tolist())

    def _find_entities(self, batch: Batch) -> tuple[list[Test], list[RunPart], list[Slot], Array]:
        """Return its new tests, its parts and slots, and the id of each row's test."""
        new_tests = self._learn(batch.names)
        parts = list(map(self.part_for, batch.parts))
        slots = list(map(self._slot, batch.slots))
        self.counts.make_room(self.tests.size, self.parts.size, self.slots.size)
        return new_tests, parts, slots, self.test_index.ids(batch.rows["test"])

    def _learn(self, names: dict[int, Announcement]) -> list[Test]:
        new = {}
        for key in self.test_index.announce(names):
            _, suite, name, variant = names[key]
            new[key] = self.tests.add(key, Test(self.tests.next_id, intern(suite), name, variant))
            if MASK in suite + name + variant:
                # A purge changes a test's name, and not the hash by which its rows know it.
                self._masked_names[suite, name, variant] = key
        if new:
            self.test_index.learn(new, names)
        return list(new.values())

    def _host(self, reported: str) -> Host:
        name = self.history.real_host(reported)
        return self.hosts.get(name) or self.hosts.add(name, Host(self.hosts.next_id, name))

    def _run(self, name: str) -> Run:
        return self.runs.get(name) or self.runs.setdefault(name, Run(name))

    def _slot(self, key: SlotKey) -> Slot:
        return self.slots.get(key) or self._new_slot(key)

    def _new_slot(self, key: SlotKey) -> Slot:
        reported_host, worker, devices = key
        slot = Slot(self.slots.next_id, self._host(reported_host), worker, devices, key)
        slot.host.slots.append(slot)
        return self.slots.add(key, slot)

    def _new_part(self, key: PartKey) -> RunPart:
        key = tuple(map(_one_copy, key))
        run, job, platform, host, build, url, branch, commit, change, target, base, *ends = key
        head, job_attempt = ends
        part = RunPart(
            id=self.parts.next_id,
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
            head=head,
            job_attempt=_attempt_number(job_attempt, run, build, url),
            mainline=not change and self.history.is_mainline(self.project, branch),
            key=key,
            arrival=next(self._arrivals),
            first_row=self.table.end,
        )
        part.run.parts.append(part)
        part.host.parts.append(part)
        if part.change_name:
            self.changes.setdefault(part.change_name, []).append(part)
        if build:
            self.builds.setdefault(build, []).append(part)
        return self.parts.add(key, part)

    def _extend_parts(self, parts: list[RunPart], rows: Array) -> None:
        index, times = rows["part"].astype(np.intp), rows["time"].copy()
        firsts, lasts = np.full(len(parts), np.inf), np.zeros(len(parts))
        np.minimum.at(firsts, index, times)
        np.maximum.at(lasts, index, times)
        counts = np.bincount(index).tolist()
        for part, results, first, last in zip(
            parts, counts, firsts.tolist(), lasts.tolist(), strict=True
        ):
            part.results += results
            part.end_row = self.table.end
            part.first_time, part.last_time = min(part.first_time, first), max(part.last_time, last)
            part.host.last_time = max(part.host.last_time, last)

    def _add_details(self, batch: Batch, tests: Array, slots: list[Slot], arrival: Arrival) -> None:
        index = np.flatnonzero(batch.details)
        fields = ("part", "slot", "time", "outcome", "attempt", "repeat")
        columns = [batch.rows[name][index].tolist() for name in fields]
        for test_id, detail, part_index, slot_index, time, outcome, attempt, repeat in paced(
            zip(tests[index].tolist(), batch.details[index], *columns, strict=True)
        ):
            test, part = self.tests[test_id], arrival.parts[part_index]
            failed = outcome >= FIRST_FAILURE
            if detail.measurements:
                self.readings.add(test, part, time, failed, detail.measurements)
                arrival.measured.append((test, detail.measurements))
            if failed:
                failure = Failure(
                    test=test,
                    part=part,
                    slot=slots[slot_index],
                    time=time,
                    outcome=OUTCOMES[outcome],
                    attempt=attempt,
                    repeat=repeat,
                    id=detail.id,
                    message=_one_copy(detail.message),
                    labels=detail.labels,
                    selector=_one_copy(detail.selector),
                )
                test.failures.append(failure)
                part.failures.append(failure)
                arrival.failures.append(failure)
        self.failures += arrival.failures
        for _, notice in batch.notices:
            if isinstance(notice, RunEnd):
                arrival.ended.append(run := self._run(notice.run))
                run.close(notice)
            elif isinstance(notice, JobStatus):
                self.jobs.add(notice)
            else:
                self._add_reset(notice, arrival)

    def _add_reset(self, reset: Reset, arrival: Arrival) -> None:
        key = (self.history.real_host(reset.host), reset.device)
        if reset.time > self.reported_resets.get(key, -1):
            self.reported_resets[key] = reset.time
            arrival.resets.append(
                Reset(project=reset.project, host=key[0], device=key[1], time=reset.time)
            )
