"""The actors that `[[actions.drains]]` asks for. A new way is one file, and a case here."""

from whyred.actions.actor import Actor, Verdicts
from whyred.actions.draining.actor import DrainActor
from whyred.actions.draining.command import CommandWay
from whyred.actions.draining.steps import FleetLocks
from whyred.actions.draining.way import DrainWay
from whyred.events.errors import WhyredError
from whyred.settings.drains import Draining


def drain_actors(tables: tuple[Draining, ...], verdicts: Verdicts) -> list[Actor]:
    locks = FleetLocks()
    return [DrainActor(each, _way_of(each), verdicts, locks) for each in tables]


def _way_of(settings: Draining) -> DrainWay:
    if settings.way == "command":
        return CommandWay(settings)
    try:
        from whyred.actions.draining.kubernetes import KubernetesWay
    except ModuleNotFoundError as error:
        raise WhyredError(
            f"cordoning nodes needs {error.name}: run `pip install '.[kubernetes]'` in a clone"
        ) from None
    return KubernetesWay(settings)
