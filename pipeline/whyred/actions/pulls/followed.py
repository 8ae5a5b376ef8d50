"""One open pull request: what it should show, and the steps that get it there."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial

from whyred.actions.actor import ActionError, ActionStep
from whyred.actions.forges.comments import as_written, marked_comments
from whyred.actions.forges.forge import Forge, PullRequest, Thread, unless_gone
from whyred.actions.pulls.report import PullReport, comment_marker
from whyred.events.text import short_commit
from whyred.events.times import span_seconds


@dataclass
class _Posting:
    """A status or a comment. It is written once for each thing that is `wanted` of it.

    So two servers that disagree do not take turns for ever.
    """

    wanted: object = None
    is_compared: bool = False
    is_written: bool = False
    steps: list[ActionStep] = field(default_factory=list)


class FollowedPull:
    def __init__(self, forge: Forge, pull: PullRequest) -> None:
        self._forge, self.pull = forge, pull
        # What the judge had of the change, and of all else, when it was last asked.
        self.own_inputs: object = None
        self.other_inputs: object = None
        self.asked = self.compared = -math.inf
        self.is_gone, self.trouble = False, ""
        self._status, self._comment = _Posting(), _Posting()
        self._red_since, self._is_waiting = math.inf, False

    @property
    def steps(self) -> list[ActionStep]:
        return [*self._status.steps, *self._comment.steps]

    @property
    def is_unfinished(self) -> bool:
        """Whether a write is yet to be seen on the forge, or a comment waits to be posted."""
        return self._is_waiting or not (self._status.is_compared and self._comment.is_compared)

    def compare_again(self) -> None:
        self._status.is_compared = self._comment.is_compared = False

    def drop_steps(self) -> None:
        """Steps that were taken are to be checked, and the others may be out of date."""
        for posting in (self._status, self._comment):
            if posting.steps:
                posting.steps, posting.is_compared = [], False

    async def follow(self, report: PullReport, now: float) -> None:
        """Plan the steps. The forge is read only for what has changed."""
        settings = self._forge.settings
        self._red_since = min(self._red_since, now) if report.is_red else math.inf
        # In a run that is still going, a retry may yet pass.
        may_post = report.is_final or now >= self._red_since + span_seconds(settings.settle)
        self._is_waiting = report.is_red and not may_post
        if self._status.wanted != report.status:
            self._status = _Posting(report.status)
        if self._comment.wanted != (report.comment, may_post):
            self._comment = _Posting((report.comment, may_post))
        if not self._status.is_compared:
            self._status.steps = await self._status_steps(report) if settings.statuses else []
            self._status.is_compared, self.compared = True, now
        if not self._comment.is_compared:
            is_on = settings.comments and report.comment
            self._comment.steps = (
                await self._comment_steps(report.comment, may_post) if is_on else []
            )
            self._comment.is_compared = True

    async def _status_steps(self, report: PullReport) -> list[ActionStep]:
        found, wanted = await self._forge.status(self.pull), report.status
        if found and self._forge.shows(found, wanted):
            return []
        is_wrong_pass = bool(found and found.state == "success" != wanted.state)
        may_write = report.has_results or bool(found and report.comment)
        if not (is_wrong_pass or (may_write and not self._status.is_written)):
            return []
        place = f"pull request {self.pull.number} at {short_commit(self.pull.head)}"
        write = partial(self._forge.set_status, self.pull, wanted)
        summary = f"Set the status of {place} to {wanted.state}"
        return [ActionStep(summary, partial(self._write, self._status, write), wanted.description)]

    async def _comment_steps(self, body: str, may_post: bool) -> list[ActionStep]:
        forge, thread = self._forge, Thread(self.pull.number, is_pull=True)
        own = await marked_comments(forge, thread, comment_marker(forge.settings.project))
        place = f"pull request {thread.number}"
        steps = [
            ActionStep(
                f"Delete a second comment on {place}", partial(self._delete, thread, each.id)
            )
            for each in own[1:]
        ]
        if self._comment.is_written:
            return steps
        if own and as_written(own[0].body) != body:
            summary, write = (
                "Edit the comment",
                partial(forge.edit_comment, thread, own[0].id, body),
            )
        elif not own and may_post:
            summary, write = "Comment", partial(forge.add_comment, thread, body)
        else:
            return steps
        run = partial(self._write, self._comment, write)
        return [ActionStep(f"{summary} on {place}", run, body), *steps]

    async def _delete(self, thread: Thread, comment: int) -> None:
        await unless_gone(self._forge.delete_comment(thread, comment))

    async def _write(self, posting: _Posting, write: Callable[[], Awaitable[None]]) -> None:
        try:
            # The list of open requests may be a minute old.
            self.is_gone = (
                self.is_gone or await self._forge.open_pull(self.pull.number) != self.pull
            )
            if not self.is_gone:
                await write()
                posting.is_written = True
        except ActionError as error:
            self.trouble = "" if error.retry_after else str(error)
            raise
