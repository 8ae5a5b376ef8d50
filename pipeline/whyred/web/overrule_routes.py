"""The routes by which people overrule: POST /api/v1/quarantine, /mute and the rest."""

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from whyred.events.errors import BadQuestionError
from whyred.web.gateway import BODIES
from whyred.web.overruling import ACTIONS, carry_out, read_request
from whyred.web.replies import json_reply

_BODY_BYTES = 2**17

routes = web.RouteTableDef()


def _handler(action: str) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        async with request.app[BODIES].read(request) as body:
            if len(body) > _BODY_BYTES:
                raise BadQuestionError(f"the body may have {_BODY_BYTES:,} bytes")
            try:
                fields = msgspec.json.decode(body, type=dict)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                raise BadQuestionError(f"the body is not a JSON object: {error}") from None
        if project := request.query.get("project"):
            fields.setdefault("project", project)
        return json_reply(await carry_out(request, read_request(action, fields)))

    return handle


for _action in ACTIONS:
    routes.post(f"/api/v1/{_action}")(_handler(_action))
