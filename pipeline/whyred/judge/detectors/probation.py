"""Probation: after its reset, a machine that was sick is found sick again on less evidence."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from itertools import islice, takewhile
from typing import NamedTuple

from whyred.judge import parameters
from whyred.judge.history.parts import PartSummary
from whyred.judge.state import JudgeState
from whyred.store.entities import Host, RunPart

_SIGNATURES_KEPT = 10


class PastFault(NamedTuple):
    """What was wrong with a host, or with `device` one of its cards, and when it last showed."""

    device: str
    last: float
    signatures: frozenset[str]


class Probation(NamedTuple):
    """It lasts from `reset` to `until`, which is infinite while there are too few clean runs."""

    fault: PastFault
    reset: float
    clean_runs: int
    until: float

    def has_old_error(self, summary: PartSummary) -> bool:
        return any(trial.error.signature in self.fault.signatures for trial in summary.unusual)

    def is_relapse(self, part: RunPart, summary: PartSummary) -> bool:
        is_alike = self.fault.device in summary.cards or self.has_old_error(summary)
        return is_alike and self.reset <= part.first_time < self.until


def usual_signatures(summaries: Collection[PartSummary]) -> list[str]:
    """Return the errors of an episode. One that only one of its runs had may be an accident."""
    runs = Counter(
        signature
        for summary in summaries
        for signature in sorted({t.error.signature for t in summary.unusual if t.error.has_message})
    )
    commonest = runs.most_common(_SIGNATURES_KEPT)
    return [signature for signature, count in commonest if count >= min(2, len(summaries))]


def find_probations(
    state: JudgeState, name: str, faults_before: Callable[[float], list[PastFault]]
) -> list[Probation]:
    """Return those of a host and its cards, over or not. `faults_before` searches its results."""
    if not state.indexes.has_passes:
        return []  # nothing could end it
    host = state.store.hosts.get(name)
    found: dict[str, Probation] = {}
    for reset in sorted({time for (each, _), time in state.store.resets.items() if each == name}):
        # A rebuild may never open the finding, and the failures may have left the windows.
        for fault in [*_faults_in_findings(state, name, reset), *faults_before(reset)]:
            if state.lifecycle.reset_time({"host": name, "device": fault.device}) != reset:
                continue
            if _count_clean(state, host, fault.device, fault.last, reset)[1] < math.inf:
                continue  # it had long been well
            if known := found.get(fault.device):
                fault = fault._replace(signatures=fault.signatures | known.fault.signatures)
            clean, until = _count_clean(state, host, fault.device, reset, math.inf)
            found[fault.device] = Probation(fault, reset, clean, until)
    return list(found.values())


def _faults_in_findings(state: JudgeState, name: str, reset: float) -> Iterator[PastFault]:
    for finding in state.findings.of_machine(name):
        last = finding.memo.get("last", math.inf)
        if last <= reset and finding.closed_reason != "explained":
            signatures = frozenset(finding.memo.get("signatures", ()))
            yield PastFault(finding.subject.get("device", ""), last, signatures)


def _count_clean(
    state: JudgeState, host: Host | None, card: str, since: float, before: float
) -> tuple[int, float]:
    """Return the clean runs in that time up to those needed, and when there were enough."""
    parts = state.timeline.since(since, host) if host else []
    clean = 0
    in_time = takewhile(lambda part: part.first_time < before, parts)
    for part in islice(in_time, parameters.PARTS_ON_PROBATION):
        clean += _is_clean(state, part, card)
        if clean == parameters.PROBATION_RUNS:
            return clean, part.first_time
    return clean, math.inf


def _is_clean(state: JudgeState, part: RunPart, card: str) -> bool:
    """A run that did not use the card says nothing for it."""
    summary = state.parts.summary(part)
    if summary.is_hit or any(not card or card in trial.devices for trial in summary.unusual):
        return False
    return not card or any(card in used for used in state.indexes.results_by_cards(part))
