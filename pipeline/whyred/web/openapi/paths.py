"""Each route as an OpenAPI operation."""

from whyred.events.finding import Json
from whyred.queries import findings
from whyred.readers.options import FILLS
from whyred.web.openapi.notation import FLAG, TEXT, TIME, list_of, noted, or_null, record, ref
from whyred.web.openapi.questions import QUESTIONS, Question

_JSON = "application/json"
_REFUSALS = {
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
_OF_TOKENS = (401, 403)
_OF_WRITING = (400, *_OF_TOKENS, 413, 429, 503)
_FILLS = {name: noted(TEXT, text) for name, text in FILLS.items()}


def _reply(description: str, schema: Json, media_type: str = _JSON) -> Json:
    return {"description": description, "content": {media_type: {"schema": schema}}}


def _operation(name: str, summary: str, replies: Json, refusals: tuple[int, ...]) -> Json:
    errors = {str(status): _reply(_REFUSALS[status], ref("Error")) for status in sorted(refusals)}
    return {"operationId": name, "summary": summary, "responses": replies | errors}


def _query(parameters: Json, required: str = "") -> Json:
    return {
        "parameters": [
            {"name": name, "in": "query", "required": name == required, "schema": schema}
            for name, schema in parameters.items()
        ]
    }


def _body(content: Json) -> Json:
    description = "It may be sent with `Content-Encoding: gzip`."
    return {"requestBody": {"required": True, "description": description, "content": content}}


def _ask(name: str, question: Question) -> Json:
    clock = {} if name in findings.QUESTIONS else {"clock": or_null(TIME)}
    reply = _reply("The answer.", record({"project": TEXT, **clock, **question.answer}))
    refusals = (400, *_OF_TOKENS, 503, *([404] if question.required else []))
    project = {"project": noted(TEXT, "By default the only one that the token may read.")}
    operation = _operation(name, question.summary, {"200": reply}, refusals)
    return {"get": operation | _query(project | question.parameters, question.required)}


def _get(name: str, summary: str, schema: Json, media_type: str = _JSON) -> Json:
    reply = _reply("The answer.", schema, media_type)
    return {"get": _operation(name, summary, {"200": reply}, _OF_TOKENS)}


def _probe(name: str, summary: str, replies: dict[str, str]) -> Json:
    described = {status: {"description": text} for status, text in replies.items()}
    return {"get": _operation(name, summary, described, ()) | {"security": []}}


_ACCEPTED = {"202": _reply("The accepted events are durable.", ref("Receipt"))}

PATHS: Json = {
    "/api/v1/events": {
        "post": _operation("sendEvents", "Take events in.", _ACCEPTED, (*_OF_WRITING, 422))
        | _body(
            {
                "application/x-ndjson": {"schema": noted(TEXT, "One `Event` a line.")},
                _JSON: {"schema": list_of(ref("Event"))},
            }
        )
    },
    "/api/v1/reports": {
        "post": _operation(
            "sendReport",
            "Take in a report or a log of any supported format. Parameters fill what it lacks.",
            _ACCEPTED,
            (*_OF_WRITING, 422),
        )
        | _query(_FILLS | {"timezone": noted(TEXT, "The zone of times that name none.")})
        | _body({"*/*": {}})
    },
    "/v1/traces": {
        "post": _operation(
            "sendTraces",
            "Take in OTLP traces. A span with `test.case.name` is a result.",
            {"200": {"description": "An `ExportTraceServiceResponse`, encoded as the request."}},
            (*_OF_WRITING, 415),
        )
        | _query(_FILLS)
        | _body({"application/x-protobuf": {}, _JSON: {}})
    },
    **{f"/api/v1/{name}": _ask(name, question) for name, question in QUESTIONS.items()},
    "/api/v1/projects": _get(
        "projects", "The projects that the token may read.", record({"projects": list_of(TEXT)})
    ),
    "/api/v1/access": _get(
        "access",
        "What the token allows. `open` says that the server has no tokens.",
        record({"open": FLAG, "scope": list_of(TEXT), "projects": list_of(TEXT)}),
    ),
    "/api/v1/openapi.json": _get("openapi", "This description.", {"type": "object"}),
    "/metrics": _get("metrics", "Metrics for Prometheus.", TEXT, "text/plain"),
    "/healthz": _probe("health", "Whether the process lives.", {"200": "It does."}),
    "/readyz": _probe("readiness", "Whether it can serve.", {"200": "It can.", "503": "Why not."}),
}
