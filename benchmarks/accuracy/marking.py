"""Marks a replay against the faults that were planted."""

from collections import Counter, defaultdict
from statistics import fmean, median

from benchmarks.accuracy.world import PROJECT, START, Fault, World
from whyred.events.finding import Finding
from whyred.events.times import HOUR
from whyred.stages.replay import Replay

CAUSE_OF_KIND = {
    "test_broken": "broken",
    "job_broken": "broken",
    "test_flaky": "flaky",
    "host_failing": "host",
    "device_failing": "host",
    "change_failing": "change",
    "fleet_failing": "fleet",
}
KINDS = (*CAUSE_OF_KIND, "host_slow", "test_slow")
MOMENTS = ("hindsight", "at_run_end")
_GRACE_HOURS = 24
SURE = 0.9


def is_plain(fault: Fault) -> bool:
    """Whether it showed often enough that a careful person would have found it."""
    hits = fault.hits.values()
    if fault.kind == "change_failing":
        return len({hit.host for hit in hits}) > 1
    return len(hits) >= 6 and len({hit.push.change or hit.push.commit for hit in hits}) >= 4


def hours(time: float) -> float:
    return (time - START) / HOUR


def is_about(finding: Finding, fault: Fault) -> bool:
    """The same kind and subject, and raised between its first hit and a day after its last."""
    subject = {
        key: value
        for key, value in finding.subject.items()
        if key not in ("suite", "branch", "signature")
    }
    if (finding.kind, subject) != (fault.kind, fault.subject) or not fault.hits:
        return False
    times = [hit.time for hit in fault.hits.values()]
    return min(times) - 1e-3 <= hours(finding.opened) <= max(times) + _GRACE_HOURS


class Marks:
    """Pooled over every fleet that is added."""

    def __init__(self) -> None:
        self.counts: Counter[tuple[str, str]] = Counter()
        self._delays: dict[str, list[int]] = defaultdict(list)
        self._right: dict[tuple[str, str], list[float]] = defaultdict(list)
        self._excused: dict[str, list[bool]] = defaultdict(list)
        self._sure: dict[str, list[bool]] = defaultdict(list)

    def add(self, world: World, replay: Replay) -> None:
        self._add_findings(world, [each for each in replay.findings if each.kind in KINDS])
        for moment in MOMENTS:
            self._add_causes(world, replay, moment)

    def precision(self, kind: str) -> float:
        right = self.counts[kind, "right"]
        return right / max(1, right + self.counts[kind, "wrong"])

    def recall(self, kind: str) -> float:
        return self.counts[kind, "found"] / max(1, self.counts[kind, "plain"])

    def delay(self, kind: str) -> float:
        """The median number of runs that a fault hit before it was named."""
        return median(self._delays[kind] or [0])

    def accuracy(self, moment: str) -> float:
        """Each fault counts the same within its cause, and each cause the same."""
        return fmean(self.by_cause(moment).values())

    def by_cause(self, moment: str) -> dict[str, float]:
        return {c: fmean(shares) for (at, c), shares in sorted(self._right.items()) if at == moment}

    def excused(self, moment: str) -> float:
        """Of the runs that a change failed, the share in which nothing points at it."""
        return fmean(self._excused[moment] or [0])

    def right_when_sure(self, moment: str) -> float:
        """Of the failures with a confidence of `SURE` or more, the share with the true cause."""
        return fmean(self._sure[moment] or [0])

    def _add_findings(self, world: World, findings: list[Finding]) -> None:
        unmatched = {finding.id: finding for finding in findings}
        for fault in world.faults:
            own = [finding for finding in findings if is_about(finding, fault)]
            for finding in own:
                unmatched.pop(finding.id, None)
            self.counts[fault.kind, "right"] += bool(own)
            self.counts[fault.kind, "reopened"] += len(own[1:])
            self.counts[fault.kind, "plain"] += is_plain(fault)
            if own and is_plain(fault):
                self.counts[fault.kind, "found"] += 1
                named = hours(own[0].opened) + 1e-3
                self._delays[fault.kind].append(sum(h.time <= named for h in fault.hits.values()))
        self.counts.update((finding.kind, "wrong") for finding in unmatched.values())

    def _add_causes(self, world: World, replay: Replay, moment: str) -> None:
        said: dict[Fault, list[str]] = defaultdict(list)
        in_run: dict[str, set[str]] = defaultdict(set)
        for judged in replay.failures[PROJECT]:
            if fault := world.culprits.get(judged.failure.id):
                verdict = getattr(judged, moment)
                said[fault].append(verdict.cause)
                if verdict.confidence >= SURE:
                    self._sure[moment].append(verdict.cause == CAUSE_OF_KIND.get(fault.kind))
                if fault.kind == "change_failing":
                    in_run[judged.failure.part.run.name].add(said[fault][-1])
        for fault in filter(is_plain, said):
            if cause := CAUSE_OF_KIND.get(fault.kind):
                self._right[moment, cause].append(said[fault].count(cause) / len(said[fault]))
        blame = {"change", "unknown"}
        self._excused[moment] += [causes.isdisjoint(blame) for causes in in_run.values()]
