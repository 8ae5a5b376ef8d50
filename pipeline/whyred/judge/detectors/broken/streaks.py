"""Finding the stretches of a test's history in which it always fails."""

import math
from collections import Counter, defaultdict
from collections.abc import Container
from dataclasses import dataclass
from itertools import zip_longest
from operator import itemgetter
from typing import NamedTuple

from whyred.judge.attribution import Rank
from whyred.judge.history.lineage import mainline_commit, source
from whyred.judge.state import JudgeState
from whyred.judge.stats import even_sample
from whyred.store.entities import Failure, Host, RunPart
from whyred.store.rows import Rows

HISTORY = 100  # results before a streak that say how often the test fails by chance
PASSES_TO_RECOVER = 3
_LEAST_SHARE = 0.8
_MOST_CHANCES = 300
# Beta prior on a test's rate: most never fail, and a few often do.
_PRIOR_FAILURES, _PRIOR_TRIALS = 0.1, 10.0
_WEIGHED = 40
_SAMPLE = 16


class Trial(NamedTuple):
    """One pass or failure. Trials are ordered by the age of the code, and then by time."""

    code_time: float
    time: float
    part: RunPart
    failure: Failure | None


@dataclass(eq=False)
class Breakage:
    """`platform` is None if it is broken on all. `end` is the code time of its last failure."""

    branch: str
    platform: str | None
    failures: list[Failure]
    start: float
    end: float
    last_good: str
    first_bad: str
    passes: int = 0
    ended: bool = False
    lone_host: bool = False
    awaits_other_platforms: bool = False

    def overlaps(self, other: "Breakage") -> bool:
        return self.start <= other.end and other.start <= self.end


def trials_by_branch(
    state: JudgeState, rows: Rows, failures: list[Failure]
) -> dict[str, list[Trial]]:
    """One test's rows and their failures, less those that an outage or a cascade spoiled."""
    branches: dict[str, list[Trial]] = defaultdict(list)
    upcoming = iter(failures)
    rows = rows[rows.passed | rows.failed]
    for part_id, time, failed in zip(
        rows.part.tolist(), rows.time.tolist(), rows.failed.tolist(), strict=True
    ):
        part = state.store.parts[part_id]
        failure = next(upcoming) if failed else None
        if failure and (part in state.in_outage or state.blames.rank(failure) < Rank.BROKEN):
            continue
        trial = Trial(state.lineage.code_time(part), time, part, failure)
        branches[state.lineage.branch(part)].append(trial)
    return {branch: sorted(trials, key=itemgetter(0, 1)) for branch, trials in branches.items()}


def find_breakages(
    state: JudgeState, branch: str, trials: list[Trial], named: Container[str | None]
) -> list[Breakage]:
    """In one branch's trials: on all platforms where that fits, else on each by itself.

    `named` holds the platforms that open findings name.
    """
    everywhere = _scan(state, branch, None, trials)
    platforms = sorted({trial.part.platform for trial in trials})
    if len(platforms) == 1:
        return everywhere
    local = [
        breakage
        for platform in platforms
        for breakage in _scan(state, branch, platform, _on(platform, trials))
    ]
    everywhere = [wide for wide in everywhere if _is_wide(wide, local, trials, named)]
    for wide in everywhere:
        seen_on = {failure.part.platform for failure in wide.failures}
        wide.awaits_other_platforms = len(seen_on) == 1 and len(wide.failures) < 10
    return everywhere + [one for one in local if _stands_alone(one, everywhere, trials)]


def _is_wide(
    wide: Breakage, local: list[Breakage], trials: list[Trial], named: Container[str | None]
) -> bool:
    """Return whether a breakage is on all platforms. If one is named, another needs proof."""
    within = [one for one in local if wide.overlaps(one)]
    platforms = {one.platform for one in within}
    if len(platforms) == 1 and within[0].platform in named and None not in named:
        return False
    return not any(_spares(trials, wide.start, one.end) for one in within)


def _stands_alone(one: Breakage, everywhere: list[Breakage], trials: list[Trial]) -> bool:
    """Return whether one platform's breakage lasted well beyond every wider one."""
    return all(
        _spares(trials, one.start, wide.start, least=10) or _spares(trials, wide.end, one.end)
        for wide in everywhere
        if wide.overlaps(one)
    )


def _on(platform: str, trials: list[Trial]) -> list[Trial]:
    return [trial for trial in trials if trial.part.platform == platform]


def _spares(trials: list[Trial], start: float, end: float, least: int = 2) -> bool:
    """Whether some platform mostly passed on the code of this stretch."""
    balance: Counter[str] = Counter()
    for trial in trials:
        if start <= trial.code_time <= end:
            balance[trial.part.platform] += -2 if trial.failure else 1
    return max(balance.values(), default=0) >= least


def _scan(
    state: JudgeState, branch: str, platform: str | None, trials: list[Trial]
) -> list[Breakage]:
    found: list[Breakage] = []
    history: list[Trial] = []
    start = 0
    while start < len(trials):
        end = start
        while end < len(trials) and trials[end].failure:
            end += 1
        if end - start < 3 or not _is_proven(state, trials[start:end], history[-HISTORY:]):
            history += trials[start : end + 1]
            start = end + 1
            continue
        good = next((t.part for t in reversed(history) if not t.failure and t.part.mainline), None)
        first = trials[start]
        breakage = Breakage(
            branch,
            platform,
            failures=[],
            start=first.code_time,
            end=first.code_time,
            last_good=mainline_commit(good) if good else "",
            first_bad=mainline_commit(first.part),
        )
        start += _follow(breakage, trials[start:])
        hosts = {trial.part.host for trial in history[-HISTORY:]}
        breakage.lone_host = len(hosts | {failure.part.host for failure in breakage.failures}) == 1
        found.append(breakage)
    return found


def _follow(breakage: Breakage, trials: list[Trial]) -> int:
    """Extend it over stray passes until it recovers. Returns how many trials it took."""
    taken, mainline_passed = 0, False
    votes: set[object] = set()
    relapse: list[Failure] = []
    for place, trial in enumerate(trials, 1):
        if trial.failure:
            relapse.append(trial.failure)
            if not mainline_passed or _is_relapse(relapse):
                breakage.failures += relapse
                breakage.end, breakage.passes = trial.code_time, place - len(breakage.failures)
                taken, mainline_passed, votes, relapse = place, False, set(), []
            continue
        mainline_passed |= trial.part.mainline
        # The change that mends it passes before mainline does, however often it runs.
        votes.add(trial.part.change_name or place)
        passes = breakage.passes + len(votes)
        erratic = len(breakage.failures) < _LEAST_SHARE * (len(breakage.failures) + passes)
        if len(votes) >= PASSES_TO_RECOVER or (erratic and passes > PASSES_TO_RECOVER):
            breakage.ended = True
            break
    return taken


def _is_relapse(failures: list[Failure]) -> bool:
    """Return whether failures after a mainline pass are more than one change's or host's."""
    sources = len({source(failure.part) for failure in failures})
    return sources >= (2 if len({failure.part.host for failure in failures}) > 1 else 4)


def _is_proven(state: JudgeState, streak: list[Trial], history: list[Trial]) -> bool:
    """Return whether the streak is too long for a flake, and too widespread for accidents."""
    return _beats_chance(state, len(streak), history) and _beats_accidents(state, streak, history)


def _beats_chance(state: JudgeState, length: int, history: list[Trial]) -> bool:
    ranks = [state.blames.rank(trial.failure) for trial in history if trial.failure]
    flakes, passes = ranks.count(Rank.NOBODY), len(history) - len(ranks)
    surprise = sum(
        math.log((flakes + passes + _PRIOR_TRIALS + n) / (flakes + _PRIOR_FAILURES + n))
        for n in range(min(length, _WEIGHED))
    )
    # Every earlier result was a chance for a streak to begin.
    return surprise >= state.proof + math.log(1 + len(history) * _MOST_CHANCES / HISTORY)


def _beats_accidents(state: JudgeState, streak: list[Trial], history: list[Trial]) -> bool:
    by_host: dict[Host, float] = defaultdict(float)
    counted: set[object] = set()
    parts = list(dict.fromkeys(trial.part for trial in streak[-_WEIGHED:]))
    for part, following in zip_longest(parts, parts[1:]):
        if (part.change_name or part.run) not in counted:
            counted.add(part.change_name or part.run)
            chance = state.accident(part)
            if state.is_mass(state.indexes.first_attempts_failed[part], part):
                # A run that fails many tests at random says nothing of any one.
                cleared = state.code_is_cleared(part.failures) or _is_scatter(
                    state, part, following
                )
                chance = 1.0 if cleared else max(chance, state.settings.judge.bad_changes)
            by_host[part.host] -= math.log(chance)
    total, worst = sum(by_host.values()), max(by_host, key=by_host.__getitem__)
    if len(by_host) > 1 or any(trial.part.host is not worst for trial in history):
        # One sick host would explain all of its own failures, though few fail so little else.
        there = [trial.part for trial in streak[-_WEIGHED:] if trial.part.host is worst]
        narrow = all(state.indexes.first_attempts_failed[part] <= 2 for part in there)
        sick_host = -math.log(state.settings.judge.mishaps) * (1.5 if narrow else 1)
        total -= max(0, by_host[worst] - sick_host)
    return total >= state.proof


def _is_scatter(state: JudgeState, part: RunPart, following: RunPart | None) -> bool:
    """Return whether the next run passed the tests that this one failed, as in an outage."""
    if following is None:
        return False
    sample = [failure.test for failure in even_sample(part.failures, _SAMPLE)]
    passed = sum(
        all(failure.part is not following for failure in reversed(test.failures[-_WEIGHED:]))
        and bool(state.indexes.passes_in(test, [following]))
        for test in sample
    )
    return passed > (1 - _LEAST_SHARE) * len(sample)
