"""`whyred correct`."""

import click

from whyred.cli import overruling
from whyred.control.requests import CorrectRequest
from whyred.printing import wording


@click.command()
@click.argument("run")
@click.option("--test", required=True, help="The test that failed: its name, or its selector.")
@overruling.test_options
@click.option("--cause", required=True, type=click.Choice(wording.CAUSES), help="The true cause.")
@overruling.reason_option()
@overruling.span_option(CorrectRequest)
@overruling.author_option
@overruling.asking_options
def command(server: str, **fields: str | None) -> None:
    """Set the cause of a test's failure in a run, and teach the judge that error."""
    overruling.report(overruling.send(server, "correct", **fields))
