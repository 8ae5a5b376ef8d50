"""Sick hosts: for a time, a host's runs fail tests that pass on other hosts."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from functools import cached_property, partial
from itertools import chain
from typing import NamedTuple

from whyred.judge import parameters
from whyred.judge.detectors.cards import find_cards
from whyred.judge.detectors.change_points import Episode, Hit, find_episodes, find_support
from whyred.judge.detectors.outage import is_in_outage
from whyred.judge.detectors.probation import (
    PastFault,
    Probation,
    find_probations,
    usual_signatures,
)
from whyred.judge.history.indexes import Cards
from whyred.judge.history.parts import PartSummary
from whyred.judge.history.timeline import OnPlatform
from whyred.judge.history.trials import Trial
from whyred.judge.state import JudgeState
from whyred.judge.stats import even_sample, log_odds
from whyred.store.entities import Host, RunPart

_CLEAN_READ = 16  # parts after a red one whose cards are looked up
_PEERS = 4  # parts of other hosts on each side of a red one


class HostEpisode:
    """One stretch of a host's red parts, proven or not. `window` has the host's parts around it.

    It has a `probation` if that added to its evidence.
    """

    def __init__(
        self,
        state: JudgeState,
        episode: Episode[RunPart],
        window: list[RunPart],
        was_reset: bool,
        probation: Probation | None = None,
    ) -> None:
        self.probation = probation
        self._state, self.episode, self._window = state, episode, window
        self.red = episode.items
        self.ended = episode.ended or was_reset

    @cached_property
    def parts(self) -> list[RunPart]:
        """The host's parts from the first red one to the last, or to the newest if it goes on."""
        first, last = (self._window.index(self.red[end]) for end in (0, -1))
        return self._window[first : last + 1] if self.ended else self._window[first:]

    @cached_property
    def cards(self) -> Cards | None:
        """The cards at fault: () if it is the whole host, and None if it is too early to say."""
        cards = find_cards(self._state, self.red[-parameters.PARTS_SAMPLED :], self._window)
        if cards is not None or not self.probation:
            return cards
        # Until the failures say otherwise, it is what it was before.
        if not (card := self.probation.fault.device):
            return ()
        return (card,) if all(card in each.cards for each in self.summaries.values()) else None

    @cached_property
    def summaries(self) -> dict[RunPart, PartSummary]:
        sample = even_sample(self.red, parameters.PARTS_SAMPLED)
        return {part: self._state.parts.summary(part) for part in sample}

    @cached_property
    def has_peers(self) -> bool:
        trials = (summary.unusual[0] for summary in self.summaries.values())
        return any(self._state.trials.features(trial).has_peers for trial in trials)

    @cached_property
    def is_proven(self) -> bool:
        """Whether the evidence is enough, and its tests have passed on a peer since it began."""
        if self.episode.log_odds < self._state.proof:
            return False
        if not self.has_peers or any(each.known_error for each in self.summaries.values()):
            return True
        features = self._state.trials.features
        return any(
            self._passed_elsewhere(trial)
            for summary in list(self.summaries.values())[1:]
            for trial in summary.unusual[:2]
            if features(trial).has_peers
        )

    def _passed_elsewhere(self, trial: Trial) -> bool:
        away = self._state.trials.passes_away(trial)
        return away.between(self.red[0].first_time, self.red[-1].first_time) > 0


class HostAt(NamedTuple):
    """The episode that a red part is in. `support` is the evidence of the host's other parts."""

    episode: HostEpisode
    support: float


def host_episode_of(state: JudgeState, part: RunPart) -> HostAt | None:
    return host_episodes(state, part).get(part) if state.parts.summary(part).unusual else None


def host_episodes(state: JudgeState, part: RunPart) -> dict[RunPart, HostAt]:
    """Return the episodes of this part's host around it, by each red part."""
    return state.windows.judge(part.host, part, parameters.HOST_WINDOW, partial(_detect, state))


def probations_of(state: JudgeState, name: str) -> list[Probation]:
    search = partial(find_probations, state, name, partial(_faults_before, state, name))
    return state.cached(("probation", name), search)


def _faults_before(state: JudgeState, name: str, reset: float) -> list[PastFault]:
    """Return what the host's last proven episode before this time was about."""
    host = state.store.hosts.get(name)
    parts = state.timeline.of(host) if host else []
    end = bisect_left(parts, reset, key=lambda part: part.first_time)
    window = parts[max(0, end - parameters.HOST_WINDOW.before) : end]
    if not (red := _red(state, window)):
        return []
    hits, clean = _hits(state, window, _Accidents(state, red), reset)
    for each in reversed(find_episodes(hits, clean, parameters.CLEAN_RUN, state.proof)):
        episode = HostEpisode(state, each, window, was_reset=True)
        if episode.is_proven and episode.cards is not None:
            signatures = frozenset(usual_signatures(episode.summaries.values()))
            last = episode.red[-1].last_time
            return [PastFault(card, last, signatures) for card in episode.cards or ("",)]
    return []


def _red(state: JudgeState, parts: list[RunPart]) -> list[RunPart]:
    return [part for part in parts if part.failures and state.parts.summary(part).unusual]


def is_on_sick_host(state: JudgeState, trial: Trial) -> bool:
    """Return whether a proven episode has the trial, and the test's own history does not."""
    if trial.part.is_summarized:
        return _was_found_sick(state, trial)
    summary = state.parts.summary(trial.part)
    if trial in summary.sample and trial not in summary.unusual:
        return False
    found = host_episode_of(state, trial.part)
    return bool(found and found.episode.is_proven)


def _was_found_sick(state: JudgeState, trial: Trial) -> bool:
    """Finding an episode again would read hundreds of old runs, so its finding stands in for it."""
    host, covers = {"host": trial.part.host.name}, state.lifecycle.covers
    cards = (host | {"device": card} for card in trial.devices)
    return covers("host_failing", host, trial.time) or any(
        covers("device_failing", card, trial.time) for card in cards
    )


def _detect(state: JudgeState, window: list[RunPart]) -> dict[RunPart, HostAt]:
    red = _red(state, window)
    probations = probations_of(state, red[0].host.name) if red else []
    if len(red) < 1 + state.indexes.has_passes and not probations:
        return {}
    accidents = _Accidents(state, red)
    until = math.inf if window[-1] is state.timeline.of(red[0].host)[-1] else window[-1].first_time
    found: dict[RunPart, HostAt] = {}
    for parts, was_reset in _between_resets(state, window):
        hits, clean = _hits(state, parts, accidents, until)
        relapses = _relapses(state, hits, probations)
        hits = [
            hit._replace(weight=hit.weight + parameters.PROBATION) if hit.item in relapses else hit
            for hit in hits
        ]
        support = find_support(hits, parameters.CLEAN_RUN, state.proof)
        for each in find_episodes(hits, clean, parameters.CLEAN_RUN, state.proof):
            probation = next(filter(None, map(relapses.get, each.items)), None)
            episode = HostEpisode(state, each, window, was_reset, probation)
            found |= {part: HostAt(episode, support[part]) for part in episode.red}
    return found


def _relapses(
    state: JudgeState, hits: list[Hit[RunPart]], probations: list[Probation]
) -> dict[RunPart, Probation]:
    """Return the red parts that count for more because the host, or a card, is on probation.

    The first may be an accident or a bad change, unless it has a machine's old error on sound code.
    """
    found: dict[RunPart, Probation] = {}
    for probation in probations:
        summaries = ((hit.item, state.parts.summary(hit.item)) for hit in hits if hit.weight)
        alike = [each for each in summaries if probation.is_relapse(*each)]
        for place, (part, summary) in enumerate(alike):
            is_telling = summary.known_error and probation.has_old_error(summary)
            if place or (is_telling and (part.mainline or summary.cleared)):
                found[part] = probation
    return found


def _between_resets(state: JudgeState, parts: list[RunPart]) -> list[tuple[list[RunPart], bool]]:
    """Split the parts at each reset of the host, or of the card that had the failures."""
    stretches, window, name = [], parts, parts[0].host.name
    resets = [(time, card) for (host, card), time in state.store.resets.items() if host == name]
    for time, card in sorted(resets):
        before = [part for part in parts if part.first_time < time]
        red = [part for part in before if state.parts.summary(part).unusual]
        if not card or find_cards(state, red[-parameters.PARTS_SAMPLED :], window) == (card,):
            stretches.append((before, True))
            parts = parts[len(before) :]
    return [*stretches, (parts, False)]


class _Accidents:
    """How often other hosts' parts are red for no lasting reason, up to a host's last red one.

    A test that counts against this host counts against the others too, however usual it is there.
    """

    def __init__(self, state: JudgeState, red: list[RunPart]) -> None:
        self._state, self._last = state, red[-1]
        summaries = (each for each in map(state.parts.summary, red) if not each.is_hit)
        self._tests = {trial.history for each in summaries for trial in each.unusual}
        parts_of = state.timeline.of
        platforms = {part.platform for part in red}
        self._is_only_platform = all(
            len(parts_of(OnPlatform(each))) == len(parts_of(None)) for each in platforms
        )
        self._lines: dict[OnPlatform | None, dict[str | None, list[float]]] = {}

    def chance(self, part: RunPart, size: float) -> float:
        """Return the share of parts like this one with an accident of about this size or more.

        Its job's share is shrunk towards its platform's, and that towards the project's.
        """
        everywhere = self._sizes(None)
        there = everywhere if self._is_only_platform else self._sizes(OnPlatform(part.platform))
        least, weight = size / parameters.SIMILAR_SIZE, parameters.PRIOR_PARTS
        sizes = everywhere[None]
        project = (len(sizes) - bisect_left(sizes, least)) / (len(sizes) + 1)
        sizes = there[None]
        red = len(sizes) - bisect_left(sizes, least)
        platform = (red + weight * project + 0.5) / (len(sizes) + weight + 1)
        sizes = there.get(part.job, [])
        red = len(sizes) - bisect_left(sizes, least)
        return max(platform, (red + weight * platform) / (len(sizes) + weight))

    def _sizes(self, line: OnPlatform | None) -> dict[str | None, list[float]]:
        if line not in self._lines:
            self._lines[line] = self._read(line)
        return self._lines[line]

    def _read(self, line: OnPlatform | None) -> dict[str | None, list[float]]:
        """Return the size of each part's accident, sorted, for each job and for all together.

        A part that follows a red one on its host is left out, so that a sick host counts once.
        """
        sizes: dict[str | None, list[float]] = defaultdict(list)
        last_size: dict[Host, float] = {}
        own, summary_of, tests = self._last.host, self._state.parts.summary, self._tests
        for part in self._state.timeline.before(self._last, line, parameters.PARTS_COMPARED):
            summary, host = summary_of(part), part.host
            size = summary.size if tests.isdisjoint(summary.usual_tests) else self._size(summary)
            if host is not own and not last_size.get(host):
                sizes[part.job].append(size)
            last_size[host] = size
        sizes[None] = list(chain(*sizes.values()))
        for each in sizes.values():
            each.sort()
        return sizes

    def _size(self, summary: PartSummary) -> float:
        same = [trial for trial in summary.usual if trial.history in self._tests]
        return summary.size_of(summary.unusual + same)


def _hits(
    state: JudgeState, parts: list[RunPart], accidents: _Accidents, until: float
) -> tuple[list[Hit[RunPart]], float]:
    """Return the red parts with their weights, and the clean parts after the last."""
    hits: list[Hit[RunPart]] = []
    clean: list[RunPart] = []
    occasions: Counter[object] = Counter()
    for part in parts:
        summary = state.parts.summary(part)
        if not summary.unusual:
            if not summary.is_hit and not summary.with_change:
                clean.append(part)
        elif not is_in_outage(state, summary.unusual[0]) and not _is_shared(state, part, until):
            gap = _count_clean(state, hits[-1].item, clean, part) if hits else 0
            occasion = part.run if part.mainline or summary.cleared else part.change_name
            weight = 0.0 if occasions[occasion] else _weight(state, part, accidents)
            occasions[occasion] += 1
            floor = summary.relapses * parameters.RELAPSE
            hits.append(Hit(part, weight, gap, floor, "" if summary.cleared else part.change_name))
            clean = []
    return hits, _count_clean(state, hits[-1].item, clean, None) if hits else 0


def _is_shared(state: JudgeState, part: RunPart, until: float) -> bool:
    """Return whether it failed in bulk, as most other hosts did just before it or just after."""
    if not state.parts.summary(part).is_hit:
        return False
    line = OnPlatform(part.platform)
    parts, place = state.timeline.of(line), state.timeline.place(part, line)
    for side in (
        parts[max(0, place - 3 * _PEERS) : place][::-1],
        parts[place : place + 3 * _PEERS],
    ):
        peers = [each for each in side if each.host is not part.host and each.first_time <= until]
        hit = [each for each in peers[:_PEERS] if state.parts.summary(each).is_hit]
        if len(hit) >= max(2, min(len(peers), _PEERS) - 1):
            return True
    return False


def _count_clean(
    state: JudgeState, red: RunPart, clean: list[RunPart], following: RunPart | None
) -> int:
    """Count the clean parts after a red one. Those that did not use its cards do not clear them."""
    cards = state.parts.summary(red).cards if clean else frozenset()
    if following and cards:
        cards &= state.parts.summary(following).cards
    if not cards:
        return len(clean)
    used = (state.indexes.results_by_cards(part) for part in clean[: 8 * _CLEAN_READ])
    count = 0
    for each in used:
        count += not each or any(cards.intersection(some) for some in each)
        if count >= _CLEAN_READ:
            return len(clean)
    return count


def _weight(state: JudgeState, part: RunPart, accidents: _Accidents) -> float:
    summary, judge = state.parts.summary(part), state.settings.judge
    is_lone = summary.size <= 1 and summary.unusual[0].history.job is None
    least = judge.mishaps
    if not part.mainline and not summary.cleared:
        # Most bad changes fail just one test.
        least = max(least, judge.bad_changes * (1 if summary.size <= 1 else 0.5))
    chance = min(accidents.chance(part, 1), 2 * accidents.chance(part, summary.size))
    share = parameters.SICK_RUN_OF_ONE_TEST if is_lone else parameters.SICK_RUN_SHARE
    weight = math.log(share / max(least, chance))
    # Until another host passes these tests, they may simply be broken.
    if not summary.is_hit and all(state.trials.features(t).continues for t in summary.unusual):
        weight = 0.0
    if known := summary.known_error:
        # With only failures to go by, no later pass can bear an error out, so a sure one must do.
        if not state.indexes.has_passes and known.probability >= parameters.SURE_ERROR:
            return state.proof
        weight = max(weight, log_odds(known.probability) + parameters.KNOWN_ERROR)
    return max(0.0, weight)
