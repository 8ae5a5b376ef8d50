"""Running each actor's plans, apart from the others and from the pipeline."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from whyred.actions.actor import ActionError, Actor, Plan
from whyred.events.errors import WhyredError
from whyred.retry import Retry, RetryPolicy

_LONGEST_PAUSE = 300
_STEPS_KEPT = 100
log = logging.getLogger(__name__)


class DoneStep(NamedTuple):
    time: float
    summary: str


@dataclass
class ActorState:
    """`plan` has the steps that are yet to be taken. `succeeded` is when a round last did."""

    actor: Actor
    plan: Plan = field(default_factory=Plan)
    done: deque[DoneStep] = field(default_factory=lambda: deque(maxlen=_STEPS_KEPT))
    steps_taken: int = 0
    error: str = ""
    succeeded: float = 0.0


class ActionLoop:
    """`leads` says whether this server is the one that acts now."""

    def __init__(self, actors: list[Actor], leads: Callable[[], bool], interval: float) -> None:
        self.states = [ActorState(actor) for actor in actors]
        self.leads, self._interval = leads, interval

    async def run(self) -> None:
        """Run until cancelled. No error of an actor leaves it."""
        try:
            await asyncio.gather(*map(self._keep_acting, self.states))
        finally:
            for state in self.states:
                await state.actor.close()

    async def _keep_acting(self, state: ActorState) -> None:
        longest = max(_LONGEST_PAUSE, self._interval)
        retry = Retry(RetryPolicy(first_pause=self._interval, longest_pause=longest))
        while True:
            pause = self._interval
            try:
                if self.leads() or state.actor.is_dry_run:
                    await self._act(state)
                else:
                    state.plan, state.error = Plan(), ""
                retry.restart()
            except Exception as error:
                _note_failure(state, error)
                pause = retry.next_pause(_wait_asked_by(error))
            await asyncio.sleep(pause)

    async def _act(self, state: ActorState) -> None:
        """A step that fails costs only itself, unless the other system asks for a pause."""
        shown = {step.summary for step in state.plan.steps}
        plan = state.plan = await state.actor.plan()
        failure: WhyredError | None = None
        for step in list(plan.steps):
            facts = {
                "actor": state.actor.name,
                "project": state.actor.project,
                "step": step.summary,
            }
            if state.actor.is_dry_run:
                if step.summary not in shown:
                    log.info("would act", extra=facts)
            elif self.leads():
                try:
                    await step.run()
                except WhyredError as error:
                    if _wait_asked_by(error):
                        raise
                    failure = failure or error
                    continue
                log.info("acted", extra=facts)
                plan.steps.remove(step)
                state.done.append(DoneStep(time.time(), step.summary))
                state.steps_taken += 1
        if failure:
            _note_failure(state, failure)
        else:
            state.error, state.succeeded = "", time.time()


def _wait_asked_by(error: Exception) -> float:
    return error.retry_after if isinstance(error, ActionError) else 0.0


def _note_failure(state: ActorState, error: Exception) -> None:
    is_ours = not isinstance(error, WhyredError)
    reason = f"an internal error: {type(error).__name__}" if is_ours else str(error)
    if reason != state.error:
        facts = {"actor": state.actor.name, "project": state.actor.project, "reason": reason}
        log.warning("an action will be tried again", extra=facts, exc_info=is_ours)
    state.error = reason
