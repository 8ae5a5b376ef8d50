"""`whyred rebuild`."""

import asyncio
from pathlib import Path

import click

from whyred.cli.options import settings_option
from whyred.cli.stores import store_options
from whyred.cluster.rebuild import rebuild as rebuild_topics
from whyred.embedded.database import FILE_NAME, DamagedRecord
from whyred.embedded.rebuild import rebuild as rebuild_folder
from whyred.printing.wording import counted
from whyred.settings import Settings


@click.command()
@store_options
@settings_option
def command(data: Path, kafka: str | None, settings: Settings) -> None:
    """Drop the state, and compute it again from the raw results that are still kept.

    Stop the server first, or with --kafka every worker.
    """
    if kafka:
        asyncio.run(rebuild_topics(kafka, settings))
        click.echo("The state is dropped. Start the workers, and they will compute it again.")
    else:
        _rebuild_folder(data, settings)


def _rebuild_folder(data: Path, settings: Settings) -> None:
    skipped = 0

    def warn(record: DamagedRecord) -> None:
        nonlocal skipped
        skipped += 1
        place = f"{data / FILE_NAME}: the raw record at offset {record.offset}"
        click.echo(f"warning: {place} is damaged ({record.cause})", err=True)

    results = rebuild_folder(data, settings, warn)
    click.echo(f"Rebuilt the state from {counted(results, 'result')}.")
    if skipped:
        click.echo(f"Skipped {counted(skipped, 'damaged record')}, whose results are not counted.")
