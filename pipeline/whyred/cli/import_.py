"""`whyred import`."""

import asyncio
import os
import re
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from whyred.cli.options import option, server_option
from whyred.events.errors import WhyredError
from whyred.events.text import printable
from whyred.events.times import SPAN, span_seconds
from whyred.github.api import WorkflowApi
from whyred.github.destination import Destination
from whyred.github.importer import Importer, ImportOptions
from whyred.github.progress import ImportProgress, default_path
from whyred.github.tally import ImportTally
from whyred.printing.wording import counted

_LINES_OF_PROGRESS = 20
_FAILED_IN_A_ROW = 5
_LEFT_OUT = {
    "done": "Workflow runs that an earlier import finished",
    "unfinished": "Workflow runs that are still going",
    "too old": "Workflow runs older than the server's windows",
    "known": "Artifacts whose results the server has already",
    "expired": "Artifacts that have expired",
    "too large": "Artifacts that are too large",
    "without a job": "Artifacts sent with no job, since several fit",
    "unreadable": "Artifacts or runs that could not be read in full",
    "errors": "Errors of GitHub's, which the same command will try again",
}


@click.group()
def command() -> None:
    """Send the history that a CI system holds."""


def _matching(pattern: str, example: str) -> Callable[[click.Context, click.Parameter, str], str]:
    def check(_context: click.Context, _parameter: click.Parameter, text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise click.BadParameter(f"it must look like {example}")
        return text

    return check


@command.command()
@click.argument(
    "repository", metavar="OWNER/REPO", callback=_matching(r"[\w.-]+/[\w.-]+", "acme/ops")
)
@option(
    "--since",
    default="30d",
    show_default=True,
    metavar="SPAN",
    callback=_matching(SPAN, "30d"),
    help="How far back to go.",
)
@option("--project", help="The project.  [default: OWNER/REPO]")
@server_option
@option(
    "--api-url",
    envvar="GITHUB_API_URL",
    default="https://api.github.com",
    show_default=True,
    metavar="URL",
    callback=_matching(r"https?://[^/@?#\s]+(/[^?#\s]*)?", "https://HOST/api/v3"),
    help="GitHub's API. On GitHub Enterprise Server it ends in /api/v3.",
)
@option(
    "--artifact",
    "patterns",
    multiple=True,
    default=("*test*", "*junit*", "*report*", "*result*"),
    show_default=True,
    metavar="GLOB",
    help="The names of the artifacts that hold reports. May be repeated.",
)
@option(
    "--artifact-megabytes",
    type=click.IntRange(min=1),
    default=100,
    show_default=True,
    metavar="N",
    help="Leave out larger artifacts.",
)
@option("--platform", help="The jobs' platform.  [default: as streamed, else from their labels]")
@option(
    "--progress-file",
    type=click.Path(path_type=Path, dir_okay=False),
    metavar="FILE",
    help="Where to note finished runs.  [default: under whyred/imports in the user's cache]",
)
@option("--from-start", is_flag=True, help="Fetch again what earlier imports finished.")
@option("--dry-run", is_flag=True, help="Only count what would be sent. It needs no server.")
def github(
    repository: str,
    since: str,
    project: str | None,
    server: str,
    api_url: str,
    patterns: tuple[str, ...],
    artifact_megabytes: int,
    platform: str | None,
    progress_file: Path | None,
    from_start: bool,
    dry_run: bool,
) -> None:
    """Send past jobs of GitHub Actions, and the reports in their artifacts.

    GitHub's token comes from GITHUB_TOKEN or GH_TOKEN. The same command resumes an import that was
    stopped, and importing twice changes no count.
    """
    # It needs an extra, which the list of commands must not.
    from whyred.actions.forges.api import ForgeApi

    token = (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN", "")).strip()
    if not re.fullmatch(r"[!-~]+", token):
        raise WhyredError("set GITHUB_TOKEN to a token that may read the repository's actions")
    options = ImportOptions(project or repository, patterns, platform or "")
    identity = (server, options.project, api_url, repository, str(artifact_megabytes), *patterns)
    progress = ImportProgress(progress_file or default_path(*identity), from_start=from_start)
    destination = None if dry_run else Destination(server, options.project, _say)
    if destination:
        destination.check()
    api = WorkflowApi(ForgeApi(api_url, lambda: token, keeps_replies=False), repository, _waiting)
    tally = ImportTally(artifact_megabytes * 2**20, _say)
    try:
        asyncio.run(_import(Importer(api, destination, options, tally), since, progress, dry_run))
    except KeyboardInterrupt:
        _say("stopped: the same command goes on from here")
        sys.exit(130)
    _print_counts(tally.counts, options.project, dry_run)
    sys.exit(1 if tally.counts["errors"] or tally.counts["unreadable"] else 0)


async def _import(importer: Importer, since: str, progress: ImportProgress, dry_run: bool) -> None:
    now, counts, failed = int(time.time()), importer.tally.counts, 0
    try:
        listed = await importer.api.runs(max(0, now - span_seconds(since)), now)
        runs = sorted({run.id: run for run in listed}.values(), key=lambda r: (r.created_at, r.id))
        ended = [run for run in runs if run.status == "completed"]
        due = [run for run in ended if not progress.has(run)]
        counts.update({"unfinished": len(runs) - len(ended), "done": len(ended) - len(due)})
        with _progress_bar(len(due)) as advance:
            for number, run in enumerate(due, 1):
                failed = 0 if await importer.send_run(run) else failed + 1
                if failed == _FAILED_IN_A_ROW:
                    raise WhyredError("GitHub keeps failing: the same command goes on from here")
                if not (failed or dry_run):
                    progress.add(run)
                advance(number)
        await importer.record_jobs()
    finally:
        await importer.api.close()


@contextmanager
def _progress_bar(total: int) -> Iterator[Callable[[int], None]]:
    if not sys.stderr.isatty():
        step = max(1, total // _LINES_OF_PROGRESS)

        def say(done: int) -> None:
            if done % step == 0 or done == total:
                _say(f"{done:,} of {total:,} workflow runs")

        yield say
        return
    from rich import progress
    from rich.console import Console

    columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn()
    console = Console(stderr=True)
    with progress.Progress("Workflow runs", *columns, console=console) as bar:
        task = bar.add_task("", total=total)
        yield lambda done: bar.update(task, completed=done)


def _print_counts(counts: Counter[str], project: str, dry_run: bool) -> None:
    jobs = f"{counted(counts['jobs'], 'job')} of {counted(counts['runs'], 'workflow run')}"
    artifacts = counted(counts["artifacts"], "artifact")
    if dry_run:
        click.echo(printable(f"Would send {jobs}, and read {artifacts}, for {project}."))
    else:
        results = f"{counted(counts['results'], 'result')} from {artifacts}"
        click.echo(printable(f"Sent {jobs}, and {results}, to {project}."))
        click.echo(f"Jobs that failed outside any test: {counts['failed jobs']:,}")
    for kind, text in _LEFT_OUT.items():
        if counts[kind]:
            click.echo(f"{text}: {counts[kind]:,}")


def _waiting(seconds: float) -> None:
    _say(f"GitHub limits our rate, so the import waits for {seconds:.0f} s")


def _say(message: str) -> None:
    # Not click.echo: the progress bar stands in for sys.stderr, to keep messages above itself.
    print(f"whyred: {printable(message)}", file=sys.stderr, flush=True)
