"""`fleet_failing`: for a stretch of time most runs fail in bulk, whatever their host or code."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from statistics import median

import numpy as np

from whyred.events.finding import Json, Verdict
from whyred.events.times import DAY, MINUTE
from whyred.judge.attribution import Blame, Rank
from whyred.judge.detectors.base import Detector
from whyred.judge.findings import evidence
from whyred.judge.findings.evidence import count, percent
from whyred.judge.findings.lifecycle import Observation, Subject
from whyred.judge.history.lineage import mainline_commit, source
from whyred.judge.state import JudgeState
from whyred.judge.stats import even_sample
from whyred.store.entities import Failure, RunPart
from whyred.store.expiry import Expired
from whyred.store.results import Arrival

KIND = "fleet_failing"
# In an outage one run in ten may still pass, if it is long enough to be hit at all.
_SPARED = math.log(10)
_SPARED_PER_RESULT = 0.15
_SAMPLE = 16
_RESULTS_READ = 200
_EVERYTHING = 0.98
_SAME_TESTS = 0.9
_LOOK_BACK = 60  # parts
# Fewer hosts than both of these may be a bad rollout, which is each host's own fault.
_SHARE_OF_HOSTS, _ENOUGH_HOSTS = 0.25, 40
_WAIT_FOR_PLATFORMS = 30 * MINUTE
_FAILURES_READ = 5000


@dataclass(eq=False)
class Outage:
    """`parts` are those that it hit. `platform` is None if it hit them all."""

    platform: str | None
    parts: list[RunPart] = field(default_factory=list)
    ended: bool = False
    all_tests: bool = False

    @property
    def start(self) -> float:
        return self.parts[0].first_time

    @property
    def end(self) -> float:
        return self.parts[-1].last_time

    def overlaps(self, other: "Outage") -> bool:
        return not set(self.parts).isdisjoint(other.parts)


def failed_tests(state: JudgeState, part: RunPart) -> int:
    """Return how many tests failed in the part, less those that are known to be broken."""
    return state.indexes.first_attempts_failed[part] - state.blames.broken[part]


def is_hit(state: JudgeState, part: RunPart) -> bool:
    return len(part.failures) >= 3 and state.is_mass(failed_tests(state, part), part)


def victims(state: JudgeState, outage: Outage) -> list[RunPart]:
    """Return the outage's parts, less those of changes that failed far more than the others."""
    shares = {part: len(part.failures) / state.indexes.trials(part) for part in outage.parts}
    if median(shares.values()) >= _SAME_TESTS:
        return outage.parts
    return [
        part
        for part in outage.parts
        if part.mainline or shares[part] < 1 or len(part.failures) < 20
    ]


def find_outages(state: JudgeState, parts: list[RunPart]) -> list[Outage]:
    """Return the outages in these parts, which are in time order.

    An outage is on all platforms where that fits, and otherwise on each by itself.
    """
    hit = {part for part in parts if is_hit(state, part)}
    platforms = sorted({part.platform for part in parts})
    found = _scan(state, None, parts, hit)
    if len(platforms) == 1:
        return found
    local = [
        outage
        for platform in platforms
        for outage in _scan(
            state, platform, [part for part in parts if part.platform == platform], hit
        )
    ]
    found = [
        wide
        for wide in found
        if _spans_platforms(wide, parts, hit)
        and not any(one.overlaps(wide) and len(one.parts) > len(wide.parts) for one in local)
    ]
    return found + [one for one in local if not any(map(one.overlaps, found))]


def _spans_platforms(outage: Outage, parts: list[RunPart], hit: set[RunPart]) -> bool:
    """Whether it hit most parts of several platforms, and not just on one sick host."""
    balance: Counter[str] = Counter()
    for part in parts:
        if outage.start <= part.first_time <= outage.parts[-1].first_time:
            balance[part.platform] += 1 if part in hit else -1
    hosts = Counter(platform for platform, _ in {(part.platform, part.host) for part in parts})
    struck = Counter(
        platform for platform, _ in {(part.platform, part.host) for part in outage.parts}
    )
    return sum(struck[platform] >= min(2, hosts[platform]) for platform in +balance) > 1


def _scan(
    state: JudgeState, platform: str | None, parts: list[RunPart], hit: set[RunPart]
) -> list[Outage]:
    """Return the stretches in which parts that were hit outweigh those that were spared."""
    stretches: list[Outage] = []
    lead = peak = 0.0
    pending: list[RunPart] = []
    for part in parts:
        if part in hit:
            if lead <= 0:
                stretches.append(Outage(platform))
                lead, peak, pending = 0.0, 0.0, []
            lead += _SPARED
            pending.append(part)
            if lead >= peak:
                stretches[-1].parts += pending
                peak, pending = lead, []
        elif lead > 0:
            lead -= min(_SPARED, _SPARED_PER_RESULT * state.indexes.trials(part))
            if lead <= 0 or peak - lead >= state.proof:
                lead, stretches[-1].ended = 0.0, True
    return [outage for outage in stretches if _is_outage(state, outage)]


def _is_outage(state: JudgeState, outage: Outage) -> bool:
    hosts = {part.host for part in outage.parts}
    if len(outage.parts) < 3 or len(hosts) < min(3, max(2, len(state.store.hosts))):
        return False
    # It must still be proven when any one host's runs are left out, since that host may be sick.
    sample = outage.parts[: 8 * _SAMPLE]
    cleared = cache(lambda part: state.code_is_cleared(part.failures))
    for host, _ in Counter(part.host for part in sample).most_common(4):
        if not _beats_accidents(state, [part for part in sample if part.host is not host], cleared):
            return False
    return not _follows_the_code(state, outage)


def _beats_accidents(
    state: JudgeState, parts: list[RunPart], cleared: Callable[[RunPart], bool]
) -> bool:
    """Return whether the parts are too many to be separate accidents.

    Each change or commit counts once, unless its code is seen to pass the same tests.
    """
    mishap = -math.log(state.settings.judge.mishaps)
    weight, counted = mishap, set()  # the host that was left out counts as one
    # One source may have made everything flaky, and two changes may both be bad.
    enough = 3
    for part in parts:
        if enough > 2 and (part.mainline or cleared(part)):
            enough = 2
        if source(part) not in counted:
            counted.add(source(part))
            weight -= math.log(state.accident(part))
        elif cleared(part):
            weight += mishap
        if weight >= state.proof and len(counted) >= enough:
            return True
    return False


def _follows_the_code(state: JudgeState, outage: Outage) -> bool:
    """Whether the same tests fail in every run, and only on code that never passed them."""
    sample = outage.parts[:_SAMPLE]
    hit = np.array([part.id for part in outage.parts])
    again = passes = 0
    for part in sample[::2]:
        blamed = state.blames.left_for(Rank.ORDER, part.failures)
        for failure in even_sample(blamed, 4):
            rows = state.indexes.rows_since(failure.test, outage.start)[:_RESULTS_READ]
            rows = rows[np.isin(rows.part, hit)]
            again += int(rows.failed.sum()) - 1
            passes += int(rows.passed.sum())
    failures = sum(len(part.failures) for part in sample)
    outage.all_tests = failures >= _EVERYTHING * sum(map(state.indexes.trials, sample))
    if again <= _SAME_TESTS * (again + passes):
        return False
    on_good_code = {source(part) for part in sample if _passed_on_its_base(state, part)}
    return not outage.all_tests and len(on_good_code) < 2


def _passed_on_its_base(state: JudgeState, part: RunPart) -> bool:
    twins = [each for each in state.lineage.parts_of(mainline_commit(part), part) if each.mainline]
    sample = even_sample(part.failures, 3)
    return all(state.indexes.passes_in(failure.test, twins) for failure in sample)


class FleetFailing(Detector):
    name = KIND
    rank = Rank.FLEET
    kinds = (KIND,)

    def __init__(self, state: JudgeState) -> None:
        super().__init__(state)
        self._outages: list[Outage] = []
        self._blame = Blame(self.rank, self._explain)
        self._of_part: dict[RunPart, Outage] = {}
        self._hit: set[RunPart] = set()
        self._unchecked: list[Failure] = []
        self._stale_from = math.inf
        self._changed = False

    def resume(self) -> None:
        self._changed = True

    def notice(self, arrival: Arrival) -> None:
        self._unchecked += arrival.failures
        self._compare(arrival.parts)
        for outage in self._outages:
            for part in arrival.parts:
                is_open = not outage.ended or part.first_time <= outage.end
                if is_open and part not in self._hit and part.first_time >= outage.start:
                    self._stale_from = min(self._stale_from, part.first_time)

    def reconsider(self, failures: list[Failure]) -> None:
        self._unchecked += failures
        self._compare(list({failure.part for failure in failures}))

    def assess(self) -> None:
        if self._stale_from < math.inf:
            since, self._stale_from = self._stale_from, math.inf
            self._survey(since)
        unchecked, self._unchecked = self._unchecked, []
        if hit := [failure for failure in unchecked if failure.part in self._of_part]:
            self.state.blames.take(hit, self._blame)
            self._changed = True

    def publish(self, clock: float) -> None:
        if not self._changed:
            return
        self._changed = False
        ongoing = [outage for outage in self._outages if not outage.ended]
        for finding in self.state.findings.open_findings(KIND):
            if finding.subject not in map(_subject, ongoing):
                ended = any(_subject(outage) == finding.subject for outage in self._outages)
                self.state.findings.close(finding, "recovered" if ended else "explained", clock)
        for outage in ongoing:
            if self.state.findings.current(KIND, _subject(outage)) or self._is_certain(outage):
                size = sum(len(part.failures) for part in outage.parts)
                observation = Observation(outage.start, outage.end, size)
                describe = partial(self._describe, outage)
                self.state.lifecycle.report(
                    KIND, _subject(outage), clock, observation, describe, 0.1
                )

    def forget(self, expired: Expired) -> None:
        self._hit.difference_update(expired.parts)
        self._unchecked = [each for each in self._unchecked if each.time >= expired.horizon]
        for part in expired.parts:
            self._of_part.pop(part, None)
        for outage in self._outages:
            outage.parts = [part for part in outage.parts if part.results]
        self._outages = [outage for outage in self._outages if outage.parts]

    def _compare(self, parts: list[RunPart]) -> None:
        for part in parts:
            if is_hit(self.state, part) != (part in self._hit):
                self._hit ^= {part}
                self._stale_from = min(self._stale_from, part.first_time)

    def _survey(self, since: float) -> None:
        """Look again from `since`, or from the start of an outage that reaches it."""
        state = self.state
        while True:
            parts = state.timeline.since(since, earlier=_LOOK_BACK)
            oldest = parts[0].first_time if parts else since
            reached = [each for each in self._outages if not each.ended or each.end >= oldest]
            if all(outage.start >= since for outage in reached):
                break
            since = min(outage.start for outage in reached)
        found = [
            each for each in find_outages(state, parts) if not each.ended or self._is_wide(each)
        ]
        self._outages = [each for each in self._outages if each not in reached] + found
        self._changed |= bool(reached or found)

        hit = {part: outage for outage in found for part in victims(state, outage)}
        for part in {part for outage in reached for part in outage.parts} - hit.keys():
            self._of_part.pop(part, None)
            state.in_outage.discard(part)
            state.blames.release(part.failures, self.rank)
            state.blames.mark_moved(part.failures)
        for part in hit.keys() - state.in_outage:
            state.blames.take(part.failures, self._blame)
            state.blames.mark_moved(
                each for each in part.failures if state.blames.rank(each) < self.rank
            )
        self._of_part |= hit
        state.in_outage.update(hit)

    def _is_wide(self, outage: Outage) -> bool:
        """Whether it hit a good share of the hosts that last longer than one job."""
        hosts = [
            host
            for host in self.state.store.hosts
            if len(host.parts) > 1
            and host.last_time > outage.start - DAY
            and outage.platform in (None, host.parts[-1].platform)
        ]
        needed = min(_SHARE_OF_HOSTS * len(hosts), _ENOUGH_HOSTS)
        return len({part.host for part in outage.parts}) >= needed

    def _is_certain(self, outage: Outage) -> bool:
        """Return whether to report it. One platform's waits until the others are seen to pass."""
        if outage.platform is not None and outage.end - outage.start < _WAIT_FOR_PLATFORMS:
            parts = self.state.timeline.since(outage.start)
            others = [part in self._hit for part in parts if part.platform != outage.platform]
            if others.count(False) < 3 + others.count(True):
                return False
        return self._is_wide(outage)

    def _explain(self, failure: Failure) -> Verdict:
        outage = self._of_part[failure.part]
        return Verdict(
            "fleet",
            f"{count(len(outage.parts), 'run')} on many hosts{_where(outage)} failed in bulk at "
            "this time, whatever code they ran.",
            self.state.lifecycle.finding_id(KIND, _subject(outage), failure.time),
        )

    def _describe(self, outage: Outage) -> tuple[str, Json]:
        parts = outage.parts
        sample = [f for part in parts for f in part.failures[: _FAILURES_READ // len(parts) + 1]]
        results = sum(map(self.state.indexes.trials, parts))
        facts = evidence.about(sample) | evidence.about_tests(sample)
        facts |= {
            "failures": sum(len(part.failures) for part in parts),
            "results": results,
            "source_count": len(set(map(source, parts))),
            "caveat": "Every test fails, so a commit that breaks them all would look the same."
            if outage.all_tests
            else None,
        }
        share = sum(failed_tests(self.state, part) for part in parts) / results
        summary = (
            f"{percent(share)} of tests failed in {count(facts['run_count'], 'run')} on "
            f"{count(facts['host_count'], 'host')}{_where(outage)} within "
            f"{evidence.span(outage.end - outage.start)}, whatever code they ran."
        )
        return summary, facts


def _subject(outage: Outage) -> Subject:
    return {"platform": outage.platform} if outage.platform else {}


def _where(outage: Outage) -> str:
    return f" of {outage.platform}" if outage.platform else ""
