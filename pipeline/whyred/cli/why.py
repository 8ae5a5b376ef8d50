"""`whyred why`."""

import sys
from functools import partial

import click
import orjson
from click.core import ParameterSource

from whyred.cli.asking import Asker, runs_in, wait_for
from whyred.cli.delivery import say
from whyred.cli.options import option, server_option
from whyred.events.errors import WhyredError
from whyred.events.finding import Json
from whyred.events.text import printable
from whyred.printing.explanations import explain
from whyred.printing.markdown import to_markdown
from whyred.printing.terminal import print_text
from whyred.runner.context.job import Context, detect_context

_GATE_STATUS = {"pass": 0, "rerun": 3}
# The words are those of GitHub Actions.
_STATUS_WORDS = {"success": 0, "failure": 1, "cancelled": 130, "skipped": 130}
_KILLED = 128


class _Jobs(click.types.StringParamType):
    """In a variable, each job is on a line, since a leg's name may hold commas and spaces."""

    envvar_list_splitter = "\n"


def _status(_context: click.Context, _parameter: click.Parameter, text: str | None) -> int | None:
    if text is None or text.lower() in _STATUS_WORDS:
        return text if text is None else _STATUS_WORDS[text.lower()]
    try:
        return int(text)
    except ValueError:
        raise click.BadParameter(f"give a number, or one of {', '.join(_STATUS_WORDS)}") from None


@click.command()
@click.argument("run", required=False)
@option("--change", metavar="N", help="Explain this change's newest push instead of a run.")
@option("--commit", metavar="SHA", help="With --change: explain this head or merge, and no other.")
@option("--project", help="The project.  [default: this CI job's, or the server's only one]")
@server_option
@option("--json", "as_json", is_flag=True, help="Print the server's answer.")
@option("--markdown", is_flag=True, help="Print a job summary or a pull request comment.")
@option("--retry-list", is_flag=True, help="Print only the tests that are worth a retry.")
@option("--gate", is_flag=True, help="Exit with 0 to go on, 3 to run it again, 1 otherwise.")
@option(
    "--status",
    callback=_status,
    metavar="STATUS",
    help="With --gate: the tests' own exit status, which decides if the server cannot.",
)
@option(
    "--expect",
    multiple=True,
    type=_Jobs(),
    metavar="JOB",
    help="With --change or a build: a job that must have reported. May be repeated.",
)
@option(
    "--optional",
    multiple=True,
    type=_Jobs(),
    metavar="JOB",
    help="With --change: a usual job that need not have reported. May be repeated.",
)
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
    retry_list: bool,
    gate: bool,
    status: int | None,
    expect: tuple[str, ...],
    optional: tuple[str, ...],
    timeout: float,
) -> None:
    """Ask the server why a run, a build or a change is red.

    RUN is a run's name, or the CI system's id or address for a build. By default it is the CI job
    that this command runs in.
    """
    if as_json + markdown + retry_list > 1:
        raise click.UsageError("give only one of --json, --markdown and --retry-list")
    here = detect_context()
    question, name = _subject(run, change, here)
    is_own = (question, name) == ("run", here.run)
    if is_own and expect:
        raise click.UsageError("--expect needs --change, or a build as RUN")
    asker = Asker(server, project or (here.project if here.ci else ""), expect, here.run)
    if question == "change":
        ask = partial(asker.change, name, commit or "", optional)
    else:
        ask = partial(asker.own_job, here) if is_own else partial(asker.run_or_build, name)
    can_fall_back = gate and status is not None
    try:
        answer = wait_for(ask, timeout, expect_more=gate or is_own, impatient=can_fall_back)
    except WhyredError as error:
        if not can_fall_back:
            raise
        say(f"warning: {error}. The tests' own status decides.")
        sys.exit(1 if status else 0)
    if status and answer["gate"]["decision"] == "pass" and not _explains(answer, status):
        reason = "The tests' own status is a failure that no reported test accounts for."
        answer["gate"] |= {"decision": "fail", "reason": reason}
        answer["state"] = "red"

    if as_json:
        click.echo(orjson.dumps(answer))
    elif retry_list:
        _print_retry_list(answer)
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


def _explains(answer: Json, status: int) -> bool:
    """Return whether the reported failures can be why the tests ended with this status."""
    return 0 < status <= _KILLED and any(run["causes"] for run in runs_in(answer))


def _print_retry_list(answer: Json) -> None:
    tests = [test for run in runs_in(answer) for test in run.get("retry", [])]
    for selector in dict.fromkeys(test["selector"] for test in tests):
        click.echo(printable(selector))
    if hosts := sorted({host for test in tests for host in test["avoid"]}):
        say(f"avoid {', '.join(hosts)}")
