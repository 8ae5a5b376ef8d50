"""Which branch or change a workflow run tested. Where that is in doubt, it is not mainline."""

from typing import NamedTuple

from msgspec.structs import replace

from whyred.actions.actor import ActionError
from whyred.events.limits import NAME, shorten
from whyred.events.model import JobStatus
from whyred.github.api import WorkflowApi, is_lasting
from whyred.github.payloads import PullRequestRefs, WorkflowRun, seconds
from whyred.runner.context.ci import MERGE_QUEUE

_PULL_EVENTS = ("pull_request", "pull_request_review", "pull_request_review_comment")
# With any other, the run names the default branch, whatever its jobs check out.
_BRANCH_EVENTS = ("push", "schedule", "create", "release", "merge_group")


class TestedCode(NamedTuple):
    branch: str
    change: str = ""
    target: str = ""
    fork: bool = False

    def added_to(self, job: JobStatus) -> JobStatus:
        return replace(job, **self._asdict() | {"branch": shorten(self.branch, NAME)})


def unverified(job: JobStatus) -> TestedCode:
    """Return what stands for a run that GitHub does not describe. It may be a fork's."""
    return TestedCode(f"unverified/{job.head[:12]}", fork=True)


async def code_of(api: WorkflowApi, run: WorkflowRun) -> TestedCode:
    source = run.head_repository.full_name if run.head_repository else ""
    fork, branch = source.lower() != run.repository.full_name.lower(), run.head_branch or ""
    if branch and not fork and run.event in _BRANCH_EVENTS:
        entry = MERGE_QUEUE.fullmatch(branch)
        return TestedCode(branch, entry["change"], entry["target"]) if entry else TestedCode(branch)
    if not branch or run.event not in _PULL_EVENTS:
        return TestedCode(f"{run.event}/{run.head_sha[:12]}", fork=fork)
    head = f"{source.partition('/')[0]}:{branch}"
    if source and (pull := await _pull_request(api, run, head)):
        return TestedCode(branch, str(pull.number), pull.base.ref, fork)
    return TestedCode(f"{run.event}/{head}", fork=fork)


async def _pull_request(api: WorkflowApi, run: WorkflowRun, head: str) -> PullRequestRefs | None:
    """A run's own list leaves out closed pull requests and those of forks."""
    try:
        pulls = await api.pull_requests(head)
    except ActionError as error:
        if is_lasting(error):
            return None
        raise
    created = seconds(run.created_at)
    fitting = [
        pull
        for pull in pulls
        if pull.head.ref == run.head_branch
        and seconds(pull.created_at) <= created <= (seconds(pull.closed_at) or created)
    ]
    return fitting[0] if len(fitting) == 1 else None
