"""What a pull request is told. The words stay the same for as long as the verdict does."""

from dataclasses import replace

from whyred.events.finding import Json
from whyred.events.text import short_commit
from whyred.printing import wording
from whyred.printing.document import Document
from whyred.printing.explanations import explain_change

NO_RESULTS = "There are no results for this commit."
_OWN_CAUSES = ("change", "unknown")


def brief_verdict(change: Json) -> str:
    """Say what the gate decided, without the counts and ages that grow while it stands."""
    gate = change["gate"]
    if change["judge_behind"]:
        return "Results are still being judged."
    if gate["waiting"]:
        return "Tests are still running."
    if change["state"] == "stale":
        return "It passed too long ago. Run it again."
    if gate["decision"] == "fail" and not all(run["settled"] for run in change["runs"]):
        return "Tests have failed, and not all runs have ended."
    return wording.advice(gate)


def explain_pull_request(change: Json, head: str, server: str) -> Document:
    gate = change["gate"]
    state = {"pass": "is green", "fail": "is red"}.get(gate["decision"], "needs another run")
    state = "is being tested" if gate["waiting"] else state
    runs = [run | {"failures": list(map(_steady, run["failures"]))} for run in change["runs"]]
    document = explain_change(change | {"runs": runs}, server)
    return replace(
        document,
        title=f"This change {state} at {short_commit(head)}",
        lines=[brief_verdict(change)],
        sections=[section for section in document.sections if section.title != "Runs"],
    )


def explain_no_results(head: str) -> Document:
    return Document(f"This change has no results at {short_commit(head)}", "doubtful", [], [])


def _steady(failure: Json) -> Json:
    """The reason for another's fault has counts that grow with every run on mainline."""
    return failure | {
        "confidence": 0,
        "reason": failure["reason"] if failure["cause"] in _OWN_CAUSES else "",
    }
