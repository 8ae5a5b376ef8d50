"""GitHub's `workflow_job` webhook. Its signature stands in for a token."""

import asyncio
import hashlib
import hmac
import os
from functools import partial
from typing import Annotated, NamedTuple
from urllib.parse import parse_qs

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from whyred.actions.actor import Actor
from whyred.actions.forges.tokens import token_reader
from whyred.events.errors import ForbiddenError, NotFoundError, TooLargeError, WhyredError
from whyred.github.api import WorkflowApi
from whyred.github.payloads import Repository, WorkflowJob, parsed, status_of
from whyred.github.recorder import JobRecorder
from whyred.settings.forges import ForgeSettings
from whyred.web.access import SHORTEST_SECRET, WEBHOOK_PATH
from whyred.web.bodies import MEGABYTE
from whyred.web.gateway import admit_own
from whyred.web.pipeline import PIPELINE, SETTINGS
from whyred.web.replies import json_reply

# GitHub waits no longer for the answer.
_READ_SECONDS = 10

routes = web.RouteTableDef()


class _Hook(NamedTuple):
    forge: ForgeSettings
    secret: bytes


_HOOKS = web.AppKey("webhooks", list[_Hook])


class _Delivery(Struct):
    repository: Repository
    workflow_job: WorkflowJob


class WebhookReceipt(Struct):
    """Take a delivery of GitHub's webhook. `X-Hub-Signature-256` must sign the body."""

    accepted: Annotated[bool, Meta(description="It told of a job, and that is now durable.")]
    note: str = ""


def add_webhooks(app: web.Application) -> list[Actor]:
    """Read the secrets, and return the actors that follow the deliveries up."""
    forges = [each for each in app[SETTINGS].actions.forges if each.webhook_secret_env]
    app[_HOOKS] = [_Hook(forge, _secret_of(forge)) for forge in forges]
    if not forges:
        return []
    # It needs an extra.
    from whyred.actions.forges.api import ForgeApi

    def recorder(forge: ForgeSettings) -> Actor:
        api = WorkflowApi(ForgeApi(forge.api_url, token_reader(forge)), forge.repository)
        return JobRecorder(forge.project, api, app[PIPELINE], partial(admit_own, app))

    return list(map(recorder, forges))


def _secret_of(forge: ForgeSettings) -> bytes:
    secret = os.environ.get(forge.webhook_secret_env, "").strip()
    if len(secret) < SHORTEST_SECRET:
        raise WhyredError(
            f"the variable {forge.webhook_secret_env} must hold the webhook's secret, "
            f"of {SHORTEST_SECRET} characters or more"
        )
    return os.fsencode(secret)


@routes.post(WEBHOOK_PATH)
async def post_delivery(request: web.Request) -> web.Response:
    if not (hooks := request.app[_HOOKS]):
        raise NotFoundError("the webhook is off: set `webhook_secret_env` in [[actions.forges]]")
    offered = request.headers.get("X-Hub-Signature-256", "").encode(errors="replace")
    if not offered:
        raise ForbiddenError("X-Hub-Signature-256 is missing: give the webhook a secret")
    body = await _read_body(request)
    signatures = {secret: _signature(secret, body) for secret in {hook.secret for hook in hooks}}
    signed = [hook.forge for hook in hooks if hmac.compare_digest(signatures[hook.secret], offered)]
    if not signed:
        raise ForbiddenError("X-Hub-Signature-256 fits no webhook's secret")
    if request.headers.get("X-GitHub-Event") != "workflow_job":
        return json_reply(WebhookReceipt(False, "Only workflow_job events are used."))
    delivery = _read_delivery(body, request.content_type)
    repository = delivery.repository.full_name.lower()
    # An organization's webhook tells of all its repositories.
    if not (projects := {each.project for each in signed if each.repository.lower() == repository}):
        return json_reply(WebhookReceipt(False, "No project has this repository and secret."))
    await admit_own(request.app, [status_of(delivery.workflow_job, each) for each in projects])
    return json_reply(WebhookReceipt(True), 202)


async def _read_body(request: web.Request) -> bytes:
    """Anyone may send it, so it is small, is not inflated, and takes none of the senders' room."""
    try:
        async with asyncio.timeout(_READ_SECONDS):
            return await request.clone(client_max_size=MEGABYTE).read()
    except web.HTTPRequestEntityTooLarge:
        raise TooLargeError("a delivery may have 1 MB: send only workflow_job events") from None
    except (TimeoutError, ConnectionError):
        raise web.HTTPRequestTimeout from None


def _signature(secret: bytes, body: bytes) -> bytes:
    return b"sha256=" + hmac.new(secret, body, hashlib.sha256).hexdigest().encode()


def _read_delivery(body: bytes, content_type: str) -> _Delivery:
    try:
        if content_type == "application/x-www-form-urlencoded":
            body = parse_qs(body.decode()).get("payload", [""])[0].encode()
        fields = msgspec.json.decode(body)
    except (msgspec.DecodeError, ValueError, RecursionError):
        raise WhyredError("the body is neither JSON nor a form with JSON as `payload`") from None
    return parsed(fields, _Delivery, "the delivery")
