"""Everything that the judge stage knows of one project."""

import logging
import math
from dataclasses import replace

import numpy as np

from whyred.checkpoint.results import RowEnds
from whyred.control.overrules import NO_OVERRULES, Overrules
from whyred.control.state import ControlState
from whyred.events.finding import Finding
from whyred.events.model import UNTRUSTED, JobStatus, Notice, Reset, RunEnd
from whyred.events.times import DAY, MINUTE
from whyred.judge.errors import EXPIRY, JudgeErrors
from whyred.judge.findings.store import FindingStore
from whyred.judge.judge import Judge
from whyred.settings import Settings
from whyred.slices import one_by_one
from whyred.stages.backlog import Backlog
from whyred.stages.days.closed import ClosedDays
from whyred.stages.days.counting import DayCounter
from whyred.store.arrays import Array, distinct
from whyred.store.batch.columns import Announcement, Batch
from whyred.store.entities import Run
from whyred.store.errors import ErrorIndex
from whyred.store.expiry import expire
from whyred.store.results import Arrival, ResultStore
from whyred.store.rows import NO_ROWS
from whyred.store.summaries import Summary
from whyred.store.windows.tallies import Tallies
from whyred.store.windows.totals import Totals

# Tallying pays in bulk, so it waits for a question, but leaves no question this much to do.
_UNTALLIED_ROWS = 2**16
# A new judge has lost its predecessor's plans for a second look, which were about the newest rows.
_JUDGED_AGAIN = 2**13
# After an error the judge is built anew. That reads the whole store, so each wait is longer.
_FIRST_WAIT, _LONGEST_WAIT = 5 * MINUTE, DAY
log = logging.getLogger(__name__)


class Project:
    """`clock` is its newest result's time, run on in real time; `newest` is that time alone.

    `accept` counts evidence at once, and leaves it in the `backlog`. The stores and the findings
    change only in a `review`, which pauses.

    `untrusted` holds the results of `write-changes` tokens. The judge and the windows by test and
    by host never see them, so they can change no verdict but their own.

    The days that expire are added to `closed_days`, if it is given. `counted_runs` has the keys of
    the runs that those days have counted, and that go on into a later one.
    """

    def __init__(
        self, name: str, settings: Settings, closed_days: ClosedDays | None = None
    ) -> None:
        self.name, self.settings = name, settings
        self.closed_days = closed_days or ClosedDays(ControlState())
        self.counted_runs = frozenset[int]()
        self.epoch = 0  # how often the whole project had been purged when it began
        self._closes_days = closed_days is not None
        self.store = ResultStore(name, settings.history)
        self.untrusted = ResultStore(name, settings.history)
        self._tallies = Tallies(self.store)
        self.errors = ErrorIndex(self.store)
        self.totals = Totals(self._tallies.windows)
        self.backlog = Backlog()
        self.findings = FindingStore(name)
        self.judge_errors = JudgeErrors(name)
        self.judge = Judge(self.store, self.findings, settings, self.judge_errors)
        self.overrules = self._entered = NO_OVERRULES
        self.clock = 0.0
        self.newest = 0.0
        self.expired_before = 0.0
        self._newest_trusted = -math.inf
        self._unjudged = 0  # rows in the store that no review has finished without an error
        self._rebuild_at, self._wait = math.inf, _FIRST_WAIT

    @property
    def horizon(self) -> float:
        return self.settings.history.horizon(self.clock)

    @property
    def tallies(self) -> Tallies:
        """The windows, up to date with the store."""
        self._tallies.advance(self.clock)
        return self._tallies

    @property
    def row_ends(self) -> RowEnds:
        return RowEnds(self.store.table.end, self.untrusted.table.end)

    @property
    def unjudged(self) -> int:
        """At least as many as the newest results that a restart would have to judge."""
        return self._unjudged + self.backlog.rows

    @property
    def damaged(self) -> bool:
        """Whether an error left the store half expired. Only a restart mends that."""
        return EXPIRY in self.judge_errors.current

    def accept(self, batch: Batch, now: float = math.inf) -> Batch:
        """Count a batch of new evidence that arrived `now`. Returns what is worth storing."""
        # Each row meets the clock as the rows before it left it, however they were batched.
        horizon = self.horizon
        has_trusted = self._newest_trusted >= horizon
        moves = np.minimum(batch.clock_times(has_trusted=has_trusted), now)
        clocks = np.maximum.accumulate(np.maximum(moves, self.clock))
        in_time = batch.where(batch.rows["time"] >= self.settings.history.horizon(clocks))
        self.newest = float(moves.max(initial=self.newest))
        if not self.newest:
            # Without a clock, the jobs of a project that sends no results would never expire.
            jobs = (each.time for _, each in batch.notices if isinstance(each, JobStatus))
            self.newest = min(min(jobs, default=0.0), now)
        self.clock = max(self.clock, self.newest)
        late = len(batch.rows) - len(in_time.rows)
        self.totals.add(in_time.rows["outcome"], len(batch.duplicates), late, self.clock)
        # Rows that the batch itself has outdated still count in their day's totals.
        kept = self._since(horizon, in_time)
        self.backlog.add(kept, now)
        return kept

    def overrule(self, overrules: Overrules, now: float) -> None:
        """Take those that are in force. Corrections and resets reach the judge in a review."""
        if overrules is not self.overrules:
            self.overrules = overrules
            self.backlog.add(Batch(self.name), now)

    def review(self) -> None:
        """Enter the backlog, expire old results, and judge what changed.

        What is accepted meanwhile waits for the next review. An exception in the judge or in the
        expiry goes to `judge_errors`.
        """
        clock, horizon = self.clock, self.horizon
        with self.backlog.taken() as batches:
            resets = self._enter_overrules()
            if clock >= self._rebuild_at and not self.damaged:
                self._rebuild_judge()
            self.judge.notice(Arrival(NO_ROWS, [], resets=resets))
            for batch in one_by_one(batches):
                trusted, untrusted = self._by_trust(batch)
                self._unjudged += len(trusted.rows)
                self.judge.notice(self.store.add(trusted))
                if untrusted:
                    self.untrusted.add(self._with_names(untrusted))
                if self._tallies.behind > _UNTALLIED_ROWS:
                    self._tallies.advance(self.clock)
            if horizon > self.expired_before and not self.damaged:
                self._expire(horizon)
            self.judge.review(clock)
            if not self.judge_errors.current:  # reading an error may be what failed
                self.errors = self.errors.caught_up()
            if not self.judge_errors.current:
                self._unjudged = 0
            elif self._rebuild_at == math.inf:
                self._rebuild_at, self._wait = (
                    clock + self._wait,
                    min(2 * self._wait, _LONGEST_WAIT),
                )

    def summarize(self, ends: RowEnds) -> dict[bool, Summary]:
        """Summarize the stores' older rows. Returns the summaries by whether they are trusted."""
        starts = self.tallies.bucket_starts
        trusted = self.store.summarize(ends.trusted, starts)
        untrusted = self.untrusted.summarize(ends.untrusted, starts)
        return {key: each for key, each in ((True, trusted), (False, untrusted)) if each}

    def day_counter(self) -> DayCounter:
        return DayCounter((self.store, self.untrusted), self.judge, self.counted_runs)

    def store_of(self, run: Run) -> ResultStore:
        return self.store if run.is_trusted else self.untrusted

    def run_on(self, seconds: float, now: float) -> None:
        if self.newest:
            self.clock = max(self.clock, min(self.clock + seconds, now))

    def begin_restore(self, clock: float, newest: float, expired_before: float | None) -> None:
        """The first step of a restart. What is past the windows is loaded if its day is open."""
        self.clock, self.newest = clock, newest
        # A purged run's rows are dated 0.
        closed = self.horizon if expired_before is None else max(expired_before, 1.0)
        self.expired_before = min(closed, self.horizon)

    def load(self, batch: Batch) -> Batch:
        """Put a stored batch into the stores, and return the part that has not yet expired."""
        batch = self._since(self.expired_before, batch)
        trusted, untrusted = self._by_trust(batch)
        self.store.add(trusted)
        if untrusted:
            self.untrusted.add(self._with_names(untrusted))
        return batch

    def load_details(self, batch: Batch) -> None:
        """Like `load`, for a batch whose rows are in a summary. It may have only some of them."""
        for key in batch.parts:
            # In their order of arrival, which the summary does not keep.
            (self.untrusted if key[0].startswith(UNTRUSTED) else self.store).part_for(key)
        trusted, untrusted = self._by_trust(
            self._since(self.expired_before, batch.take(np.flatnonzero(batch.details)))
        )
        self.store.add_details(trusted)
        if untrusted:
            self.untrusted.add_details(self._with_names(untrusted))

    def load_summary(self, summary: Summary, *, is_trusted: bool) -> None:
        if is_trusted:
            self._newest_trusted = max(self._newest_trusted, summary.newest)
        else:
            live = summary.groups["seconds"] >= self.expired_before
            groups, hashes = summary.tests.pairs()
            day = int(summary.newest // DAY)
            names = self._names_of(distinct(hashes[live[groups]]), day)
            self.untrusted.add_details(Batch(self.name, names=names))
        (self.store if is_trusted else self.untrusted).add_summary(summary)

    def restore_findings(self, findings: list[Finding], unjudged: int = 0) -> None:
        """The last step of a restart. The next review builds the judge."""
        for finding in findings:
            self.findings.add(finding)
        self.findings.expire(self.horizon)
        for store in (self.store, self.untrusted):
            expire(store, self.expired_before)
        self._tallies = Tallies(self.store)
        self._tallies.count_summaries(self.clock)
        self._tallies.advance(self.clock)
        self._rebuild_at, self._unjudged = -math.inf, unjudged

    def _since(self, horizon: float, batch: Batch) -> Batch:
        batch = replace(
            batch.where(batch.rows["time"] >= horizon),
            names={key: name for key, name in batch.names.items() if name[0] * DAY >= horizon},
            notices=[notice for notice in batch.notices if notice[1].time >= horizon],
            duplicates=batch.duplicates[:0],
        )
        times = batch.rows["time"]
        self._newest_trusted = float(times.max(where=batch.trusted(), initial=self._newest_trusted))
        return batch

    @staticmethod
    def _by_trust(batch: Batch) -> tuple[Batch, Batch | None]:
        trusted = batch.trusted()
        ends = [each for each in batch.notices if _is_untrusted(each[1])]
        if not ends and trusted.all():
            return batch, None
        others = [each for each in batch.notices if not _is_untrusted(each[1])]
        untrusted = replace(batch.where(~trusted), notices=ends)
        return replace(batch.where(trusted), notices=others), untrusted

    def _with_names(self, batch: Batch) -> Batch:
        day = int(batch.rows["time"].max(initial=0) // DAY)
        return replace(batch, names=self._names_of(distinct(batch.rows["test"]), day))

    def _names_of(self, hashes: Array, day: int) -> dict[int, Announcement]:
        """A test's name is announced only once a day, so it is taken from the main store."""
        tests = map(self.store.tests.__getitem__, self.store.test_index.ids(hashes).tolist())
        names = [(day, test.suite, test.name, test.variant) for test in tests]
        return dict(zip(hashes.tolist(), names, strict=True))

    def _enter_overrules(self) -> list[Reset]:
        """Return a reset for each host or card whose time of repair has changed."""
        before, self._entered = self._entered, self.overrules
        if self._entered.corrections != before.corrections:
            self._rebuild_at = -math.inf
        if self._entered.resets == before.resets:
            return []
        earlier, real_host = self.store.stated_resets, self.settings.history.real_host
        ordered = sorted(self._entered.resets, key=lambda each: each.repaired)
        stated = {(real_host(each.host), each.device): each.repaired for each in ordered}
        self.store.stated_resets = stated
        return [
            Reset(project=self.name, host=host, device=device, time=time)
            for (host, device), time in sorted(earlier.items() ^ stated.items())
        ]

    def _rebuild_judge(self) -> None:
        self._rebuild_at = math.inf
        self.judge.discard()
        self.judge_errors.current.clear()
        self.judge = Judge(
            self.store, self.findings, self.settings, self.judge_errors, self._entered.corrections
        )
        self.judge.resume(max(self._unjudged, _JUDGED_AGAIN))

    def _close_days(self, horizon: float) -> None:
        """It stores nothing before its last pause, so a checkpoint has all of a day or none."""
        try:
            counter = self.day_counter()
            due = (day for day in counter.days if day * DAY < horizon)
            days = {day: counter.totals(day, one_by_one) for day in due}
            self.counted_runs = counter.runs_across(horizon)
            self.closed_days.add(self.name, self.epoch, days)
        except Exception:
            log.exception("a day's totals are lost", extra={"project": self.name})

    def _expire(self, horizon: float) -> None:
        if self._closes_days:
            self._close_days(horizon)
        self.expired_before = horizon
        try:
            self._tallies.advance(self.clock)
            expired = expire(self.store, horizon)
            expire(self.untrusted, horizon)
            self.findings.expire(horizon)
        except Exception as error:
            self.judge_errors.record(EXPIRY, error)
        else:
            self.judge.forget(expired)


def _is_untrusted(notice: Notice) -> bool:
    return isinstance(notice, RunEnd) and notice.run.startswith(UNTRUSTED)
