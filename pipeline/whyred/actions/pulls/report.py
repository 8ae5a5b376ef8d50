"""What one pull request should show."""

from hashlib import blake2b
from typing import NamedTuple

from whyred.actions.forges.forge import CommitStatus
from whyred.events.finding import Json
from whyred.judge.policy import WORTH_A_RERUN
from whyred.printing.document import Document
from whyred.printing.explanations import PageLinks
from whyred.printing.markdown import plain_text, to_markdown
from whyred.printing.pull_requests import (
    NO_RESULTS,
    brief_verdict,
    explain_no_results,
    explain_pull_request,
)

# GitHub's limit, which is the lowest.
_LONGEST_DESCRIPTION = 140


class PullReport(NamedTuple):
    """Without a `comment`, one that is there stays as it is.

    `is_red` is about failures that nothing excuses, and `is_final` says that their run has ended.
    """

    status: CommitStatus
    comment: str
    has_results: bool = True
    is_red: bool = False
    is_final: bool = False


def comment_marker(project: str) -> str:
    """Several projects may share a repository."""
    return f"<!-- whyred comment {blake2b(project.encode(), digest_size=6).hexdigest()} -->"


def report_on(change: Json, head: str, server: str) -> PullReport:
    """`change` is the answer for the change at this head."""
    project = change["project"]
    link = PageLinks(server, project).link("change", change=change["change"])
    description = plain_text(brief_verdict(change), _LONGEST_DESCRIPTION)
    status = CommitStatus(_state(change), description, link)
    if _awaits_jobs(change):
        status = status._replace(description="Not all expected jobs have reported.")
    if change["judge_behind"]:
        return PullReport(status, "")
    red = list(filter(_is_red, change["runs"]))
    comment = _comment(project, explain_pull_request(change, head, server))
    return PullReport(status, comment, True, bool(red), any(run["settled"] for run in red))


def report_without_results(project: str, head: str, *, after_purge: bool) -> PullReport:
    """An earlier push's comment names its commit, so only a purge is a reason to replace it."""
    comment = _comment(project, explain_no_results(head)) if after_purge else ""
    return PullReport(CommitStatus("pending", NO_RESULTS, ""), comment, has_results=False)


def _comment(project: str, document: Document) -> str:
    return f"{comment_marker(project)}\n\n{to_markdown(document)}".strip()


def _state(change: Json) -> str:
    gate = change["gate"]
    if gate["waiting"] or _awaits_jobs(change):
        return "pending"
    return {"pass": "success", "rerun": "error"}.get(gate["decision"], "failure")


def _awaits_jobs(change: Json) -> bool:
    passed = all(run["gate"]["decision"] == "pass" for run in change["runs"])
    return bool(change["missing"]) and passed


def _is_red(run: Json) -> bool:
    gate = run["gate"]
    by_machine = any(cause in WORTH_A_RERUN for cause in run["causes"])
    return bool(gate["decision"] == "fail" or (gate["decision"] == "rerun" and by_machine))
