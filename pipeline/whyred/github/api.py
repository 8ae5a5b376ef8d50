"""The calls to GitHub's API about one repository's workflow runs."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from datetime import UTC, datetime
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any, TypeVar, cast

from msgspec import Struct

from whyred.actions.actor import ActionError
from whyred.actions.forges.errors import WAIT_WHEN_DOWN, ForgeRefusalError
from whyred.github.payloads import Artifact, PullRequestRefs, WorkflowJob, WorkflowRun, parsed
from whyred.retry import Retry, RetryPolicy

if TYPE_CHECKING:
    from whyred.actions.forges.api import ForgeApi

T = TypeVar("T")
# GitHub gives no more of a filtered listing.
_MOST_LISTED = 1000
_PAGE_SIZE = 100
_ON_ERRORS = RetryPolicy(tries=5, first_pause=0.25)


class _Annotation(Struct):
    annotation_level: str | None = None
    message: str | None = None


def is_lasting(error: ActionError) -> bool:
    """Return whether GitHub refused for good, as for what has expired or needs a permission."""
    return isinstance(error, ForgeRefusalError) and error.status < 500 and not error.retry_after


class WorkflowApi:
    """Each method raises WhyredError.

    With `on_wait`, a call waits out rate limits and is tried again after a passing error.
    """

    def __init__(
        self, api: "ForgeApi", repository: str, on_wait: Callable[[float], None] | None = None
    ) -> None:
        self._api, self._base, self._on_wait = api, f"/repos/{repository}", on_wait

    async def close(self) -> None:
        await self._api.close()

    async def runs(self, start: int, end: int) -> list[WorkflowRun]:
        """Return the runs that were created in these seconds, both included."""
        path, created = "/actions/runs", f"{_moment(start)}..{_moment(end)}"
        first = await self._get(path, created=created, per_page=_PAGE_SIZE)
        if _total(first) >= _MOST_LISTED and start < end:
            middle = (start + end) // 2
            return await self.runs(start, middle) + await self.runs(middle + 1, end)
        return await self._list(path, "workflow_runs", WorkflowRun, first, created=created)

    async def run(self, build: str) -> WorkflowRun:
        return parsed(await self._get(f"/actions/runs/{build}"), WorkflowRun, f"the run {build}")

    async def jobs(self, build: str, attempt: int) -> list[WorkflowJob]:
        path = f"/actions/runs/{build}/attempts/{attempt}/jobs"
        return await self._list(path, "jobs", WorkflowJob)

    async def artifacts(self, build: str) -> list[Artifact]:
        return await self._list(f"/actions/runs/{build}/artifacts", "artifacts", Artifact)

    async def pull_requests(self, head: str) -> list[PullRequestRefs]:
        """Return the newest ones from this `owner:branch`, open or not."""
        found = await self._get("/pulls", head=head, state="all", per_page=_PAGE_SIZE)
        return parsed(found, list[PullRequestRefs], "the list of pull requests")

    async def failure_annotations(self, job_id: str) -> list[str]:
        found = await self._get(f"/check-runs/{job_id}/annotations", per_page=_PAGE_SIZE)
        notes = parsed(found, list[_Annotation], f"the annotations of the job {job_id}")
        return [n.message for n in notes if n.annotation_level == "failure" and n.message]

    async def download(self, path: str, read: Callable[[AsyncIterator[bytes]], Awaitable[T]]) -> T:
        """`read` is called anew for each try, and may stop early."""

        async def once() -> T:
            chunks = cast(AsyncGenerator[bytes], self._api.download(self._base + path))
            async with aclosing(chunks):
                return await read(chunks)

        return await self._tried(once)

    async def _list(
        self, path: str, key: str, shape: type[T], page: Any = None, **query: str
    ) -> list[T]:
        """Page by number, so that an error repeats one page only."""
        items: list[T] = []
        for number in count(1):
            page = page or await self._get(path, **query, per_page=_PAGE_SIZE, page=number)
            total, what = _total(page), f"the reply to {self._base}{path}"
            more = [parsed(each, shape, what) for each in parsed(page.get(key), list, what)]
            items, page = items + more, None
            if not more or len(items) >= total:
                break
        return items

    async def _get(self, path: str, **query: str | int) -> Any:
        return await self._tried(partial(self._api.get, self._base + path, **query))

    async def _tried(self, call: Callable[[], Awaitable[T]]) -> T:
        retry = Retry(_ON_ERRORS)
        while True:
            try:
                return await call()
            except ActionError as error:
                status = error.status if isinstance(error, ForgeRefusalError) else 0
                if not self._on_wait or is_lasting(error) or status == 401:
                    raise
                is_limit = status in (403, 429) or error.retry_after > WAIT_WHEN_DOWN
                if is_limit:
                    self._on_wait(error.retry_after)
                    retry.restart()
                if not await retry.wait_async(error.retry_after * is_limit):
                    raise


def _total(page: Any) -> int:
    return parsed(parsed(page, dict, "a listing").get("total_count"), int, "a listing's size")


def _moment(second: int) -> str:
    return datetime.fromtimestamp(second, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
