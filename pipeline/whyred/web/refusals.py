"""whyred's errors as HTTP responses: a status and `{"error": reason}`."""

from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec import Struct

from whyred.events import errors
from whyred.queries.shapes import schema_name
from whyred.web.replies import json_reply

RETRY_SECONDS = 1
# A subclass comes before its base.
_STATUSES: dict[type[errors.WhyredError], int] = {
    errors.ForbiddenError: 403,
    errors.NotFoundError: 404,
    errors.TooLargeError: 413,
    errors.OverloadedError: 429,
    errors.UnavailableError: 503,
}
MEANINGS = {
    400: "The request makes no sense, or holds no valid event.",
    401: "The token is missing or wrong.",
    403: "The token does not allow this.",
    404: "No window has what was asked for.",
    413: "The body is too large.",
    415: "The body's type is not supported.",
    422: "Every event is past a limit.",
    429: "Overloaded. Try again after `Retry-After` seconds.",
    503: "Storage or a worker cannot serve now. Try again after `Retry-After` seconds.",
}


@schema_name("Error")
class ErrorReply(Struct):
    error: str


def status_of(error: errors.WhyredError) -> int:
    return next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 400)


@web.middleware
async def refusal_middleware(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except errors.WhyredError as error:
        temporary = isinstance(error, errors.UnavailableError)
        headers = {"Retry-After": str(RETRY_SECONDS)} if temporary else None
        return json_reply(ErrorReply(str(error)), status_of(error), headers)
