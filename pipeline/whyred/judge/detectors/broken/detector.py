"""`test_broken`: a test fails wherever it runs, whatever the change."""

import math
from bisect import bisect_left
from functools import partial

import numpy as np

from whyred.events.finding import ClosedReason, Json, Verdict
from whyred.events.times import MINUTE
from whyred.judge.attribution import Blame, Rank
from whyred.judge.detectors.base import Detector
from whyred.judge.detectors.broken.streaks import (
    HISTORY,
    PASSES_TO_RECOVER,
    Breakage,
    find_breakages,
    trials_by_branch,
)
from whyred.judge.findings import evidence
from whyred.judge.findings.evidence import count
from whyred.judge.findings.lifecycle import Observation, Subject, group_of
from whyred.judge.state import JudgeState
from whyred.store.arrays import Array, grown
from whyred.store.entities import Failure, RunPart, Test
from whyred.store.expiry import Expired
from whyred.store.results import Arrival

KIND = "test_broken"
_SETTLED = 20  # a breakage with this many failures takes in more without another look
# Three failures are worth a look within this many results of their branch and platform.
_CLOSE = 8
_NEVER = -(2**31)


class TestBroken(Detector):
    __test__ = False  # not for pytest to collect
    name = KIND
    rank = Rank.BROKEN
    kinds = (KIND,)

    def __init__(self, state: JudgeState) -> None:
        super().__init__(state)
        self._breakages: dict[Test, list[Breakage]] = {}
        self._ongoing: Array = np.zeros(0, bool)  # by test id
        self._screen = StreakScreen(state)
        self._suspects: list[Failure] = []
        self._stale: dict[Test, float] = {}  # from which time on
        self._changed: set[Test] = set()
        self._reported: dict[Test, list[Subject]] = {}

    def resume(self) -> None:
        for finding in self.state.findings.open_findings(KIND):
            if test := self.state.lifecycle.test_of(finding.subject):
                self._reported.setdefault(test, []).append(finding.subject)
                self._mark(test, finding.since)

    def notice(self, arrival: Arrival) -> None:
        rows, store = arrival.rows, self.state.store
        self._ongoing = grown(self._ongoing, store.tests.size)
        suspects = set(self._screen.suspects(arrival))
        self._suspects += [
            failure
            for failure in arrival.failures
            if failure in suspects or failure.test in self._breakages
        ]
        if self._breakages or self._reported:
            watched = rows.passed & (self._ongoing[rows.test] | self.state.indexes.late)
            for test, part in zip(
                rows.test[watched].tolist(), rows.part[watched].tolist(), strict=True
            ):
                self._note_pass(store.tests[test], store.parts[part])

    def reconsider(self, failures: list[Failure]) -> None:
        for failure in failures:
            self._mark(failure.test, self.state.lineage.code_time(failure.part))

    def assess(self) -> None:
        suspects, self._suspects = self._suspects, []
        for failure in suspects:
            if not self._extends(failure) and not self._is_another_faults(failure):
                self._mark(failure.test, self.state.lineage.code_time(failure.part))
        stale, self._stale = self._stale, {}
        for test, since in stale.items():
            self._judge(test, since)

    def publish(self, clock: float) -> None:
        changed, self._changed = self._changed, set()
        for test in sorted(changed, key=lambda test: test.id):
            breakages = self._breakages.get(test, [])
            ongoing = [each for each in breakages if not each.ended]
            subjects = [_subject(test, each) for each in ongoing]
            for subject in self._reported.pop(test, []):
                if subject in subjects:
                    continue
                if reason := self._why_over(test, subject, breakages):
                    self.state.lifecycle.close(KIND, subject, reason, clock)
                else:
                    subjects.append(subject)
            for breakage in ongoing:
                if not breakage.awaits_other_platforms:
                    self._report(test, breakage, clock)
            if subjects:
                self._reported[test] = subjects
            self._ongoing[test.id] = bool(subjects)

    def forget(self, expired: Expired) -> None:
        self._screen.forget(expired)
        self._suspects = [each for each in self._suspects if each.time >= expired.horizon]
        for test in {failure.test for failure in expired.failures} & self._breakages.keys():
            for breakage in self._breakages[test]:
                breakage.failures = [f for f in breakage.failures if f.time >= expired.horizon]
            if not all(each.failures for each in self._breakages[test]):
                self._mark(test, expired.horizon)
                self.state.blames.release(test.failures, Rank.BROKEN)
            self._store(test, [each for each in self._breakages[test] if each.failures])
        for test in expired.tests:
            self._stale.pop(test, None)
            self._reported.pop(test, None)
            self._changed.discard(test)

    def _note_pass(self, test: Test, part: RunPart) -> None:
        code_time, breakages = self.state.lineage.code_time(part), self._breakages.get(test, [])
        standing = [each for each in breakages if not each.ended or code_time <= each.end]
        unproven = test in self._reported and not standing
        if unproven or any(self._applies_to(each, part) for each in standing):
            self._mark(test, code_time)

    def _is_another_faults(self, failure: Failure) -> bool:
        """Return whether it came in an outage, or on a sick host that failed the test before."""
        if failure.part in self.state.in_outage:
            return True
        earlier = [each for each in failure.test.failures[-4:] if each.part is not failure.part]
        if failure.test in self._breakages or not earlier:
            return False
        on_sick_host = self.state.blames.held_at(Rank.MACHINE, earlier)
        return on_sick_host == earlier and earlier[-1].part.host is failure.part.host

    def _applies_to(self, breakage: Breakage, part: RunPart) -> bool:
        on_branch = breakage.branch == self.state.lineage.branch(part)
        return on_branch and breakage.platform in (None, part.platform)

    def _mark(self, test: Test, since: float) -> None:
        if len(test.failures) >= 3 or test in self._reported:
            self._stale[test] = min(since, self._stale.get(test, math.inf))

    def _extends(self, failure: Failure) -> bool:
        """Add the failure to a long breakage without reading it all again, and say if it could."""
        test, code_time = failure.test, self.state.lineage.code_time(failure.part)
        for breakage in self._breakages.get(test, ()):
            settled = not breakage.ended and len(breakage.failures) >= _SETTLED
            if settled and self._applies_to(breakage, failure.part) and code_time >= breakage.start:
                breakage.failures.append(failure)
                breakage.end = max(breakage.end, code_time)
                self.state.blames.take([failure], self._blame(breakage))
                self._changed.add(test)
                return True
        return False

    def _judge(self, test: Test, since: float) -> None:
        """Read the test's results again from `since`, or from a breakage that reaches it."""
        known = self._breakages.get(test, [])
        earlier = HISTORY * 3 // 2
        while True:
            rows = self.state.indexes.rows_since(test, since, earlier)
            oldest = -math.inf if len(rows) == len(test.rows) else float(rows.time.min())
            reached = [each for each in known if not each.ended or _last(each) >= oldest]
            if all(each.start >= since for each in reached):
                break
            since = min(each.start for each in reached)
        # A test's failures and its failed rows are both in the order of arrival.
        failures = test.failures[len(test.failures) - int(rows.failed.sum()) :]
        found = [
            breakage
            for branch, trials in trials_by_branch(self.state, rows, failures).items()
            for breakage in find_breakages(self.state, branch, trials, self._named(test, branch))
            if not breakage.ended or breakage.end >= since  # older ones lack their history here
        ]
        if not found and not reached and test not in self._reported:
            return
        attributed: set[Failure] = set()
        for breakage in found:
            covered = [failure for failure in failures if self._covers(breakage, failure)]
            self.state.blames.take(covered + breakage.failures, self._blame(breakage))
            attributed.update(covered, breakage.failures)
        self.state.blames.release(
            (each for each in failures if each not in attributed), Rank.BROKEN
        )
        self._store(test, [each for each in known if each not in reached] + found)
        self._changed.add(test)

    def _named(self, test: Test, branch: str) -> set[str | None]:
        subjects = self._reported.get(test, [])
        return {
            subject.get("platform")
            for subject in subjects
            if subject["branch"] == branch and self.state.findings.current(KIND, subject)
        }

    def _covers(self, breakage: Breakage, failure: Failure) -> bool:
        """Return whether the failure ran on the broken code, or while the test was broken.

        The time counts too, since an outside cause such as an expired certificate breaks old code.
        """
        if not self._applies_to(breakage, failure.part) or self.state.indexes.passed_on_retry(
            failure
        ):
            return False
        end = breakage.end if breakage.ended else math.inf
        return breakage.start <= failure.time and self.state.lineage.code_time(failure.part) <= end

    def _store(self, test: Test, breakages: list[Breakage]) -> None:
        if breakages:
            self._breakages[test] = breakages
        else:
            self._breakages.pop(test, None)

    def _why_over(
        self, test: Test, subject: Subject, breakages: list[Breakage]
    ) -> ClosedReason | None:
        """Return the reason to close a finding that is no longer proven, or None to keep it."""
        finding = self.state.findings.current(KIND, subject)
        if finding is None or any(_subject(test, each) == subject for each in breakages):
            return "recovered"
        last = finding.memo["last"]
        own = [failure for failure in test.failures if finding.since <= failure.time <= last]
        if not own or 2 * len(self.state.blames.held_at(Rank.NOBODY, own)) < len(own):
            return "explained"
        rows = self.state.indexes.rows_since(test, finding.since)
        passed = rows.part[rows.passed & (rows.time > finding.since)].tolist()
        code_time = self.state.lineage.code_time
        passes = sum(
            code_time(part) >= code_time(own[0].part)
            and subject.get("platform") in (None, part.platform)
            for part in map(self.state.store.parts.__getitem__, passed)
        )
        return "recovered" if passes >= PASSES_TO_RECOVER else None

    def _blame(self, breakage: Breakage) -> Blame:
        return Blame(Rank.BROKEN, partial(self._explain, breakage))

    def _explain(self, breakage: Breakage, failure: Failure) -> Verdict:
        finding = self.state.lifecycle.finding_id(
            KIND, _subject(failure.test, breakage), failure.time
        )
        return Verdict("broken", _reason(breakage), finding)

    def _report(self, test: Test, breakage: Breakage, clock: float) -> None:
        first = breakage.failures[0]
        origin = breakage.first_bad or first.part.build or first.part.run.name
        group = group_of(self.state.store.project, KIND, origin)
        since = min(failure.time for failure in breakage.failures[:_SETTLED])
        observation = Observation(since, _last(breakage), len(breakage.failures), group)
        describe = partial(_describe, self.state, test, breakage)
        self.state.lifecycle.report(
            KIND, _subject(test, breakage), clock, observation, describe, 0.01
        )


def _last(breakage: Breakage) -> float:
    return max(failure.time for failure in breakage.failures[-_SETTLED:])


def _subject(test: Test, breakage: Breakage) -> Subject:
    platform = {"platform": breakage.platform} if breakage.platform else {}
    return test.subject | {"branch": breakage.branch} | platform


class StreakScreen:
    """A cheap check for failures that may be in a streak, which most flakes do not pass."""

    def __init__(self, state: JudgeState) -> None:
        self._state = state
        # By platform (None for any) and test id: where in its results it last failed twice.
        self._places: dict[str | None, dict[int, tuple[int, int]]] = {}

    def suspects(self, arrival: Arrival) -> list[Failure]:
        rows = arrival.rows
        numbers, late = rows.numbers[rows.failed].tolist(), self._state.indexes.late[rows.failed]
        suspects = []
        previous: dict[int, float] = {}
        for failure, row, is_late in zip(arrival.failures, numbers, late.tolist(), strict=True):
            # Places in the order of arrival mean nothing for results that come out of order.
            is_late |= failure.time < previous.get(failure.test.id, 0) - MINUTE
            previous[failure.test.id] = failure.time
            if self._follows_closely(failure, row) or is_late:
                suspects.append(failure)
        return suspects

    def forget(self, expired: Expired) -> None:
        for places in self._places.values():
            for test in expired.tests:
                places.pop(test.id, None)

    def _follows_closely(self, failure: Failure, row: int) -> bool:
        test, part = failure.test, failure.part
        newer = len(test.rows) - bisect_left(test.rows, row)
        place = self._state.indexes.test_results.item(test.id) - newer
        everywhere = self._gap(None, failure, place)
        here = self._gap(part.platform, failure, place)
        return min(everywhere, here * self._state.lineage.share_of_line(part)) <= _CLOSE

    def _gap(self, platform: str | None, failure: Failure, place: int) -> int:
        places = self._places.setdefault(platform, {})
        before_last, last = places.get(failure.test.id, (_NEVER, _NEVER))
        places[failure.test.id] = (last, place)
        return place - before_last


def _reason(breakage: Breakage) -> str:
    tense = "was" if breakage.ended else "is"
    return f"The test {tense} broken{_where(breakage)}: it {_tally(breakage)}{_since(breakage)}."


def _describe(state: JudgeState, test: Test, breakage: Breakage) -> tuple[str, Json]:
    failed = len(breakage.failures)
    results = failed + breakage.passes
    facts: Json = evidence.about(breakage.failures) | {
        "results": results,
        "last_good": breakage.last_good or None,
        "first_bad": breakage.first_bad or None,
        "elsewhere": {
            "failures": len(test.failures) - failed,
            "results": int(state.indexes.test_trials[test.id]) - results,
        },
        "caveat": None,
    }
    summary = (
        f"{evidence.label(test)} {_tally(breakage)}{_where(breakage)}{_since(breakage)}, "
        f"in {count(facts['run_count'], 'run')} on {count(facts['host_count'], 'host')}"
    )
    if breakage.lone_host:
        rival = "the platform" if breakage.platform else "the test"
        doubt = f"so the host and {rival} cannot be told apart"
        facts["caveat"] = f"Only {breakage.failures[0].part.host.name} ran it there, {doubt}."
        summary += f", {doubt}"
    return f"{summary}.", facts


def _tally(breakage: Breakage) -> str:
    failed = len(breakage.failures)
    return f"failed {failed:,} of {failed + breakage.passes:,} times"


def _where(breakage: Breakage) -> str:
    if breakage.branch and breakage.platform:
        return f" on {breakage.branch} ({breakage.platform} only)"
    return f" on {place}" if (place := breakage.branch or breakage.platform) else ""


def _since(breakage: Breakage) -> str:
    known = breakage.first_bad and breakage.last_good
    return f" since commit {breakage.first_bad[:12]}" if known else ""
