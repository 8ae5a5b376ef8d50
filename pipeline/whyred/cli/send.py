"""`whyred send`."""

import signal
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import click

from whyred import clock
from whyred.cli.delivery import say, spool_option, to_option, wait_option
from whyred.cli.inputs import Inputs, input_options
from whyred.cli.options import option
from whyred.events.errors import WhyredError
from whyred.events.model import Event
from whyred.events.text import printable
from whyred.events.times import HOUR
from whyred.printing.wording import counted
from whyred.readers.options import FILLS
from whyred.readers.reading import read_stream
from whyred.runner.context.git import commit_time
from whyred.runner.context.job import Context, detect_context
from whyred.runner.delivery.spool import Spool
from whyred.runner.delivery.uploader import COMMAND_WAIT, wait_policy
from whyred.runner.send.sender import FileSender
from whyred.runner.send.tail import LogTail


@click.command()
@to_option(required=True)
@option("--follow", is_flag=True, help="Keep reading one growing log, until SIGINT or SIGTERM.")
@option(
    "--idle",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="With --follow, also stop once the log has not grown for this long.",
)
@spool_option
@wait_option(COMMAND_WAIT.seconds)
@input_options
def command(
    inputs: Inputs,
    server: str,
    follow: bool,
    idle: float | None,
    spool: Path | None,
    wait: float | None,
) -> None:
    """Publish the results in files, folders or - (standard input).

    What a file lacks comes from the options, else from the CI system or git. Sending a file twice
    changes no count.
    """
    if follow and len(inputs.paths) > 1:
        raise click.UsageError("--follow takes one PATH")
    context = detect_context(**{name: getattr(inputs.options, name) for name in FILLS})
    inputs.options = inputs.options.with_defaults(context.event_fields())
    if not follow and not inputs.options.commit:
        inputs.options = replace(inputs.options, detected_since=_commit_time(context))
    sender = FileSender(server, context, Spool(spool), wait_policy(wait, COMMAND_WAIT))
    try:
        if follow:
            sender.send_live(_follow(inputs, idle))
        else:
            sender.send_sorted(inputs.read())
        # What could not be read may have held a failure.
        sender.end_runs("died" if inputs.exit_status else "finished")
    finally:
        delivery = sender.close()
    if delivery.warning:
        say(f"warning: {delivery.warning}" if delivery.complete else delivery.warning)
    if delivery.complete and (projects := sorted(sender.run_ends.projects)):
        results = counted(sender.run_ends.results, "result")
        runs = counted(sender.run_ends.runs, "run")
        where = f"project {projects[0]}" if len(projects) == 1 else f"{len(projects)} projects"
        click.echo(printable(f"Sent {results} of {runs} in {where}."))
    raise SystemExit(inputs.exit_status if delivery.complete else 1)


def _commit_time(context: Context) -> float:
    """Return when the code under test was committed, or 0 if the checkout does not say."""
    made = commit_time(context.head or context.commit)
    # A CI machine's clock may be behind the author's.
    return max(0, made - HOUR * bool(context.ci)) if made <= clock.now() else 0


def _follow(inputs: Inputs, idle: float | None) -> Iterator[Event]:
    [path] = inputs.paths
    with closing(LogTail(path, idle)) as tail:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: tail.stop())
        try:
            yield from inputs.sift(read_stream(tail, path, inputs.options, live=True))
        except OSError as error:
            raise WhyredError(f"{path} cannot be read: {error.strerror}") from None
