"""`host_failing` and `device_failing`: tests that pass elsewhere fail on one host or card."""

from functools import partial
from itertools import islice

from whyred.events.finding import ClosedReason, Finding, Json
from whyred.events.times import HOUR, format_time
from whyred.judge import parameters
from whyred.judge.detectors.cards import results_on
from whyred.judge.detectors.host import HostEpisode, host_episodes
from whyred.judge.detectors.probation import usual_signatures
from whyred.judge.findings import evidence
from whyred.judge.findings.evidence import count, describe_machine
from whyred.judge.findings.lifecycle import Observation, Subject
from whyred.judge.findings.reporter import Reporter
from whyred.judge.findings.unrepaired import note_ends, remember_machine
from whyred.judge.history.trials import Trial, common_cards
from whyred.judge.state import JudgeState
from whyred.slices import one_by_one
from whyred.store.entities import Failure, Host, RunPart
from whyred.store.expiry import Expired
from whyred.store.results import Arrival

KIND, DEVICE_KIND = "host_failing", "device_failing"
_TOGETHER = 6 * HOUR
_CLEAN_PARTS = 10
_TESTS_COMPARED = 6
_GROWTH = 1.5
_PARTS_REMEMBERED = 2**14


class HostFailing(Reporter):
    name = KIND
    kinds = (KIND, DEVICE_KIND)

    def __init__(self, state: JudgeState) -> None:
        super().__init__(state)
        self._arrived: set[RunPart] = set()
        self._looked: dict[RunPart, int] = {}  # its results then, if it has not failed since
        self._due: set[str] = set()
        self._unconfirmed: set[str] = set()
        self._heard: set[str] = set()

    def resume(self) -> None:
        self._due.update(self._open_findings())
        self._heard.update(each.subject["host"] for each in self.state.findings.of_machines())

    def recall(self, arrival: Arrival) -> None:
        for part in arrival.parts:
            self._remember(part)

    def notice(self, arrival: Arrival) -> None:
        self._arrived.update(arrival.parts)
        for failure in arrival.failures if self._looked else ():
            self._looked.pop(failure.part, None)
        self._due.update((reset.host for reset in arrival.resets), self._unconfirmed)

    def reconsider(self, failures: list[Failure]) -> None:
        self._due.update(failure.part.host.name for failure in failures)

    def publish(self, clock: float) -> None:
        if not (self._due or self._arrived or self._heard):
            return
        due, self._due, findings = self._due, set(), self._open_findings()
        while self._arrived:
            part = self._arrived.pop()
            self._heard.add(part.host.name)
            if part.host.name not in due and self._is_news(part, findings):
                due.add(part.host.name)
        self._unconfirmed -= due
        for name in one_by_one(sorted(due)):
            if host := self.state.store.hosts.get(name):
                self._review(host, findings.get(name, []), clock)
            else:
                self._close_if_reset(findings.get(name, []), clock)
            note_ends(self.state, name, clock)
        heard, self._heard = self._heard - due, set()
        for name in heard:
            note_ends(self.state, name, clock)

    def forget(self, expired: Expired) -> None:
        self._arrived.difference_update(expired.parts)
        for part in expired.parts:
            self._looked.pop(part, None)
        self.resume()

    def _is_news(self, part: RunPart, findings: dict[str, list[Finding]]) -> bool:
        """Passes alone say little of a host that is not known to be sick, until they are many."""
        if part.host.name in findings:
            return True
        if not part.failures or part.results < _GROWTH * self._looked.get(part, 0):
            return False
        self._remember(part)
        return bool(self.state.parts.summary(part).unusual)

    def _remember(self, part: RunPart) -> None:
        self._looked[part] = part.results
        if len(self._looked) > _PARTS_REMEMBERED:
            self._looked = dict(islice(self._looked.items(), _PARTS_REMEMBERED // 2, None))

    def _open_findings(self) -> dict[str, list[Finding]]:
        by_host: dict[str, list[Finding]] = {}
        for kind in self.kinds:
            for finding in self.state.findings.open_findings(kind):
                by_host.setdefault(finding.subject["host"], []).append(finding)
        return by_host

    def _review(self, host: Host, findings: list[Finding], clock: float) -> None:
        state = self.state
        found = host_episodes(state, state.timeline.of(host)[-1]).values()
        episodes = list(dict.fromkeys(each.episode for each in found))
        latest = next((each for each in reversed(episodes) if each.is_proven), None)
        for each in episodes[-1:]:
            if not each.ended and not each.is_proven and each.episode.log_odds >= state.proof:
                self._unconfirmed.add(host.name)
        standing = _subjects(state, latest) if latest else []
        for finding in self._close_if_reset(findings, clock):
            if finding.subject not in standing and (
                reason := _why_over(state, finding, host, latest)
            ):
                state.findings.close(finding, reason, clock)
        if latest:
            for subject in standing:
                self._report(latest, subject, clock)

    def _close_if_reset(self, findings: list[Finding], clock: float) -> list[Finding]:
        """Return the others. A relapse is a new finding, however soon it comes."""
        for finding in findings:
            if self.state.lifecycle.reset_time(finding.subject) >= finding.memo["last"]:
                self.state.findings.close(finding, "reset", clock)
        return [finding for finding in findings if finding.closed is None]

    def _report(self, episode: HostEpisode, subject: Subject, clock: float) -> None:
        state, red = self.state, episode.red
        kind = DEVICE_KIND if "device" in subject else KIND
        group = "" if state.findings.current(kind, subject) else self._group(kind, episode)
        size = sum(len(part.failures) for part in red)
        observation = Observation(red[0].first_time, _last(state, episode, subject), size, group)
        describe = partial(_describe, state, episode, subject)
        state.lifecycle.report(kind, subject, clock, observation, describe)
        if finding := state.findings.current(kind, subject):
            signatures = usual_signatures(episode.summaries.values())
            remember_machine(state, finding, red[0].host, signatures)

    def _group(self, kind: str, episode: HostEpisode) -> str:
        """Return the group of a host of the same platform that fell sick at about this time."""
        onset = episode.red[0]
        for other in self.state.findings.open_findings(kind):
            together = abs(other.since - onset.first_time) < _TOGETHER
            related = not episode.cards or other.subject["host"] == onset.host.name
            if together and related and other.evidence["platform"] == onset.platform:
                return other.group
        return ""


def _subjects(state: JudgeState, episode: HostEpisode) -> list[Subject]:
    """Return the host, or those of its cards, that are sick now."""
    if episode.ended or episode.cards is None:
        return []
    host = {"host": episode.red[0].host.name}
    subjects = [host | {"device": card} for card in episode.cards] or [host]
    return [s for s in subjects if _last(state, episode, s) > state.lifecycle.reset_time(s)]


def _trials(state: JudgeState, part: RunPart, subject: Subject) -> list[Trial]:
    """Return the part's failed trials that count against the host or the card."""
    summary, card = state.parts.summary(part), subject.get("device")
    usual = set(summary.sample).difference(summary.unusual)
    return [
        trial
        for trial in state.trials.of_part[part].values()
        if trial not in usual and (not card or card in trial.devices)
    ]


def _last(state: JudgeState, episode: HostEpisode, subject: Subject) -> float:
    for part in reversed(episode.red):
        if trials := _trials(state, part, subject):
            return max(trial.failures[-1].time for trial in trials)
    return 0.0


def _why_over(
    state: JudgeState, finding: Finding, host: Host, latest: HostEpisode | None
) -> ClosedReason | None:
    """Return the reason to close a finding that is not proven now, or None to keep it."""
    if latest and latest.red[-1].last_time >= finding.since:
        return "recovered" if latest.ended else "explained" if _subjects(state, latest) else None
    parts = state.timeline.since(finding.since, host)[-parameters.HOST_WINDOW.before :]
    red = [part for part in parts if state.parts.summary(part).unusual]
    recent = parts[-_CLEAN_PARTS:]
    in_use = bool(recent) and state.lifecycle.heard(finding.subject) >= recent[0].first_time
    if len(recent) == _CLEAN_PARTS and in_use and set(recent).isdisjoint(red):
        return "recovered"
    is_whole = bool(parts) and parts[0].first_time <= finding.since + 1
    return "explained" if is_whole and len(red) < 2 else None


def _elsewhere(state: JudgeState, trials: list[Trial], since: float) -> tuple[int, int]:
    """Return how often some of these tests failed, and ran, on other hosts since then."""
    failures = passes = 0
    for history, trial in list({each.history: each for each in trials}.items())[-_TESTS_COMPARED:]:
        host = trial.part.host
        passes += state.trials.passes_away(trial).between(since, float("inf"))
        latest = history.lanes[trial.lane][-2 * parameters.TRIALS_READ :]
        failures += sum(each.time > since and each.part.host is not host for each in latest)
    return failures, failures + passes


def _describe(state: JudgeState, episode: HostEpisode, subject: Subject) -> tuple[str, Json]:
    trials = [trial for part in episode.red for trial in _trials(state, part, subject)]
    failures = [failure for trial in trials for failure in trial.failures]
    card, platform = subject.get("device"), episode.red[0].platform
    results = sum(map(state.indexes.results, episode.parts))
    results = results_on(state, card, episode.parts) if card else results
    failed_away, ran_away = _elsewhere(state, trials, episode.red[0].first_time)
    facts = evidence.about(failures) | evidence.about_tests(failures)
    facts |= {
        "results": results,
        "expected": round(results * failed_away / max(ran_away, 1), 2),
        "elsewhere": {"failures": failed_away, "results": ran_away},
        "platform": platform,
        "caveat": None,
    }
    if episode.probation:
        facts["relapse_after"] = format_time(episode.probation.reset)
    name, runs = describe_machine(subject), count(facts["run_count"], "run")
    if not state.indexes.has_passes:
        facts["caveat"] = "Only failures are sent, so this rests on their errors alone."
        known = next(filter(None, (each.known_error for each in episode.summaries.values())))
        return f"{name} failed in {runs} with errors that suggest {known.name}.", facts
    what = f"{len(failures):,} of {count(results, 'result')} ({evidence.some_tests(facts)})"
    summary = f"{name} failed {what} in {runs}"
    if kills_jobs := all(trial.history.job is not None for trial in trials):
        summary = f"{name} killed the job outside any test in {runs} of {len(episode.parts):,}"
    if episode.probation:
        summary += " since its reset, as it did before"
    if card and (twins := sorted(common_cards(trials) - {card})):
        facts["caveat"] = f"Card {', '.join(twins)} was also in use at every failure."
    elif not card and not episode.has_peers:
        rival = f"platform {platform}" if platform else "its platform"
        doubt = f"no other host runs these tests, so the host and {rival} cannot be told apart"
        facts["caveat"] = f"{doubt[0].upper()}{doubt[1:]}."
        return f"{summary}, but {doubt}.", facts
    if not ran_away:
        return f"{summary}.", facts
    away = f"{failed_away:,} of {count(ran_away, 'time')} on other hosts"
    return f"{summary}, while {'such jobs' if kills_jobs else 'such tests'} failed {away}.", facts
