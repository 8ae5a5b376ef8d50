"""Remembering the machines that fell silent while sick, as a drained one does, until a reset.

A finding's memo has its host's `platforms` and `cards`, which outlast the host's results. Once it
has lapsed or was reset, `ended` is when the machine was reset or came back, if it has.
"""

from itertools import takewhile

from whyred.events.finding import Finding
from whyred.events.times import span_seconds
from whyred.judge.findings.store import may_await_reset
from whyred.judge.state import JudgeState
from whyred.settings import Settings
from whyred.store.entities import Host


def recent_platforms(host: Host, settings: Settings) -> list[str]:
    since = host.last_time - span_seconds(settings.advice.pool_idle_after)
    recent = takewhile(lambda part: part.last_time >= since, reversed(host.parts))
    return sorted({part.platform for part in recent} or {host.parts[-1].platform})


def count_cards(host: Host) -> int:
    return len({device for slot in host.slots for device in slot.devices}) or 1


def remember_machine(
    state: JudgeState, finding: Finding, host: Host, signatures: list[str]
) -> None:
    memo = {
        "platforms": recent_platforms(host, state.settings),
        "cards": max(count_cards(host), finding.memo.get("cards", 1)),
        "signatures": signatures,
    }
    if not memo.items() <= finding.memo.items():
        finding.memo |= memo
        state.findings.revised(finding)


def note_ends(state: JudgeState, name: str, clock: float) -> None:
    """Bring `ended` up to date in a host's closed findings. Undoing a reset takes it away."""
    horizon = state.settings.history.horizon(clock)
    for finding in filter(may_await_reset, state.findings.of_machine(name)):
        known = finding.memo.get("ended")
        if known is not None and known < horizon:
            continue  # what ended it has left the windows
        if (ended := _end_of(state, finding)) != known:
            finding.memo["ended"] = ended
            state.findings.revised(finding)


def _end_of(state: JudgeState, finding: Finding) -> float | None:
    reset = state.lifecycle.reset_time(finding.subject)
    if reset >= finding.memo["last"]:
        return reset
    is_replaced = state.findings.episodes(finding.kind, finding.subject)[-1] is not finding
    is_back = state.lifecycle.heard(finding.subject) > (finding.closed or 0)
    return finding.closed if is_replaced or is_back else None
