"""What tickets say. Findings are in their public form, the worst first."""

import re
from collections.abc import Callable

from whyred.events.finding import Json
from whyred.events.text import short_commit
from whyred.printing import wording
from whyred.printing.document import Document, DocumentSection, Item
from whyred.printing.explanations import PageLinks, finding_section
from whyred.printing.markdown import plain_text

_LONGEST_NAME = 150
_HASH = re.compile(r"[0-9a-fA-F]{7,64}")
_LISTED = 10
_WAITING_LISTED = 25
# What is said when a ticket gets each state.
NEWS = {
    "fixed": "The fix is proven: the tests have passed often enough since they last failed.",
    "explained": "The failures turned out to have another cause, such as a machine or an outage.",
    "relapsed": "This is failing again.",
    "lapsed": "No more results are coming for this, so no fix is proven. "
    "Close it if the test was removed.",
    "duplicate": "This was filed twice. The older ticket stays.",
}


def ticket_title(first: Json, tests: int) -> str:
    kind = "Flaky" if first["kind"] == "test_flaky" else "Broken"
    name = plain_text(wording.full_name(first), _LONGEST_NAME)
    if tests == 1:
        return f"{kind} test: {name}"
    return f"{kind} tests: {name} and {tests - 1:,} more"


def explain_ticket(findings: list[Json], server: str, commit_url: Callable[[str], str]) -> Document:
    """Its only links are to the server and to commits. A run's own address is the sender's text."""
    first, pages = findings[0], PageLinks(server, findings[0]["project"])
    kind = "flaky" if first["kind"] == "test_flaky" else "broken"
    # The progress of a fix moves with every run, and the ticket is not edited as often.
    steady = [each | {"evidence": each["evidence"] | {"fix_proof": None}} for each in findings]
    bounds = {
        (each["evidence"].get("first_bad"), each["evidence"].get("last_good")): None
        for each in findings
    }
    commits = [_commit_item(bad, good, commit_url) for bad, good in bounds if bad]
    runs = [
        Item(
            run["run"],
            f"on {run['host']}, {wording.minute(run['time'])} UTC",
            link=pages.link("run", run=run["run"]),
        )
        for run in first["evidence"].get("runs", [])[:_LISTED]
    ]
    return Document(
        title=wording.counted(len(findings), f"{kind} test"),
        tone="bad",
        lines=[],
        sections=[
            finding_section("Tests", steady, pages),
            DocumentSection("First bad commit", commits[:_LISTED], len(commits)),
            DocumentSection("Latest runs that failed", runs, len(runs)),
        ],
        closing=["whyred closes this when the fix is proven, and reopens it on a relapse."],
        link=pages.link("finding", id=first["id"]),
    )


def explain_overflow(waiting: list[list[Json]], server: str) -> Document:
    """`waiting` has the groups that a cap leaves without a ticket."""
    pages = PageLinks(server, waiting[0][0]["project"])
    items = [
        Item(
            wording.full_name(first),
            wording.kind(first["kind"]).title.lower()
            + (f", and {len(rest):,} more" if rest else ""),
            link=pages.link("test", **{k: first.get(k, "") for k in ("suite", "test", "variant")}),
        )
        for first, *rest in waiting[:_WAITING_LISTED]
    ]
    return Document(
        title=f"A cap is holding back {wording.counted(len(waiting), 'ticket')}",
        tone="doubtful",
        lines=["They are filed as the cap allows, those for broken tests first."],
        sections=[DocumentSection("Waiting", items, len(waiting))],
    )


def _commit_item(bad: str, good: str | None, commit_url: Callable[[str], str]) -> Item:
    note = f"after {short_commit(good)}, which passed" if good else "or earlier: no pass is known"
    return Item(short_commit(bad), note, link=commit_url(bad) if _HASH.fullmatch(bad) else "")
