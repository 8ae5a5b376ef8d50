"""`change_failing`: a change's failures follow it from host to host."""

from collections.abc import Iterable
from functools import partial
from itertools import chain, combinations, islice

from whyred.events.finding import Json
from whyred.judge.attribution.failure_causes import Attribution, attribute
from whyred.judge.detectors.flaky import typical_share
from whyred.judge.detectors.outage import differ_in_failures, is_in_outage
from whyred.judge.findings import evidence
from whyred.judge.findings.evidence import count
from whyred.judge.findings.lifecycle import Observation
from whyred.judge.findings.reporter import Reporter
from whyred.judge.history.lineage import change_key
from whyred.judge.history.trials import Trial, name_order, time_order
from whyred.judge.state import JudgeState
from whyred.judge.stats import even_sample, log_odds, updated
from whyred.slices import one_by_one, paced
from whyred.store.entities import Failure, RunPart
from whyred.store.expiry import Expired
from whyred.store.results import Arrival

KIND = "change_failing"
# The probability that opens a finding, and the one that keeps it open.
_TO_OPEN, _TO_STAY = 0.995, 0.8
_REMOTE = 0.1
_TESTS_TRIED = 8
_LIKELY, _ONE_HOST = 0.5, 0.9
_PARTS_READ = 64
_TRIALS_READ = 32  # of one test
_REVISED_AT = 0.05  # growth in its failures
_FIRST_LOOK, _LAST_LOOK = 2, 48  # parts


class ChangeFailing(Reporter):
    name = KIND
    kinds = (KIND,)

    def __init__(self, state: JudgeState) -> None:
        super().__init__(state)
        self._due: dict[str, None] = {}
        # Other code's runs may yet confirm or explain a change's failures. For each change, this
        # has the number of parts at its last run, and the number at which to look again.
        self._pending: dict[str, tuple[int, int]] = {}

    def resume(self) -> None:
        findings = self.state.findings.open_findings(KIND)
        self._due |= dict.fromkeys(finding.subject["change"] for finding in findings)

    def notice(self, arrival: Arrival) -> None:
        for part in arrival.parts:
            if part.change_name in self.state.trials.of_change:
                self._due[part.change_name] = None

    def reconsider(self, failures: list[Failure]) -> None:
        self._due |= dict.fromkeys(filter(None, (each.part.change_name for each in failures)))

    def publish(self, clock: float) -> None:
        due, self._due = self._due, {}
        parts = len(self.state.timeline.of(None))
        looks = {name: since for name, (since, at) in self._pending.items() if at <= parts}
        for name, since in one_by_one((looks | dict.fromkeys(due, parts)).items()):
            self._pending.pop(name, None)
            wait = max(_FIRST_LOOK, 2 * (parts - since))
            if self._review(name, clock) and wait <= _LAST_LOOK:
                self._pending[name] = since, parts + wait

    def forget(self, expired: Expired) -> None:
        self._due |= dict.fromkeys(self._pending)
        self.resume()

    def _review(self, name: str, clock: float) -> bool:
        """Return whether it has failures that may be its own."""
        state, subject = self.state, {"change": name}
        needed = _TO_STAY if state.findings.current(KIND, subject) else _TO_OPEN
        by_test = state.trials.of_change.get(name, {}).values()
        suspects = _by_name(trials for trials in paced(by_test) if _is_confirmed(state, trials))
        sample = map(_latest, even_sample(suspects, _TESTS_TRIED))
        blamed = (each for each in sample if _chance(state, each) >= needed)
        if (first := next(blamed, None)) is None:
            scattered = _on_separate_hosts(state, name)
            if _joint_chance(state, scattered) < needed:
                state.lifecycle.close(KIND, subject, "explained", clock)
                return bool(suspects or scattered)
            failed = {test for trial in scattered for test in state.trials.of_part[trial.part]}
            suspects = _by_name(each for each in by_test if each[0].history in failed)
            first, *others = (_latest(state.trials.of_change[name][t.history]) for t in scattered)
            blamed = (each for each in others)
        if all(_is_mended(state, trials) for trials in chain([first], blamed)):
            state.lifecycle.close(KIND, subject, "recovered", clock)
            return False
        since = min(trial.time for trials in suspects for trial in trials[:_TRIALS_READ])
        last = max(trial.time for trials in suspects for trial in trials[-_TRIALS_READ:])
        observation = Observation(since, last, sum(map(len, suspects)))
        describe = partial(_describe, state, name, suspects)
        state.lifecycle.report(KIND, subject, clock, observation, describe, _REVISED_AT)
        return True


def _by_name(by_test: Iterable[list[Trial]]) -> list[list[Trial]]:
    return sorted(by_test, key=lambda trials: name_order(trials[0]))


def _latest(trials: list[Trial]) -> list[Trial]:
    """Return the last to arrive, in time order. A change may be run hundreds of times."""
    return sorted(trials[-_TRIALS_READ:], key=time_order)


def _on_separate_hosts(state: JudgeState, name: str) -> list[Trial]:
    """Return a trial from each host that failed the change's last red commit, if several did.

    Each shard may run on one host only, so that no test fails twice.
    """
    latest = state.store.changes.get(name, [])[-_PARTS_READ:]
    red = [part for part in latest if part in state.trials.of_part]
    red = [part for part in red if part.commit == red[-1].commit]
    if len({part.host for part in red}) < 2:
        return []
    summaries = (state.parts.summary(part) for part in red if _stands_out(state, part))
    trials = (trial for each in summaries for trial in each.unusual[:1])
    by_host = {trial.part.host: trial for trial in trials if not is_in_outage(state, trial)}
    return list(by_host.values())[:_TESTS_TRIED] if len(by_host) > 1 else []


def _stands_out(state: JudgeState, part: RunPart) -> bool:
    """Return whether it has more unusual failures than the platform's runs have in any case."""
    summary = state.parts.summary(part)
    usual = typical_share(state, part) * summary.tests
    return not summary.cleared and (usual < 2 or len(summary.unusual) * summary.scale > 2 * usual)


def _joint_chance(state: JudgeState, trials: list[Trial]) -> float:
    """Return the change's chance against a separate accident at each trial.

    Each trial's own chance has the prior of a bad change in it, which must count only once.
    """
    found = (attribute(state, trial.failures[0]) for trial in trials)
    chances = [min(_against_rivals(each), _ONE_HOST) for each in found]
    odds = [log_odds(chance) for chance in chances if chance >= _LIKELY]
    prior = state.settings.judge.bad_changes
    return updated(prior, sum(each - log_odds(prior) for each in odds)) if odds[1:] else 0.0


def _is_confirmed(state: JudgeState, trials: list[Trial]) -> bool:
    """Return whether it failed on two hosts, or in two runs if no other host runs it."""
    if len(trials) < 2:
        return False
    return state.parts.follows_change(trials[0]) or not state.trials.features(trials[-1]).has_peers


def _chance(state: JudgeState, trials: list[Trial]) -> float:
    """Return the change's chance to be at fault, which must hold on two hosts if it ran on two."""
    by_host = {trial.part.host: trial for trial in trials if not is_in_outage(state, trial)}
    in_bulk = [trial.part for trial in by_host.values() if trial.part in state.parts.in_bulk]
    # Two runs that each fail many tests at random have some in common by chance.
    if len(in_bulk) == len(by_host) > 1 and all(
        differ_in_failures(state, *pair) for pair in combinations(in_bulk[:4], 2)
    ):
        return 0.0
    # An erratic run would have failed with any code, so it does not count against the others.
    latest = (attribute(state, trial.failures[0]) for trial in reversed(by_host.values()))
    telling = (each for each in latest if not each.run.is_erratic)
    chances = sorted(map(_against_rivals, islice(telling, 3)))
    hosts = min(2, len({trial.part.host for trial in trials}))
    return chances[-hosts] if len(chances) >= hosts else 0.0


def _against_rivals(found: Attribution) -> float:
    """Return the change's chance. A remote outage is left out: only other code can rule it out."""
    chances = found.probabilities
    if found.run.is_erratic:
        return 0.0
    return chances["change"] / (1 - chances["fleet"] * (chances["fleet"] < _REMOTE))


def _is_mended(state: JudgeState, trials: list[Trial]) -> bool:
    """Return whether a later commit of the change passed where the test had failed."""
    # An older commit may be run again after its mend, so a commit's age is its first failure's.
    began: dict[object, float] = {}
    for trial in trials:
        began.setdefault(trial.part.commit or trial.part, trial.part.first_time)
    newest, platforms = (
        max(began.values()),
        {(each.part.platform, each.part.leg) for each in trials},
    )
    passes = state.trials.passes(trials[0].history)
    own = passes.parts[passes["change"] == change_key(trials[0].part)].tolist()
    parts: list[RunPart] = [state.store.parts[part] for part in own]
    parts = [part for part in parts if (part.platform, part.leg) in platforms]
    same = sum(part.commit in began for part in parts)
    same += sum(state.trials.features(trial).retried for trial in trials)
    later = sum(part.commit not in began and part.first_time > newest for part in parts)
    # A test that failed every time is mended by one pass. An erratic one needs more.
    return later > state.proof * same / len(trials)


def _describe(state: JudgeState, name: str, suspects: list[list[Trial]]) -> tuple[str, Json]:
    if len(suspects) <= _TESTS_TRIED:
        suspects = [
            each for each in suspects if _chance(state, _latest(each)) >= _TO_STAY
        ] or suspects
    trials = [trial for each in paced(suspects) for trial in sorted(each, key=time_order)]
    failures = [failure for trial in trials for failure in trial.failures]
    histories = {trial.history for trial in trials}
    failed = sum(len(history.trials) for history in histories) - len(trials)
    tests = [i for each in histories if each.job is None for i in state.renames.ids_of(each.test)]
    results = int(state.indexes.test_trials[tests].sum()) - len(failures)
    results += sum(len(state.trials.passes(each)) for each in histories if each.job is not None)
    facts = evidence.about(failures) | evidence.about_tests(failures)
    facts |= {
        "results": len(failures) + sum(state.trials.features(each).cleared for each in trials[:64]),
        "commits": sorted({trial.part.commit for trial in trials} - {""}),
        "elsewhere": {"failures": failed, "results": max(failed, results)},
        "caveat": None,
    }
    if facts["host_count"] == 1:
        facts["caveat"] = "Only one host runs these tests, so no other could confirm it."
    summary = (
        f"With change {name}, {evidence.some_tests(facts)} failed {count(len(failures), 'time')} "
        f"on {count(facts['host_count'], 'host')}, against {failed:,} of "
        f"{max(failed, results):,} without it."
    )
    return summary, facts
