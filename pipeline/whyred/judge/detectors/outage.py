"""Finding the stretches of time in which most runs fail in bulk, whatever their host or code."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from statistics import median

import numpy as np

from whyred.events.finding import Json, Verdict
from whyred.events.times import DAY, MINUTE
from whyred.judge.attribution import Claim, Rank
from whyred.judge.detectors.base import Detector
from whyred.judge.findings import evidence
from whyred.judge.findings.evidence import count, percent
from whyred.judge.findings.lifecycle import Sighting, Subject
from whyred.judge.history.lineage import mainline_commit, source
from whyred.judge.state import Case
from whyred.judge.stats import even_sample
from whyred.store.entities import Failure, Leg
from whyred.store.expiry import Expired
from whyred.store.results import Arrival

# In an outage one run in ten may still pass, if it is long enough to be hit at all.
_SPARED = math.log(10)
_SPARED_PER_RESULT = 0.15
_SAMPLE = 16
_RESULTS_READ = 200
_EVERYTHING = 0.98
_SAME_TESTS = 0.9


@dataclass(eq=False)
class Outage:
    """`legs` are those that it hit. `platform` is None if it hit them all."""

    platform: str | None
    legs: list[Leg] = field(default_factory=list)
    ended: bool = False
    all_tests: bool = False

    @property
    def start(self) -> float:
        return self.legs[0].first_time

    @property
    def end(self) -> float:
        return self.legs[-1].last_time

    def overlaps(self, other: "Outage") -> bool:
        return not set(self.legs).isdisjoint(other.legs)


def failed_tests(case: Case, leg: Leg) -> int:
    """Those that are not known to be broken."""
    return case.record.first_attempts_failed[leg] - case.claims.broken[leg]


def is_hit(case: Case, leg: Leg) -> bool:
    return len(leg.failures) >= 3 and case.is_mass(failed_tests(case, leg), leg)


def victims(case: Case, outage: Outage) -> list[Leg]:
    """Its legs, less those of changes that failed far more than the outage fails."""
    shares = {leg: len(leg.failures) / case.record.trials(leg) for leg in outage.legs}
    if median(shares.values()) >= _SAME_TESTS:
        return outage.legs
    return [leg for leg in outage.legs if leg.mainline or shares[leg] < 1 or len(leg.failures) < 20]


def find_outages(case: Case, legs: list[Leg]) -> list[Outage]:
    """Among legs in time order: on all platforms where that fits, else on each by itself."""
    hit = {leg for leg in legs if is_hit(case, leg)}
    platforms = sorted({leg.platform for leg in legs})
    found = _scan(case, None, legs, hit)
    if len(platforms) == 1:
        return found
    local = [
        outage
        for platform in platforms
        for outage in _scan(case, platform, [leg for leg in legs if leg.platform == platform], hit)
    ]
    found = [
        wide
        for wide in found
        if _spans_platforms(wide, legs, hit)
        and not any(one.overlaps(wide) and len(one.legs) > len(wide.legs) for one in local)
    ]
    return found + [one for one in local if not any(map(one.overlaps, found))]


def _spans_platforms(outage: Outage, legs: list[Leg], hit: set[Leg]) -> bool:
    """Whether it hit most legs of several platforms, and not just on one sick host."""
    balance: Counter[str] = Counter()
    for leg in legs:
        if outage.start <= leg.first_time <= outage.legs[-1].first_time:
            balance[leg.platform] += 1 if leg in hit else -1
    hosts = Counter(platform for platform, _ in {(leg.platform, leg.host) for leg in legs})
    struck = Counter(platform for platform, _ in {(leg.platform, leg.host) for leg in outage.legs})
    return sum(struck[platform] >= min(2, hosts[platform]) for platform in +balance) > 1


def _scan(case: Case, platform: str | None, legs: list[Leg], hit: set[Leg]) -> list[Outage]:
    """A stretch grows while hit legs outweigh spared ones, and ends once spared ones prove it."""
    stretches: list[Outage] = []
    lead = peak = 0.0
    pending: list[Leg] = []
    for leg in legs:
        if leg in hit:
            if lead <= 0:
                stretches.append(Outage(platform))
                lead, peak, pending = 0.0, 0.0, []
            lead += _SPARED
            pending.append(leg)
            if lead >= peak:
                stretches[-1].legs += pending
                peak, pending = lead, []
        elif lead > 0:
            lead -= min(_SPARED, _SPARED_PER_RESULT * case.record.trials(leg))
            if lead <= 0 or peak - lead >= case.proof:
                lead, stretches[-1].ended = 0.0, True
    return [outage for outage in stretches if _is_outage(case, outage)]


def _is_outage(case: Case, outage: Outage) -> bool:
    hosts = {leg.host for leg in outage.legs}
    if len(outage.legs) < 3 or len(hosts) < min(3, max(2, len(case.ledger.hosts))):
        return False
    # It must stand without any one host, which may just be sick.
    sample = outage.legs[: 8 * _SAMPLE]
    cleared = cache(lambda leg: case.code_is_cleared(leg.failures))
    for host, _ in Counter(leg.host for leg in sample).most_common(4):
        if not _beats_accidents(case, [leg for leg in sample if leg.host is not host], cleared):
            return False
    return not _follows_the_code(case, outage)


def _beats_accidents(case: Case, legs: list[Leg], cleared: Callable[[Leg], bool]) -> bool:
    """Each source counts once, unless its code is seen to pass the same tests."""
    mishap = -math.log(case.settings.judge.mishaps)
    weight, counted = mishap, set()  # the host that was left out counts as one
    # One source may have made everything flaky, and two changes may both be bad.
    enough = 3
    for leg in legs:
        if enough > 2 and (leg.mainline or cleared(leg)):
            enough = 2
        if source(leg) not in counted:
            counted.add(source(leg))
            weight -= math.log(case.accident(leg))
        elif cleared(leg):
            weight += mishap
        if weight >= case.proof and len(counted) >= enough:
            return True
    return False


def _follows_the_code(case: Case, outage: Outage) -> bool:
    """Whether the same tests fail in every run, and only on code that never passed them."""
    sample = outage.legs[:_SAMPLE]
    hit = np.array([leg.id for leg in outage.legs])
    again = passes = 0
    for leg in sample[::2]:
        blamed = case.claims.left_for(Rank.ORDER, leg.failures)
        for failure in even_sample(blamed, 4):
            rows = case.record.rows_since(failure.test, outage.start)[:_RESULTS_READ]
            rows = rows[np.isin(rows.leg, hit)]
            again += int(rows.failed.sum()) - 1
            passes += int(rows.passed.sum())
    failures = sum(len(leg.failures) for leg in sample)
    outage.all_tests = failures >= _EVERYTHING * sum(map(case.record.trials, sample))
    if again <= _SAME_TESTS * (again + passes):
        return False
    on_good_code = {source(leg) for leg in sample if _passed_on_its_base(case, leg)}
    return not outage.all_tests and len(on_good_code) < 2


def _passed_on_its_base(case: Case, leg: Leg) -> bool:
    twins = [each for each in case.lineage.legs_of(mainline_commit(leg), leg) if each.mainline]
    sample = even_sample(leg.failures, 3)
    return all(case.record.passes_in(failure.test, twins) for failure in sample)


KIND = "fleet_failing"
_LOOK_BACK = 60  # legs
# Fewer hosts than both of these may be a bad rollout, which is each host's own fault.
_SHARE_OF_HOSTS, _ENOUGH_HOSTS = 0.25, 40
_WAIT_FOR_PLATFORMS = 30 * MINUTE
_FAILURES_READ = 5000


class FleetFailing(Detector):
    rank = Rank.FLEET
    kinds = (KIND,)

    def __init__(self, case: Case) -> None:
        super().__init__(case)
        self._outages: list[Outage] = []
        self._claim = Claim(self.rank, self._explain)
        self._of_leg: dict[Leg, Outage] = {}
        self._hit: set[Leg] = set()
        self._unclaimed: list[Failure] = []
        self._stale_from = math.inf
        self._changed = False

    def resume(self) -> None:
        self._changed = True

    def notice(self, arrival: Arrival) -> None:
        self._unclaimed += arrival.failures
        self._compare(arrival.legs)
        for outage in self._outages:
            for leg in arrival.legs:
                is_open = not outage.ended or leg.first_time <= outage.end
                if is_open and leg not in self._hit and leg.first_time >= outage.start:
                    self._stale_from = min(self._stale_from, leg.first_time)

    def reconsider(self, failures: list[Failure]) -> None:
        self._unclaimed += failures
        self._compare(list({failure.leg for failure in failures}))

    def assess(self) -> None:
        if self._stale_from < math.inf:
            since, self._stale_from = self._stale_from, math.inf
            self._survey(since)
        unclaimed, self._unclaimed = self._unclaimed, []
        if hit := [failure for failure in unclaimed if failure.leg in self._of_leg]:
            self.case.claims.take(hit, self._claim)
            self._changed = True

    def publish(self, clock: float) -> None:
        if not self._changed:
            return
        self._changed = False
        ongoing = [outage for outage in self._outages if not outage.ended]
        for finding in self.case.book.open_findings(KIND):
            if finding.subject not in map(_subject, ongoing):
                ended = any(_subject(outage) == finding.subject for outage in self._outages)
                self.case.book.close(finding, "recovered" if ended else "explained", clock)
        for outage in ongoing:
            if self.case.book.current(KIND, _subject(outage)) or self._is_certain(outage):
                size = sum(len(leg.failures) for leg in outage.legs)
                sighting = Sighting(outage.start, outage.end, size)
                describe = partial(self._describe, outage)
                self.case.docket.report(KIND, _subject(outage), clock, sighting, describe, 0.1)

    def forget(self, expired: Expired) -> None:
        self._hit.difference_update(expired.legs)
        self._unclaimed = [each for each in self._unclaimed if each.time >= expired.horizon]
        for leg in expired.legs:
            self._of_leg.pop(leg, None)
        for outage in self._outages:
            outage.legs = [leg for leg in outage.legs if leg.results]
        self._outages = [outage for outage in self._outages if outage.legs]

    def _compare(self, legs: list[Leg]) -> None:
        for leg in legs:
            if is_hit(self.case, leg) != (leg in self._hit):
                self._hit ^= {leg}
                self._stale_from = min(self._stale_from, leg.first_time)

    def _survey(self, since: float) -> None:
        """Look again from `since`, or from the start of an outage that reaches it."""
        case = self.case
        while True:
            legs = case.timeline.since(since, earlier=_LOOK_BACK)
            oldest = legs[0].first_time if legs else since
            reached = [each for each in self._outages if not each.ended or each.end >= oldest]
            if all(outage.start >= since for outage in reached):
                break
            since = min(outage.start for outage in reached)
        found = [each for each in find_outages(case, legs) if not each.ended or self._is_wide(each)]
        self._outages = [each for each in self._outages if each not in reached] + found
        self._changed |= bool(reached or found)

        hit = {leg: outage for outage in found for leg in victims(case, outage)}
        for leg in {leg for outage in reached for leg in outage.legs} - hit.keys():
            self._of_leg.pop(leg, None)
            case.in_outage.discard(leg)
            case.claims.release(leg.failures, self.rank)
            case.claims.stir(leg.failures)
        for leg in hit.keys() - case.in_outage:
            case.claims.take(leg.failures, self._claim)
            case.claims.stir(each for each in leg.failures if case.claims.rank(each) < self.rank)
        self._of_leg |= hit
        case.in_outage.update(hit)

    def _is_wide(self, outage: Outage) -> bool:
        """Whether it hit a good share of the hosts that last longer than one job."""
        hosts = [
            host
            for host in self.case.ledger.hosts
            if len(host.legs) > 1
            and host.last_time > outage.start - DAY
            and outage.platform in (None, host.legs[-1].platform)
        ]
        needed = min(_SHARE_OF_HOSTS * len(hosts), _ENOUGH_HOSTS)
        return len({leg.host for leg in outage.legs}) >= needed

    def _is_certain(self, outage: Outage) -> bool:
        """Before a platform is named, the others get time to show that they are well."""
        if outage.platform is not None and outage.end - outage.start < _WAIT_FOR_PLATFORMS:
            legs = self.case.timeline.since(outage.start)
            others = [leg in self._hit for leg in legs if leg.platform != outage.platform]
            if others.count(False) < 3 + others.count(True):
                return False
        return self._is_wide(outage)

    def _explain(self, failure: Failure) -> Verdict:
        outage = self._of_leg[failure.leg]
        return Verdict(
            "fleet",
            f"{count(len(outage.legs), 'run')} on many hosts{_where(outage)} failed in bulk at "
            "this time, whatever code they ran.",
            self.case.docket.finding_id(KIND, _subject(outage), failure.time),
        )

    def _describe(self, outage: Outage) -> tuple[str, Json]:
        legs = outage.legs
        sample = [f for leg in legs for f in leg.failures[: _FAILURES_READ // len(legs) + 1]]
        results = sum(map(self.case.record.trials, legs))
        facts = evidence.about(sample) | evidence.about_tests(sample)
        facts |= {
            "failures": sum(len(leg.failures) for leg in legs),
            "results": results,
            "source_count": len(set(map(source, legs))),
            "caveat": "Every test fails, so a commit that breaks them all would look the same."
            if outage.all_tests
            else None,
        }
        share = sum(failed_tests(self.case, leg) for leg in legs) / results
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
