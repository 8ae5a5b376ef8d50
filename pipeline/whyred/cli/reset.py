"""`whyred reset`."""

import time
from contextlib import closing

import click

from whyred.cli import overruling
from whyred.cli.delivery import to_option
from whyred.cli.options import option
from whyred.control.requests import ResetRequest
from whyred.events.errors import NotFoundError, UnavailableError, WhyredError
from whyred.events.text import printable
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
@overruling.reason_option(required=False)
@overruling.span_option(ResetRequest)
@overruling.author_option
def command(
    server: str, host: str, device: str, projects: tuple[str, ...], **signed: str | None
) -> None:
    """Say that a host or a card was repaired: its old failures no longer count against it.

    With a kafka:// URL it sends a `reset` event, which is not checked or listed, and is final.
    """
    if is_kafka(server):
        _send_events(server, host, device, projects)
    else:
        projects = _overrule(server, projects, {"host": host, "device": device, **signed})
    subject = f"card {device} of {host}" if device else host
    click.echo(printable(f"Reset {subject} in {', '.join(projects)}."))


def _overrule(
    server: str, named: tuple[str, ...], fields: dict[str, str | None]
) -> tuple[str, ...]:
    """Return the projects in which it was reset."""
    done: list[str] = []
    refusals: list[WhyredError] = []
    for project in named or get_json(server, "/api/v1/projects")["projects"]:
        try:
            overruling.send(server, "reset", _TIMEOUT_SECONDS, project=project, **fields)
            done.append(project)
        except NotFoundError as error:
            if named:
                raise
            refusals.append(error)
    if not done:
        # A card that a known host lacks says more than a host that another project lacks.
        refusals.sort(key=lambda error: "has no card" not in str(error))
        raise refusals[0] if refusals else NotFoundError("no project has any results")
    return tuple(done)


def _send_events(server: str, host: str, device: str, projects: tuple[str, ...]) -> None:
    if not projects:
        raise click.UsageError("a kafka:// URL needs --project")
    fields = {"type": "reset", "host": host, "device": device, "time": time.time()}
    resets = [event_from_fields(fields | {"project": project}) for project in projects]
    with closing(open_transport(server, None, _TIMEOUT_SECONDS)) as transport:
        try:
            rejected = transport.send([encode_event(reset) for reset in resets])
        except UnavailableError as error:
            raise WhyredError(f"the reset was not delivered: {error}") from None
    if rejected.lines:
        raise WhyredError(f"the reset was refused: {rejected.reason}")
