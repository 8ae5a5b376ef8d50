"""Finding the runs that `whyred why` is asked about, and waiting for a final answer."""

import math
import time
from collections.abc import Callable, Sequence

from whyred import clock
from whyred.events.errors import NotFoundError, UnavailableError, WhyredError
from whyred.events.finding import Json
from whyred.events.model import UNTRUSTED
from whyred.retry import Retry, RetryPolicy
from whyred.runner.context.job import Context
from whyred.runner.delivery.http import get_json

_POLL_SECONDS = 0.5
_REQUEST_SECONDS = 10.0
# Someone asking about an old run should not wait long for an end that will never come.
_IDLE_SECONDS = 2.0
_CONFIRMING_SECONDS = 1.0
_UNANNOUNCED_SECONDS = 10.0
_UNREACHABLE_SECONDS = 5.0


class Asker:
    """Each method asks once, and raises as `get_json` does."""

    def __init__(self, server: str, project: str, expect: Sequence[str], own_run: str) -> None:
        self._server, self._own_run = server, own_run
        self._query = {"project": project} | ({"expect": "\n".join(expect)} if expect else {})

    def change(self, name: str, commit: str, optional: Sequence[str]) -> Json:
        answer = self._get("change", change=name, commit=commit, optional="\n".join(optional))
        if "expect" in self._query and "missing" not in answer:
            raise WhyredError("the server is too old for --expect")
        return answer

    def run_or_build(self, name: str) -> Json:
        """Jobs can be expected only of a build."""
        if "expect" in self._query:
            return self._get("build", build=name)
        found = self._find("run", run=name) or self._find("build", build=name)
        return found or self._get("run", run=name)

    def own_job(self, here: Context) -> Json:
        """Its tests may have run in this step, in a container, or in an earlier stage."""
        own = self._find("run", run=here.run)
        related = here.inner_runs or ("" if own else here.earlier_runs)
        if related and self._find("build", build=here.build, runs=related):
            own = self._get("build", build=here.build, runs=f"{related}\n{here.run}")
        answer = own or self._get("run", run=here.run)
        # A fork may have guessed the name of a job that has yet to send anything.
        is_untrusted = any(run["run"].startswith(UNTRUSTED) for run in runs_in(answer))
        if is_untrusted and "write" in self._get("access")["scope"]:
            raise NotFoundError(f"no window has the run {here.run!r}")
        return answer

    def _find(self, question: str, **query: str) -> Json | None:
        try:
            return self._get(question, **query)
        except NotFoundError:
            return None

    def _get(self, question: str, **query: str) -> Json:
        if question in ("change", "build"):
            query["asker"] = self._own_run
        given = self._query | {name: value for name, value in query.items() if value}
        return get_json(self._server, f"/api/v1/{question}", given, timeout=_REQUEST_SECONDS)


def runs_in(answer: Json) -> list[Json]:
    """Return the runs of a change or a build, or else the one run."""
    return list(answer.get("runs", [answer]))


def wait_for(
    ask: Callable[[], Json], timeout: float, *, expect_more: bool, impatient: bool
) -> Json:
    """Ask until the answer is final, or `timeout` has passed.

    With `expect_more`, results may still be on their way, so an unknown or unsettled run is
    waited for. An `impatient` caller waits only briefly for a server that is out of reach.
    """
    retry = Retry(RetryPolicy.steady(_POLL_SECONDS, timeout))
    moved = reached = clock.now()
    last_counts = None
    while True:
        now = clock.now()
        timed_out = retry.seconds_left <= 0
        try:
            answer, reached = ask(), now
        except (NotFoundError, UnavailableError) as error:
            reached = now if isinstance(error, NotFoundError) else reached
            is_gone = impatient and clock.now() - reached >= _UNREACHABLE_SECONDS
            if timed_out or is_gone or (not expect_more and now - moved >= _IDLE_SECONDS):
                raise
        else:
            counts = [(run["results"], run["expected"]) for run in runs_in(answer)]
            if counts != last_counts:
                last_counts, moved = counts, now
            if timed_out or now - moved >= _quiet_seconds(answer["settled"], counts, expect_more):
                return answer
        time.sleep(retry.next_pause())


def _quiet_seconds(settled: bool, counts: list[tuple[int, int]], expect_more: bool) -> float:
    """Return for how long an answer must stay unchanged to be taken as final.

    A job may run tests twice, and the first part looks whole while the second is on its way.
    """
    if not expect_more:
        return 0 if settled else _IDLE_SECONDS
    if not settled:
        return math.inf
    unannounced = any(results > expected for results, expected in counts)
    return _UNANNOUNCED_SECONDS if unannounced else _CONFIRMING_SECONDS
