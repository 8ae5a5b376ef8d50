"""The routes that read: GET /api/v1/..."""

import time
from collections.abc import Mapping

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from whyred.events.errors import BadQuestionError, NotFoundError
from whyred.queries import QUESTIONS, answer, findings, overrules
from whyred.stages.days.closed import ClosedDays
from whyred.stages.project import Project
from whyred.web.access import readable_projects, require_read
from whyred.web.acting import ACTION_LOOP, describe_actors
from whyred.web.pipeline import PIPELINE, SETTINGS
from whyred.web.replies import JSON_TYPE, json_reply

routes = web.RouteTableDef()

_NO_PROJECT = "default"


def project_of(request: web.Request) -> str:
    """Return the project that was named, or else the only one that the caller may read, if any."""
    if project := request.query.get("project"):
        require_read(request, project)
        return project
    projects = readable_projects(request)
    if len(projects) > 1:
        raise BadQuestionError(f"name a `project`: {', '.join(sorted(projects)[:20])}")
    return projects[0] if projects else ""


async def ask(
    request: web.Request, project: str, question: str, parameters: Mapping[str, str]
) -> bytes:
    """Return the answer as JSON. `project` is from `project_of`, which checks the token.

    A project that has sent nothing is answered with zeros and empty lists.
    """
    pipeline, name = request.app[PIPELINE], project or _NO_PROJECT
    now = time.time()
    if question == "actions":
        return msgspec.json.encode(describe_actors(request.app[ACTION_LOOP], name))
    if question in overrules.QUESTIONS:
        records = overrules.KnownRecords(pipeline.control.records(name), now)
        return msgspec.json.encode(overrules.answer(name, records, question, parameters))
    if question in findings.QUESTIONS:
        known, in_force = (
            pipeline.findings(project) if project else [],
            pipeline.control.overrules(name, now),
        )
        return msgspec.json.encode(findings.answer(name, known, question, parameters, in_force))
    try:
        if not project:
            raise NotFoundError("no results have arrived yet")
        return await pipeline.ask(project, question, parameters)
    except NotFoundError:
        if QUESTIONS[question].names_a_subject:
            raise
        empty = Project(name, request.app[SETTINGS], ClosedDays(pipeline.control))
        empty.overrules = pipeline.control.overrules(name, now)
        return msgspec.json.encode(answer(empty, question, parameters))


class ProjectList(msgspec.Struct):
    """The projects that the token may read."""

    projects: list[str]


@routes.get("/api/v1/projects")
async def get_projects(request: web.Request) -> web.Response:
    return json_reply(ProjectList(sorted(readable_projects(request))))


def _handler(question: str) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        body = await ask(request, project_of(request), question, dict(request.query))
        return web.Response(body=body, content_type=JSON_TYPE)

    return handle


for _question in (*findings.QUESTIONS, *overrules.QUESTIONS, *QUESTIONS, "actions"):
    routes.get(f"/api/v1/{_question}")(_handler(_question))
