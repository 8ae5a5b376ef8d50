"""The open findings as series. Only `whyred serve` exports them, so no rebalance moves one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple
from urllib.parse import urlencode

from whyred.control.state import ControlState
from whyred.events.errors import UnavailableError
from whyred.events.finding import Finding
from whyred.events.text import printable
from whyred.events.times import HOUR
from whyred.metrics import catalogue
from whyred.metrics.alert_text import AlertText, alert_text
from whyred.metrics.exposition import Exposition, labels, verbatim
from whyred.settings.alerting import Alerting
from whyred.settings.forges import ForgeSettings


class _Wording(NamedTuple):
    text: AlertText
    first_exported: float
    held_until: float


class FindingMetrics:
    """`findings` gives the open and the closed, or raises UnavailableError."""

    def __init__(
        self,
        findings: Callable[[], Iterable[Finding]],
        alerting: Alerting,
        control: ControlState | None = None,
        forges: Sequence[ForgeSettings] = (),
    ) -> None:
        self._findings, self._alerting, self._forges = findings, alerting, forges
        self._control = control or ControlState()
        self._wordings: dict[str, _Wording] = {}

    def expose(self, scraped_url: str, now: float) -> bytes:
        url = printable(self._alerting.url or scraped_url).rstrip("/")
        out = Exposition()
        out.add(catalogue.SERVER, verbatim(url=url), 1)
        try:
            findings = self._findings()
        except UnavailableError:
            # The rules then hold every alert as it stands.
            out.add(catalogue.FINDINGS_CURRENT, "", 0)
            return out.encode()
        out.add(catalogue.FINDINGS_CURRENT, "", 1)
        findings = [each for each in findings if each.closed is None]
        overrules = self._control.overrules
        muted = {each.id for each in findings if overrules(each.project, now).mute_of(each)}
        exported = self._within_cap(findings, muted, out)
        accounted = muted | {each.id for each in exported}
        left_out = Counter(each.group for each in findings if each.id not in accounted)
        self._wordings = {
            each.id: self._wording(each, left_out[each.group], now) for each in exported
        }
        for finding in exported:
            metric = catalogue.MUTED_FINDING if finding.id in muted else catalogue.FINDING
            self._add(metric, finding, url, out)
        return out.encode()

    def _within_cap(
        self, findings: list[Finding], muted: set[str], out: Exposition
    ) -> list[Finding]:
        """The oldest of each project and kind, so that a flood resolves no alert and hides none."""
        by_kind: dict[tuple[str, str], list[Finding]] = defaultdict(list)
        for finding in findings:
            by_kind[finding.project, finding.kind].append(finding)
        exported = []
        for (project, kind), alike in by_kind.items():
            alike.sort(key=lambda finding: (finding.opened, finding.id))
            alerting = [each for each in alike if each.id not in muted]
            most = self._alerting.max_findings
            kept = _oldest(alerting, most)
            keys = labels(project=project, kind=kind)
            out.add(catalogue.OPEN_FINDINGS, keys, len(alike))
            out.add(catalogue.CAPPED_FINDINGS, keys, len(alerting) - len(kept))
            exported += kept + [each for each in alike if each.id in muted][:most]
        return exported

    def _wording(self, finding: Finding, left_out: int, now: float) -> _Wording:
        """Each new text starts a new series, so one is held for as long as its finding's age."""
        last = self._wordings.get(finding.id)
        if last and now < last.held_until and not self._is_purged(finding.project, last.text):
            return last
        text = alert_text(finding, self._forges, left_out)
        if last and text == last.text:
            return last
        first = last.first_exported if last else now
        return _Wording(text, first, now + min(now - first, HOUR))

    def _is_purged(self, project: str, text: AlertText) -> bool:
        return bool(self._control.purges_of(project).masked(list(text)) != list(text))

    def _add(self, metric: catalogue.Metric, finding: Finding, url: str, out: Exposition) -> None:
        identity = {"project": finding.project, "id": finding.id}
        keys = {**identity, "kind": finding.kind, **_subject(finding)}
        owner = self._alerting.owner_of(keys, finding.evidence.get("platforms") or ())
        names = labels(**keys, owner=owner, group=finding.group)
        words = self._wordings[finding.id].text.as_labels(url, finding.project)
        links = verbatim(url=f"{url}/finding?{urlencode(identity)}", runbook=f"{url}/runbook")
        out.add(metric, ",".join(filter(None, (names, words, links))), 1)
        out.add(catalogue.FINDING_SINCE, labels(**identity), finding.since)


def _oldest(findings: list[Finding], most: int) -> list[Finding]:
    """The last fifth of the room is for other groups, so that one large group cannot hide them."""
    kept: list[Finding] = []
    groups = set()
    for finding in findings:
        if len(kept) < (most - most // 5 if finding.group in groups else most):
            kept.append(finding)
            groups.add(finding.group)
    return kept


def _subject(finding: Finding) -> dict[str, str]:
    """Return its labels. Routes, owners and inhibitions need a host's platform too."""
    subject = {k: v for k, v in finding.subject.items() if k in catalogue.FINDING.labels}
    if "host" in subject and finding.evidence.get("platform"):
        subject.setdefault("platform", finding.evidence["platform"])
    if finding.evidence.get("platforms"):
        # A list of them would make a new alert each time that the fault spread.
        subject["platform"] = "(several)"
    # Prometheus keeps `job` for the name of what it scrapes.
    return subject | ({"job_name": finding.subject["job"]} if "job" in finding.subject else {})
