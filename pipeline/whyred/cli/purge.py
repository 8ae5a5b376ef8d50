"""`whyred purge`."""

import sys

import click

from whyred.cli import overruling
from whyred.cli.options import server_option
from whyred.events.text import printable

_TIMEOUT_SECONDS = 3600


@click.command()
@click.option("--run", help="Remove this run's results.")
@click.option(
    "--text",
    help="Put *** for this text wherever it stands. With -, it is read from standard input, "
    "which keeps it out of the shell's history.",
)
@click.option("--yes", is_flag=True, help="Say that you mean it. A purge cannot be undone.")
@overruling.reason_option(required=False)
@overruling.author_option
# No variable, so that a CI job's WHYRED_PROJECT cannot choose what is removed.
@click.option("--project", help="The project.  [default: the server's only one]")
@server_option
def command(server: str, run: str | None, text: str | None, yes: bool, **fields: str) -> None:
    """Remove a run, a leaked text, or with neither all that the project has sent."""
    if run is not None and text is not None:
        raise click.UsageError("give --run or --text, not both")
    if text == "-":
        text = sys.stdin.read().rstrip("\r\n")
    if "" in (run, text):
        raise click.UsageError("--run or --text is empty")
    what = f"the run {run}" if run else "the text" if text else "all results and findings"
    if not yes:
        raise click.UsageError(printable(f"this removes {what} for good: add --yes"))
    target = {"run": run, "text": text, "everything": not (run or text)}
    purge = overruling.send(server, "purge", _TIMEOUT_SECONDS, **target, **fields)
    click.echo(printable(f"Removed {what} from {purge['project']}."))
