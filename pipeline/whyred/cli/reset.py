"""`whyred reset`."""

import time
from contextlib import closing

import click

from whyred.cli.delivery import to_option
from whyred.cli.options import option
from whyred.events.errors import NotFoundError, UnavailableError, WhyredError
from whyred.events.text import printable
from whyred.events.times import HOUR, parse_time
from whyred.events.wire import encode_event, event_from_fields
from whyred.runner.delivery.http import get_json
from whyred.runner.delivery.transport import is_kafka, open_transport

_TIMEOUT_SECONDS = 30


@click.command()
@to_option(required=True)
@option("--host", required=True, help="The machine that was repaired.")
@option("--device", default="", help="The one card that was, as its results name it.")
@option(
    "--project",
    "projects",
    multiple=True,
    help="May be repeated.  [default: every project that knows the host]",
)
def command(server: str, host: str, device: str, projects: tuple[str, ...]) -> None:
    """Say that a host or a card was repaired: its old failures no longer count against it."""
    clocks = _clocks(server, host, projects)
    fields = {"type": "reset", "host": host, "device": device}
    resets = [event_from_fields(fields | {"project": p, "time": t}) for p, t in clocks.items()]
    with closing(open_transport(server, None, _TIMEOUT_SECONDS)) as transport:
        try:
            rejected = transport.send([encode_event(reset) for reset in resets])
        except UnavailableError as error:
            raise WhyredError(f"the reset was not delivered: {error}") from None
    if rejected.lines:
        raise WhyredError(f"the reset was refused: {rejected.reason}")
    subject = f"card {device} of {host}" if device else host
    click.echo(printable(f"Reset {subject} in {', '.join(clocks)}."))


def _clocks(server: str, host: str, projects: tuple[str, ...]) -> dict[str, float]:
    """Return the time to give the reset in each project."""
    if not is_kafka(server):
        try:
            return _ask_for_clocks(server, host, projects)
        except (NotFoundError, UnavailableError):
            raise
        except WhyredError:
            # A token that may only write can still reset a project that it names.
            if not projects:
                raise
    if not projects:
        raise click.UsageError("a kafka:// URL needs --project")
    return dict.fromkeys(projects, time.time())


def _ask_for_clocks(server: str, host: str, projects: tuple[str, ...]) -> dict[str, float]:
    clocks = {}
    for project in projects or get_json(server, "/api/v1/projects")["projects"]:
        try:
            answer = get_json(server, "/api/v1/host", {"project": project, "host": host})
        except NotFoundError:
            if projects:
                raise
            continue
        # A project that is fed old logs lives in their time, and a reset dated today would
        # excuse the host until then.
        now, clock = time.time(), parse_time(answer["clock"])
        clocks[project] = clock if clock < now - HOUR else max(now, clock)
    if not clocks:
        raise NotFoundError(f"no project has results from the host {host!r}")
    return clocks
