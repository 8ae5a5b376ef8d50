"""What the findings about order and tolerances cost, beside the store that they read."""

import time
from collections.abc import Iterator

import click
import numpy as np

from whyred.events.times import DAY
from whyred.judge.detectors.order.dependent import OrderDependent
from whyred.judge.detectors.order.poisoned import CardPoisoned
from whyred.judge.detectors.tolerance.loosened import ToleranceLoosened
from whyred.judge.detectors.tolerance.tight import ToleranceTight
from whyred.judge.findings.store import FindingStore
from whyred.judge.state import JudgeState
from whyred.settings import Settings
from whyred.store.batch.columns import FIRST_FAILURE, ROW, Batch, Detail
from whyred.store.results import ResultStore

_START = 1_735_689_600
_CARDS = 8
_HOSTS = 20
_SECONDS_A_RUN = 1500


def runs_of(tests: int, runs: int, failing: float, shuffled: bool) -> Iterator[Batch]:
    """Every test is as flaky as the next, so that all of them come to be searched."""
    rng = np.random.default_rng(1)
    names = {key: (_START // DAY, "suite", f"test_{key}", "") for key in range(tests)}
    for run in range(runs):
        rows = np.zeros(tests, ROW)
        rows["test"] = rng.permutation(tests) if shuffled else np.arange(tests)
        rows["time"] = _START + (run + np.arange(tests) / tests) * _SECONDS_A_RUN
        rows["slot"] = np.arange(tests) % _CARDS
        rows["attempt"] = rows["repeat"] = 1
        failed = rng.random(tests) < failing
        rows["outcome"] = failed * FIRST_FAILURE
        details = np.empty(tests, object)
        details[failed] = Detail("", "", None, ())
        host = f"host-{run % _HOSTS}"
        yield Batch(
            "cost",
            rows=rows,
            details=details,
            parts=[(str(run), "", "", host, "", "", "main", f"commit-{run}", "", "", "")],
            slots=[(host, f"gw{card}", (str(card),)) for card in range(_CARDS)],
            names={} if run else names,
        )


def seconds_spent(batches: Iterator[Batch]) -> tuple[float, float]:
    """By the store, and by the detectors."""
    settings = Settings()
    store = ResultStore("cost", settings.history)
    state = JudgeState(store, FindingStore("cost"), settings)
    kinds = (CardPoisoned, OrderDependent, ToleranceTight, ToleranceLoosened)
    detectors = [kind(state) for kind in kinds]
    entering = detecting = 0.0
    for batch in batches:
        start = time.process_time()
        arrival = store.add(batch)
        entering += time.process_time() - start
        state.notice(arrival)
        start = time.process_time()
        for detector in detectors:
            detector.notice(arrival)
            detector.assess()
            detector.publish(arrival.parts[0].last_time)
        detecting += time.process_time() - start
    return entering, detecting


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--tests", default=20_000)
@click.option("--runs", default=600)
@click.option("--failing", default=0.01)
def main(tests: int, runs: int, failing: float) -> None:
    for order in ("shuffled", "fixed"):
        entering, detecting = seconds_spent(runs_of(tests, runs, failing, order == "shuffled"))
        click.echo(
            f"{order:9}{detecting / tests / runs * 1e6:5.2f} µs a result, "
            f"{detecting / entering:.1f} times what the store takes to enter it"
        )


if __name__ == "__main__":
    main()
