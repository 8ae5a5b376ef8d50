"""What a finding's alert says: the error, the machines and the code, with their links."""

from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import urlencode

from whyred.events.finding import Finding, Json
from whyred.events.limits import shorten
from whyred.events.text import printable, short_commit
from whyred.metrics.code_links import repository_of
from whyred.metrics.exposition import LABEL_LENGTH, verbatim
from whyred.printing.wording import place
from whyred.settings.forges import ForgeSettings

_HOSTS_NAMED = 3
_ERROR_LENGTH = 300
_NAME_LENGTH = 200


class AlertText(NamedTuple):
    """Users' text in it is whole and not escaped, so that a purged text can be found in it."""

    summary: str
    error: str
    machines: str
    code: str
    forge_url: str
    change: str
    latest_run: str
    earliest_run: str
    left_out: int

    def as_labels(self, server: str, project: str) -> str:
        def page(name: str, subject: str) -> str:
            query = urlencode({"project": project, name: subject}, errors="replace")
            return f"{server}/{name}?{query}" if subject else ""

        own_page = page("change", self.change) or page("run", self.earliest_run)
        return verbatim(
            summary=shorten(printable(self.summary), 2 * LABEL_LENGTH),
            error=shorten(printable(self.error), _ERROR_LENGTH),
            machines=shorten(printable(self.machines), _NAME_LENGTH),
            code=shorten(printable(self.code), _NAME_LENGTH),
            code_url=(self.forge_url or own_page) if self.code else "",
            run_url=page("run", self.latest_run),
            left_out=str(self.left_out or ""),
        )


def alert_text(finding: Finding, forges: Sequence[ForgeSettings], left_out: int) -> AlertText:
    """`left_out` is how many findings of its group the cap leaves without an alert."""
    facts = finding.evidence
    # Newest first. A finding about one run has that run's keys in its evidence itself.
    runs: list[Json] = facts.get("runs") or ([facts] if "run" in facts else [])
    change = finding.subject.get("change") or facts.get("change") or ""
    commit = facts.get("first_bad") or facts.get("commit") or ""
    repository = repository_of(finding.project, forges, (run.get("url") or "" for run in runs))
    code = forge_url = ""
    if change:
        code, forge_url = f"change {change}", repository.change(change) if repository else ""
    elif commit:
        is_unbounded = "first_bad" in facts and not facts.get("last_good")
        code = f"commit {short_commit(commit)}{' or earlier' if is_unbounded else ''}"
        forge_url = repository.commit(commit) if repository else ""
    return AlertText(
        summary=finding.summary,
        error=facts.get("error") or "",
        machines=_machines(finding, runs),
        code=code,
        forge_url=forge_url,
        change=change,
        latest_run=runs[0]["run"] if runs else "",
        earliest_run=runs[-1]["run"] if runs else "",
        left_out=left_out,
    )


def _machines(finding: Finding, runs: list[Json]) -> str:
    """Name the host and the card at fault, or else some of those where the fault showed."""
    subject = finding.subject
    if "host" in subject:
        return subject["host"] + (f", card {subject['device']}" if "device" in subject else "")
    cards = {run["host"]: run.get("devices", []) for run in reversed(runs) if "host" in run}
    hosts = sorted(cards)
    named = [place(host, cards[host]) for host in hosts[:_HOSTS_NAMED]]
    others = max(finding.evidence.get("host_count", 0), len(hosts)) - len(named)
    separator = "; " if any(cards.values()) else ", "
    return separator.join(named) + (f" and {others:,} more" if named and others else "")
