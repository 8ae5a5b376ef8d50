"""`test_broken`: it fails wherever it runs, whatever the change."""

import math
from bisect import bisect_left
from functools import partial

import numpy as np

from whyred.events.finding import ClosedReason, Json, Verdict
from whyred.events.times import MINUTE
from whyred.judge.attribution import Claim, Rank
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
from whyred.judge.findings.lifecycle import Sighting, Subject, group_of
from whyred.judge.state import Case
from whyred.store.arrays import Array, grown
from whyred.store.entities import Failure, Leg, Test
from whyred.store.expiry import Expired
from whyred.store.results import Arrival

KIND = "test_broken"
_SETTLED = 20  # a breakage with this many failures takes in more without another look


class TestBroken(Detector):
    __test__ = False  # not for pytest to collect
    rank = Rank.BROKEN
    kinds = (KIND,)

    def __init__(self, case: Case) -> None:
        super().__init__(case)
        self._breakages: dict[Test, list[Breakage]] = {}
        self._ongoing: Array = np.zeros(0, bool)  # by test id
        self._screen = StreakScreen(case)
        self._suspects: list[Failure] = []
        self._stale: dict[Test, float] = {}  # from which time on
        self._changed: set[Test] = set()
        self._reported: dict[Test, list[Subject]] = {}

    def resume(self) -> None:
        for finding in self.case.book.open_findings(KIND):
            if test := self.case.docket.test_of(finding.subject):
                self._reported.setdefault(test, []).append(finding.subject)
                self._mark(test, finding.since)

    def notice(self, arrival: Arrival) -> None:
        rows, ledger = arrival.rows, self.case.ledger
        self._ongoing = grown(self._ongoing, ledger.tests.size)
        suspects = set(self._screen.suspects(arrival))
        self._suspects += [
            failure
            for failure in arrival.failures
            if failure in suspects or failure.test in self._breakages
        ]
        if self._breakages or self._reported:
            watched = rows.passed & (self._ongoing[rows.test] | self.case.record.late)
            for test, leg in zip(
                rows.test[watched].tolist(), rows.leg[watched].tolist(), strict=True
            ):
                self._note_pass(ledger.tests[test], ledger.legs[leg])

    def reconsider(self, failures: list[Failure]) -> None:
        for failure in failures:
            self._mark(failure.test, self.case.lineage.code_time(failure.leg))

    def assess(self) -> None:
        suspects, self._suspects = self._suspects, []
        for failure in suspects:
            if not self._extends(failure) and not self._is_another_faults(failure):
                self._mark(failure.test, self.case.lineage.code_time(failure.leg))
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
                    self.case.docket.close(KIND, subject, reason, clock)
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
                self.case.claims.release(test.failures, Rank.BROKEN)
            self._store(test, [each for each in self._breakages[test] if each.failures])
        for test in expired.tests:
            self._stale.pop(test, None)
            self._reported.pop(test, None)
            self._changed.discard(test)

    def _note_pass(self, test: Test, leg: Leg) -> None:
        code_time, breakages = self.case.lineage.code_time(leg), self._breakages.get(test, [])
        standing = [each for each in breakages if not each.ended or code_time <= each.end]
        unproven = test in self._reported and not standing
        if unproven or any(self._concerns(each, leg) for each in standing):
            self._mark(test, code_time)

    def _is_another_faults(self, failure: Failure) -> bool:
        """It came in an outage, or on a sick host that failed the test last time too."""
        if failure.leg in self.case.in_outage:
            return True
        earlier = [each for each in failure.test.failures[-4:] if each.leg is not failure.leg]
        if failure.test in self._breakages or not earlier:
            return False
        on_sick_host = self.case.claims.held_at(Rank.MACHINE, earlier)
        return on_sick_host == earlier and earlier[-1].leg.host is failure.leg.host

    def _concerns(self, breakage: Breakage, leg: Leg) -> bool:
        on_branch = breakage.branch == self.case.lineage.branch(leg)
        return on_branch and breakage.platform in (None, leg.platform)

    def _mark(self, test: Test, since: float) -> None:
        if len(test.failures) >= 3 or test in self._reported:
            self._stale[test] = min(since, self._stale.get(test, math.inf))

    def _extends(self, failure: Failure) -> bool:
        """Add it to a long breakage, whose whole record would be dear to read again."""
        test, code_time = failure.test, self.case.lineage.code_time(failure.leg)
        for breakage in self._breakages.get(test, ()):
            settled = not breakage.ended and len(breakage.failures) >= _SETTLED
            if settled and self._concerns(breakage, failure.leg) and code_time >= breakage.start:
                breakage.failures.append(failure)
                breakage.end = max(breakage.end, code_time)
                self.case.claims.take([failure], self._claim(breakage))
                self._changed.add(test)
                return True
        return False

    def _judge(self, test: Test, since: float) -> None:
        """Read its record again from `since`, or from the start of a breakage that reaches it."""
        known = self._breakages.get(test, [])
        earlier = HISTORY * 3 // 2
        while True:
            rows = self.case.record.rows_since(test, since, earlier)
            oldest = -math.inf if len(rows) == len(test.rows) else float(rows.time.min())
            reached = [each for each in known if not each.ended or _last(each) >= oldest]
            if all(each.start >= since for each in reached):
                break
            since = min(each.start for each in reached)
        # A test's failures and its failed rows are both in the order of arrival.
        failures = test.failures[len(test.failures) - int(rows.failed.sum()) :]
        found = [
            breakage
            for branch, trials in trials_by_branch(self.case, rows, failures).items()
            for breakage in find_breakages(self.case, branch, trials, self._named(test, branch))
            if not breakage.ended or breakage.end >= since  # older ones lack their history here
        ]
        if not found and not reached and test not in self._reported:
            return
        claimed: set[Failure] = set()
        for breakage in found:
            covered = [failure for failure in failures if self._covers(breakage, failure)]
            self.case.claims.take(covered + breakage.failures, self._claim(breakage))
            claimed.update(covered, breakage.failures)
        self.case.claims.release((each for each in failures if each not in claimed), Rank.BROKEN)
        self._store(test, [each for each in known if each not in reached] + found)
        self._changed.add(test)

    def _named(self, test: Test, branch: str) -> set[str | None]:
        subjects = self._reported.get(test, [])
        return {
            subject.get("platform")
            for subject in subjects
            if subject["branch"] == branch and self.case.book.current(KIND, subject)
        }

    def _covers(self, breakage: Breakage, failure: Failure) -> bool:
        """On its code; or in its time, since a lapsed certificate breaks old code too."""
        if not self._concerns(breakage, failure.leg) or self.case.record.passed_on_retry(failure):
            return False
        end = breakage.end if breakage.ended else math.inf
        return breakage.start <= failure.time and self.case.lineage.code_time(failure.leg) <= end

    def _store(self, test: Test, breakages: list[Breakage]) -> None:
        if breakages:
            self._breakages[test] = breakages
        else:
            self._breakages.pop(test, None)

    def _why_over(
        self, test: Test, subject: Subject, breakages: list[Breakage]
    ) -> ClosedReason | None:
        """None while nothing speaks against a finding, though its proof has weakened."""
        finding = self.case.book.current(KIND, subject)
        if finding is None or any(_subject(test, each) == subject for each in breakages):
            return "recovered"
        last = finding.memo["last"]
        own = [failure for failure in test.failures if finding.since <= failure.time <= last]
        if not own or 2 * len(self.case.claims.held_at(Rank.NOBODY, own)) < len(own):
            return "explained"
        rows = self.case.record.rows_since(test, finding.since)
        passed = rows.leg[rows.passed & (rows.time > finding.since)].tolist()
        code_time = self.case.lineage.code_time
        passes = sum(
            code_time(leg) >= code_time(own[0].leg)
            and subject.get("platform") in (None, leg.platform)
            for leg in map(self.case.ledger.legs.__getitem__, passed)
        )
        return "recovered" if passes >= PASSES_TO_RECOVER else None

    def _claim(self, breakage: Breakage) -> Claim:
        return Claim(Rank.BROKEN, partial(self._explain, breakage))

    def _explain(self, breakage: Breakage, failure: Failure) -> Verdict:
        finding = self.case.docket.finding_id(KIND, _subject(failure.test, breakage), failure.time)
        return Verdict("broken", _reason(breakage), finding)

    def _report(self, test: Test, breakage: Breakage, clock: float) -> None:
        first = breakage.failures[0]
        origin = breakage.first_bad or first.leg.build or first.leg.run.name
        group = group_of(self.case.ledger.project, KIND, origin)
        since = min(failure.time for failure in breakage.failures[:_SETTLED])
        sighting = Sighting(since, _last(breakage), len(breakage.failures), group)
        describe = partial(_describe, self.case, test, breakage)
        self.case.docket.report(KIND, _subject(test, breakage), clock, sighting, describe, 0.01)


def _last(breakage: Breakage) -> float:
    return max(failure.time for failure in breakage.failures[-_SETTLED:])


def _subject(test: Test, breakage: Breakage) -> Subject:
    platform = {"platform": breakage.platform} if breakage.platform else {}
    return test.subject | {"branch": breakage.branch} | platform


# Three failures are worth a look within this many results of their branch and platform.
_CLOSE = 8
_NEVER = -(2**31)


class StreakScreen:
    def __init__(self, case: Case) -> None:
        self._case = case
        # By platform (None for any) and test id: where in its results it last failed twice.
        self._places: dict[str | None, dict[int, tuple[int, int]]] = {}

    def suspects(self, arrival: Arrival) -> list[Failure]:
        rows = arrival.rows
        numbers, late = rows.numbers[rows.failed].tolist(), self._case.record.late[rows.failed]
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
        test, leg = failure.test, failure.leg
        newer = len(test.rows) - bisect_left(test.rows, row)
        place = self._case.record.test_results.item(test.id) - newer
        everywhere = self._gap(None, failure, place)
        here = self._gap(leg.platform, failure, place)
        return min(everywhere, here * self._case.lineage.share_of_line(leg)) <= _CLOSE

    def _gap(self, platform: str | None, failure: Failure, place: int) -> int:
        places = self._places.setdefault(platform, {})
        before_last, last = places.get(failure.test.id, (_NEVER, _NEVER))
        places[failure.test.id] = (last, place)
        return place - before_last


def _reason(breakage: Breakage) -> str:
    tense = "was" if breakage.ended else "is"
    return f"The test {tense} broken{_where(breakage)}: it {_tally(breakage)}{_since(breakage)}."


def _describe(case: Case, test: Test, breakage: Breakage) -> tuple[str, Json]:
    failed = len(breakage.failures)
    results = failed + breakage.passes
    facts: Json = evidence.about(breakage.failures) | {
        "results": results,
        "last_good": breakage.last_good or None,
        "first_bad": breakage.first_bad or None,
        "elsewhere": {
            "failures": len(test.failures) - failed,
            "results": int(case.record.test_trials[test.id]) - results,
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
        facts["caveat"] = f"Only {breakage.failures[0].leg.host.name} ran it there, {doubt}."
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
