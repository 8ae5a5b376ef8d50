"""What the commands that overrule share: their options, their request, and their report."""

import getpass
from collections.abc import Callable
from contextlib import suppress

import click

from whyred.cli.options import Command, option, server_option
from whyred.control.requests import LastingRequest
from whyred.events.finding import Json
from whyred.events.text import printable
from whyred.printing import wording
from whyred.runner.delivery.http import post_json

_TIMEOUT_SECONDS = 60


def author_option(command: Command) -> Command:
    return option("--author", default=_user, help="Who you are.  [default: your login]")(command)


def asking_options(command: Command) -> Command:
    """Passes the command `server` and `project`."""
    project = option("--project", help="The project.  [default: the server's only one]")
    return server_option(project(command))


def span_option(request: type[LastingRequest]) -> Callable[[Command], Command]:
    text = f"How long it lasts, such as 36h.  [default: {request.usual_span()}]"
    return click.option("--for", "span", metavar="SPAN", help=text)


def reason_option(*, required: bool = True) -> Callable[[Command], Command]:
    return click.option("--reason", required=required, metavar="TEXT", help="Why, for the list.")


def test_options(command: Command) -> Command:
    suite = click.option("--suite", help="Needed if several suites have a test of that name.")
    return suite(click.option("--variant", help="Only this variant.")(command))


def send(server: str, action: str, timeout: float = _TIMEOUT_SECONDS, /, **fields: object) -> Json:
    """Return the overrule that the server stored. Fields that are None are left out."""
    given = {"for" if key == "span" else key: v for key, v in fields.items() if v is not None}
    return post_json(server, f"/api/v1/{action}", given, timeout=timeout)


def report(overrule: Json) -> None:
    until, undo = wording.minute(overrule["expires"]), f"whyred undo {overrule['id']}"
    click.echo(printable(f"{wording.overrule(overrule)}, until {until} UTC. To undo it: {undo}"))


def _user() -> str:
    with suppress(OSError, KeyError):
        return getpass.getuser()
    return ""
