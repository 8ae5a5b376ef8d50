"""The probability of each cause of one failure, with the evidence behind it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from whyred.events.finding import Cause
from whyred.events.signature import ErrorLine
from whyred.judge import parameters
from whyred.judge.attribution.run_causes import RunCauses, fit_of_error, run_causes
from whyred.judge.detectors.broken import Breakage, breakage_of
from whyred.judge.detectors.flaky import Flakiness, flakiness_at, has_shared_cause, typical_share
from whyred.judge.detectors.host import host_episode_of
from whyred.judge.history.lineage import code_key, occasion_of, source
from whyred.judge.history.trials import Trial
from whyred.judge.state import JudgeState
from whyred.judge.stats import updated
from whyred.store.entities import Failure

_OWN_TRIALS = 6  # of one test with one change, nearest in time
_PROVEN = 0.995
_NEIGHBOUR = 1.5  # a streak's weights are cautious, since they may open a finding
_DEPENDENT = 0.7  # how often a test fails in the order that upsets it
_NEW_TEST = 5  # how much likelier a change is to fail a test that it adds
_OFF_CARD = 0.02


class WithChange(NamedTuple):
    """A test's other failed trials with one change, and its passes on the commits that failed."""

    failed: list[Trial]
    passes: int


@dataclass
class Attribution:
    """`probabilities` add up to 1. That of `unknown` is for accidents and unproven causes."""

    failure: Failure
    trial: Trial
    error: ErrorLine
    probabilities: dict[Cause, float]
    run: RunCauses
    flakiness: Flakiness
    breakage: Breakage | None
    with_change: WithChange
    is_new_error: bool
    """The test is flaky or broken, but has not shown this error without this change."""

    @property
    def starts_breakage(self) -> bool:
        """Whether it ran on mainline, and no earlier commit there is known to fail like this."""
        part, breakage = self.trial.part, self.breakage
        if not part.mainline or not breakage or self.trial not in breakage.weights:
            return part.mainline
        alike = (
            source(each.part)
            for each in breakage.trials
            if each.part.mainline and _has_error(each, self.error)
        )
        if any(streak.last_good for streak in breakage.streaks):
            return next(alike, source(part)) == source(part)
        # It never passed, so the breakage may be older than the history. Later commits show that.
        return all(each == source(part) for each in alike)


def attribute(state: JudgeState, failure: Failure) -> Attribution:
    trial, error = state.trials.of(failure), failure.error
    run, flakiness = run_causes(state, trial, error), flakiness_at(state, trial)
    own, breakage = _with_change(state, trial), breakage_of(state, trial)
    rate = flakiness.rate or _first_flake(state, trial)
    code, flaky, host, fleet, unknown = _fit_of_results(state, trial, own, run, flakiness, rate)

    weights: dict[Cause, float] = dict.fromkeys(("change", "broken", "flaky"), 0.0)
    is_new = not state.trials.features(trial).passes_anywhere and trial.history.job is None
    code *= _NEW_TEST if is_new and not trial.part.mainline else 1
    weights["broken" if trial.part.mainline else "change"] = run.code * run.share * code
    weights["host"] = (run.host - run.sick * _misfit_of_test(state, trial, run)) * run.share * host
    weights["fleet"] = run.fleet * run.share * fleet
    weights["unknown"] = run.unknown * run.share * unknown

    is_known_flake = _has_flaked_like_this(state, trial, error, flakiness)
    if flakiness.flakes:
        matches = error.signature in flakiness.signatures or not is_known_flake
        flaky *= fit_of_error(error, flakiness.signatures, _fit_of_kind(run)) if matches else 1
    else:
        flaky *= _fit_of_kind(run)
    weights["flaky" if is_known_flake else "unknown"] += rate * flaky
    if failure in state.claims.dependent and _was_seen_in_order(state, trial, error):
        weights["flaky"] += _DEPENDENT

    is_new_error = len(flakiness.flakes) > 1 and error.signature not in flakiness.signatures
    if breakage:
        chance = _chance_of_breakage(state, trial, breakage, run.share)
        if _is_excused_by(trial, error, breakage):
            weights = {cause: weight * (1 - chance) for cause, weight in weights.items()}
            weights["broken"] += chance
        elif any(_may_excuse(each, trial) for each in breakage.trials):
            is_new_error |= trial in breakage.weights
        elif any(each.error.signature == error.signature for each in _others(breakage, trial)):
            weights["unknown"] += chance
    total = sum(weights.values())
    probabilities = {cause: weight / total for cause, weight in weights.items()}
    return Attribution(
        failure, trial, error, probabilities, run, flakiness, breakage, own, is_new_error
    )


def _with_change(state: JudgeState, trial: Trial) -> WithChange:
    part, passes = trial.part, state.trials.passes(trial.history)
    if part.mainline:
        return WithChange(
            [], int(state.trials.features(trial).cleared and not _retried(state, trial))
        )
    own = state.trials.of_change[part.change_name][trial.history]
    near = trial.history.near(trial, parameters.TRIALS_READ) if len(own) > 1 else []
    failed = [each for each in near if each.part.change_name == part.change_name]
    failed.sort(key=lambda each: abs(each.time - trial.time))
    failed = [each for each in failed if each is not trial][:_OWN_TRIALS]
    codes = {code_key(each.part.commit, each.part) for each in (trial, *failed)} - {0}
    passed = sum(int(np.count_nonzero(passes["code"] == code)) for code in codes)
    return WithChange(failed, passed * (len(failed) + 1) // len(own))


def _retried(state: JudgeState, trial: Trial) -> bool:
    return state.trials.features(trial).retried


def _first_flake(state: JudgeState, trial: Trial) -> float:
    """Return the chance that a test with no flake so far has one now."""
    passes, tests = state.trials.features(trial).passes_anywhere, state.indexes.tests(trial.part)
    if trial.history.job is not None or not (passes or trial.part.mainline):
        return 0.0
    typical = typical_share(state, trial.part)
    return typical + parameters.NEW_FLAKE / max(tests, passes + parameters.PRIOR_PASSES)


def _fit_of_results(
    state: JudgeState,
    trial: Trial,
    own: WithChange,
    run: RunCauses,
    flakiness: Flakiness,
    rate: float,
) -> tuple[float, float, float, float, float]:
    """Return the chance of the test's retries and its other results on this code, by cause.

    The order is code, flaky, host, fleet, unknown.
    """
    trials = trial, *own.failed
    failures = sum(each.attempts for each in trials)
    passes = own.passes + sum(_retried(state, each) for each in trials)
    erratic = math.lgamma(failures) + math.lgamma(passes + 1) - math.lgamma(failures + passes + 1)
    steady = 1 - parameters.ERRATIC_CODE
    code = (1 - steady) * math.exp(erratic) + (0 if passes else steady)

    again = flakiness.again if flakiness.flakes else 0.2
    flaky = _fit_of_retries(state, trial, again) * (1 - rate) ** own.passes
    host = fleet = unknown = _fit_of_retries(state, trial, run.again)
    by_error = bool(run.in_outage and run.in_outage.outage.signature)
    for other in own.failed:
        if other.error.signature != trial.error.signature:
            continue
        shared, in_bulk = _chance_anyway(state, other), _share_if_hit(state, other)
        by_itself = rate * _fit_of_retries(state, other, again)
        retries = _fit_of_retries(state, other, run.again)
        anyway = max(by_itself, shared * retries)
        flaky, unknown = flaky * anyway, unknown * anyway
        fleet *= max(anyway, retries * (1.0 if by_error else in_bulk))
        host *= max(anyway, retries / 2) if other.part.host is trial.part.host else anyway
    if run.is_erratic:
        # Code that fails tests at random leaves the same results as an outage does.
        code = max(fleet, 0 if passes else steady)
    return code, flaky, host, fleet, unknown


def _fit_of_retries(state: JudgeState, trial: Trial, again: float) -> float:
    return again ** (trial.attempts - 1) * (1 - again if _retried(state, trial) else 1)


def _share_if_hit(state: JudgeState, trial: Trial) -> float:
    summary = state.parts.summary(trial.part)
    return summary.share if summary.is_hit else 0.0


def _chance_anyway(state: JudgeState, trial: Trial) -> float:
    """Return the chance that this trial failed for a reason of its own, such as its host."""
    summary, found = state.parts.summary(trial.part), host_episode_of(state, trial.part)
    sick = updated(parameters.SICK_PRIOR, found.support) if found else 0.0
    share = len(summary.unusual) * summary.scale / summary.tests
    return max(parameters.ELSEWHERE, sick * share, share * summary.cleared)


def _misfit_of_test(state: JudgeState, trial: Trial, run: RunCauses) -> float:
    """Return how far the failure is, from 0 to 1, from those that the sick host has had."""
    if not run.on_host or not run.sick:
        return 0.0
    episode, devices = run.on_host.episode, trial.devices
    if episode.cards and devices and set(episode.cards).isdisjoint(devices):
        return 1 - _OFF_CARD
    others = [each for part, each in episode.summaries.items() if part is not trial.part]
    tests = [other.history for each in others for other in each.unusual]
    if trial.history in tests or any(each.is_hit for each in others):
        return 0.0
    # A host that keeps failing the same few tests seldom fails another.
    return 1 - (len(set(tests)) / len(tests)) ** 2


def _fit_of_kind(run: RunCauses) -> float:
    """Return how likely a flake is to have this kind of error."""
    known = run.known_error
    return 1 - known.probability if known else 1.0


def _has_flaked_like_this(
    state: JudgeState, trial: Trial, error: ErrorLine, flakiness: Flakiness
) -> bool:
    """Return whether there is enough to call it a flake. An excuse must match."""
    features, flakes = state.trials.features(trial), flakiness.flakes
    if trial.history.job is not None:
        return False
    alike = [flake for flake in flakes if flake.error.signature == error.signature]
    if trial.part.mainline and trial.failures[0].outcome != "crash":
        if features.cleared and not has_shared_cause(state, trial):
            return True
        if not any(flake.error.has_message for flake in flakes):
            alike = flakes
    occasions = {occasion_of(flake.part) for flake in alike}
    # One occasion will do where no change is at stake, or where the same code has passed.
    is_sure = trial.part.mainline or any(_is_cleared(state, each) for each in (trial, *alike))
    return len(occasions) >= (1 if is_sure and trial.failures[0].outcome != "crash" else 2)


def _was_seen_in_order(state: JudgeState, trial: Trial, error: ErrorLine) -> bool:
    return trial.part.mainline or any(
        other.part.change_name != trial.part.change_name
        and other.error.signature == error.signature
        and other.failures[0] in state.claims.dependent
        for other in trial.history.near(trial, parameters.TRIALS_READ)
    )


def _chance_of_breakage(state: JudgeState, trial: Trial, breakage: Breakage, share: float) -> float:
    if breakage.is_proven:
        return _PROVEN
    prior = state.settings.judge.mishaps * parameters.ONE_TEST.commit * share
    chance = updated(prior, _NEIGHBOUR * breakage.support(trial)) - prior
    return min(chance, _PROVEN) * (parameters.ERRATIC_CODE**2 if _is_cleared(state, trial) else 1)


def _is_cleared(state: JudgeState, trial: Trial) -> bool:
    return state.trials.features(trial).cleared


def _may_excuse(other: Trial, trial: Trial) -> bool:
    return other.part.mainline and other is not trial


def _others(breakage: Breakage, trial: Trial) -> list[Trial]:
    return [each for each in breakage.trials if each.part.change_name != trial.part.change_name]


def _is_excused_by(trial: Trial, error: ErrorLine, breakage: Breakage) -> bool:
    """Return whether mainline failed under this trial, and with its error."""
    if trial not in breakage.weights:
        return False
    if trial.part.mainline and not any(each.error.has_message for each in breakage.trials[:1]):
        return True
    witnesses = _others(breakage, trial) if trial.part.mainline else []
    witnesses += [each for each in breakage.trials if _may_excuse(each, trial)]
    return any(_has_error(each, error) for each in witnesses)


def _has_error(trial: Trial, error: ErrorLine) -> bool:
    return any(failure.error.signature == error.signature for failure in trial.failures)
