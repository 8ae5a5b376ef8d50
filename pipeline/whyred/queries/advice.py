"""What to act on: the hosts and cards to drain, and the tests to quarantine."""

from collections import Counter
from fractions import Fraction
from itertools import takewhile

from whyred.events.finding import Finding, Json
from whyred.events.model import JOB_TEST
from whyred.events.times import format_time, span_seconds
from whyred.queries.parameters import Parameters
from whyred.queries.shapes import test_named_in
from whyred.stages.project import Project
from whyred.store.entities import Host


def drain(project: Project, _: Parameters) -> Json:
    """The oldest findings come first, so that a new one never displaces a drained machine."""
    faults = _machine_faults(project)
    platforms = _platforms_by_host(project, {host for host, _ in faults})
    pools = Counter(platform for each in platforms.values() for platform in each)
    share = Fraction(str(project.settings.advice.drain_share))
    room = {platform: share * size for platform, size in pools.items()}
    lists: dict[str, list[Json]] = {"hosts": [], "cards": [], "held_back": []}
    whole_hosts = set()
    for host, finding in faults:
        device = finding.subject.get("device")
        if host in whole_hosts:
            continue
        cost = Fraction(1, _count_cards(host) if device else 1)
        entry = {**finding.subject, "platforms": sorted(platforms[host]), **_cite(finding)}
        if any(room[platform] < cost for platform in platforms[host]):
            lists["held_back"].append(entry)
            continue
        for platform in platforms[host]:
            room[platform] -= cost
        lists["cards" if device else "hosts"].append(entry)
        if not device:
            whole_hosts.add(host)
    return {"share": float(share), "pools": dict(pools), **lists}


def quarantine(project: Project, parameters: Parameters) -> Json:
    """With `branch` or `platform`, a test that is broken only on another one is left out."""
    findings = project.findings.open_findings("test_flaky")
    if project.settings.advice.quarantine_broken:
        findings += project.findings.open_findings("test_broken")
    tests: dict[tuple[str, str, str], Json] = {}
    for finding in findings:
        suite, test, variant = name = test_named_in(finding)
        if test != JOB_TEST and _applies(finding, parameters):
            named = {**finding.subject, "suite": suite, "variant": variant}
            tests.setdefault(name, named | _cite(finding))
    return {"tests": [tests[name] for name in sorted(tests)]}


def _applies(finding: Finding, parameters: Parameters) -> bool:
    for key in ("branch", "platform"):
        found, asked = finding.subject.get(key), parameters.text(key)
        if found and asked and found != asked:
            return False
    return True


def _cite(finding: Finding) -> Json:
    return {
        "kind": finding.kind,
        "finding": finding.id,
        "since": format_time(finding.since),
        "summary": finding.summary,
    }


def _machine_faults(project: Project) -> list[tuple[Host, Finding]]:
    findings = project.findings.open_findings("host_failing")
    findings += project.findings.open_findings("device_failing")
    findings.sort(key=lambda finding: (finding.opened, "device" in finding.subject, finding.id))
    hosts = project.store.hosts
    return [(host, f) for f in findings if (host := hosts.get(f.subject["host"]))]


def _platforms_by_host(project: Project, at_fault: set[Host]) -> dict[Host, set[str]]:
    """The hosts in service. One at fault still counts when silent: it may have been drained."""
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
