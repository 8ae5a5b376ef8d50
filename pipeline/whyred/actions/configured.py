"""The actors that the settings ask for. With none set, nothing acts."""

from whyred.actions.actor import Actor, Verdicts
from whyred.actions.draining.configured import drain_actors
from whyred.actions.forges.connect import connect
from whyred.actions.pulls.actor import PullActor
from whyred.actions.tickets.actor import TicketActor
from whyred.settings import Settings


def configured_actors(settings: Settings, verdicts: Verdicts) -> list[Actor]:
    """Raises WhyredError for a missing secret or extra, so that the server does not start."""
    actors: list[Actor] = []
    for forge in settings.actions.forges:
        if forge.comments or forge.statuses:
            actors.append(PullActor(connect(forge), settings, verdicts))
        if forge.tickets:
            actors.append(TicketActor(connect(forge), settings, verdicts))
    actors += drain_actors(settings.actions.drains, verdicts)
    return actors
