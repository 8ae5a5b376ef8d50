"""Breakages: from some commit on, a test or a job fails wherever it runs."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from whyred.judge import parameters
from whyred.judge.detectors.change_points import Episode, Hit, find_episodes
from whyred.judge.detectors.outage import is_in_outage
from whyred.judge.history.lineage import mainline_commit, occasion_of
from whyred.judge.history.trials import TestHistory, Trial, place_of
from whyred.judge.history.windows import around
from whyred.judge.state import JudgeState
from whyred.store.arrays import Array
from whyred.store.entities import Host, RunPart

_NEIGHBOURS = 8  # failed trials on each side that are looked at before a search


@dataclass(eq=False)
class LaneStreak:
    """An episode in one lane. `passed_before` and `passed_after` are ages of code."""

    episode: Episode[Trial]
    last_good: RunPart | None
    passed_before: float
    passed_after: float
    on_mainline: set[Trial]
    """Its trials that ran on mainline, or with a change on code that failed on mainline."""

    @property
    def first(self) -> Trial:
        return self.episode.hits[0].item


@dataclass(eq=False)
class Breakage:
    """Streaks on one branch that began together, each on its own platform. It may be unproven."""

    streaks: list[LaneStreak]
    trials: list[Trial] = field(default_factory=list)
    """In the order of the code. Changes' trials count only with a mainline failure beside them."""
    by_host: dict[Host, float] = field(default_factory=dict)
    """The evidence from each host."""
    weights: dict[Trial, float] = field(default_factory=dict)
    has_peers: bool = True
    is_proven: bool = False

    @property
    def passes(self) -> int:
        return round(sum(streak.episode.clean for streak in self.streaks))

    @property
    def first_bad(self) -> str:
        return mainline_commit(self.trials[0].part)

    @property
    def last_good(self) -> str:
        known = [streak for streak in self.streaks if streak.last_good]
        newest = max(known, key=lambda streak: streak.passed_before, default=None)
        return newest.last_good.commit if newest and newest.last_good else ""

    def support(self, trial: Trial) -> float:
        """Return the evidence of the other trials. This host's count for little if it has peers."""
        here = self.by_host.get(trial.part.host, 0.0)
        others_here = max(0.0, here - self.weights.get(trial, 0.0))
        return sum(self.by_host.values()) - here + others_here / (3 if self.has_peers else 1)


def breakage_of(state: JudgeState, trial: Trial) -> Breakage | None:
    """Return the breakage, proven or not, that has this trial and at least one other."""
    if not _has_neighbour(state, trial):
        return None
    history = trial.history
    span = around(parameters.TEST_WINDOW, place_of(trial, history.trials))
    find = partial(_by_trial, state, history, span)
    return state.cached((history, span.start, min(span.stop, len(history.trials))), find).get(trial)


def is_broken(state: JudgeState, trial: Trial) -> bool:
    if len(trial.history.trials) < 3:
        return False
    breakage = breakage_of(state, trial)
    return bool(breakage and breakage.is_proven and trial in breakage.weights)


def find_breakages(state: JudgeState, history: TestHistory, trials: list[Trial]) -> list[Breakage]:
    lanes: dict[int, list[Trial]] = defaultdict(list)
    for trial in trials:
        lanes[trial.lane].append(trial)
    streaks = [each for own in lanes.values() for each in _streaks(state, history, own)]
    streaks.sort(key=lambda streak: _code_order(state, streak.first))
    breakages: list[Breakage] = []
    for streak in streaks:
        for breakage in reversed(breakages[-_NEIGHBOURS:]) if len(lanes) > 1 else ():
            if _began_together(state, breakage, streak):
                breakage.streaks.append(streak)
                break
        else:
            breakages.append(Breakage([streak]))
    for breakage in breakages:
        _weigh(state, breakage)
    return breakages


def _by_trial(state: JudgeState, history: TestHistory, span: slice) -> dict[Trial, Breakage]:
    return {
        hit.item: breakage
        for breakage in find_breakages(state, history, history.trials[span])
        for streak in breakage.streaks
        for hit in streak.episode.hits
    }


def _has_neighbour(state: JudgeState, trial: Trial) -> bool:
    """Return whether another failure is near enough for a search to be worth its cost."""
    features = state.trials.features
    # Where only failures are sent, every test seems to fail always.
    if not state.indexes.has_passes:
        return False
    if len(trial.history.trials) < 2 or not _may_be_broken(state, trial):
        return False
    for other in trial.history.near(trial, _NEIGHBOURS):
        if other is not trial and _are_near(state, trial, other) and _may_be_broken(state, other):
            return True
    return bool(features(trial).continues) and len(trial.history.lanes) > 2


def _may_be_broken(state: JudgeState, trial: Trial) -> bool:
    """Return False if it passed on a retry or on its base, or failed for a reason of its run's."""
    features = state.trials.features(trial)
    if features.retried or trial.failures[0] in state.claims.poisoned:
        return False
    in_bulk = trial.part in state.parts.in_bulk
    if in_bulk and not features.has_peers and state.parts.summary(trial.part).is_wipeout:
        return False
    if features.base_passed and not state.trials.failed_at(trial.history, trial.part.base):
        return False
    return not is_in_outage(state, trial)


def _are_near(state: JudgeState, first: Trial, second: Trial) -> bool:
    """Return whether they are of one commit, or the test has hardly passed between them."""
    if mainline_commit(first.part) == mainline_commit(second.part) != "":
        return True
    earlier, later = (first, second) if first.time <= second.time else (second, first)
    features = state.trials.features(later)
    if first.lane == second.lane:
        return features.previous is earlier and features.gap < parameters.PASSES_TO_RECOVER
    if features.gap and features.previous and features.previous.time >= earlier.time:
        return False
    # Where many passes lie between them, there is no need to read the rows.
    between = features.passes_anywhere - state.trials.features(earlier).passes_anywhere
    if between > parameters.PEER_WITHIN + 4 * len(first.history.lanes):
        return False
    passes = state.trials.passes(first.history).in_lane(later.lane)
    return not passes.between(earlier.time, later.time)


def _code_order(state: JudgeState, trial: Trial) -> tuple[float, float]:
    return state.lineage.code_time(trial.part), trial.time


def _streaks(state: JudgeState, history: TestHistory, failed: list[Trial]) -> list[LaneStreak]:
    """Return the episodes in one lane's failed trials, which are given in time order."""
    trials: list[Trial] = []
    retries: list[int] = []  # how many trials had passed on a retry before each
    retried = 0
    for trial in sorted(failed, key=partial(_code_order, state)):
        if state.trials.features(trial).retried:
            retried += 1
        elif _may_be_broken(state, trial):
            trials.append(trial)
            retries.append(retried)
    if not trials:
        return []
    passes = _LanePasses(state, history, failed[0].lane)
    keys = np.array([complex(*_code_order(state, trial)) for trial in trials])
    passed = passes.keys.searchsorted(keys, "right").tolist()
    places = [sum(pair) for pair in zip(passed, retries, strict=True)]
    hits = _hits(state, history, trials, places)
    on_mainline = _on_failing_mainline(state, trials, passes)
    # The slack keeps rounding from asking for one pass more.
    clean_weight = state.proof / parameters.PASSES_TO_RECOVER * (1 + 1e-9)
    clean_after = len(passes.keys) + retried - places[-1]
    streaks, start = [], 0
    for episode in find_episodes(hits, clean_after, clean_weight, state.proof):
        end = start + len(episode.hits)
        before, after = passed[start], passed[end - 1]
        streaks.append(
            LaneStreak(
                episode,
                last_good=passes.last_on_mainline(before),
                passed_before=passes.keys[before - 1].real if before else -math.inf,
                passed_after=passes.keys[after].real if after < len(passes.keys) else math.inf,
                on_mainline=on_mainline.intersection(episode.items),
            )
        )
        start = end
    return streaks


class _LanePasses:
    """One lane's passes, by the age of the code and then by time, as complex numbers sort.

    The change that mends a test passes before mainline does, so each change counts once.
    """

    def __init__(self, state: JudgeState, history: TestHistory, lane: int) -> None:
        passes = state.trials.passes(history).in_lane(lane)
        keys = passes["code_time"] + 1j * passes.time
        order = keys.argsort(kind="stable")
        changes = passes["change"][order]
        counted = changes == 0
        if not counted.all():
            counted[np.unique(changes, return_index=True)[1]] = True
        self.keys: Array = keys[order[counted]]
        self._parts = passes.parts[order[counted]]
        self._mainline = np.flatnonzero(changes[counted] == 0)
        self._store = state.store
        self.mainline_ages: list[float] = self.keys.real[self._mainline].tolist()

    def last_on_mainline(self, end: int) -> RunPart | None:
        place = int(self._mainline.searchsorted(end))
        return self._store.parts[self._parts.item(self._mainline[place - 1])] if place else None


def _on_failing_mainline(state: JudgeState, trials: list[Trial], passes: _LanePasses) -> set[Trial]:
    """Return mainline's trials, and those of changes whose nearest mainline trial failed."""
    found = {trial for trial in trials if trial.part.mainline}
    failed = sorted(state.lineage.code_time(trial.part) for trial in found)
    passed = passes.mainline_ages
    for trial in trials if failed else ():
        age = state.lineage.code_time(trial.part)
        failures, successes = bisect_right(failed, age), bisect_right(passed, age)
        last_failed = failures and (not successes or failed[failures - 1] >= passed[successes - 1])
        next_failed = failures < len(failed) and (
            successes == len(passed) or failed[failures] < passed[successes]
        )
        if last_failed or next_failed:
            found.add(trial)
    return found


def _hits(
    state: JudgeState, history: TestHistory, trials: list[Trial], places: list[int]
) -> list[Hit[Trial]]:
    """`places` has the number of passes before each trial."""
    # How often a failure follows a pass says how flaky the test is, however long a streak lasts.
    pairs = zip(trials, places, strict=True)
    starts = sorted({place for trial, place in pairs if trial.part not in state.parts.in_bulk})
    passes = len(state.trials.passes(history).in_lane(trials[0].lane))
    if len(history.lanes[trials[0].lane]) > len(trials) + parameters.TRIALS_READ:
        passes = places[-1] - places[0]
    hits: list[Hit[Trial]] = []
    counted: set[object] = set()
    for index, (trial, place) in enumerate(zip(trials, places, strict=True)):
        clean = place - places[index - 1] if index else 0
        if clean >= parameters.PASSES_TO_RECOVER:
            counted.clear()
        occasion = occasion_of(trial.part)
        weight = 0.0 if occasion in counted else _weight(state, trial, _rate(starts, place, passes))
        counted.add(occasion)
        hits.append(Hit(trial, weight, clean))
    return hits


def _rate(starts: list[int], place: int, passes: int) -> float:
    """Return the test's chance to fail, by the streaks other than the one at this place."""
    reach = parameters.RECENT_PASSES
    own = bisect_right(starts, place) - bisect_left(starts, place)
    near = bisect_right(starts, place + reach) - bisect_left(starts, place - reach) - own
    overall = (len(starts) - own + parameters.PRIOR_FAILURES) / (passes + parameters.PRIOR_PASSES)
    return min(1.0, max(overall, (near - 1) / reach))


def _weight(state: JudgeState, trial: Trial, rate: float) -> float:
    features, part = state.trials.features(trial), trial.part
    chance = max(rate**parameters.STREAK_DISCOUNT, state.accident(part))
    is_test = trial.history.job is None and trial.history not in state.trials.modules
    if (
        is_test
        and not features.passes_anywhere
        and state.indexes.results(part) <= len(part.failures)
    ):
        return 0.0
    if part in state.parts.in_bulk:
        summary, previous = state.parts.summary(part), features.continues
        if summary.is_wipeout and not (previous and previous.part.host is not part.host):
            return 0.0
        chance = max(chance, summary.scatter**parameters.STREAK_DISCOUNT)
    weight = -math.log(chance) / (2 if features.cleared else 1)
    known = state.parts.known_errors.match(trial.error)
    return weight * (1 - known.probability / 1.5) if known and known.suggests != "code" else weight


def _began_together(state: JudgeState, breakage: Breakage, streak: LaneStreak) -> bool:
    """Return whether the streak's platform has not passed since the breakage's first failure."""
    leader, first = breakage.streaks[0], streak.first
    return (
        state.lineage.branch(leader.first.part) == state.lineage.branch(first.part)
        and all(each.first.lane != first.lane for each in breakage.streaks)
        and streak.passed_before < state.lineage.code_time(leader.first.part)
        and state.lineage.code_time(first.part) < max(s.passed_after for s in breakage.streaks)
        and (
            leader.first.error.signature == first.error.signature
            or min(len(each.episode.hits) for each in (leader, streak)) > 2
        )
    )


def _weigh(state: JudgeState, breakage: Breakage) -> None:
    hits = [hit for streak in breakage.streaks for hit in streak.episode.hits]
    on_mainline = set().union(*(streak.on_mainline for streak in breakage.streaks))
    if has_mainline := any(hit.item.part.mainline for hit in hits):
        hits = [hit for hit in hits if hit.item in on_mainline]
    counted = set()
    for trial, weight, *_ in hits:
        # A change is one occasion on all platforms together.
        change = trial.part.change_name
        breakage.weights[trial] = weight = 0.0 if change and change in counted else weight
        if weight:
            counted.add(change)
        breakage.by_host[trial.part.host] = breakage.by_host.get(trial.part.host, 0.0) + weight
    breakage.trials = sorted(breakage.weights, key=partial(_code_order, state))
    breakage.has_peers = any(
        state.trials.features(streak.episode.hits[-1].item).has_peers for streak in breakage.streaks
    )
    most = parameters.ONE_HOST_SHARE * state.proof if breakage.has_peers else math.inf
    evidence = sum(min(weight, most) for weight in breakage.by_host.values())
    peaks = sum(streak.episode.log_odds for streak in breakage.streaks)
    breakage.is_proven = has_mainline and min(evidence, peaks) >= state.proof
