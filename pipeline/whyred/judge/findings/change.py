"""`change_failing`: a change's failures follow it from host to host."""

from functools import partial
from itertools import chain

from whyred.events.finding import Json
from whyred.judge.attribution.failure_causes import attribute
from whyred.judge.detectors.outage import is_in_outage
from whyred.judge.findings import evidence
from whyred.judge.findings.evidence import count
from whyred.judge.findings.lifecycle import Observation
from whyred.judge.findings.reporter import Reporter
from whyred.judge.history.lineage import change_key
from whyred.judge.history.trials import Trial, name_order, time_order
from whyred.judge.state import JudgeState
from whyred.judge.stats import even_sample
from whyred.store.entities import RunPart
from whyred.store.expiry import Expired
from whyred.store.results import Arrival

KIND = "change_failing"
# The probability that opens a finding, and the one that keeps it open.
_TO_OPEN, _TO_STAY = 0.995, 0.8
_REMOTE = 0.1
_TESTS_TRIED = 8
_LEAST_WIPEOUTS = 3


class ChangeFailing(Reporter):
    name = KIND
    kinds = (KIND,)

    def __init__(self, state: JudgeState) -> None:
        super().__init__(state)
        self._due: dict[str, None] = {}

    def resume(self) -> None:
        findings = self.state.findings.open_findings(KIND)
        self._due |= dict.fromkeys(finding.subject["change"] for finding in findings)

    def notice(self, arrival: Arrival) -> None:
        for part in arrival.parts:
            if part.change_name in self.state.trials.of_change:
                self._due[part.change_name] = None

    def publish(self, clock: float) -> None:
        due, self._due = self._due, {}
        for name in due:
            self._review(name, clock)

    def forget(self, expired: Expired) -> None:
        self.resume()

    def _review(self, name: str, clock: float) -> None:
        state, subject = self.state, {"change": name}
        needed = _TO_STAY if state.findings.current(KIND, subject) else _TO_OPEN
        suspects = _suspects(state, name)
        blamed = (
            each for each in even_sample(suspects, _TESTS_TRIED) if _chance(state, each) >= needed
        )
        first = next(blamed, None)
        if first is None:
            state.lifecycle.close(KIND, subject, "explained", clock)
        elif all(_is_mended(state, trials) for trials in chain([first], blamed)):
            state.lifecycle.close(KIND, subject, "recovered", clock)
        else:
            times = [trial.time for trials in suspects for trial in trials]
            observation = Observation(min(times), max(times), len(times))
            describe = partial(_describe, state, name, suspects)
            state.lifecycle.report(KIND, subject, clock, observation, describe)


def _suspects(state: JudgeState, name: str) -> list[list[Trial]]:
    """Return the failed trials of each test that one sick host cannot account for.

    Each shard may have run on one host only, so shards that fail everything count together.
    """
    by_test = state.trials.of_change.get(name, {})
    parts = [part for part in state.store.changes.get(name, []) if part in state.parts.in_bulk]
    wiped_out = {part for part in parts if state.parts.summary(part).share == 1}
    if len(wiped_out) < _LEAST_WIPEOUTS or len({part.host for part in wiped_out}) < 2:
        wiped_out = set()
    suspects = [
        sorted(trials, key=time_order)
        for trials in by_test.values()
        if trials[0].part in wiped_out or _is_confirmed(state, trials)
    ]
    return sorted(suspects, key=lambda trials: name_order(trials[0]))


def _is_confirmed(state: JudgeState, trials: list[Trial]) -> bool:
    """Return whether it failed on two hosts, or in two runs if no other host runs it."""
    if len(trials) < 2:
        return False
    return state.parts.follows_change(trials[0]) or not state.trials.features(trials[-1]).has_peers


def _chance(state: JudgeState, trials: list[Trial]) -> float:
    """Return the change's chance to be at fault, which must hold on two hosts if it ran on two."""
    by_host = {trial.part.host: trial for trial in trials if not is_in_outage(state, trial)}
    chances = sorted(_against_rivals(state, trial) for trial in list(by_host.values())[:3])
    hosts = min(2, len({trial.part.host for trial in trials}))
    return chances[-hosts] if len(chances) >= hosts else 0.0


def _against_rivals(state: JudgeState, trial: Trial) -> float:
    """Return the change's chance. A remote outage is left out: only other code can rule it out."""
    found = attribute(state, trial.failures[0])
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
    newest, platforms = max(began.values()), {trial.part.platform for trial in trials}
    passes = state.trials.passes(trials[0].history)
    own = passes.parts[passes["change"] == change_key(trials[0].part)].tolist()
    parts: list[RunPart] = [state.store.parts[part] for part in own]
    parts = [part for part in parts if part.platform in platforms]
    same = sum(part.commit in began for part in parts)
    same += sum(state.trials.features(trial).retried for trial in trials)
    later = sum(part.commit not in began and part.first_time > newest for part in parts)
    # A test that failed every time is mended by one pass. An erratic one needs more.
    return later > state.proof * same / len(trials)


def _describe(state: JudgeState, name: str, suspects: list[list[Trial]]) -> tuple[str, Json]:
    if len(suspects) <= _TESTS_TRIED:
        suspects = [each for each in suspects if _chance(state, each) >= _TO_STAY]
    trials = [trial for each in suspects for trial in each]
    failures = [failure for trial in trials for failure in trial.failures]
    histories = {trial.history for trial in trials}
    failed = sum(len(history.trials) for history in histories) - len(trials)
    tests = [history.test.id for history in histories if history.job is None]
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
