"""The routes of the pages."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from whyred.events.errors import BadQuestionError, NotFoundError, UnavailableError
from whyred.events.finding import Json
from whyred.web.access import readable_projects
from whyred.web.api import ask, project_of
from whyred.web.pages.links import ServerLinks
from whyred.web.pages.parameters import unknown_filters
from whyred.web.pages.rendering import STATIC, render
from whyred.web.pages.views import HOME, PAGES, questions
from whyred.web.pages.welcome import welcome
from whyred.web.refusals import status_of

REFUSAL_TITLES = {
    400: "That address makes no sense",
    401: "Log in",
    403: "Not allowed",
    404: "Not here, or not yet",
    503: "The pipeline cannot answer now",
}
_ERRORS_SECONDS = 1
_OF_THE_JUDGE = ("judge_errors", "judge_behind")
_NO_NOTICES = dict.fromkeys((*_OF_THE_JUDGE, "unknown_project")) | {"unknown_filters": ()}
# These have something to show for a project whose results have all left the windows.
_OUTLIVE_RESULTS = ("cost", "overrules", "actions")

routes = web.RouteTableDef()
routes.static("/static", STATIC)


def _handler(page: str) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        if not request.query.get("project") and len(readable_projects(request)) > 1:
            return respond(request, "projects", "", wanted=page)
        project = project_of(request)
        try:
            return await _show(request, page, project)
        except (BadQuestionError, NotFoundError, UnavailableError) as error:
            status = status_of(error)
            return respond(
                request,
                "refusal",
                project,
                status,
                title=REFUSAL_TITLES[status],
                reason=str(error),
                may_change=status != 400,
                unknown_project=status == 404 and _is_unknown(request, project),
                unknown_filters=unknown_filters(page, request.query),
            )

    return handle


async def _show(request: web.Request, page: str, project: str) -> web.Response:
    asked = questions(page, request.query)
    # Together, since each may wait for the judge.
    bodies = await asyncio.gather(*(ask(request, project, *each) for each in asked.items()))
    answers = dict(zip(asked, map(msgspec.json.decode, bodies), strict=True))
    envelope = await _envelope(request, project, answers.values())
    unknown = _is_unknown(request, project) and not envelope.get("clock")
    if page == HOME and not answers["summary"]["results"] + answers["summary"]["runs"]:
        first = welcome(request, project)
        return respond(request, "welcome", project, welcome=first, unknown_project=unknown)
    if unknown and page not in _OUTLIVE_RESULTS:
        raise NotFoundError("there are no results to show")
    notices = {key: envelope.get(key) for key in _OF_THE_JUDGE}
    notices |= {"unknown_project": unknown, "unknown_filters": unknown_filters(page, request.query)}
    return respond(request, page, project, **notices, **answers)


def _is_unknown(request: web.Request, project: str) -> bool:
    return bool(project) and project not in readable_projects(request)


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
        **_NO_NOTICES | values,
    )
    headers = {"Cache-Control": "no-store"}
    return web.Response(text=html, status=status, content_type="text/html", headers=headers)


for _page in PAGES:
    routes.get("/" if _page == HOME else f"/{_page}")(_handler(_page))
