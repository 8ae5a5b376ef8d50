"""Opening a finding once for each episode, revising it, and closing it if its subject is silent."""

import heapq
from collections.abc import Callable
from hashlib import blake2b
from itertools import pairwise
from typing import NamedTuple

import orjson

from whyred.events.finding import ClosedReason, Finding, Json
from whyred.events.times import span_seconds
from whyred.judge.findings.evidence import platforms_of
from whyred.judge.findings.store import FindingStore
from whyred.judge.history.renames import Renames
from whyred.settings.judge import Judging
from whyred.slices import pause
from whyred.store.entities import Test
from whyred.store.results import ResultStore

Subject = dict[str, str]
_PAUSES_TO_LAPSE = 3
_TIMES_READ = 32


class Observation(NamedTuple):
    """A fault that has not ended: when it first and last showed, and how much evidence it has.

    `platforms` are those that show it, or nothing if all do. It is None for a kind with no scope.
    """

    since: float
    last: float
    size: int
    group: str = ""
    platforms: list[str] | None = None


def group_of(project: str, kind: str, origin: str) -> str:
    """The same for all findings of a kind that name one origin."""
    return blake2b(orjson.dumps([project, kind, origin]), digest_size=8).hexdigest()


class Lifecycle:
    def __init__(
        self, findings: FindingStore, store: ResultStore, renames: Renames, settings: Judging
    ) -> None:
        self._findings, self._store, self._renames = findings, store, renames
        self._silence, self._lapse = span_seconds(settings.silence), span_seconds(settings.lapse)
        self._deadlines: list[tuple[float, str]] = []
        self._silent: dict[str, Finding] = {}

    def report(
        self,
        kind: str,
        subject: Subject,
        clock: float,
        observation: Observation,
        describe: Callable[[], tuple[str, Json]],
        tolerance: float = 0.02,
    ) -> None:
        """Open or revise a finding. `describe` gives its summary and evidence.

        It is called only to open one, or once the size has moved by more than `tolerance`.
        """
        memo = {"last": float(observation.last), "size": observation.size}
        finding, platforms = self._findings.current(kind, subject), observation.platforms
        scope = (
            {} if platforms is None else {"platforms": platforms if len(platforms) > 1 else None}
        )
        if platforms and len(platforms) == 1:
            subject = subject | {"platform": platforms[0]}
        if finding is None:
            if self._is_news(kind, subject, observation) and clock < self._lapses_at(subject):
                summary, evidence = describe()
                finding = self._findings.open(
                    kind,
                    subject,
                    clock=clock,
                    since=observation.since,
                    summary=summary,
                    evidence=evidence | scope,
                    group=observation.group,
                    memo=memo,
                )
                self.watch(finding)
            return
        finding.memo["last"] = memo["last"]
        known = finding.memo["size"]
        regrouped = observation.group not in ("", finding.group)
        rescoped = platforms is not None and platforms != platforms_of(finding)
        if abs(observation.size - known) > tolerance * known or regrouped or rescoped:
            finding.summary, evidence = describe()
            finding.subject, finding.evidence = subject, finding.evidence | evidence | scope
            finding.since = min(finding.since, float(observation.since))
            finding.group = observation.group or finding.group
            finding.memo |= memo
            self._findings.revised(finding)

    def close(self, kind: str, subject: Subject, reason: ClosedReason, clock: float) -> None:
        if finding := self._findings.current(kind, subject):
            self._findings.close(finding, reason, clock)

    def finding_id(self, kind: str, subject: Subject, time: float) -> str | None:
        """Return the id of the finding that a failure at this time belongs to, if any."""
        for finding in self._findings.episodes(kind, subject):
            if finding.closed is None or time <= finding.closed:
                return finding.id if time >= finding.since else None
        return None

    def covers(self, kind: str, subject: Subject, time: float) -> bool:
        """Return whether this time lies in a finding that was not explained away."""
        return self._findings.has_had(kind) and any(
            finding.since - 1 <= time <= finding.memo["last"] + 1
            for finding in self._findings.episodes(kind, subject)
            if finding.closed_reason != "explained"
        )

    def test_of(self, subject: Subject) -> Test | None:
        return self._store.find_test(subject["suite"], subject["test"], subject.get("variant", ""))

    def heard(self, subject: Subject) -> float:
        """Return the time of the subject's newest result."""
        if "test" in subject:
            test = self.test_of(subject)
            if test is None:
                return 0.0
            # Findings that stay with a former name lapse with it.
            ids = self._renames.ids_of(test) if self._renames.current(test) is test else [test.id]
            return float(self._store.counts.test_heard[ids].max())
        if "change" in subject:
            parts = self._store.changes.get(subject["change"], [])
            return max((part.last_time for part in parts), default=0.0)
        if "job" in subject:
            return max(self._times_of(subject), default=0.0)
        if "host" not in subject:
            return float(self._store.counts.slot_heard.max(initial=0))
        host = self._store.hosts.get(subject["host"])
        if host is None or "device" not in subject:
            return host.last_time if host else 0.0
        slots = [slot.id for slot in host.slots if subject["device"] in slot.devices]
        return float(self._store.counts.slot_heard[slots].max(initial=0))

    def reset_time(self, subject: Subject) -> float:
        """When a host, or a card, was last said to be repaired."""
        places = ("", subject.get("device", ""))
        return max(self._store.resets.get((subject["host"], place), 0.0) for place in places)

    def watch(self, finding: Finding) -> None:
        """Have `sweep` close the finding when its subject has been silent for `lapse`."""
        heapq.heappush(self._deadlines, (0.0, finding.id))

    def sweep(self, clock: float, *, arrived: bool) -> None:
        """Mark silent hosts, and close what has lapsed."""
        for finding in list(self._silent.values()) if arrived else ():
            if finding.closed is not None:
                del self._silent[finding.id]
            elif clock - self.heard(finding.subject) < self._silence:
                del self._silent[finding.id]
                self._deadlines = [each for each in self._deadlines if each[1] != finding.id]
                heapq.heapify(self._deadlines)
                self.watch(finding)
        while self._deadlines and self._deadlines[0][0] <= clock:
            pause()
            due = self._findings.by_id.get(heapq.heappop(self._deadlines)[1])
            if due and due.closed is None:
                self._check(due, clock)

    def _lapses_at(self, subject: Subject) -> float:
        """Return when it will have been silent for `lapse`, and for several of its own pauses."""
        times = sorted(self._times_of(subject))
        pause = max((later - earlier for earlier, later in pairwise(times)), default=0.0)
        silence = min(_PAUSES_TO_LAPSE * pause, self._store.history.longest)
        return self.heard(subject) + max(self._lapse, silence)

    def _times_of(self, subject: Subject) -> list[float]:
        """Return the times of the latest results of a test, a job or a host."""
        if "test" in subject and (test := self.test_of(subject)):
            times: list[float] = self._store.rows_of_test(test, _TIMES_READ).time.tolist()
            return times
        if "job" in subject:
            own = (part.last_time for part in self._store.parts if part.job == subject["job"])
            return sorted(own)[-_TIMES_READ:]
        host = self._store.hosts.get(subject.get("host", ""))
        return [part.last_time for part in host.parts[-_TIMES_READ:]] if host else []

    def _check(self, finding: Finding, clock: float) -> None:
        heard, deadline = self.heard(finding.subject), self._lapses_at(finding.subject)
        if deadline <= clock:
            self._findings.close(finding, "lapsed", clock)
            return
        if "host" in finding.subject:
            reporting = clock < heard + self._silence
            if reporting:
                deadline = min(deadline, heard + self._silence)
            else:
                self._silent[finding.id] = finding
            if finding.evidence.get("reporting") != reporting:
                finding.evidence["reporting"] = reporting
                self._findings.revised(finding)
        heapq.heappush(self._deadlines, (deadline, finding.id))

    def _is_news(self, kind: str, subject: Subject, observation: Observation) -> bool:
        """Return whether there is evidence that the subject's last closed finding did not have."""
        episodes = self._findings.episodes(kind, subject)
        if not episodes:
            return True
        last = episodes[-1]
        if last.closed_reason == "explained" and observation.size > last.memo["size"]:
            return True
        if last.closed_reason == "reset" and self.reset_time(subject) < last.since:
            return True  # the reset was undone
        return bool(observation.last > last.memo["last"])
