"""`GET /api/v1/openapi.json`: every route that is not a page, with schemas from its types."""

import inspect
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import version
from typing import Annotated

import msgspec
from aiohttp import web

from whyred import queries
from whyred.events.finding import Json
from whyred.events.model import JobStatus, Reset, Result, RunEnd
from whyred.queries import findings, overrules
from whyred.readers.options import FILLS
from whyred.web.access import WEBHOOK_PATH
from whyred.web.acting import ActorList
from whyred.web.api import ProjectList
from whyred.web.gateway import Permissions, Receipt
from whyred.web.github_webhook import WebhookReceipt
from whyred.web.overruling import ACTIONS
from whyred.web.refusals import MEANINGS, ErrorReply
from whyred.web.replies import JSON_TYPE, json_reply

_REFERENCE = "#/components/schemas/{name}"
_TOKEN_ERRORS = (401, 403)
_WRITE_ERRORS = (400, *_TOKEN_ERRORS, 413, 429, 503)
_PROJECT = {"project": "By default the only one that the token may read."}
_REPORT_OPTIONS = FILLS | {
    "timezone": "The zone of times that name none.",
    "encoding": "The encoding of text with no byte-order mark, such as gbk.",
}

routes = web.RouteTableDef()


@routes.get("/api/v1/openapi.json")
async def get_description(_: web.Request) -> web.Response:
    return json_reply(describe_api())


@cache
def describe_api() -> Json:
    api = _ApiBuilder()
    _add_writing(api)
    _add_webhook(api)
    _add_overruling(api)
    for envelope, questions in (
        (findings.FindingsEnvelope, findings.QUESTIONS),
        (findings.FindingsEnvelope, overrules.QUESTIONS),
        (queries.Envelope, queries.QUESTIONS),
    ):
        for name, question in questions.items():
            schema = {"allOf": [api.schema(envelope), api.schema(question.answer_type)]}
            errors = (400, *_TOKEN_ERRORS, 503, *([404] if question.names_a_subject else []))
            parameters = _text_parameters(api, _PROJECT) + [
                api.parameter(each.name, each.annotation, each.default)
                for each in question.parameters
            ]
            summary = inspect.getdoc(question.function) or name
            api.add(
                f"get /api/v1/{name}", name, summary, _ok(schema), errors, parameters=parameters
            )
    _add_others(api)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "whyred",
            "version": version("whyred"),
            "description": "Answers may gain keys, and `kind` and `cause` may gain values.",
        },
        "security": [{"token": []}, {"browser": []}, {}],
        "paths": api.paths,
        "components": {
            "schemas": api.components,
            "securitySchemes": {
                "token": {"type": "http", "scheme": "bearer"},
                "browser": {
                    "type": "http",
                    "scheme": "basic",
                    "description": "Any user name, and the token as the password.",
                },
            },
        },
    }


class _ApiBuilder:
    """Collects the operations, and the components that their schemas refer to."""

    def __init__(self) -> None:
        self.paths: dict[str, Json] = {}
        self.components: Json = {}

    def schema(self, hint: object) -> Json:
        (schema,), components = msgspec.json.schema_components([hint], ref_template=_REFERENCE)
        self.components |= components
        return schema

    def parameter(self, name: str, hint: object, default: object) -> Json:
        required = default is inspect.Parameter.empty
        schema = self.schema(hint) | ({} if required or default == "" else {"default": default})
        return {"name": name, "in": "query", "required": required, "schema": schema}

    def add(
        self,
        route: str,
        name: str,
        summary: str,
        replies: Json,
        errors: Iterable[int],
        **more: object,
    ) -> None:
        """`route` is a method and a path. `more` holds other keys of an OpenAPI operation."""
        method, path = route.split()
        error = self.schema(ErrorReply)
        replies = replies | {str(code): _reply(MEANINGS[code], error) for code in sorted(errors)}
        operation = {"operationId": name, "summary": summary, "responses": replies, **more}
        self.paths.setdefault(path, {})[method] = operation


def _add_writing(api: _ApiBuilder) -> None:
    api.components["Event"] = {
        "anyOf": [api.schema(each) for each in (Result, RunEnd, Reset, JobStatus)]
    }
    lines = {"type": "string", "description": "One `Event` a line."}
    array = {"type": "array", "items": {"$ref": _REFERENCE.format(name="Event")}}
    accepted = {"202": _reply("The accepted events are durable.", api.schema(Receipt))}
    api.add(
        "post /api/v1/events",
        "sendEvents",
        "Take events in.",
        accepted,
        (*_WRITE_ERRORS, 422),
        requestBody=_body(
            {"application/x-ndjson": {"schema": lines}, JSON_TYPE: {"schema": array}}
        ),
    )
    api.add(
        "post /api/v1/reports",
        "sendReport",
        "Take in a report or a log of any supported format. Parameters fill what it lacks.",
        accepted,
        (*_WRITE_ERRORS, 422),
        parameters=_text_parameters(api, _REPORT_OPTIONS),
        requestBody=_body({"*/*": {}}),
    )
    api.add(
        "post /v1/traces",
        "sendTraces",
        "Take in OTLP traces. A span with `test.case.name` is a result.",
        {"200": {"description": "An `ExportTraceServiceResponse`, encoded as the request."}},
        (*_WRITE_ERRORS, 415),
        parameters=_text_parameters(api, FILLS),
        requestBody=_body({"application/x-protobuf": {}, JSON_TYPE: {}}),
    )


def _add_webhook(api: _ApiBuilder) -> None:
    receipt = api.schema(WebhookReceipt)
    api.add(
        f"post {WEBHOOK_PATH}",
        "githubWebhook",
        inspect.getdoc(WebhookReceipt) or "",
        {"200": _reply("It is of no use here.", receipt), "202": _reply("It is durable.", receipt)},
        (400, 403, 404, 413, 429, 503),
        requestBody={"content": {JSON_TYPE: {}, "application/x-www-form-urlencoded": {}}},
        security=[],
    )


def _add_overruling(api: _ApiBuilder) -> None:
    for name, shape in ACTIONS.items():
        api.add(
            f"post /api/v1/{name}",
            f"post{name.capitalize()}",
            inspect.getdoc(shape) or name,
            _ok(api.schema(overrules.OverruleOutline)),
            (400, *_TOKEN_ERRORS, 404, 503),
            requestBody=_body({JSON_TYPE: {"schema": api.schema(shape)}}),
        )


def _add_others(api: _ApiBuilder) -> None:
    for path, name, answer in (
        ("/api/v1/projects", "projects", ProjectList),
        ("/api/v1/access", "access", Permissions),
    ):
        summary = inspect.getdoc(answer) or name
        api.add(f"get {path}", name, summary, _ok(api.schema(answer)), _TOKEN_ERRORS)
    summary, actors = inspect.getdoc(ActorList) or "", _ok(api.schema(ActorList))
    errors, project = (400, *_TOKEN_ERRORS), _text_parameters(api, _PROJECT)
    api.add("get /api/v1/actions", "actions", summary, actors, errors, parameters=project)
    itself, text = _ok(api.schema(dict)), _ok(api.schema(str), "text/plain")
    api.add("get /api/v1/openapi.json", "openapi", "This description.", itself, _TOKEN_ERRORS)
    api.add("get /metrics", "metrics", "Metrics for Prometheus.", text, _TOKEN_ERRORS)
    alive = {"200": {"description": "It does."}}
    ready = {"200": {"description": "It can."}, "503": {"description": "Why not."}}
    api.add("get /healthz", "health", "Whether the process lives.", alive, (), security=[])
    api.add("get /readyz", "readiness", "Whether it can serve.", ready, (), security=[])


def _text_parameters(api: _ApiBuilder, descriptions: Mapping[str, str]) -> list[Json]:
    return [
        api.parameter(name, Annotated[str, msgspec.Meta(description=text)], "")
        for name, text in descriptions.items()
    ]


def _ok(schema: Json, media_type: str = JSON_TYPE) -> Json:
    return {"200": _reply("The answer.", schema, media_type)}


def _reply(description: str, schema: Json, media_type: str = JSON_TYPE) -> Json:
    return {"description": description, "content": {media_type: {"schema": schema}}}


def _body(content: Json) -> Json:
    description = "It may be sent with `Content-Encoding: gzip`."
    return {"required": True, "description": description, "content": content}
