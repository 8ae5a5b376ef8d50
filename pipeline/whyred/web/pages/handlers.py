"""The routes of the pages."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from whyred.events.errors import BadQuestionError, NotFoundError, UnavailableError
from whyred.events.finding import Json
from whyred.web.access import readable_projects
from whyred.web.api import ask, project_of
from whyred.web.pages.links import ServerLinks
from whyred.web.pages.rendering import render
from whyred.web.pages.views import HOME, PAGES, questions

STATIC = Path(__file__).with_name("static")
_ERRORS_SECONDS = 1
_OF_THE_JUDGE = ("judge_errors", "judge_behind")

routes = web.RouteTableDef()
routes.static("/static", STATIC)

_REFUSALS = {
    BadQuestionError: (400, "That address makes no sense"),
    NotFoundError: (404, "Not here, or not yet"),
    UnavailableError: (503, "The pipeline cannot answer now"),
}


def _handler(page: str) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        if not request.query.get("project") and len(readable_projects(request)) > 1:
            return respond(request, "projects", "", wanted=page)
        project, query = project_of(request), dict(request.query)
        try:
            # Together, since each may wait for the judge.
            asked = questions(page, query)
            bodies = await asyncio.gather(*(ask(request, project, *each) for each in asked.items()))
            answers = dict(zip(asked, map(msgspec.json.decode, bodies), strict=True))
        except (BadQuestionError, NotFoundError, UnavailableError) as error:
            status, title = next(v for kind, v in _REFUSALS.items() if isinstance(error, kind))
            return respond(request, "refusal", project, status, title=title, reason=str(error))
        if page == HOME and not answers["summary"]["results"] + answers["summary"]["runs"]:
            return respond(request, "welcome", project, server=f"{request.scheme}://{request.host}")
        envelope = await _envelope(request, project, answers.values())
        judge = {key: envelope.get(key) for key in _OF_THE_JUDGE}
        return respond(request, page, project, **judge, **answers)

    return handle


async def _envelope(request: web.Request, project: str, answers: Iterable[Json]) -> Json:
    """Answers about findings do not carry it, and those pages must load with no worker up."""
    for answer in answers:
        if "clock" in answer:
            return answer
    with suppress(UnavailableError, TimeoutError):
        async with asyncio.timeout(_ERRORS_SECONDS):
            return dict(msgspec.json.decode(await ask(request, project, "runs", {"limit": "1"})))
    return {}


def respond(
    request: web.Request, page: str, project: str, status: int = 200, /, **values: object
) -> web.Response:
    html = render(
        "served",
        page=page,
        project=project,
        projects=sorted(readable_projects(request)),
        query=dict(request.query),
        links=ServerLinks(project),
        **dict.fromkeys(_OF_THE_JUDGE) | values,
    )
    headers = {"Cache-Control": "no-store"}
    return web.Response(text=html, status=status, content_type="text/html", headers=headers)


for _page in PAGES:
    routes.get("/" if _page == HOME else f"/{_page}")(_handler(_page))
