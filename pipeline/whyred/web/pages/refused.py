"""A page in place of the JSON or plain text with which a browser would be refused."""

import msgspec
from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from whyred.queries.question import quoted
from whyred.web.pages.handlers import REFUSAL_TITLES
from whyred.web.pages.rendering import render, style
from whyred.web.refusals import ErrorReply
from whyred.web.replies import JSON_TYPE

_FOR_PROGRAMS = ("/api/", "/v1/", "/metrics", "/healthz", "/readyz")
_KEPT_HEADERS = (hdrs.WWW_AUTHENTICATE, hdrs.RETRY_AFTER)


@web.middleware
async def refused_page_middleware(request: web.Request, handler: Handler) -> web.StreamResponse:
    if request.path.startswith(_FOR_PROGRAMS) or "text/html" not in request.headers.get(
        hdrs.ACCEPT, ""
    ):
        return await handler(request)
    try:
        response = await handler(request)
    except web.HTTPNotFound:
        return _page(request, 404, "Unknown page", f"there is no page {quoted(request.path)}")
    if response.status < 400 or response.content_type != JSON_TYPE:
        return response
    assert isinstance(response, web.Response) and isinstance(response.body, bytes)
    reason = msgspec.json.decode(response.body, type=ErrorReply).error
    if response.status == 401:
        reason = "this server needs a token. Reload the page, and give one as the password"
    page = _page(request, response.status, REFUSAL_TITLES.get(response.status, "Refused"), reason)
    page.headers.update(
        {key: response.headers[key] for key in _KEPT_HEADERS if key in response.headers}
    )
    return page


def _page(request: web.Request, status: int, title: str, reason: str) -> web.Response:
    """It holds its style, since the caller may be refused that too."""
    home = "../" * (request.rel_url.raw_path.count("/") - 1) or "./"
    html = render("refused", title=title, reason=reason, home=home, style=style(), may_change=False)
    return web.Response(text=html, status=status, content_type="text/html")
