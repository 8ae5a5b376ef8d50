"""`whyred export`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click

from whyred.cli import overruling
from whyred.cli.known_project import known_project
from whyred.cli.output import replacing
from whyred.control.days import KEPT_DAYS
from whyred.events.errors import UnavailableError
from whyred.events.finding import Json
from whyred.printing import tables
from whyred.printing.wording import counted
from whyred.retry import Retry, RetryPolicy
from whyred.runner.delivery.http import get_json

_REQUEST_SECONDS = 60.0
_PAGE = 1000
_RETRY = RetryPolicy.steady(1, 30)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--only",
    type=click.Choice(["failures", "days"]),
    help="Write one kind of row, with only its own columns.",
)
@click.option(
    "--days",
    type=click.IntRange(1, KEPT_DAYS),
    default=KEPT_DAYS,
    show_default=True,
    metavar="N",
    help="How many days back, with today.",
)
@overruling.asking_options
def command(server: str, project: str | None, file: Path, only: str | None, days: int) -> None:
    """Write failures and daily totals to FILE, which ends in .csv or .parquet."""
    if not (write := tables.WRITERS.get(file.suffix.lower())):
        raise click.UsageError(f"{file}: the name must end in {' or '.join(tables.WRITERS)}")
    export = _Exporter(server, known_project(server, project), days)
    parts = {
        "failures": (tables.FAILURE_COLUMNS, export.failures),
        "days": (tables.DAY_COLUMNS, export.days),
    }
    wanted = [part for name, part in parts.items() if only in (None, name)]
    columns = {name: kind for own, _ in wanted for name, kind in own.items()}
    with replacing(file) as draft:
        write(draft, columns, (page for _, pages in wanted for page in pages()))
    written = " and ".join(counted(rows, noun) for noun, rows in export.rows.items())
    click.echo(f"Wrote {written} to {click.format_filename(file)}.", err=True)


class _Exporter:
    def __init__(self, server: str, project: str, days: int) -> None:
        self.rows = Counter[str]()
        self._server, self._query = server, {"project": project, "days": str(days)}

    def failures(self) -> Iterator[list[Json]]:
        start = ""
        while start is not None:
            page = self._ask("failures", order="oldest", limit=str(_PAGE), start=start)
            self.rows["failure"] += len(page["failures"])
            yield [tables.failure_row(page["project"], each) for each in page["failures"]]
            start = page["next_start"]

    def days(self) -> Iterator[list[Json]]:
        while (cost := self._ask("cost", limit="1"))["uncounted_days"]:
            pass  # each question counts more of them
        self.rows["day"] += len(cost["days"])
        yield [tables.day_row(cost["project"], each) for each in cost["days"]]

    def _ask(self, question: str, **query: str) -> Json:
        retry, path = Retry(_RETRY), f"/api/v1/{question}"
        while True:
            try:
                return get_json(self._server, path, self._query | query, timeout=_REQUEST_SECONDS)
            except UnavailableError:
                # Only an export that has begun is worth waiting for.
                if not self.rows or not retry.wait():
                    raise
