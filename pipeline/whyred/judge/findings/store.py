"""A project's findings. They are all that the judge stores: it derives the rest from results."""

from collections import defaultdict
from hashlib import blake2b

import msgspec
import numpy as np
import orjson

from whyred.events.finding import ClosedReason, Finding, Json

SubjectKey = frozenset[tuple[str, str]]
# The platforms of these are revised like their evidence, since a fault may spread or recede.
SCOPED_KINDS = ("test_broken", "job_broken", "test_flaky", "fleet_failing")
MACHINE_KINDS = ("host_failing", "device_failing")


def may_await_reset(finding: Finding) -> bool:
    """Return whether it closed with no sign that its machine is well. See `unrepaired`."""
    is_remembered = finding.kind in MACHINE_KINDS and "cards" in finding.memo
    return is_remembered and finding.closed_reason in ("lapsed", "reset")


def awaits_reset(finding: Finding) -> bool:
    return may_await_reset(finding) and finding.memo.get("ended") is None


def _is_kept(finding: Finding, horizon: float) -> bool:
    if finding.closed is None or finding.closed >= horizon or awaits_reset(finding):
        return True
    return may_await_reset(finding) and finding.memo["ended"] >= horizon


def _key(kind: str, subject: dict[str, str]) -> tuple[str, SubjectKey]:
    if "platform" in subject and kind in SCOPED_KINDS:
        return kind, frozenset(item for item in subject.items() if item[0] != "platform")
    return kind, frozenset(subject.items())


class FindingStore:
    """Closed findings stay in `by_id` until they leave the longest window.

    That of a machine which fell silent while sick stays until its reset has left it too.
    """

    def __init__(self, project: str) -> None:
        self.project = project
        self.by_id: dict[str, Finding] = {}
        self._episodes: dict[tuple[str, SubjectKey], list[Finding]] = {}
        self._open: dict[str, dict[str, Finding]] = defaultdict(dict)
        self._kinds: set[str] = set()
        self._machines: dict[str, dict[str, Finding]] = {}
        self._changes: dict[str, Finding | None] = {}

    def episodes(self, kind: str, subject: dict[str, str]) -> list[Finding]:
        """Every finding of this kind about this subject, oldest first."""
        return self._episodes.get(_key(kind, subject), [])

    def of_machine(self, host: str) -> list[Finding]:
        """Every finding that the host, or a card of it, is sick."""
        return list(self._machines.get(host, {}).values())

    def of_machines(self) -> list[Finding]:
        return [finding for own in self._machines.values() for finding in own.values()]

    def has_had(self, kind: str) -> bool:
        return kind in self._kinds

    def current(self, kind: str, subject: dict[str, str]) -> Finding | None:
        newest_first = reversed(self.episodes(kind, subject))
        return next((finding for finding in newest_first if finding.closed is None), None)

    def open_findings(self, kind: str | None = None) -> list[Finding]:
        kinds = list(self._open) if kind is None else [kind]
        return [finding for each in kinds for finding in self._open[each].values()]

    def open(
        self,
        kind: str,
        subject: dict[str, str],
        *,
        clock: float,
        since: float,
        summary: str,
        evidence: Json,
        group: str = "",
        memo: Json | None = None,
    ) -> Finding:
        """Raise a finding about a subject that has no open one. By default it is its own group."""
        earlier = [finding.id for finding in self.episodes(kind, subject)[-1:]]
        identity = orjson.dumps([self.project, kind, sorted(subject.items()), int(since), earlier])
        finding_id = blake2b(identity, digest_size=8).hexdigest()
        finding = Finding(
            id=finding_id,
            kind=kind,
            project=self.project,
            subject=subject,
            opened=float(clock),
            since=float(since),
            group=group or finding_id,
            summary=summary,
            evidence=evidence,
            memo=memo or {},
        )
        self.add(finding)
        self.revised(finding)
        return finding

    def revised(self, finding: Finding) -> None:
        """Say that its summary, evidence, group, `since` or memo changed, so that it is stored."""
        self._changes[finding.id] = finding

    def close(self, finding: Finding, reason: ClosedReason, clock: float) -> None:
        finding.closed, finding.closed_reason = float(clock), reason
        del self._open[finding.kind][finding.id]
        self.revised(finding)

    def add(self, finding: Finding) -> None:
        """Add a finding as it stands. Those of one subject must come oldest first."""
        self.by_id[finding.id] = finding
        self._kinds.add(finding.kind)
        if finding.kind in MACHINE_KINDS:
            self._machines.setdefault(finding.subject["host"], {})[finding.id] = finding
        self._episodes.setdefault(_key(finding.kind, finding.subject), []).append(finding)
        if finding.closed is None:
            self._open[finding.kind][finding.id] = finding

    def move(self, suites: dict[str, str]) -> None:
        """Give findings, by id, another suite. Of two that are then open, the older one stays."""
        for key, suite in suites.items():
            finding = self.by_id[key]
            finding.subject = finding.subject | {"suite": suite}
            self.revised(finding)
        self._episodes = {}
        for finding in sorted(self.by_id.values(), key=lambda each: each.opened):
            if finding.closed is None and self.current(finding.kind, finding.subject):
                self.close(finding, "explained", max(finding.opened, finding.memo["last"]))
            self.add(finding)

    def expire(self, horizon: float) -> None:
        findings, self.by_id, self._episodes, self._machines = self.by_id, {}, {}, {}
        for finding in findings.values():
            if _is_kept(finding, horizon):
                self.add(finding)
            else:
                self._changes[finding.id] = None

    def take_changes(self) -> dict[str, Finding | None]:
        """What was opened, revised or closed since the last call; None for what expired."""
        changes, self._changes = self._changes, {}
        # A value that JSON lacks would fail every project's checkpoint, and again at each start.
        for finding in filter(None, changes.values()):
            values = finding.evidence, finding.memo
            finding.evidence, finding.memo = msgspec.to_builtins(values, enc_hook=_plain)
        return changes


def _plain(value: object) -> object:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else repr(value)
