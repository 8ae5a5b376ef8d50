"""JSON responses."""

import msgspec
from aiohttp import web
from aiohttp.typedefs import LooseHeaders

JSON_TYPE = "application/json"


def json_reply(
    body: object, status: int = 200, headers: LooseHeaders | None = None
) -> web.Response:
    """`body` is a Struct, or plain JSON that may hold Structs."""
    encoded = msgspec.json.encode(body)
    return web.Response(body=encoded, status=status, headers=headers, content_type=JSON_TYPE)
