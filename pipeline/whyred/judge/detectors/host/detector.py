"""What follows from a sickness: the failures that it answers for, and the words of its finding."""

import math
from collections import Counter
from collections.abc import Mapping
from functools import partial
from statistics import median

from whyred.events.finding import Finding, Json, Verdict
from whyred.events.times import HOUR
from whyred.judge.attribution import Claim, Rank
from whyred.judge.detectors.base import Detector
from whyred.judge.detectors.change import fails_everything
from whyred.judge.detectors.host.cards import DEVICE_KIND, inseparable, results_on
from whyred.judge.detectors.host.episodes import (
    Accidents,
    Examination,
    Sickness,
    Symptom,
    symptom_of,
)
from whyred.judge.findings import evidence
from whyred.judge.findings.evidence import count
from whyred.judge.findings.lifecycle import Sighting, Subject
from whyred.judge.state import Case
from whyred.judge.stats import binomial_surprise
from whyred.store.entities import Failure, Host, Leg
from whyred.store.expiry import Expired
from whyred.store.results import Arrival

_HEAVY = 0.2  # at this failure rate, any test may fail twice by chance
_MOST = 0.85
_TOGETHER = 6 * HOUR


class Diagnosis:
    def __init__(self, case: Case, sickness: Sickness, symptoms: Mapping[Leg, Symptom]) -> None:
        self._case, self.sickness = case, sickness
        recent = sickness.red[-12:]
        telling = [failure for leg in recent for failure in symptoms[leg].failures]
        self._tests = {failure.test for failure in telling}
        trials = sum(map(case.record.trials, recent))
        if sickness.cards:
            trials = sum(results_on(case, card, recent) for card in sickness.cards)
        self._rate = len(telling) / max(trials, 1)
        self._share = median(len(leg.failures) / case.record.trials(leg) for leg in recent)
        self._retries_pass = any(map(case.record.passed_on_retry, telling))
        # Whether it fails the same few tests again and again.
        occasions = {(failure.test, failure.leg) for failure in telling}
        self._repeats = len(occasions) > 1.5 * len(self._tests) and self._rate < _HEAVY

    def answers_for(self, leg: Leg) -> list[Failure]:
        """The leg's failures for which the sickness is likelier than the test's own flakiness."""
        case, cards = self._case, self.sickness.cards
        return [
            failure
            for failure in case.claims.left_for(Rank.MACHINE, leg.failures)
            if not cards or not failure.lane.devices or set(cards) & set(failure.lane.devices)
            if failure.test in self._tests or case.rates.usual(failure.test) < self._rate
        ]

    def doubt(self, failure: Failure) -> str:
        """Why a change may be behind a failure here all the same, if it may."""
        case, leg, test = self._case, failure.leg, failure.test
        if leg.mainline or case.record.passed_on_retry(failure):
            return ""
        sick = f"{_name(self.subject_of(failure))} is sick, but"
        own = case.claims.left_for(Rank.MACHINE, case.record.in_change(leg.change_name, test))
        away = [each for each in own if each.leg.host is not leg.host]
        excess = binomial_surprise(len(leg.failures), case.record.trials(leg), 2 * self._share)
        if case.claims.left_for(Rank.MASS_FAILURE, away):
            doubt = f"{sick} the test also failed on another host with this change."
        elif excess > case.proof or (self._share < _MOST and fails_everything(case, leg)):
            doubt = f"{sick} this run has {len(leg.failures):,} failures, far more than its others."
        elif self._retries_pass and self._rate < _HEAVY and len(own) > 1:
            doubt = f"{sick} its failures seldom repeat, and this one came {len(own)} times."
        elif self._repeats and not self._failed_here_on_other_code(failure):
            doubt = f"{sick} this is not one of the tests that it keeps failing."
        else:
            return ""
        return "" if case.passed_on_same_code(failure) else doubt

    def _failed_here_on_other_code(self, failure: Failure) -> bool:
        return any(
            each.leg.host is failure.leg.host and each.leg.change_name != failure.leg.change_name
            for each in self._case.claims.held_at(Rank.MACHINE, failure.test.failures[-100:])
        )

    def subjects(self) -> list[Subject]:
        """Those that are sick now."""
        sickness, host = self.sickness, {"host": self.sickness.host.name}
        if sickness.ended or sickness.cards is None:
            return []
        subjects = [host | {"device": card} for card in sickness.cards] or [host]
        return [each for each in subjects if self._last(each) > self._case.docket.reset_time(each)]

    def subject_of(self, failure: Failure) -> Subject:
        host, cards = {"host": self.sickness.host.name}, self.sickness.cards
        if not cards:
            return host
        return host | {"device": next((c for c in cards if c in failure.lane.devices), cards[0])}

    def reason(self, subject: Subject) -> str:
        sickness = self.sickness
        runs = f"{len(sickness.red):,} of {count(len(sickness.legs), 'run')}"
        if not sickness.elsewhere.has_peers:
            return f"{_name(subject)} failed tests that used to pass, in {runs}."
        return f"{_name(subject)} failed tests that pass on other hosts, in {runs}."

    def report(self, kind: str, subject: Subject, clock: float) -> None:
        red = self.sickness.red
        size = sum(len(leg.failures) for leg in red)
        group = "" if self._case.book.current(kind, subject) else self._group(kind)
        sighting = Sighting(red[0].first_time, self._last(subject), size, group)
        self._case.docket.report(kind, subject, clock, sighting, partial(self._describe, subject))

    def _group(self, kind: str) -> str:
        """Hosts of one platform that fall sick together probably share the cause."""
        onset = self.sickness.red[0]
        for other in self._case.book.open_findings(kind):
            together = abs(other.since - onset.first_time) < _TOGETHER
            related = not self.sickness.cards or other.subject["host"] == onset.host.name
            if together and related and other.evidence["platform"] == onset.platform:
                return other.group
        return ""

    def _failures(self, subject: Subject, legs: list[Leg]) -> list[Failure]:
        return [
            failure
            for leg in legs
            for failure in self._case.claims.held_at(Rank.MACHINE, leg.failures)
            if self.subject_of(failure) == subject
        ]

    def _last(self, subject: Subject) -> float:
        for leg in reversed(self.sickness.red):
            if failures := self._failures(subject, [leg]):
                return max(failure.time for failure in failures)
        return 0.0

    def _describe(self, subject: Subject) -> tuple[str, Json]:
        case, sickness = self._case, self.sickness
        failures, card = self._failures(subject, sickness.legs), subject.get("device")
        results = sum(map(case.record.trials, sickness.legs))
        if card:
            results = results_on(case, card, sickness.legs)
        platform = sickness.red[0].platform
        facts = evidence.about(failures) | evidence.about_tests(failures)
        facts |= {
            "results": results,
            "expected": round(results * case.rates.mean, 2),
            "elsewhere": {
                "failures": sickness.elsewhere.failures,
                "results": sickness.elsewhere.results,
            },
            "platform": platform,
            "caveat": None,
        }
        summary = (
            f"{_name(subject)} failed {len(failures):,} of {count(results, 'result')} "
            f"({evidence.some_tests(facts)}) in {count(facts['run_count'], 'run')}"
        )
        if card and (twins := inseparable(card, failures)):
            facts["caveat"] = f"Card {', '.join(twins)} was also in use at every failure."
        elif not card and not sickness.elsewhere.has_peers:
            rival = f"platform {platform}" if platform else "its platform"
            doubt = f"no other host runs these tests, so the host and {rival} cannot be told apart"
            facts["caveat"] = f"{doubt[0].upper()}{doubt[1:]}."
            return f"{summary}, but {doubt}.", facts
        away = sickness.elsewhere
        if not away.has_peers:
            return f"{summary}, while the host's other cards pass.", facts
        return (
            f"{summary}, while such tests failed {away.failures:,} of "
            f"{count(away.results, 'time')} on other hosts.",
            facts,
        )


def _name(subject: Subject) -> str:
    if "device" in subject:
        return f"Card {subject['device']} of {subject['host']}"
    return f"Host {subject['host']}"


KIND = "host_failing"
_LOOK_BACK = 120  # legs; the older half only gives context
_CLEAN_LEGS = 10
_FEW = 100  # legs; the share of red ones means little among fewer
# A leg with more failures, or more results, is weighed again once it has grown by a ratio.
_FEW_FAILURES, _GROWTH_WITH_MANY = 8, 1.4
_FEW_RESULTS, _GROWTH_WHEN_LONG = 100, 1.12  # which one more failure always exceeds


class HostFailing(Detector):
    rank = Rank.MACHINE
    kinds = (KIND, DEVICE_KIND)

    def __init__(self, case: Case) -> None:
        super().__init__(case)
        self._symptoms: dict[Leg, Symptom] = {}
        self._red: Counter[Host] = Counter()
        # Red legs that no sickness explains, by whether they are mainline.
        self._odd: dict[bool, set[Leg]] = {True: set(), False: set()}
        self._weighed_at: dict[Leg, int] = {}
        self._unweighed: set[Leg] = set()
        self._touched: set[Leg] = set()
        self._sick_legs: dict[Leg, Diagnosis] = {}
        self._latest: dict[Host, Diagnosis] = {}
        self._unconfirmed: set[Host] = set()
        self._stale: dict[Host, float] = {}
        self._changed: set[Host] = set()

    def resume(self) -> None:
        for finding in self._open_findings():
            if host := self.case.ledger.hosts.get(finding.subject["host"]):
                self._mark(host, host.last_time)

    def notice(self, arrival: Arrival) -> None:
        for leg in arrival.legs:
            if leg.failures and _size(leg) >= self._weighed_at.get(leg, 0):
                self._unweighed.add(leg)
            if leg.host in self._latest:
                self._touched.add(leg)
                self._mark(leg.host, leg.first_time)
        for host in self._unconfirmed:
            self._mark(host, host.last_time)
        for reset in arrival.resets:
            if repaired := self.case.ledger.hosts.get(reset.host):
                self._mark(repaired, min(reset.time, repaired.last_time))

    def reconsider(self, failures: list[Failure]) -> None:
        self._unweighed.update(failure.leg for failure in failures)

    def assess(self) -> None:
        unweighed, self._unweighed = self._unweighed, set()
        for leg in unweighed:
            self._weigh(leg)
        self._touched |= unweighed
        stale, self._stale = self._stale, {}
        for host in sorted(stale, key=lambda host: host.name):
            self._examine(host, stale[host])
        self._touched.clear()

    def publish(self, clock: float) -> None:
        changed, self._changed = self._changed, set()
        for host in sorted(changed, key=lambda host: host.name):
            diagnosis = self._latest.get(host)
            standing = diagnosis.subjects() if diagnosis else []
            for finding in self._open_findings():
                if finding.subject["host"] == host.name and finding.subject not in standing:
                    self._close(finding, host, diagnosis, clock)
            if diagnosis is None:
                continue
            if diagnosis.sickness.ended:
                del self._latest[host]
            for subject in standing:
                diagnosis.report(_kind(subject), subject, clock)

    def forget(self, expired: Expired) -> None:
        for leg in expired.legs:
            self._red[leg.host] -= self._symptoms.pop(leg, None) is not None
            self._weighed_at.pop(leg, None)
            self._sick_legs.pop(leg, None)
            self._sort(leg)
        self._red = +self._red
        self._unweighed.difference_update(expired.legs)
        self._unweighed.update(f.leg for f in expired.failures if f.leg.results)
        self._touched.difference_update(expired.legs)
        for host in expired.hosts:
            self._latest.pop(host, None)
            self._stale.pop(host, None)
            self._unconfirmed.discard(host)

    def _mark(self, host: Host, since: float) -> None:
        self._stale[host] = min(since, self._stale.get(host, math.inf))

    def _weigh(self, leg: Leg) -> None:
        if len(leg.failures) > _FEW_FAILURES:
            self._weighed_at[leg] = int(_size(leg) * _GROWTH_WITH_MANY)
        elif leg.results > _FEW_RESULTS:
            self._weighed_at[leg] = int(_size(leg) * _GROWTH_WHEN_LONG)
        old, new = self._symptoms.pop(leg, None), symptom_of(self.case, leg)
        self.case.red.pop(leg, None)
        if new:
            self._symptoms[leg], self.case.red[leg] = new, new.surprise
        if old or new:
            self._sort(leg)
            self._red[leg.host] += bool(new) - bool(old)
        if ((old or new) and self._red[leg.host] >= 2) or leg in self._sick_legs:
            self._mark(leg.host, leg.first_time)

    def _sort(self, leg: Leg) -> None:
        if leg in self._symptoms and leg not in self._sick_legs:
            self._odd[leg.mainline].add(leg)
        else:
            self._odd[leg.mainline].discard(leg)

    def _accidents(self, host: Host) -> Accidents:
        """How often other hosts' legs are red with no sickness, and at least the settings."""
        judge, lineage = self.case.settings.judge, self.case.lineage
        chances = []
        for mainline, least in ((True, judge.mishaps), (False, judge.bad_changes)):
            odd = self._odd[mainline]
            red = len(odd) - sum(leg in odd for leg in host.legs[-10 * _LOOK_BACK :])
            chances.append(min(max(least, red / (lineage.legs[mainline] + _FEW)), 0.5))
        return Accidents(*chances)

    def _examine(self, host: Host, since: float) -> None:
        case = self.case
        legs = case.timeline.since(since, host, _LOOK_BACK)
        examination = Examination(case, host, self._symptoms, self._accidents(host))
        found = examination.of([leg for leg in legs if leg not in case.in_outage])
        self._unconfirmed.discard(host)
        if found and not found[-1].ended and not found[-1].is_confirmed:
            self._unconfirmed.add(host)
        diagnoses = [Diagnosis(case, each, self._symptoms) for each in found if each.is_confirmed]
        sick = {leg: each for each in diagnoses for leg in each.sickness.legs}
        context = 0 if len(legs) == len(host.legs) else _LOOK_BACK // 2
        for place, leg in enumerate(legs):
            if leg in sick or place >= context:
                self._claim(leg, sick.get(leg))
                self._sort(leg)
        self._latest.pop(host, None)
        if diagnoses:
            self._latest[host] = diagnoses[-1]
        self._changed.add(host)

    def _claim(self, leg: Leg, diagnosis: Diagnosis | None) -> None:
        claims, known = self.case.claims, self._sick_legs.pop(leg, None)
        if diagnosis is None:
            if known:
                claims.release(leg.failures, self.rank)
            return
        self._sick_legs[leg] = diagnosis
        same = known and known.sickness.cards == diagnosis.sickness.cards
        if leg.failures and (not same or leg in self._touched):
            own = diagnosis.answers_for(leg)
            claims.take(own, Claim(self.rank, self._explain))
            claims.release(set(leg.failures).difference(own), self.rank)

    def _explain(self, failure: Failure) -> Verdict:
        diagnosis = self._sick_legs[failure.leg]
        if doubt := diagnosis.doubt(failure):
            return Verdict("unknown", doubt)
        subject = diagnosis.subject_of(failure)
        finding = self.case.docket.finding_id(_kind(subject), subject, failure.time)
        return Verdict("host", diagnosis.reason(subject), finding)

    def _open_findings(self) -> list[Finding]:
        return [finding for kind in self.kinds for finding in self.case.book.open_findings(kind)]

    def _close(self, finding: Finding, host: Host, latest: Diagnosis | None, clock: float) -> None:
        """It is no longer proven. Unless there is a reason for that, it stays open."""
        case, subject = self.case, finding.subject
        if latest and latest.sickness.red[-1].last_time < finding.since:
            latest = None
        if case.docket.reset_time(subject) >= finding.memo["last"]:
            case.book.close(finding, "reset", clock)
        elif latest and latest.sickness.ended:
            case.book.close(finding, "recovered", clock)
        elif latest and latest.subjects():
            case.book.close(finding, "explained", clock)
        elif not latest:
            legs = case.timeline.since(finding.since, host, earlier=1)
            recent = legs[-_CLEAN_LEGS:]
            in_use = case.docket.heard(subject) >= recent[-1].first_time
            if sum(leg in self._symptoms for leg in legs) < 2:
                case.book.close(finding, "explained", clock)
            elif in_use and self._symptoms.keys().isdisjoint(recent):
                case.book.close(finding, "recovered", clock)


def _size(leg: Leg) -> int:
    return leg.results * len(leg.failures)


def _kind(subject: Subject) -> str:
    return DEVICE_KIND if "device" in subject else KIND
