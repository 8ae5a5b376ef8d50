"""Running the actors beside the server, and GET /api/v1/actions, which shows what they do."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated

from aiohttp import web
from msgspec import Meta, Struct

from whyred.actions.configured import configured_actors
from whyred.actions.loop import ActionLoop, ActorState
from whyred.events.times import format_time, span_seconds
from whyred.queries.shapes import Timestamp
from whyred.web.github_webhook import add_webhooks
from whyred.web.pipeline import PIPELINE, SETTINGS

ACTION_LOOP = web.AppKey("actions", ActionLoop)


def add_actors(app: web.Application) -> None:
    pipeline, settings = app[PIPELINE], app[SETTINGS]
    actors, interval = configured_actors(settings, pipeline), settings.actions.interval
    actors += add_webhooks(app)
    app[ACTION_LOOP] = ActionLoop(actors, pipeline.leads, span_seconds(interval))
    if actors:
        app.cleanup_ctx.append(_acting)


async def _acting(app: web.Application) -> AsyncIterator[None]:
    work = [app[ACTION_LOOP].run()]
    if not all(state.actor.is_dry_run for state in app[ACTION_LOOP].states):
        work.append(app[PIPELINE].stand_to_lead())
    tasks = list(map(asyncio.create_task, work))
    yield
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


class PlannedStep(Struct):
    summary: str
    text: Annotated[str, Meta(description="What it would write, if anything.")]


class TakenStep(Struct):
    time: Timestamp
    summary: str


class ActorOutline(Struct):
    name: str
    dry_run: bool
    planned: Annotated[list[PlannedStep], Meta(description="What it would do, or has yet to.")]
    held_back: Annotated[list[str], Meta(description="What a cap or a rule leaves out.")]
    done: Annotated[list[TakenStep], Meta(description="Since this server started, newest first.")]
    error: Annotated[str, Meta(description="Why its last round failed. It tries again.")]
    succeeded: Timestamp | None


class ActorList(Struct):
    """What this server does about the project's verdicts, or in a dry run would do."""

    project: str
    leads: Annotated[bool, Meta(description="False while another server on Kafka acts instead.")]
    actors: list[ActorOutline]


def describe_actors(loop: ActionLoop, project: str) -> ActorList:
    own = (state for state in loop.states if state.actor.project == project)
    return ActorList(project, loop.leads(), list(map(_outline, own)))


def _outline(state: ActorState) -> ActorOutline:
    return ActorOutline(
        name=state.actor.name,
        dry_run=state.actor.is_dry_run,
        planned=[PlannedStep(step.summary, step.text) for step in state.plan.steps],
        held_back=state.plan.held_back,
        done=[TakenStep(format_time(time), summary) for time, summary in reversed(state.done)],
        error=state.error,
        succeeded=format_time(state.succeeded) if state.succeeded else None,
    )
