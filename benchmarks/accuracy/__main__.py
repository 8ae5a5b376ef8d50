"""`python -m benchmarks.accuracy` prints the figures of docs/accuracy.md."""

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import click

from benchmarks.accuracy import job_logs, node, probation, simulated, zephyr

SIMULATED = ("plain", "messages", "probation")
REAL = ("job-logs", "node", "zephyr", "placebo", "planted", "relapses")


@click.command()
@click.argument("measures", nargs=-1, type=click.Choice(SIMULATED + REAL))
@click.option("--first-seed", default=101, show_default=True)
@click.option("--seeds", default=3, type=click.IntRange(1), help="Fleets of each shape.")
@click.option("--draws", default=5, type=click.IntRange(1), help="Dealings of made-up hosts.")
@click.option(
    "--shared",
    default=Path(__file__).parents[3] / "shared",
    type=click.Path(path_type=Path),
    help="The folder with the real histories.",
)
def main(measures: tuple[str, ...], first_seed: int, seeds: int, draws: int, shared: Path) -> None:
    """Judge simulated fleets and real histories, and say how often the verdicts were right."""
    fleets, dealings = (range(first_seed, first_seed + count) for count in (seeds, draws))
    runs = cache(lambda: zephyr.read_runs(shared / "histories" / "zephyr-2021.ndjson.xz"))
    measure: dict[str, Callable[[], Iterator[str]]] = {
        "plain": lambda: simulated.without_messages(fleets),
        "messages": lambda: simulated.with_messages(fleets),
        "probation": lambda: probation.simulated(fleets),
        "job-logs": lambda: job_logs.errors_found(shared / "job-logs"),
        "node": lambda: node.full_disks(shared / "histories"),
        "zephyr": lambda: zephyr.as_it_is(runs()),
        "placebo": lambda: zephyr.placebo(runs(), dealings),
        "planted": lambda: zephyr.planted(runs(), dealings),
        "relapses": lambda: probation.on_zephyr(runs(), dealings),
    }
    for name in measures or measure:
        click.echo(f"\n## {name}")
        if name in REAL and not shared.is_dir():
            click.echo(f"Left out, since {shared} is not there.")
        else:
            for line in measure[name]():
                click.echo(line)


main()
