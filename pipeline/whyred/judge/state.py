"""What all steps of one project's judge share."""

import math
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, TypeVar, cast

from whyred.events.finding import Verdict
from whyred.judge.findings.lifecycle import Lifecycle
from whyred.judge.findings.store import FindingStore
from whyred.judge.history.features import Trials
from whyred.judge.history.indexes import Indexes
from whyred.judge.history.lineage import Lineage
from whyred.judge.history.pace import Pace
from whyred.judge.history.parts import Parts
from whyred.judge.history.ranks import Waits, find_waits, rank_of
from whyred.judge.history.renames import Renames
from whyred.judge.history.timeline import Timeline
from whyred.judge.history.windows import Windows
from whyred.judge.known_errors import KnownErrors
from whyred.settings import Settings
from whyred.settings.judge import KnownError
from whyred.slices import paced, pause
from whyred.store.entities import Failure, Run, RunPart, Test
from whyred.store.expiry import Expired
from whyred.store.results import Arrival, ResultStore

T = TypeVar("T")
Explainer = Callable[[Failure], Verdict]
_MOST_CACHED = 2**14


class Claims:
    """The failures that the order of the tests explains, each with the maker of its verdict."""

    def __init__(self) -> None:
        self.poisoned: dict[Failure, Explainer] = {}
        self.dependent: dict[Failure, Explainer] = {}
        self.changed: set[Test] = set()
        """Tests whose flakes must be counted again."""

    def __contains__(self, failure: object) -> bool:
        return failure in self.poisoned or failure in self.dependent


class JudgeState:
    """The store, the findings, and what is derived from the store.

    `proof` is the evidence that opens a finding, as the natural log of the odds.
    """

    def __init__(
        self,
        store: ResultStore,
        findings: FindingStore,
        settings: Settings,
        taught: dict[str, KnownError] | None = None,
    ) -> None:
        self._taught = taught
        self.store, self.findings, self.settings = store, findings, settings
        self.proof = math.log(settings.judge.odds)
        self.indexes = Indexes(store)
        self.pace = Pace(store, settings.judge.slowdown)
        self.renames = Renames(store)
        self.lifecycle = Lifecycle(findings, store, self.renames, settings.judge)
        self.claims = Claims()
        self.refiled: list[Failure] = []
        """Earlier failures that the last arrival put in another trial or history, or in none."""
        self.is_renamed = False
        """Whether the last arrival changed any test's names, so that every `Trial` is new."""
        self._cache: dict[Hashable, Any] = {}
        self._derive([])
        self.renames.derive(self.lineage)

    def notice(self, arrival: Arrival) -> None:
        self.refiled, self.is_renamed = [], False
        had_passes = self.indexes.has_passes
        self.count(arrival)
        if self.indexes.has_passes and not had_passes:
            self.windows.drop_from(0)
        default_branch = self.lineage.default_branch
        self.lineage.learn_branches(arrival.parts)
        waits, names = self.trials.waits, self.renames.names
        if default_branch == self.lineage.default_branch or not self.timeline.of(None):
            redated = self.lineage.notice(arrival.parts)
            if not self.renames.notice(arrival):
                self._add(arrival, redated)
                return
        self.derive_again()
        now = self.renames.names
        renamed = [test for test in names | now if names.get(test) != now.get(test)]
        self.is_renamed = bool(renamed)
        self.refiled = _differing(waits, self.trials.waits)
        self.refiled += (failure for test in renamed for failure in test.failures)

    def count(self, arrival: Arrival) -> None:
        """Update only the running counts and estimates, which `derive_again` leaves alone."""
        self.indexes.notice(arrival)
        self.pace.notice(arrival.rows)

    def forget(self, expired: Expired) -> None:
        self.indexes.forget(expired)
        self.pace.forget(expired)
        self.claims.changed.difference_update(expired.tests)
        for failure in expired.failures:
            self.claims.poisoned.pop(failure, None)
            self.claims.dependent.pop(failure, None)
        if expired.results or expired.tests:
            self.derive_again()

    def claim(
        self, claims: dict[Failure, Explainer], failure: Failure, by: Explainer | None
    ) -> None:
        """Enter the failure in one table of `Claims` or, with None, take it out."""
        if (failure in claims) != bool(by):
            self.windows.drop_from(self.parts.drop([failure.part]))
            self._cache.clear()
            self.claims.changed.add(failure.test)
        if by:
            claims[failure] = by
        else:
            claims.pop(failure, None)

    def cached(self, key: Hashable, work_out: Callable[[], T]) -> T:
        """Return a result that is kept until the store next changes."""
        if key not in self._cache:
            pause()
            result = work_out()
            if len(self._cache) >= _MOST_CACHED:
                self._cache.clear()
            self._cache[key] = result
        return cast(T, self._cache[key])

    def accident(self, part: RunPart) -> float:
        """Return the chance that a part fails for a reason other than its host or its tests."""
        return self.settings.judge.mishaps if part.mainline else self.settings.judge.bad_changes

    def _add(self, arrival: Arrival, redated: float) -> None:
        self._cache.clear()
        self.timeline.notice(arrival.parts)
        arrival, withdrawn = self._find_waits_again(arrival)
        changed = self.trials.notice(arrival, redated)
        since = self.parts.notice(arrival.parts, changed)
        self.windows.drop_from(0 if arrival.resets else min(since, redated, withdrawn))

    def _find_waits_again(self, arrival: Arrival) -> tuple[Arrival, float]:
        """Return the arrival with what must be filed again, and the earliest part that changed."""
        trials, since = self.trials, math.inf
        new, parts = set(arrival.failures), list(arrival.parts)
        for run in _runs_with_ranks(arrival.failures):
            had, has = self._waits.get(run, {}), find_waits(run, self.known_errors)
            changed = [each for each in _differing(had, has) if each not in new]
            for failure in filter(trials.is_own, changed):
                since = min(since, self.parts.drop_around(trials.of(failure)))
            self.refiled += trials.withdraw(changed)
            for failure in had:
                del trials.waits[failure]
            self._keep_waits(run, has)
        # Whether a wait tells of its host depends on the run's other hosts.
        for run in dict.fromkeys(part.run for part in parts if part.run in self._waits):
            parts += run.parts
        parts += (failure.part for failure in self.refiled)
        parts = list(dict.fromkeys(parts))
        return replace(arrival, failures=arrival.failures + self.refiled, parts=parts), since

    def _keep_waits(self, run: Run, waits: Waits) -> None:
        self._waits.pop(run, None)
        if waits:
            self._waits[run] = waits
            self.trials.waits |= waits

    def _derive(self, parts: list[RunPart]) -> None:
        self.lineage = Lineage(self.store)
        self.lineage.learn_branches(parts)
        self.timeline = Timeline()
        self.windows = Windows(self.timeline)
        self.trials = Trials(self.store, self.lineage, self.timeline, self.renames)
        self._waits: dict[Run, Waits] = {}
        judge = self.settings.judge
        self.known_errors = KnownErrors(judge.known_errors, self._taught)
        self.parts = Parts(
            self.store, self.indexes, self.trials, judge, self.claims, self.known_errors
        )

    def derive_again(self) -> None:
        """Start over from the store. Features and episodes are worked out as they are needed."""
        parts = list(self.store.parts)
        self.trials.discard()
        self._derive(parts)
        self._cache.clear()
        self.lineage.notice(parts)
        self.timeline.notice(parts)
        self.renames.derive(self.lineage, self.store.tests, self.store.runs.values())
        for run in _runs_with_ranks(self.store.failures):
            self._keep_waits(run, find_waits(run, self.known_errors))
        self.trials.fill()
        self.parts.notice(parts, {})


def _runs_with_ranks(failures: list[Failure]) -> dict[Run, None]:
    return dict.fromkeys(each.part.run for each in paced(failures) if rank_of(each.slot.worker))


def _differing(had: Waits, has: Waits) -> list[Failure]:
    """Return the failures that are filed in another way now. Which origin it is does not matter."""
    return [
        each
        for each in had | has
        if (each in had, not had.get(each)) != (each in has, not has.get(each))
    ]
