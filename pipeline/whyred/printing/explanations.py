"""What `whyred why` and `whyred report` say."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from urllib.parse import urlencode

from whyred.events.error_line import read_message
from whyred.events.finding import Json
from whyred.events.text import short_commit
from whyred.printing import wording
from whyred.printing.document import Document, DocumentSection, Item, Tone
from whyred.printing.wording import counted

_FAILURES_SHOWN = 10
_ALIKE_SHOWN = 5
_FINDINGS_SHOWN = 25
_TONES: dict[str, Tone] = {"pass": "good", "rerun": "doubtful"}


def explain(answer: Json, server: str) -> Document:
    """Explain the server's answer about a run, a build or a change."""
    return explain_change(answer, server) if "runs" in answer else explain_run(answer, server)


def explain_run(run: Json, server: str) -> Document:
    pages = PageLinks(server, run["project"])
    return Document(
        title=f"Run {run['run']} is {run['state']}",
        tone=_TONES.get(run["gate"]["decision"], "bad"),
        lines=[wording.advice(run["gate"])],
        sections=_failure_sections([run], pages),
        closing=[wording.tally(run["outcomes"]) + "."],
        link=pages.link("run", run=run["run"]),
    )


def explain_change(change: Json, server: str) -> Document:
    """A build is explained in the same way."""
    pages, runs = PageLinks(server, change["project"]), change["runs"]
    head = change.get("head") or change.get("commit")
    name = f"Change {change['change']}" if "change" in change else f"Build {change['build']}"
    tolerances = wording.by_area(change.get("findings", [])).get("Tolerances", [])
    run_items = [
        Item(run["run"], f"{run['state']}; {wording.tally(run['outcomes'])}")
        for run in runs[:_FAILURES_SHOWN]
    ]
    return Document(
        title=f"{name} is {change['state']}" + (f" at {short_commit(head)}" if head else ""),
        tone=_TONES.get(change["gate"]["decision"], "bad"),
        lines=[wording.advice(change["gate"])],
        sections=[
            *_failure_sections(runs, pages),
            finding_section("Tolerances", tolerances, pages),
            DocumentSection("Runs", run_items, len(runs)),
        ],
        link=pages.link("change", change=change["change"]) if "change" in change else "",
    )


def explain_report(report: Json) -> Document:
    pages = PageLinks("", "")
    still_open = [finding for finding in report["findings"] if not finding["closed"]]
    closed = [finding for finding in reversed(report["findings"]) if finding["closed"]]
    several = len({finding["project"] for finding in report["findings"]}) > 1
    sections = [
        finding_section(area, findings, pages, with_project=several)
        for area, findings in wording.by_area(still_open).items()
    ]
    sections.append(finding_section("Closed since", closed, pages, with_project=several))
    sections.append(_unexplained_section(report["failures"]))
    unread = [wording.unread_input(report["rejected"])] if report.get("unreadable") else []
    return Document(
        title=counted(len(still_open), "open finding") if still_open else "No open findings",
        tone="bad" if still_open else "doubtful" if report["failures"] or unread else "good",
        lines=unread,
        sections=sections,
        closing=_report_totals(report),
    )


def explain_findings(findings: list[Json]) -> Document:
    """List every one, with the id that `whyred mute` takes."""
    sections = [
        DocumentSection(area, list(map(_listed_item, found)), len(found))
        for area, found in wording.by_area(findings).items()
    ]
    title = counted(len(findings), "open finding") if findings else "No open findings"
    return Document(title, "bad" if findings else "good", [], sections)


def _listed_item(finding: Json) -> Item:
    [item] = finding_section("", [finding], PageLinks("", "")).items
    muted = f", muted by {finding['muted']['author']}" if "muted" in finding else ""
    return replace(item, note=f"{item.note}{muted}, id {finding['id']}")


class PageLinks:
    def __init__(self, server: str, project: str) -> None:
        self._server, self._project = server.rstrip("/"), project

    def link(self, page: str, **query: str) -> str:
        """Empty where there is no server."""
        if not self._server:
            return ""
        return f"{self._server}/{page}?{urlencode({'project': self._project, **query})}"


def _failure_sections(runs: list[Json], pages: PageLinks) -> list[DocumentSection]:
    """One for each cause, and the last for attempts that passed on a retry."""
    causes: Counter[str] = Counter()
    standing: dict[str, list[Json]] = defaultdict(list)
    retried: list[Json] = []
    for run in runs:
        causes.update(run["causes"])
        for failure in run["failures"]:
            (retried if failure["passed_on_retry"] else standing[failure["cause"]]).append(failure)
    sections = [
        DocumentSection(
            wording.cause_title(cause), _failure_items(standing[cause], pages), causes[cause]
        )
        for cause in wording.gravest_first(causes)
    ]
    retries = sum(run["total"] for run in runs) - causes.total()
    return [
        *sections,
        DocumentSection("Passed on a retry", _failure_items(retried, pages), retries),
    ]


def _failure_items(failures: list[Json], pages: PageLinks) -> list[Item]:
    """A test has one item, and tests that failed alike share their reason and message."""
    alike: dict[tuple[str, str], dict[str, list[Json]]] = defaultdict(dict)
    for failure in failures:
        attempts = alike[failure["reason"], failure.get("signature", "")]
        attempts.setdefault(wording.full_name(failure), []).append(failure)
    items: list[Item] = []
    for tests in alike.values():
        room = min(_ALIKE_SHOWN, _FAILURES_SHOWN - len(items))
        if not room:
            break
        shown = list(tests.values())[:room]
        items += [_failure_item(attempts, pages) for attempts in shown]
        last = shown[-1][-1]
        items[-1].details, items[-1].message = _present([wording.reason(last)]), _error(last)
    return items


def _error(failure: Json) -> str:
    """An older server sends only the message."""
    return str(
        failure["message"] and (failure.get("error") or read_message(failure["message"]).error)
    )


def _runnable_name(failure: Json) -> str:
    """Return what can be pasted into the test's runner, where the server knows that."""
    name = failure.get("selector") or wording.full_name(failure | {"variant": ""})
    return f"{name} ({failure['variant']})" if failure["variant"] else str(name)


def _failure_item(attempts: list[Json], pages: PageLinks) -> Item:
    last = attempts[-1]
    note = f"{last['outcome']} on {wording.place(last['host'], last['devices'])}"
    if others := {each["host"] for each in attempts} - {last["host"]}:
        note += f" and {counted(len(others), 'other host')}"
    if "quarantined" in last:
        note += f", quarantined by {last['quarantined']['author']}"
    return Item(
        name=_runnable_name(last),
        note=f"{note}, {len(attempts)} times" if len(attempts) > 1 else note,
        link=pages.link("test", **{key: last[key] for key in ("suite", "test", "variant")}),
        stands_for=len(attempts),
    )


def finding_section(
    title: str, findings: list[Json], pages: PageLinks, *, with_project: bool = False
) -> DocumentSection:
    items = []
    for finding in findings[:_FINDINGS_SHOWN]:
        name, qualifiers = wording.subject(finding)
        span = f"since {wording.minute(finding['since'])} UTC"
        if finding["closed"]:
            span = f"{finding['closed_reason']} {wording.minute(finding['closed'])} UTC"
        project = f"project {finding['project']}" if with_project else ""
        notes = (wording.kind(finding["kind"]).title.lower(), qualifiers, project, span)
        caveat = finding["evidence"].get("caveat")
        details = _present((finding["summary"], caveat, wording.fix_progress(finding)))
        link = pages.link("finding", id=finding["id"])
        error = wording.quoted_error(finding)
        items.append(Item(name, ", ".join(_present(notes)), details, message=error, link=link))
    return DocumentSection(title, items, len(findings))


def _unexplained_section(failures: list[Json]) -> DocumentSection:
    """A single report has no history to judge by, so this is all that it can show."""
    unexplained = [failure for failure in failures if failure["cause"] == "unknown"]
    tests = Counter(map(wording.full_name, unexplained))
    items = [Item(name, counted(n, "failure")) for name, n in tests.most_common(_FAILURES_SHOWN)]
    return DocumentSection("Tests with failures not explained", items, len(tests))


def _report_totals(report: Json) -> list[str]:
    lines = [wording.tally(report["outcomes"]) + "."]
    if causes := Counter(failure["cause"] for failure in report["failures"]):
        parts = ", ".join(f"{number:,} {cause}" for cause, number in causes.most_common())
        lines.append(f"Causes of {counted(causes.total(), 'failure')}: {parts}.")
    if report["duplicates"] or report["rejected"]:
        duplicates = counted(report["duplicates"], "duplicate")
        lines.append(f"Not counted: {duplicates}, {report['rejected']:,} rejected.")
    return lines


def _present(texts: Iterable[str]) -> list[str]:
    return [text for text in texts if text]
