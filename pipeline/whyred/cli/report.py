"""`whyred report`."""

import sys
from pathlib import Path

import click
import msgspec

from whyred.cli.inputs import Inputs, input_options
from whyred.cli.options import option, settings_option
from whyred.cli.output import replacing
from whyred.events.errors import WhyredError
from whyred.printing.wording import unread_input
from whyred.queries.report import describe_replay
from whyred.settings import Settings
from whyred.stages.replay import Replay, replay
from whyred.web.garbage import tune_garbage_collector


@click.command()
@input_options
@option("--json", "as_json", is_flag=True, help="Print every finding and failure as JSON.")
@option(
    "--html",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Also write the built-in pages, as one file.",
)
@settings_option
def command(inputs: Inputs, as_json: bool, html: Path | None, settings: Settings) -> None:
    """Replay reports and logs in time order, with no server, and say what is wrong.

    PATH is a file, a folder, or - for standard input. Its format is found by content. The
    options fill what a file lacks.
    """
    if html and any(html.resolve() == Path(path).resolve() for path in inputs.paths):
        raise click.UsageError("--html would overwrite an input")
    tune_garbage_collector()
    replayed = replay(inputs.read(), settings)
    report = describe_replay(replayed, inputs.rejected, unreadable=bool(inputs.exit_status))
    if as_json:
        click.echo(msgspec.json.encode(report))
    elif report.results or not inputs.exit_status:
        # Imported here, like the pages below, so that --json starts sooner.
        from whyred.printing.explanations import explain_report
        from whyred.printing.terminal import print_text

        print_text(explain_report(msgspec.to_builtins(report)))
    if html and not replayed.projects:
        raise WhyredError(f"no results were read, so {html} was not written")
    if html:
        _write_pages(html, replayed, unread_input(report.rejected) if report.unreadable else "")
    if report.judge_errors:
        places = ", ".join(f"{each.component} of {each.project}" for each in report.judge_errors)
        raise WhyredError(f"the judge failed in {places}, so findings may be missing or wrong")
    sys.exit(inputs.exit_status)


def _write_pages(path: Path, replayed: Replay, unread: str) -> None:
    from whyred.web.pages.single_file import render_single_file

    with replacing(path) as draft:
        draft.write_text(render_single_file(replayed, unread), encoding="utf-8", newline="")
