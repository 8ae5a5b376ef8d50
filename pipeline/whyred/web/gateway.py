"""Taking events in: validate, check the sender, make them durable, and only then answer."""

import asyncio
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Annotated

from aiohttp import web
from msgspec import UNSET, Meta, Struct, UnsetType

from whyred.control.state import ControlState
from whyred.events import limits
from whyred.events.errors import InvalidEventError, OverloadedError
from whyred.events.large_json import PIECE_BYTES
from whyred.events.model import Event, Reset
from whyred.events.partitioning import Routed
from whyred.events.wire import BULK_LINES, Decoded, Rejection, decode_lines, encode_event
from whyred.queries.shapes import Count
from whyred.retry import Retry, RetryPolicy
from whyred.web.access import caller_of, check_writes
from whyred.web.bodies import Bodies
from whyred.web.event_lines import event_lines
from whyred.web.held_lines import PLAIN_BYTES, Compressed
from whyred.web.pipeline import PIPELINE, SETTINGS, Pipeline
from whyred.web.quota import Quota
from whyred.web.replies import json_reply

BODIES = web.AppKey("bodies", Bodies)
QUOTA = web.AppKey("quota", Quota)
LISTED_REJECTIONS = 1000
# A large request lets others run this often. Each of them needs several turns to be answered.
_TURN_SECONDS = 0.002
_PART_BYTES = 2**17
_THREAD_BYTES = 2**20
_WAIT_FOR_ROOM = RetryPolicy.steady(0.05, 30)

routes = web.RouteTableDef()


class RejectedLine(Struct):
    line: Count
    reason: str


class Receipt(Struct):
    """What became of the events of one request."""

    accepted: Count
    rejected: Annotated[list[RejectedLine], Meta(description=f"The first {LISTED_REJECTIONS}.")]
    more_rejected: Count | UnsetType = UNSET
    error: Annotated[str, Meta(description="Only when none was accepted.")] | UnsetType = UNSET
    problems: Annotated[list[str], Meta(description="From reading a report.")] | UnsetType = UNSET


@dataclass
class Admission:
    """`rejections` are the first few of the `rejected` lines."""

    accepted: int = 0
    rejected: int = 0
    rejections: list[Rejection] = field(default_factory=list)

    def reject(self, later: list[Rejection]) -> None:
        self.rejected += len(later)
        self.rejections += sorted(later)[: LISTED_REJECTIONS - len(self.rejections)]

    def to_response(self, problems: list[str] | UnsetType = UNSET) -> web.Response:
        listed = [RejectedLine(*each) for each in self.rejections]
        unlisted = self.rejected - len(listed)
        receipt = Receipt(self.accepted, listed, unlisted or UNSET, problems=problems)
        if self.accepted:
            return json_reply(receipt, 202)
        receipt.error = f"line {listed[0].line}: {listed[0].reason}" if listed else "no events"
        over_limit = listed and all(each.reason.startswith(limits.OVER) for each in listed)
        return json_reply(receipt, 422 if over_limit else 400)


async def admit(request: web.Request, lines: Iterable[bytes], *, begun: bool = False) -> Admission:
    """Publish the valid events among these JSON lines, or none if any of them is forbidden.

    `begun` says that some of the request has been published already.
    """
    now, app = time.time(), request.app
    admission, first, turn_began = Admission(), 1, time.monotonic()
    held: list[Compressed[Routed]] = []
    batch, batch_bytes = Routed(), 0
    for some in _parts(lines):
        if len(some[-1]) > PIECE_BYTES:
            part = await asyncio.to_thread(decode_lines, some, now, first)
        else:
            part = decode_lines(some, now, first)
        first += len(some)
        part = check_writes(request, part, app[SETTINGS].history, now)
        if app[PIPELINE].control.purges:
            part = _without_purged(part, app[PIPELINE].control)
        if refusals := await app[QUOTA].refusals(part.events, now):
            part = part.refusing(refusals)
        admission.accepted += len(part.lines)
        admission.reject(part.rejections)
        if batch_bytes >= PLAIN_BYTES:
            held.append(await asyncio.to_thread(Compressed, batch))
            batch, batch_bytes = Routed(), 0
        batch.extend(Routed.of(part))
        batch_bytes += sum(map(len, part.lines))
        if time.monotonic() - turn_began > _TURN_SECONDS:
            await asyncio.sleep(0)
            turn_began = time.monotonic()
    for earlier in held:
        await _publish(app[PIPELINE], await asyncio.to_thread(earlier.value), begun)
        begun = True
    if batch.lines:
        await _publish(app[PIPELINE], batch, begun)
    app[PIPELINE].instruments.received("gateway", admission.accepted, admission.rejected)
    return admission


async def admit_own(app: web.Application, events: list[Event]) -> None:
    """Publish events that the server made, but for purged ones. Raises if another is refused."""
    now, pipeline = time.time(), app[PIPELINE]
    part = decode_lines(list(map(encode_event, events)), now)
    refusals = await app[QUOTA].refusals(part.events, now) if part.events else {}
    for rejection in part.refusing(refusals).rejections:
        raise InvalidEventError(rejection.reason)
    if (part := _without_purged(part, pipeline.control)).lines:
        await pipeline.publish(Routed.of(part))
    pipeline.instruments.received("gateway", len(part.lines), len(part.rejections))


def _without_purged(part: Decoded, control: ControlState) -> Decoded:
    """A job or a spool may still be sending what was purged."""
    refusals = {}
    for index, event in enumerate(part.events):
        purges = control.purges_of(event.project)
        if not isinstance(event, Reset) and purges.has_run(event.run):
            refusals[index] = "its run was purged: send it under another name"
        elif purges.texts:
            part.lines[index] = purges.masked_line(part.lines[index], event)
    return part.refusing(refusals) if refusals else part


def _parts(lines: Iterable[bytes]) -> Iterator[list[bytes]]:
    """Few enough lines that their events stay in the processor's cache. A long one ends a part."""
    part: list[bytes] = []
    size = 0
    for line in lines:
        part.append(line)
        size += len(line)
        if len(part) == BULK_LINES or size > _PART_BYTES or len(line) > PIECE_BYTES:
            yield part
            part, size = [], 0
    if part:
        yield part


async def _publish(pipeline: Pipeline, batch: Routed, begun: bool) -> None:
    """A request that has begun waits for room: sent again, it would fill the pipeline again."""
    retry = Retry(_WAIT_FOR_ROOM)
    while True:
        try:
            return await pipeline.publish(batch)
        except OverloadedError:
            if not (begun and await retry.wait_async()):
                raise


@routes.post("/api/v1/events")
async def post_events(request: web.Request) -> web.Response:
    async with request.app[BODIES].read(request) as body:
        is_large = len(body) > _THREAD_BYTES
        lines = await asyncio.to_thread(event_lines, body) if is_large else event_lines(body)
        admission = await admit(request, lines)
    return admission.to_response()


class Permissions(Struct):
    """What the token allows. `open` says that the server has no tokens."""

    open: bool
    scope: list[str]
    projects: list[str]


@routes.get("/api/v1/access")
async def get_access(request: web.Request) -> web.Response:
    tokens = caller_of(request).tokens
    permissions = Permissions(
        open=not request.app[SETTINGS].tokens,
        scope=sorted({scope for token in tokens for scope in token.scopes}),
        projects=sorted({project for token in tokens for project in token.projects}),
    )
    return json_reply(permissions)
