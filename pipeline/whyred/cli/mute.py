"""`whyred mute`."""

import click

from whyred.cli import overruling
from whyred.control.requests import MuteRequest


@click.command()
@click.argument("finding")
@overruling.reason_option()
@overruling.span_option(MuteRequest)
@overruling.author_option
@overruling.asking_options
def command(server: str, **fields: str | None) -> None:
    """Keep a finding open, with no alert. FINDING is its id."""
    overruling.report(overruling.send(server, "mute", **fields))
