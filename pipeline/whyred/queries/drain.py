"""The hosts and cards to take out of service."""

import math
from collections import Counter
from functools import cache
from typing import Annotated, Literal, NamedTuple

from msgspec import UNSET, Meta, Struct, UnsetType

from whyred.control.records import Drain
from whyred.events.finding import Finding
from whyred.events.times import format_time, span_seconds
from whyred.judge.findings.store import awaits_reset
from whyred.judge.findings.unrepaired import count_cards, recent_platforms
from whyred.judge.parameters import PROBATION_RUNS
from whyred.queries.capacity import Capacity, PoolMember
from whyred.queries.shapes import Count, Timestamp
from whyred.stages.project import Project


class MachineFault(Struct, kw_only=True):
    """A host, or with `device` one of its cards, and the finding against it."""

    host: str
    device: str | UnsetType = UNSET
    platforms: list[str]
    kind: str
    finding: Annotated[str, Meta(description="It may have closed, or left the windows.")]
    since: Timestamp
    summary: str
    last_failure: Timestamp
    silent: Annotated[bool, Meta(description="Its finding has lapsed, and it awaits a reset.")]
    drained: Annotated[Timestamp | None, Meta(description="When whyred itself drained it.")] = None


class MachineOnProbation(Struct, kw_only=True):
    """A host or card that was reset, and is found sick again on less evidence."""

    host: str
    device: str | UnsetType = UNSET
    reset: Timestamp
    clean_runs: Count
    clean_runs_needed: Count


class ResetEvent(Struct):
    host: str
    device: str
    time: Timestamp


class DrainList(Struct):
    """Drained machines come first and then the oldest findings, so a new one displaces none."""

    share: float
    pools: Annotated[dict[str, Count], Meta(description="Hosts in service, by platform.")]
    hosts: list[MachineFault]
    cards: list[MachineFault]
    held_back: Annotated[list[MachineFault], Meta(description="At fault too, but past the share.")]
    probation: list[MachineOnProbation]
    members: Annotated[
        dict[str, PoolMember] | None, Meta(description="With `details`, every known host.")
    ] = None
    reset_events: Annotated[
        list[ResetEvent] | None, Meta(description="With `details`, each machine's latest.")
    ] = None


class _DrainEntry(NamedTuple):
    """`out` is the card that it takes out of service, or "" for the whole host."""

    fault: MachineFault
    out: str
    cards: int


def get_drain_list(project: Project, *, details: Literal["true", "false"] = "false") -> DrainList:
    """The hosts and cards to take out of service, up to a share of each platform."""
    entries, hosts = _entries(project), project.store.hosts
    idle_after = span_seconds(project.settings.advice.pool_idle_after)
    # A quiet weekend retires no host.
    newest = min(project.clock, max((host.last_time for host in hosts), default=0.0))
    members = _members(project, entries, newest - idle_after)
    at_fault = {entry.fault.host for entry in entries}
    heard = {host.name: host.last_time for host in hosts}

    @cache
    def pools_since(time: float) -> Counter[str]:
        names = (name for name in members if name in at_fault or heard[name] >= time)
        return Counter(platform for name in names for platform in members[name].platforms)

    share = project.settings.advice.drain_share
    pools = dict(pools_since(newest - idle_after))
    drain = DrainList(share, pools, [], [], [], list_probations(project))
    capacity, whole_hosts = Capacity(share, members), set()
    for fault, out, _ in entries:
        if fault.host in whole_hosts:
            continue
        member = members[fault.host]
        fault.platforms = member.platforms
        # A silent host keeps the place that it had in the pool as it was then.
        then = newest if member.in_service else heard.get(fault.host, -math.inf)
        if not (fault.drained or capacity.fits(fault.host, out, pools_since(then - idle_after))):
            drain.held_back.append(fault)
            continue
        capacity.take(fault.host, out)
        (drain.cards if fault.device else drain.hosts).append(fault)
        if not fault.device:
            whole_hosts.add(fault.host)
    if details == "true":
        resets = project.store.reported_resets.items()
        drain.members = members
        drain.reset_events = [ResetEvent(*machine, format_time(time)) for machine, time in resets]
    return drain


def list_probations(project: Project, host: str | None = None) -> list[MachineOnProbation]:
    """Return those of one host, or of all, but for machines that have a finding again."""
    names = sorted({name for name, _ in project.store.resets if host in (None, name)})
    sick = {_machine_of(each) for each in project.findings.of_machines() if each.closed is None}
    return [
        MachineOnProbation(
            host=name,
            device=each.fault.device or UNSET,
            reset=format_time(each.reset),
            clean_runs=each.clean_runs,
            clean_runs_needed=PROBATION_RUNS,
        )
        for name in names
        for each in project.judge.probations(name)
        if each.until == math.inf and sick.isdisjoint([(name, ""), (name, each.fault.device)])
    ]


def _machine_of(finding: Finding) -> tuple[str, str]:
    return finding.subject["host"], finding.subject.get("device", "")


def _entries(project: Project) -> list[_DrainEntry]:
    """Return one for each machine that whyred has drained, is sick, or fell silent while sick."""
    findings = [
        each
        for each in project.findings.of_machines()
        if (each.closed is None or awaits_reset(each))
        and ("cards" in each.memo or project.store.hosts.get(each.subject["host"]))
    ]
    findings.sort(key=lambda each: (each.opened, "device" in each.subject, each.since, each.id))
    found = {_machine_of(each): _entry_of_finding(each) for each in findings}
    drained: dict[tuple[str, str], _DrainEntry] = {}
    for record in project.overrules.drains:
        machine = record.host, record.device
        if record.is_holding and (machine in found or not _was_reset(project, record)):
            entry = found.get(machine) or _entry_of_record(record)
            entry.fault.drained = format_time(record.time) if record.stage == "drained" else None
            drained[machine] = entry._replace(out=record.card)
    return [*drained.values(), *(each for key, each in found.items() if key not in drained)]


def _was_reset(project: Project, record: Drain) -> bool:
    resets = project.store.resets.items()
    return any(record.is_ended_by(*machine, time) for machine, time in resets)


def _entry_of_finding(finding: Finding) -> _DrainEntry:
    host, device = _machine_of(finding)
    fault = MachineFault(
        host=host,
        device=device or UNSET,
        platforms=finding.memo.get("platforms", []),
        kind=finding.kind,
        finding=finding.id,
        since=format_time(finding.since),
        summary=finding.summary,
        last_failure=format_time(finding.memo.get("last", finding.since)),
        silent=finding.closed is not None,
    )
    return _DrainEntry(fault, device, finding.memo.get("cards", 1))


def _entry_of_record(record: Drain) -> _DrainEntry:
    fault = MachineFault(
        host=record.host,
        device=record.device or UNSET,
        platforms=list(record.platforms),
        kind="device_failing" if record.device else "host_failing",
        finding=record.finding,
        since=format_time(record.since),
        summary=record.summary,
        last_failure=format_time(record.failed),
        silent=False,
    )
    return _DrainEntry(fault, record.card, record.cards)


def _members(project: Project, entries: list[_DrainEntry], since: float) -> dict[str, PoolMember]:
    members = {
        host.name: PoolMember(
            recent_platforms(host, project.settings), count_cards(host), host.last_time >= since
        )
        for host in project.store.hosts
    }
    for fault, _, cards in entries:
        member = members.setdefault(fault.host, PoolMember(fault.platforms, cards, False))
        member.cards = max(member.cards, cards)  # a drained card leaves the windows too
    return members
