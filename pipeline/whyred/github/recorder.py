"""The actor that completes what the webhook said: a build's code, a job's error, a missed end.

The webhook's statuses are stored like results, so its list of work outlives any restart.
"""

import time
from collections.abc import Awaitable, Callable, Iterator
from functools import partial

import msgspec

from whyred.actions.actor import ActionStep, Plan, Verdicts
from whyred.events.errors import NotFoundError, WhyredError
from whyred.events.model import Event, JobStatus
from whyred.events.times import HOUR, MINUTE
from whyred.github.api import WorkflowApi
from whyred.github.code import code_of, unverified
from whyred.github.job_error import job_error, plain_error
from whyred.github.payloads import status_of
from whyred.github.records import recorded, records_of
from whyred.queries.builds.job_records import JobDetail, JobList
from whyred.store.jobs import has_ended

# A job's own results, and its log, may come a little after its end.
_RESULTS_WAIT = 30
# Longer than a rate limit lasts.
_API_WAIT = 2 * HOUR
_ASK_AGAIN = 5 * MINUTE


class JobRecorder:
    name, is_dry_run = "github-jobs", False

    def __init__(
        self,
        project: str,
        api: WorkflowApi,
        verdicts: Verdicts,
        publish: Callable[[list[Event]], Awaitable[None]],
    ) -> None:
        self.project, self._api = project, api
        self._verdicts, self._publish = verdicts, publish
        self._asked: dict[tuple[str, int], float] = {}

    async def plan(self) -> Plan:
        try:
            answer = await self._verdicts.ask(self.project, "jobs", {})
        except NotFoundError:
            return Plan()
        steps = self._steps(msgspec.json.decode(answer, type=JobList).jobs, time.time())
        return Plan(list({step.summary: step for step in steps}.values()))

    async def close(self) -> None:
        await self._api.close()

    def _steps(self, jobs: list[JobDetail], now: float) -> Iterator[ActionStep]:
        self._asked = {key: at for key, at in self._asked.items() if at > now - _ASK_AGAIN}
        for job in jobs:
            status, age = job.status, now - job.status.time
            build = f"the workflow run {status.build}"
            if job.needs == "code":
                yield ActionStep(f"Look up {build}", partial(self._look_up, status))
            elif job.needs == "news":
                if age > _ASK_AGAIN and (status.build, status.job_attempt) not in self._asked:
                    summary = f"Ask for the jobs of {build}, attempt {status.job_attempt}"
                    yield ActionStep(summary, partial(self._ask_for_news, status))
            elif age > _RESULTS_WAIT:
                summary = f"Record the {job.needs} of {status.name} ({status.run})"
                yield ActionStep(summary, partial(self._record, job))

    async def _look_up(self, job: JobStatus) -> None:
        try:
            code = await code_of(self._api, await self._api.run(job.build))
        except WhyredError:
            if not _is_overdue(job):
                raise
            code = unverified(job)
        await self._publish([code.added_to(job)])

    async def _ask_for_news(self, job: JobStatus) -> None:
        """GitHub does not send a delivery again that failed."""
        self._asked[job.build, job.job_attempt] = time.time()
        jobs = await self._api.jobs(job.build, job.job_attempt)
        await self._publish([status_of(each, self.project) for each in jobs])

    async def _record(self, job: JobDetail) -> None:
        message = ""
        if job.needs == "failure":
            try:
                message = await job_error(self._api, job.status)
            except WhyredError:
                if not _is_overdue(job.status):
                    raise
                message = plain_error(job.status)
        await self._publish(records_of(job, message))
        await self._publish(recorded(job))


def _is_overdue(job: JobStatus) -> bool:
    return has_ended(job) and time.time() - job.time > _API_WAIT
