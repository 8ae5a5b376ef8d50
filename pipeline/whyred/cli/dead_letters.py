"""`whyred dead-letters`."""

import asyncio

import click
import orjson

from whyred.cli.options import option, settings_option
from whyred.cli.stores import kafka_option
from whyred.cluster.dead_letters import list_dead_letters, replay_dead_letters
from whyred.events.limits import shorten
from whyred.events.text import printable
from whyred.events.times import format_time
from whyred.printing.wording import counted
from whyred.settings import Settings

_SHOWN_CHARACTERS = 200


@click.group()
def command() -> None:
    """List or replay the lines on Kafka that were no events."""


@command.command("list")
@kafka_option(required=True)
@option("--json", "as_json", is_flag=True, help="One JSON object a line, with the whole text.")
@settings_option
def list_letters(kafka: str, as_json: bool, settings: Settings) -> None:
    """Print each dead letter's place (partition/offset/line), reason and text."""
    letters = asyncio.run(list_dead_letters(kafka, settings))
    for letter in letters:
        arrived = format_time(letter.arrived)
        if as_json:
            fields = {"id": letter.id, "arrived": arrived, "reason": letter.reason}
            click.echo(orjson.dumps(fields | {"text": letter.text, "exact": letter.exact}))
        else:
            click.echo(printable(f"{letter.id}  {arrived}  {letter.reason}"))
            click.echo(f"    {printable(shorten(letter.text, _SHOWN_CHARACTERS))}")
    click.echo(f"{counted(len(letters), 'dead letter')}.", err=True)


@command.command()
@kafka_option(required=True)
@settings_option
def replay(kafka: str, settings: Settings) -> None:
    """Publish the dead letters that are valid now, and take them off the list."""
    sent, still_invalid = asyncio.run(replay_dead_letters(kafka, settings))
    click.echo(f"Sent {counted(sent, 'event')}; {still_invalid} still invalid.")
