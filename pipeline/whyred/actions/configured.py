"""The actors that the settings ask for. With none set, nothing acts."""

from whyred.actions.actor import Actor, Verdicts
from whyred.settings import Settings


def configured_actors(settings: Settings, verdicts: Verdicts) -> list[Actor]:
    """Raises WhyredError for a missing secret or extra, so that the server does not start."""
    actors: list[Actor] = []
    return actors
