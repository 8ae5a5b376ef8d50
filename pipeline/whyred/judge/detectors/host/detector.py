"""`host_failing` and `device_failing`: tests that pass elsewhere fail on one host or card."""

import math
from collections import Counter
from collections.abc import Mapping
from functools import partial
from statistics import median

from whyred.events.finding import Finding, Json, Verdict
from whyred.events.times import HOUR
from whyred.judge.attribution import Blame, Rank
from whyred.judge.detectors.base import Detector
from whyred.judge.detectors.change import fails_everything
from whyred.judge.detectors.host.cards import DEVICE_KIND, inseparable, results_on
from whyred.judge.detectors.host.episodes import (
    Accidents,
    EpisodeSearch,
    HostEpisode,
    HostEvidence,
    host_evidence_of,
)
from whyred.judge.findings import evidence
from whyred.judge.findings.evidence import count
from whyred.judge.findings.lifecycle import Observation, Subject
from whyred.judge.state import JudgeState
from whyred.judge.stats import binomial_surprise
from whyred.store.entities import Failure, Host, RunPart
from whyred.store.expiry import Expired
from whyred.store.results import Arrival

KIND = "host_failing"
_HEAVY = 0.2  # at this failure rate, any test may fail twice by chance
_MOST = 0.85
_TOGETHER = 6 * HOUR
_LOOK_BACK = 120  # parts; the older half only gives context
_CLEAN_PARTS = 10
_FEW = 100  # parts; the share of red ones means little among fewer
# A part with more failures, or more results, is weighed again once it has grown by a ratio.
_FEW_FAILURES, _GROWTH_WITH_MANY = 8, 1.4
_FEW_RESULTS, _GROWTH_WHEN_LONG = 100, 1.12  # which one more failure always exceeds


class HostFault:
    """One confirmed episode: the failures that it explains, and the words of its finding."""

    def __init__(
        self, state: JudgeState, episode: HostEpisode, red_parts: Mapping[RunPart, HostEvidence]
    ) -> None:
        self._state, self.episode = state, episode
        recent = episode.red[-12:]
        telling = [failure for part in recent for failure in red_parts[part].failures]
        self._tests = {failure.test for failure in telling}
        trials = sum(map(state.indexes.trials, recent))
        if episode.cards:
            trials = sum(results_on(state, card, recent) for card in episode.cards)
        self._rate = len(telling) / max(trials, 1)
        self._share = median(len(part.failures) / state.indexes.trials(part) for part in recent)
        self._retries_pass = any(map(state.indexes.passed_on_retry, telling))
        # Whether it fails the same few tests again and again.
        occasions = {(failure.test, failure.part) for failure in telling}
        self._repeats = len(occasions) > 1.5 * len(self._tests) and self._rate < _HEAVY

    def explained_in(self, part: RunPart) -> list[Failure]:
        """Return the part's failures that the host explains better than the test's flakiness."""
        state, cards = self._state, self.episode.cards
        return [
            failure
            for failure in state.blames.left_for(Rank.MACHINE, part.failures)
            if not cards or not failure.slot.devices or set(cards) & set(failure.slot.devices)
            if failure.test in self._tests or state.rates.usual(failure.test) < self._rate
        ]

    def doubt(self, failure: Failure) -> str:
        """Return why a change may be behind this failure although the host is sick, or ''."""
        state, part, test = self._state, failure.part, failure.test
        if part.mainline or state.indexes.passed_on_retry(failure):
            return ""
        sick = f"{_name(self.subject_of(failure))} is sick, but"
        own = state.blames.left_for(Rank.MACHINE, state.indexes.in_change(part.change_name, test))
        away = [each for each in own if each.part.host is not part.host]
        excess = binomial_surprise(len(part.failures), state.indexes.trials(part), 2 * self._share)
        if state.blames.left_for(Rank.MASS_FAILURE, away):
            doubt = f"{sick} the test also failed on another host with this change."
        elif excess > state.proof or (self._share < _MOST and fails_everything(state, part)):
            doubt = (
                f"{sick} this run has {len(part.failures):,} failures, far more than its others."
            )
        elif self._retries_pass and self._rate < _HEAVY and len(own) > 1:
            doubt = f"{sick} its failures seldom repeat, and this one came {len(own)} times."
        elif self._repeats and not self._failed_here_on_other_code(failure):
            doubt = f"{sick} this is not one of the tests that it keeps failing."
        else:
            return ""
        return "" if state.passed_on_same_code(failure) else doubt

    def _failed_here_on_other_code(self, failure: Failure) -> bool:
        return any(
            each.part.host is failure.part.host
            and each.part.change_name != failure.part.change_name
            for each in self._state.blames.held_at(Rank.MACHINE, failure.test.failures[-100:])
        )

    def subjects(self) -> list[Subject]:
        """Return the host, or those of its cards, that are sick now."""
        episode, host = self.episode, {"host": self.episode.host.name}
        if episode.ended or episode.cards is None:
            return []
        subjects = [host | {"device": card} for card in episode.cards] or [host]
        return [
            each for each in subjects if self._last(each) > self._state.lifecycle.reset_time(each)
        ]

    def subject_of(self, failure: Failure) -> Subject:
        host, cards = {"host": self.episode.host.name}, self.episode.cards
        if not cards:
            return host
        return host | {"device": next((c for c in cards if c in failure.slot.devices), cards[0])}

    def reason(self, subject: Subject) -> str:
        episode = self.episode
        runs = f"{len(episode.red):,} of {count(len(episode.parts), 'run')}"
        if not episode.elsewhere.has_peers:
            return f"{_name(subject)} failed tests that used to pass, in {runs}."
        return f"{_name(subject)} failed tests that pass on other hosts, in {runs}."

    def report(self, kind: str, subject: Subject, clock: float) -> None:
        red = self.episode.red
        size = sum(len(part.failures) for part in red)
        group = "" if self._state.findings.current(kind, subject) else self._group(kind)
        observation = Observation(red[0].first_time, self._last(subject), size, group)
        self._state.lifecycle.report(
            kind, subject, clock, observation, partial(self._describe, subject)
        )

    def _group(self, kind: str) -> str:
        """Return the group of a host of the same platform that fell sick at about this time."""
        onset = self.episode.red[0]
        for other in self._state.findings.open_findings(kind):
            together = abs(other.since - onset.first_time) < _TOGETHER
            related = not self.episode.cards or other.subject["host"] == onset.host.name
            if together and related and other.evidence["platform"] == onset.platform:
                return other.group
        return ""

    def _failures(self, subject: Subject, parts: list[RunPart]) -> list[Failure]:
        return [
            failure
            for part in parts
            for failure in self._state.blames.held_at(Rank.MACHINE, part.failures)
            if self.subject_of(failure) == subject
        ]

    def _last(self, subject: Subject) -> float:
        for part in reversed(self.episode.red):
            if failures := self._failures(subject, [part]):
                return max(failure.time for failure in failures)
        return 0.0

    def _describe(self, subject: Subject) -> tuple[str, Json]:
        state, episode = self._state, self.episode
        failures, card = self._failures(subject, episode.parts), subject.get("device")
        results = sum(map(state.indexes.trials, episode.parts))
        if card:
            results = results_on(state, card, episode.parts)
        platform = episode.red[0].platform
        facts = evidence.about(failures) | evidence.about_tests(failures)
        facts |= {
            "results": results,
            "expected": round(results * state.rates.mean, 2),
            "elsewhere": {
                "failures": episode.elsewhere.failures,
                "results": episode.elsewhere.results,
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
        elif not card and not episode.elsewhere.has_peers:
            rival = f"platform {platform}" if platform else "its platform"
            doubt = f"no other host runs these tests, so the host and {rival} cannot be told apart"
            facts["caveat"] = f"{doubt[0].upper()}{doubt[1:]}."
            return f"{summary}, but {doubt}.", facts
        away = episode.elsewhere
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


class HostFailing(Detector):
    name = KIND
    rank = Rank.MACHINE
    kinds = (KIND, DEVICE_KIND)

    def __init__(self, state: JudgeState) -> None:
        super().__init__(state)
        self._red_parts: dict[RunPart, HostEvidence] = {}
        self._red: Counter[Host] = Counter()
        # Red parts that no episode explains, by whether they are mainline.
        self._odd: dict[bool, set[RunPart]] = {True: set(), False: set()}
        self._weighed_at: dict[RunPart, int] = {}
        self._unweighed: set[RunPart] = set()
        self._touched: set[RunPart] = set()
        self._sick_parts: dict[RunPart, HostFault] = {}
        self._latest: dict[Host, HostFault] = {}
        self._unconfirmed: set[Host] = set()
        self._stale: dict[Host, float] = {}
        self._changed: set[Host] = set()

    def resume(self) -> None:
        for finding in self._open_findings():
            if host := self.state.store.hosts.get(finding.subject["host"]):
                self._mark(host, host.last_time)

    def notice(self, arrival: Arrival) -> None:
        for part in arrival.parts:
            if part.failures and _size(part) >= self._weighed_at.get(part, 0):
                self._unweighed.add(part)
            if part.host in self._latest:
                self._touched.add(part)
                self._mark(part.host, part.first_time)
        for host in self._unconfirmed:
            self._mark(host, host.last_time)
        for reset in arrival.resets:
            if repaired := self.state.store.hosts.get(reset.host):
                self._mark(repaired, min(reset.time, repaired.last_time))

    def reconsider(self, failures: list[Failure]) -> None:
        self._unweighed.update(failure.part for failure in failures)

    def assess(self) -> None:
        unweighed, self._unweighed = self._unweighed, set()
        for part in unweighed:
            self._weigh(part)
        self._touched |= unweighed
        stale, self._stale = self._stale, {}
        for host in sorted(stale, key=lambda host: host.name):
            self._search(host, stale[host])
        self._touched.clear()

    def publish(self, clock: float) -> None:
        changed, self._changed = self._changed, set()
        for host in sorted(changed, key=lambda host: host.name):
            fault = self._latest.get(host)
            standing = fault.subjects() if fault else []
            for finding in self._open_findings():
                if finding.subject["host"] == host.name and finding.subject not in standing:
                    self._close(finding, host, fault, clock)
            if fault is None:
                continue
            if fault.episode.ended:
                del self._latest[host]
            for subject in standing:
                fault.report(_kind(subject), subject, clock)

    def forget(self, expired: Expired) -> None:
        for part in expired.parts:
            self._red[part.host] -= self._red_parts.pop(part, None) is not None
            self._weighed_at.pop(part, None)
            self._sick_parts.pop(part, None)
            self._sort(part)
        self._red = +self._red
        self._unweighed.difference_update(expired.parts)
        self._unweighed.update(f.part for f in expired.failures if f.part.results)
        self._touched.difference_update(expired.parts)
        for host in expired.hosts:
            self._latest.pop(host, None)
            self._stale.pop(host, None)
            self._unconfirmed.discard(host)

    def _mark(self, host: Host, since: float) -> None:
        self._stale[host] = min(since, self._stale.get(host, math.inf))

    def _weigh(self, part: RunPart) -> None:
        if len(part.failures) > _FEW_FAILURES:
            self._weighed_at[part] = int(_size(part) * _GROWTH_WITH_MANY)
        elif part.results > _FEW_RESULTS:
            self._weighed_at[part] = int(_size(part) * _GROWTH_WHEN_LONG)
        old, new = self._red_parts.pop(part, None), host_evidence_of(self.state, part)
        self.state.red.pop(part, None)
        if new:
            self._red_parts[part], self.state.red[part] = new, new.surprise
        if old or new:
            self._sort(part)
            self._red[part.host] += bool(new) - bool(old)
        if ((old or new) and self._red[part.host] >= 2) or part in self._sick_parts:
            self._mark(part.host, part.first_time)

    def _sort(self, part: RunPart) -> None:
        if part in self._red_parts and part not in self._sick_parts:
            self._odd[part.mainline].add(part)
        else:
            self._odd[part.mainline].discard(part)

    def _accidents(self, host: Host) -> Accidents:
        """Return how often healthy hosts' parts are red, and no less than the settings say."""
        judge, lineage = self.state.settings.judge, self.state.lineage
        chances = []
        for mainline, least in ((True, judge.mishaps), (False, judge.bad_changes)):
            odd = self._odd[mainline]
            red = len(odd) - sum(part in odd for part in host.parts[-10 * _LOOK_BACK :])
            chances.append(min(max(least, red / (lineage.parts[mainline] + _FEW)), 0.5))
        return Accidents(*chances)

    def _search(self, host: Host, since: float) -> None:
        state = self.state
        parts = state.timeline.since(since, host, _LOOK_BACK)
        search = EpisodeSearch(state, host, self._red_parts, self._accidents(host))
        found = search.of([part for part in parts if part not in state.in_outage])
        self._unconfirmed.discard(host)
        if found and not found[-1].ended and not found[-1].is_confirmed:
            self._unconfirmed.add(host)
        faults = [HostFault(state, each, self._red_parts) for each in found if each.is_confirmed]
        sick = {part: each for each in faults for part in each.episode.parts}
        context = 0 if len(parts) == len(host.parts) else _LOOK_BACK // 2
        for place, part in enumerate(parts):
            if part in sick or place >= context:
                self._blame(part, sick.get(part))
                self._sort(part)
        self._latest.pop(host, None)
        if faults:
            self._latest[host] = faults[-1]
        self._changed.add(host)

    def _blame(self, part: RunPart, fault: HostFault | None) -> None:
        blames, known = self.state.blames, self._sick_parts.pop(part, None)
        if fault is None:
            if known:
                blames.release(part.failures, self.rank)
            return
        self._sick_parts[part] = fault
        same = known and known.episode.cards == fault.episode.cards
        if part.failures and (not same or part in self._touched):
            own = fault.explained_in(part)
            blames.take(own, Blame(self.rank, self._explain))
            blames.release(set(part.failures).difference(own), self.rank)

    def _explain(self, failure: Failure) -> Verdict:
        fault = self._sick_parts[failure.part]
        if doubt := fault.doubt(failure):
            return Verdict("unknown", doubt)
        subject = fault.subject_of(failure)
        finding = self.state.lifecycle.finding_id(_kind(subject), subject, failure.time)
        return Verdict("host", fault.reason(subject), finding)

    def _open_findings(self) -> list[Finding]:
        return [
            finding for kind in self.kinds for finding in self.state.findings.open_findings(kind)
        ]

    def _close(self, finding: Finding, host: Host, latest: HostFault | None, clock: float) -> None:
        """Close a finding that is no longer proven, if there is a reason. Otherwise keep it."""
        state, subject = self.state, finding.subject
        if latest and latest.episode.red[-1].last_time < finding.since:
            latest = None
        if state.lifecycle.reset_time(subject) >= finding.memo["last"]:
            state.findings.close(finding, "reset", clock)
        elif latest and latest.episode.ended:
            state.findings.close(finding, "recovered", clock)
        elif latest and latest.subjects():
            state.findings.close(finding, "explained", clock)
        elif not latest:
            parts = state.timeline.since(finding.since, host, earlier=1)
            recent = parts[-_CLEAN_PARTS:]
            in_use = state.lifecycle.heard(subject) >= recent[-1].first_time
            if sum(part in self._red_parts for part in parts) < 2:
                state.findings.close(finding, "explained", clock)
            elif in_use and self._red_parts.keys().isdisjoint(recent):
                state.findings.close(finding, "recovered", clock)


def _size(part: RunPart) -> int:
    return part.results * len(part.failures)


def _kind(subject: Subject) -> str:
    return DEVICE_KIND if "device" in subject else KIND
