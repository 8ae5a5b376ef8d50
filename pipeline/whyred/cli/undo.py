"""`whyred undo`."""

import click

from whyred.cli import overruling
from whyred.events.text import printable
from whyred.printing import wording


@click.command()
@click.argument("id")
@overruling.reason_option(required=False)
@overruling.author_option
@overruling.asking_options
def command(server: str, **fields: str | None) -> None:
    """End an overrule now. `whyred overrules` lists their ids."""
    overrule = overruling.send(server, "undo", **fields)
    click.echo(printable(f"No longer in force: {wording.overrule(overrule)}."))
