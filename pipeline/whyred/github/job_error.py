"""Why a job failed, from the failed step's log, or else from the job's annotations."""

import os
import re
from collections import deque
from collections.abc import AsyncIterator, Awaitable
from functools import partial
from typing import TypeVar

from whyred.actions.actor import ActionError
from whyred.events.decoration import undecorated
from whyred.events.error_line import shorten_output, with_error
from whyred.events.model import JobStatus
from whyred.events.times import format_time
from whyred.github.api import WorkflowApi, is_lasting
from whyred.github.payloads import job_id_of
from whyred.runner.delivery.masking import Masker

T = TypeVar("T")
_LINES_KEPT, _LONGEST_LINE, _LONGEST_LOG = 500, 8192, 2**28
_ERROR, _STEP, _CLEANUP = "##[error]", "##[group]Run ", "Post job cleanup."
_RUNNER_LOST = re.compile(r".*(?:lost communication with the server|received a shutdown signal).*")


async def job_error(api: WorkflowApi, job: JobStatus) -> str:
    """Return a `(job)` failure's message, with secrets masked. Raises if GitHub may yet answer."""
    job_id, read = job_id_of(job), partial(_failed_step, job=job)
    text = await _unless_refused(api.download(f"/actions/jobs/{job_id}/logs", read)) or ""
    if _ERROR not in text:
        notes = await _unless_refused(api.failure_annotations(job_id)) or []
        text = "\n".join(_ERROR + note for note in notes)
    if not text:
        return plain_error(job)
    text = Masker(os.environ)(text)
    # What the step had printed until then is no cause.
    if job.runner_failed and (lost := _RUNNER_LOST.search(text)):
        return with_error(lost[0].removeprefix(_ERROR), text)
    return shorten_output(text)


def plain_error(job: JobStatus) -> str:
    """Return what can be said with no log."""
    if job.step:
        return Masker(os.environ)(f"The step '{job.step}' failed.")
    return "The job failed with no failed step, as when its runner is lost."


async def _unless_refused(call: Awaitable[T]) -> T | None:
    try:
        return await call
    except ActionError as error:
        if is_lasting(error):
            return None
        raise


async def _failed_step(chunks: AsyncIterator[bytes], job: JobStatus) -> str:
    """Return the end of the output of the step that failed, without its script and variables."""
    kept: deque[str] = deque(maxlen=_LINES_KEPT)
    since, has_error, in_header = format_time(job.step_started)[:19], False, False
    async for raw in _lines(chunks):
        text, stamp, _ = undecorated(raw)
        if stamp and stamp[:19] < since:
            # An earlier step may have had an error that it was allowed.
            continue
        if text.startswith((_STEP, _CLEANUP)):
            if has_error:
                break
            kept.clear()
            in_header = text.startswith(_STEP)
        elif in_header and not text.startswith(_ERROR):
            in_header = not text.startswith("##[endgroup]")
        else:
            has_error |= text.startswith(_ERROR)
            kept.append(text)
    return "\n".join(kept).strip()


async def _lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[str]:
    rest, size = b"", 0
    async for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            yield line[:_LONGEST_LINE].decode(errors="replace").rstrip("\r")
        rest, size = rest[:_LONGEST_LINE], size + len(chunk)
        if size > _LONGEST_LOG:
            return
    yield rest.decode(errors="replace")
