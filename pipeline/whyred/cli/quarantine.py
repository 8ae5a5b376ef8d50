"""`whyred quarantine`."""

import click
import orjson

from whyred.cli import overruling
from whyred.cli.delivery import say
from whyred.control.requests import QuarantineRequest
from whyred.events.errors import WhyredError
from whyred.events.finding import Json
from whyred.events.text import printable
from whyred.printing import wording
from whyred.runner.delivery.http import get_json


@click.group()
def command() -> None:
    """Overrule the judge's list of the tests whose failures fail no job."""


@command.command()
@click.argument("test")
@overruling.test_options
@overruling.reason_option()
@overruling.span_option(QuarantineRequest)
@overruling.author_option
@overruling.asking_options
def add(server: str, **fields: str | None) -> None:
    """Put a test into quarantine, whatever its error. TEST is its name, or a pytest node id."""
    overruling.report(overrule := overruling.send(server, "quarantine", **fields))
    _warn_if_unknown(server, overrule)


@command.command()
@click.argument("test")
@overruling.test_options
@overruling.reason_option(required=False)
@overruling.span_option(QuarantineRequest)
@overruling.author_option
@overruling.asking_options
def remove(server: str, reason: str | None, **fields: str | None) -> None:
    """Take a test out of quarantine and keep it out, so that its failures fail the gate.

    To leave the test to the judge again, undo the overrule instead.
    """
    reason = reason or "removed from quarantine"
    overrule = overruling.send(server, "quarantine", keep_out=True, reason=reason, **fields)
    overruling.report(overrule)
    _warn_if_unknown(server, overrule)


@command.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print the server's answer.")
@overruling.asking_options
def list_tests(server: str, project: str | None, as_json: bool) -> None:
    """List the tests in quarantine, and those that are kept out."""
    answer = get_json(server, "/api/v1/quarantine", {"project": project or ""})
    if as_json:
        click.echo(orjson.dumps(answer))
        return
    for test in answer["tests"] + answer.get("kept_out", []):
        click.echo(printable(f"{wording.full_name(test)}  {test['summary']}"))
    click.echo(f"{wording.counted(len(answer['tests']), 'test')} in quarantine.", err=True)


def _warn_if_unknown(server: str, overrule: Json) -> None:
    """A test may be named before its first result, but more often the name is mistyped."""
    subject = overrule["subject"]
    query = {"project": overrule["project"], "test": subject["test"], "limit": "1000"}
    try:
        named = get_json(server, "/api/v1/tests", query)["tests"]
    except WhyredError:
        return  # the token may not read
    if not any(each["suite"] == subject["suite"] for each in named):
        say("warning: no window has a test of that name, so check its spelling")
