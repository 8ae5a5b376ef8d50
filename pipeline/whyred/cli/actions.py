"""`whyred actions`."""

import click
import orjson

from whyred.cli.overruling import asking_options
from whyred.events.finding import Json
from whyred.events.text import printable
from whyred.printing import wording
from whyred.runner.delivery.http import get_json

_DONE_SHOWN = 10


@click.command()
@click.option("--texts", is_flag=True, help="Also print the comments and tickets to be written.")
@click.option("--json", "as_json", is_flag=True, help="Print the server's answer.")
@asking_options
def command(server: str, project: str | None, texts: bool, as_json: bool) -> None:
    """Show what the server has done about its verdicts, or in a dry run would do."""
    answer = get_json(server, "/api/v1/actions", {"project": project or ""})
    if as_json:
        click.echo(orjson.dumps(answer))
    elif not answer["actors"]:
        click.echo("No action is set up for this project.")
    else:
        if not answer["leads"] and not all(each["dry_run"] for each in answer["actors"]):
            click.echo("This server is not the one that acts now.")
        for actor in answer["actors"]:
            for line in _lines(actor, with_texts=texts):
                click.echo(printable(line))


def _lines(actor: Json, *, with_texts: bool) -> list[str]:
    lines = [f"  failing: {actor['error']}"] if actor["error"] else []
    for step in actor["planned"]:
        lines.append(f"  {'would' if actor['dry_run'] else 'will'}: {step['summary']}")
        lines += [f"    | {line}" for line in step["text"].splitlines() if with_texts]
    lines += [f"  held back: {each}" for each in actor["held_back"]]
    for step in actor["done"][:_DONE_SHOWN]:
        lines.append(f"  {wording.minute(step['time'])} UTC: {step['summary']}")
    title = actor["name"] + (" (dry run)" if actor["dry_run"] else "")
    return [title, *(lines or ["  nothing to do"])]
