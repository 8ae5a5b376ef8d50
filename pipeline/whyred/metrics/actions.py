"""The actors' work as series."""

from collections.abc import Sequence

from whyred.actions.loop import ActorState
from whyred.metrics import catalogue
from whyred.metrics.exposition import Exposition, labels


def expose_actors(states: Sequence[ActorState]) -> bytes:
    out = Exposition()
    for state in states:
        keys = labels(project=state.actor.project, actor=state.actor.name)
        out.add(catalogue.ACTIONS, keys, state.steps_taken)
        out.add(catalogue.ACTIONS_HELD_BACK, keys, len(state.plan.held_back))
        out.add(catalogue.ACTOR_FAILING, keys, int(bool(state.error)))
    return out.encode()
