"""The page on which people overrule, and what its form sends."""

from aiohttp import web

from whyred.control.requests import LastingRequest
from whyred.events.errors import BadQuestionError, WhyredError
from whyred.web.access import caller_of
from whyred.web.api import project_of
from whyred.web.overruling import ACTIONS, carry_out, read_request
from whyred.web.pages.handlers import respond
from whyred.web.pages.links import ServerLinks
from whyred.web.refusals import status_of

# A purge is for the command line, where a leaked text stays out of a browser's history.
_OFFERED = ACTIONS.keys() - {"purge"}
_SUBJECT = ("run", "suite", "test", "variant", "keep_out", "finding", "host", "device", "id")

routes = web.RouteTableDef()


@routes.get("/overrule")
async def show_form(request: web.Request) -> web.Response:
    return _form(request, {"author": caller_of(request).login})


@routes.post("/overrule")
async def take_form(request: web.Request) -> web.Response:
    """The subject is in the address, since a browser would change the line ends in a field."""
    typed = {key: value for key, value in (await request.post()).items() if isinstance(value, str)}
    project, action = project_of(request), _action(request)
    fields = typed | _subject(request) | {"project": project}
    try:
        await carry_out(request, read_request(action, fields))
    except WhyredError as error:
        return _form(request, typed, status_of(error), str(error))
    raise web.HTTPSeeOther(ServerLinks(project).to("overrules", state="all"))


def _form(
    request: web.Request, typed: dict[str, str], status: int = 200, problem: str = ""
) -> web.Response:
    action = _action(request)
    shape = ACTIONS[action]
    spans = {"for": shape.usual_span()} if issubclass(shape, LastingRequest) else {}
    form = {"action": action, "subject": _subject(request), "typed": spans | typed}
    return respond(request, "overrule", project_of(request), status, **form, problem=problem)


def _action(request: web.Request) -> str:
    if (action := request.query.get("action", "")) not in _OFFERED:
        raise BadQuestionError(f"`action` must be one of {', '.join(sorted(_OFFERED))}")
    return action


def _subject(request: web.Request) -> dict[str, str]:
    """A link leaves out what is empty, and a link to a test always means one suite."""
    suite = {"suite": ""} if "test" in request.query else {}
    return suite | {key: request.query[key] for key in _SUBJECT if key in request.query}
