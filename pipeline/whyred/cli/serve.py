"""`whyred serve`."""

import asyncio
from pathlib import Path

import click

from whyred.cli.listening import SERVER_PORT, listen_options
from whyred.cli.options import settings_option
from whyred.cli.stores import store_options
from whyred.embedded.pipeline import EmbeddedPipeline
from whyred.settings import Settings
from whyred.web.app import serve
from whyred.web.garbage import tune_garbage_collector
from whyred.web.serving import Address


@click.command()
@store_options
@listen_options(SERVER_PORT)
@settings_option
def command(
    data: Path, kafka: str | None, listen: Address, insecure: bool, settings: Settings
) -> None:
    """Serve the gateway, the API, the pages and /metrics.

    Without --kafka, this one process is the whole pipeline.
    """

    async def run() -> None:
        if kafka:
            from whyred.cluster.frontend import KafkaPipeline

            await serve(KafkaPipeline(kafka, settings), settings, listen, insecure)
        else:
            await serve(EmbeddedPipeline(data, settings), settings, listen, insecure)

    tune_garbage_collector()
    asyncio.run(run())
