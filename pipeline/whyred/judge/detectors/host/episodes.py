"""Finding the episodes in a host's history: stretches in which its runs fail too often."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from whyred.judge.attribution import Rank
from whyred.judge.concentration import concentration
from whyred.judge.detectors.host.cards import Cards, find_cards
from whyred.judge.detectors.outage import is_hit
from whyred.judge.state import JudgeState
from whyred.judge.stats import log_add
from whyred.store.entities import Failure, Host, RunPart, Test

_MOST_WEIGHED = 200
_FITTED_RATE = 1.0  # the price of choosing the rate that fits best
_LEAST = 1.0
_FEW = 3  # where more failures are expected, one or two extra ones say nothing
_SIBLINGS = 16
# A sick host still passes some runs, and more of those from jobs that have not shown the fault.
_PASSED_SAME_JOB = -math.log(0.35)
_PASSED_OTHER_JOB = -math.log(0.7)
# Real tests fail in clusters, so the ratio that takes them as independent is too high.
_OVERDISPERSION = 2
_TESTS_COMPARED = 6
_PEER_RESULTS = 60
_PARTS_READ = 12


@dataclass(slots=True)
class HostEvidence:
    """What one red part says against its host.

    `surprise` is the log likelihood ratio of a sick host against the tests' usual rates.
    """

    surprise: float
    failures: list[Failure]
    _cleared: bool = False
    _checked_at: int = -1

    def code_is_cleared(self, state: JudgeState) -> bool:
        """Return whether the failures passed on the same code. It is cached until new results."""
        parts = state.store.changes[self.failures[0].part.change_name]
        results = sum(part.results for part in parts[-_SIBLINGS:]) + len(parts)
        if not self._cleared and self._checked_at != results:
            self._cleared, self._checked_at = state.code_is_cleared(self.failures), results
        return self._cleared


def host_evidence_of(state: JudgeState, part: RunPart) -> HostEvidence | None:
    """Return the part's evidence, or None if it failed no more than its tests usually do."""
    failures = [] if part in state.in_outage else state.blames.left_for(Rank.MACHINE, part.failures)
    if not failures:
        return None
    trials = state.indexes.trials(part) - (len(part.failures) - len(failures))
    expected = trials * state.rates.mean
    step = len(failures) // _MOST_WEIGHED + 1
    if expected > _FEW and len(failures) < expected + 2 * math.sqrt(expected):
        return None
    sample = failures[::step]
    times = Counter(failure.test for failure in sample)
    unattributed = Counter(failure.test for failure in state.blames.held_at(Rank.NOBODY, sample))
    rates = {test: state.rates.usual(test, without=unattributed[test]) for test in times}
    unusual = step * sum(rate < len(times) * step / trials for rate in rates.values())
    extra = min(unusual, trials) / (trials + 1)  # the rate that a sick host would add

    surprise = 0.0
    if extra:
        surprise = step * sum(math.log1p(extra * (1 - rate) / rate) for rate in rates.values())
        surprise += (trials - len(failures)) * math.log1p(-extra) - _FITTED_RATE
    kept_here = {test: concentration(state, test, part.host) or 0 for test in list(times)[:8]}
    concentrated = {test for test, weight in kept_here.items() if weight >= state.proof / 2}
    surprise = max(surprise, sum(kept_here[test] for test in concentrated))
    if surprise < _LEAST:
        return None
    telling = [f for f in sample if rates[f.test] < extra or f.test in concentrated]
    return HostEvidence(surprise, telling or sample)


class Accidents(NamedTuple):
    """The chance that a part on a healthy host is red all the same."""

    mainline: float
    change: float


class Comparison(NamedTuple):
    """What some of the failing tests did on other hosts meanwhile."""

    failures: int
    results: int
    has_peers: bool
    others_ran_well: bool


@dataclass(eq=False)
class HostEpisode:
    """`parts` run from its first red part on. `cards` is None while it could be a card or not."""

    host: Host
    parts: list[RunPart]
    red: list[RunPart]
    cards: Cards | None
    elsewhere: Comparison
    ended: bool

    @property
    def is_confirmed(self) -> bool:
        """Whether the tests are seen to pass on other hosts, if any other runs them."""
        failures, results, has_peers, others_ran_well = self.elsewhere
        passes = results - failures
        return not has_peers or (others_ran_well and passes >= 2 and passes > failures)


class EpisodeSearch:
    """Finds one host's episodes by a cumulative sum. No run part outweighs one accident."""

    def __init__(
        self,
        state: JudgeState,
        host: Host,
        red_parts: Mapping[RunPart, HostEvidence],
        accidents: Accidents,
    ) -> None:
        self._state, self._host = state, host
        self._red_parts, self._accidents = red_parts, accidents

    def of(self, parts: list[RunPart]) -> list[HostEpisode]:
        found: list[HostEpisode] = []
        for stretch, was_reset in self._between_resets(parts):
            while onset := self._onset(stretch):
                stretch = stretch[onset[0] :]
                episode = self._follow(stretch, onset[1] - onset[0])
                stretch = stretch[len(episode.parts) :]
                episode.ended |= was_reset
                found.append(episode)
        return found

    def _between_resets(self, parts: list[RunPart]) -> list[tuple[list[RunPart], bool]]:
        """Split the parts at each reset of the host, or of the card that had the failures."""
        stretches = []
        resets = self._state.store.resets
        mine = [(time, card) for (host, card), time in resets.items() if host == self._host.name]
        for time, card in sorted(mine):
            before = [part for part in parts if part.first_time < time]
            red = [part for part in before if part in self._red_parts]
            if not card or self._cards(red) == (card,):
                stretches.append((before, True))
                parts = parts[len(before) :]
        return [*stretches, (parts, False)]

    def _onset(self, parts: list[RunPart]) -> tuple[int, int] | None:
        """Return where the sum last rose from zero and where it reached proof, if it did."""
        total, start = 0.0, 0
        red: list[RunPart] = []
        for place, part in enumerate(parts):
            if part in self._red_parts:
                if total <= 0:
                    total, start, red = 0.0, place, []
                total += self._weight(part, red, _OVERDISPERSION)
                red.append(part)
                if total >= self._state.proof:
                    return start, place
            elif total > 0:
                same_job = any(part.job == each.job for each in red)
                penalty = _PASSED_SAME_JOB if same_job else _PASSED_OTHER_JOB
                total -= penalty * self._size(part, red[-1])
        return None

    def _follow(self, parts: list[RunPart], proven_at: int) -> HostEpisode:
        """Return the episode, which lasts until clean parts are too many for a host this sick."""
        red = [part for part in parts[: proven_at + 1] if part in self._red_parts]
        cards = self._cards(red)
        last, recovery, ended = proven_at, 0.0, False
        pending: list[RunPart] = []
        for place in range(proven_at + 1, len(parts)):
            part = parts[place]
            if part in self._red_parts:
                pending.append(part)
                recovery -= self._weight(part, [])
                if recovery <= 0:
                    red += pending
                    last, recovery, pending = place, 0.0, []
            elif self._tries(cards, part):
                recovery -= math.log1p(-len(red) / (last + 3)) * self._size(part, red[-1])
                if ended := recovery >= self._state.proof:
                    break
        own = parts[: last + 1] if ended else parts
        return HostEpisode(self._host, own, red, self._cards(red), self._compare(red), ended)

    def _weight(self, part: RunPart, earlier: list[RunPart], dispersion: float = 1) -> float:
        state, host_evidence = self._state, self._red_parts[part]
        suspect = not part.mainline and not host_evidence.code_is_cleared(state)
        if any(each.run is part.run for each in earlier):
            return 0.0
        if suspect and any(each.change_name == part.change_name for each in earlier):
            return 0.0
        accident = self._accidents.change if suspect else self._accidents.mainline
        return -log_add(
            math.log(accident), math.log1p(-accident) - host_evidence.surprise / dispersion
        )

    def _size(self, part: RunPart, like: RunPart) -> float:
        """Return the part's weight, up to 1. A short part has had less chance to fail."""
        trials = self._state.indexes.trials
        return min(1.0, 2 * trials(part) / max(trials(like), 1))

    def _tries(self, cards: Cards | None, part: RunPart) -> bool:
        """Return whether the cards were in use. Passes on other cards do not clear them."""
        subjects = [{"host": self._host.name, "device": card} for card in cards or ()]
        return all(self._state.lifecycle.heard(subject) >= part.first_time for subject in subjects)

    def _cards(self, red: list[RunPart]) -> Cards | None:
        return find_cards(
            self._state, {part: self._red_parts[part].failures for part in red[-_PARTS_READ:]}
        )

    def _compare(self, red: list[RunPart]) -> Comparison:
        state, red = self._state, red[-_PARTS_READ:]
        tests = dict.fromkeys(self._red_parts[part].failures[0].test for part in reversed(red))
        code_time = state.lineage.code_time(red[0])
        failures = results = 0
        has_peers = False
        for test in list(tests)[:_TESTS_COMPARED]:
            for part, failed in self._on_peers(test, red):
                has_peers = True
                if (
                    part.last_time >= red[0].first_time
                    and state.lineage.code_time(part) >= code_time
                ):
                    failures, results = failures + failed, results + 1
        return Comparison(failures, results, has_peers, self._others_ran_well(red))

    def _on_peers(self, test: Test, red: list[RunPart]) -> list[tuple[RunPart, bool]]:
        """Its results on the platform's other hosts, up to soon after the last red part."""
        state = self._state
        rows = state.indexes.rows_since(test, red[0].first_time, earlier=100)
        away = state.indexes.part_host[rows.part] != self._host.id
        rows = rows[(rows.passed | rows.failed) & away].by_time()
        end = int(rows.time.searchsorted(red[-1].last_time)) + _TESTS_COMPARED
        rows = rows[max(0, end - _PEER_RESULTS) : end]
        parts = map(state.store.parts.__getitem__, rows.part.tolist())
        results = zip(parts, rows.failed.tolist(), strict=True)
        return [(part, failed) for part, failed in results if part.platform == red[0].platform]

    def _others_ran_well(self, red: list[RunPart]) -> bool:
        """Return whether another host had a sound run meanwhile, which rules out an outage."""
        since = red[max(0, min(len(red) - 2, len(red) // 2))].first_time
        return any(
            part.host is not self._host and not is_hit(self._state, part)
            for part in self._state.timeline.since(since)[:_PEER_RESULTS]
        )
