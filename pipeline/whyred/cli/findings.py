"""`whyred findings`."""

import click
import orjson

from whyred.cli import overruling
from whyred.cli.known_project import known_project
from whyred.printing import wording
from whyred.printing.explanations import explain_findings
from whyred.printing.terminal import print_text
from whyred.runner.delivery.http import get_json


@click.command()
@click.option("--kind", metavar="KIND", help="Only this kind, such as test_flaky.")
@click.option("--json", "as_json", is_flag=True, help="Print them as one JSON array.")
@overruling.asking_options
def command(server: str, project: str | None, kind: str | None, as_json: bool) -> None:
    """List the findings that are open."""
    query = {"project": known_project(server, project), "kind": kind or ""}
    findings = get_json(server, "/api/v1/findings", query)["findings"]
    # A later server may have more kinds.
    if kind and not findings and kind not in wording.KINDS:
        raise click.BadParameter(f"use one of {', '.join(wording.KINDS)}", param_hint="--kind")
    if as_json:
        click.echo(orjson.dumps(findings))
    else:
        print_text(explain_findings(findings))
