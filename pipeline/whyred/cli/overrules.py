"""`whyred overrules`."""

import click
import orjson

from whyred.cli import overruling
from whyred.events.finding import Json
from whyred.events.text import printable
from whyred.printing import wording
from whyred.runner.delivery.http import get_json


@click.command()
@click.option("--all", "with_ended", is_flag=True, help="Also those that expired or were undone.")
@click.option("--json", "as_json", is_flag=True, help="Print them as one JSON array.")
@overruling.asking_options
def command(server: str, project: str | None, with_ended: bool, as_json: bool) -> None:
    """List who has overruled what, why, and until when."""
    query = {"project": project or "", "state": "all" if with_ended else "in_force"}
    listed: list[Json] = []
    offset = 0
    while offset is not None:
        page = get_json(server, "/api/v1/overrules", query | {"offset": str(offset)})
        listed, offset = listed + page["overrules"], page["next_offset"]
    if as_json:
        click.echo(orjson.dumps(listed))
        return
    for each in listed:
        click.echo(printable(f"{each['id']}  {wording.overrule(each)}{_ending(each)}"))
        click.echo(printable(f"    {_signed(each)}"))
        if each["undone"]:
            click.echo(printable(f"    undone by {_signed(each['undone'])}"))
    click.echo(f"{wording.counted(len(listed), 'overrule')}.", err=True)


def _ending(overrule: Json) -> str:
    if overrule["undone"] or not overrule["expires"]:
        return ""
    word = "expired" if overrule["state"] == "expired" else "until"
    return f", {word} {wording.minute(overrule['expires'])} UTC"


def _signed(entry: Json) -> str:
    return f"{entry['author']}, {wording.minute(entry['time'])} UTC: {entry['reason']}"
