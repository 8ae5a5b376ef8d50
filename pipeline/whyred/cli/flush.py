"""`whyred flush`."""

from pathlib import Path

import click
from click.core import ParameterSource

from whyred.cli.delivery import say, spool_option, to_option, wait_option
from whyred.printing.wording import counted
from whyred.runner.delivery.spool import Spool
from whyred.runner.delivery.uploader import COMMAND_WAIT, flush, wait_policy


@click.command()
@to_option()
@spool_option
@wait_option(COMMAND_WAIT.seconds)
@click.pass_context
def command(
    context: click.Context, server: str | None, spool: Path | None, wait: float | None
) -> None:
    """Deliver the results that earlier jobs left in this host's spool.

    With --to, all of them go to that server. With WHYRED_URL alone, those that were meant for it
    do. With neither, each goes where it was meant to, and without a token.
    """
    waiting, policy = Spool(spool), wait_policy(wait, COMMAND_WAIT)
    redirected = context.get_parameter_source("server") is ParameterSource.COMMANDLINE
    meant_for = sorted({url for _, url in waiting.journals()})
    if server:
        server = server.rstrip("/")
        outcomes = [flush(waiting, server, policy, token=None, whatever_url=redirected)]
    else:
        # A token goes only to a server that its owner names, never to one that a file does.
        outcomes = [flush(waiting, url, policy, token="") for url in meant_for]
    click.echo(f"Delivered {counted(sum(outcome.delivered for outcome in outcomes), 'event')}.")
    warnings = [outcome.warning for outcome in outcomes if outcome.warning]
    for warning in warnings:
        say(warning if server else f"{warning}; with --to URL, WHYRED_TOKEN is sent too")
    if server and not redirected:
        for url in sorted(set(meant_for) - {server}):
            say(f"note: results for {url} stay in the spool; --to URL sends those too")
    raise SystemExit(1 if warnings else 0)
