"""The hosts and cards to take out of service."""

from collections import Counter
from fractions import Fraction
from itertools import takewhile
from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType

from whyred.events.finding import Finding
from whyred.events.times import format_time, span_seconds
from whyred.queries.shapes import Count, Timestamp
from whyred.stages.project import Project
from whyred.store.entities import Host


class MachineFault(Struct, kw_only=True):
    """A host, or with `device` one of its cards, and the finding against it."""

    host: str
    device: str | UnsetType = UNSET
    platforms: list[str]
    kind: str
    finding: str
    since: Timestamp
    summary: str


class DrainList(Struct):
    """The oldest findings come first, so that a new one never displaces a drained machine."""

    share: float
    pools: Annotated[dict[str, Count], Meta(description="Hosts in service, by platform.")]
    hosts: list[MachineFault]
    cards: list[MachineFault]
    held_back: Annotated[list[MachineFault], Meta(description="At fault too, but past the share.")]


def get_drain_list(project: Project) -> DrainList:
    """The hosts and cards to take out of service, up to a share of each platform."""
    faults = _machine_faults(project)
    platforms = _platforms_by_host(project, {host for host, _ in faults})
    pools = Counter(platform for each in platforms.values() for platform in each)
    share = Fraction(str(project.settings.advice.drain_share))
    room = {platform: share * size for platform, size in pools.items()}
    drain = DrainList(share=float(share), pools=dict(pools), hosts=[], cards=[], held_back=[])
    whole_hosts = set()
    for host, finding in faults:
        device = finding.subject.get("device")
        if host in whole_hosts:
            continue
        cost = Fraction(1, _count_cards(host) if device else 1)
        fault = _describe_fault(finding, platforms[host])
        if any(room[platform] < cost for platform in platforms[host]):
            drain.held_back.append(fault)
            continue
        for platform in platforms[host]:
            room[platform] -= cost
        (drain.cards if device else drain.hosts).append(fault)
        if not device:
            whole_hosts.add(host)
    return drain


def _describe_fault(finding: Finding, platforms: set[str]) -> MachineFault:
    return MachineFault(
        host=finding.subject["host"],
        device=finding.subject.get("device", UNSET),
        platforms=sorted(platforms),
        kind=finding.kind,
        finding=finding.id,
        since=format_time(finding.since),
        summary=finding.summary,
    )


def _machine_faults(project: Project) -> list[tuple[Host, Finding]]:
    findings = project.findings.open_findings("host_failing")
    findings += project.findings.open_findings("device_failing")
    findings.sort(key=lambda finding: (finding.opened, "device" in finding.subject, finding.id))
    hosts = project.store.hosts
    return [(host, f) for f in findings if (host := hosts.get(f.subject["host"]))]


def _platforms_by_host(project: Project, at_fault: set[Host]) -> dict[Host, set[str]]:
    """Return the hosts in service. A silent host counts if at fault: it may have been drained."""
    idle_after = span_seconds(project.settings.advice.pool_idle_after)
    return {
        host: _recent_platforms(host, host.last_time - idle_after)
        for host in project.store.hosts
        if host in at_fault or host.last_time >= project.clock - idle_after
    }


def _recent_platforms(host: Host, since: float) -> set[str]:
    recent = takewhile(lambda part: part.last_time >= since, reversed(host.parts))
    return {part.platform for part in recent} or {host.parts[-1].platform}


def _count_cards(host: Host) -> int:
    return len({device for slot in host.slots for device in slot.devices}) or 1
