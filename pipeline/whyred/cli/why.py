"""`whyred why`."""

import math
import sys
import time
from collections.abc import Callable
from functools import partial

import click
import orjson
from click.core import ParameterSource

from whyred import clock
from whyred.cli.options import option
from whyred.cli.printing.explanations import explain_change, explain_run
from whyred.cli.printing.markdown import to_markdown
from whyred.cli.printing.terminal import print_text
from whyred.events.errors import NotFoundError, UnavailableError
from whyred.events.finding import Json
from whyred.retry import Retry, RetryPolicy
from whyred.runner.context.job import Context, detect_context
from whyred.runner.delivery.http import get_json

_GATE_STATUS = {"pass": 0, "rerun": 3}
_POLL_SECONDS = 0.5
_REQUEST_SECONDS = 10.0
# Someone asking about an old run should not wait long for an end that will never come.
_IDLE_SECONDS = 2.0
_CONFIRMING_SECONDS = 1.0
_UNANNOUNCED_SECONDS = 10.0


@click.command()
@click.argument("run", required=False)
@option("--change", metavar="N", help="Explain this change's newest commit instead of a run.")
@option("--commit", metavar="SHA", help="With --change: explain this commit, and no other.")
@option("--project", help="The project.  [default: this CI job's, or the server's only one]")
@option(
    "--to",
    "server",
    envvar=["WHYRED_URL", "WHYRED_TO"],
    default="http://127.0.0.1:8470",
    show_default=True,
    metavar="URL",
    help="The server to ask. Its token comes from WHYRED_TOKEN.",
)
@option("--json", "as_json", is_flag=True, help="Print the server's answer.")
@option("--markdown", is_flag=True, help="Print a job summary or a pull request comment.")
@option("--gate", is_flag=True, help="Exit with 0 to go on, 3 to run it again, 1 otherwise.")
@option(
    "--timeout",
    type=click.FloatRange(min=0),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="How long to wait for the run's results to arrive and be judged.",
)
def command(
    run: str | None,
    change: str | None,
    commit: str | None,
    project: str | None,
    server: str,
    as_json: bool,
    markdown: bool,
    gate: bool,
    timeout: float,
) -> None:
    """Ask the server why a run or a change is red.

    RUN is by default the CI job that this command runs in.
    """
    if as_json and markdown:
        raise click.UsageError("give --json or --markdown, not both")
    here = detect_context()
    question, name = _subject(run, change, here)
    query = {question: name, "project": project or (here.project if here.ci else "")}
    if question == "change" and commit:
        query["commit"] = commit

    ask = partial(get_json, server, f"/api/v1/{question}", query, timeout=_REQUEST_SECONDS)
    answer = _wait(ask, timeout, expect_more=gate or (question, name) == ("run", here.run))

    explain = explain_run if question == "run" else explain_change
    if as_json:
        click.echo(orjson.dumps(answer))
    elif markdown:
        click.echo(to_markdown(explain(answer, server)).encode(), nl=False)
    else:
        print_text(explain(answer, server))
    if gate:
        sys.exit(_GATE_STATUS.get(answer["gate"]["decision"], 1))


def _subject(run: str | None, change: str | None, here: Context) -> tuple[str, str]:
    """Return what to ask about. A run wins over WHYRED_CHANGE, which may only label results."""
    source = click.get_current_context().get_parameter_source("change")
    if source is ParameterSource.COMMANDLINE:
        if run is not None:
            raise click.UsageError("give RUN or --change, not both")
    elif name := here.run if run is None else run:
        return "run", name
    if not change or run is not None:
        raise click.UsageError("name a RUN, or give --change N")
    return "change", change


def _wait(ask: Callable[[], Json], timeout: float, expect_more: bool) -> Json:
    """Ask until the answer is final, or `timeout` has passed.

    With `expect_more`, results may still be on their way, so an unknown or unsettled run is
    waited for.
    """
    retry = Retry(RetryPolicy.steady(_POLL_SECONDS, timeout))
    moved = clock.now()
    last_counts = None
    while True:
        now = clock.now()
        timed_out = retry.seconds_left <= 0
        try:
            answer = ask()
        except (NotFoundError, UnavailableError):
            if timed_out or (not expect_more and now - moved >= _IDLE_SECONDS):
                raise
        else:
            counts = [(run["results"], run["expected"]) for run in answer.get("runs", [answer])]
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
