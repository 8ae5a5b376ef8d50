"""The routes that read, and the OpenAPI description that they are held to."""

import time

import pytest
from jsonschema import Draft202012Validator, ValidationError
from openapi_spec_validator import validate

from tests.support.app import answer_of
from tests.support.events import START, lines, result
from tests.support.waiting import eventually
from whyred import demo, queries
from whyred.demo.planted import FAILING_CHANGE
from whyred.events.wire import encode_event
from whyred.queries import findings
from whyred.settings import Settings
from whyred.settings.server import Token
from whyred.web import pages, runbook
from whyred.web.pages import forms

QUESTIONS = [*findings.QUESTIONS, *queries.QUESTIONS]


async def send(client, events, headers=None):
    response = await client.post("/api/v1/events", data=b"\n".join(events), headers=headers)
    assert response.status == 202
    return await response.json()


async def get(client, path, headers=None, **query):
    response = await client.get(path, params=query, headers=headers)
    return response.status, await response.text()


async def test_a_project_that_has_sent_nothing_is_zeros(gateway):
    client = await gateway()
    for project in ("", "p"):
        summary = await answer_of(client, "summary", project=project)
        assert (summary["results"], summary["outcomes"], summary["clock"]) == (0, {}, None)
        assert summary["windows"]["24h"]["results"] == 0
        for question in ("findings", "tests", "hosts", "runs"):
            assert (await answer_of(client, question, project=project))[question] == []
        assert (await get(client, "/api/v1/run", project=project, run="1"))[0] == 404


async def test_the_project_may_be_left_out_while_there_is_one(gateway):
    client = await gateway()
    await send(client, lines([result()]))
    assert (await answer_of(client, "summary", project=""))["project"] == "p"
    await send(client, lines([result(project="q")]))
    status, text = await get(client, "/api/v1/summary")
    assert (status, "p, q" in text) == (400, True)


async def test_every_route_and_page_keeps_to_the_projects_of_its_token(gateway):
    tokens = (
        Token(scope="write", projects=("*",), secret="w" * 20),
        Token(scope="read", projects=("p",), secret="r" * 20),
    )
    client = await gateway(Settings(tokens=tokens))
    writer, reader = ({"Authorization": f"Bearer {letter * 20}"} for letter in "wr")
    await send(client, lines([result(), result(project="private", test="private")]), writer)
    paths = [f"/api/v1/{question}" for question in QUESTIONS]
    paths += [route.path for route in pages.routes if hasattr(route, "handler")]
    for path in paths:
        assert (await get(client, path))[0] == 401
        assert (await get(client, path, reader, project="private"))[0] == 403
    for path in [*paths, "/api/v1/projects"]:
        assert "private" not in (await get(client, path, reader, q="priv"))[1]


async def test_a_page_ignores_unknown_parameters_and_explains_bad_ones(gateway):
    client = await gateway()
    await send(client, lines([result()]))
    assert (await get(client, "/tests", page="2", self="x"))[0] == 200
    status, html = await get(client, "/tests", window="2h")
    assert (status, "the windows are 1h, 24h" in html) == (400, True)


async def test_the_description_is_valid_and_has_exactly_the_routes(gateway):
    client = await gateway()
    description = await answer_of(client, "openapi.json")
    validate(description)
    described = {(m.upper(), path) for path, item in description["paths"].items() for m in item}
    served = {(route.method, route.resource.canonical) for route in client.app.router.routes()}
    for_browsers = (*pages.routes, *forms.routes, *runbook.routes)
    of_pages = {getattr(route, "prefix", route.path) for route in for_browsers}
    assert described == {(m, path) for m, path in served if m != "HEAD" and path not in of_pages}


async def test_the_description_keeps_its_released_names(gateway):
    description = await answer_of(await gateway(), "openapi.json")
    components = """Attempt Counts Error Event Failure Finding Gate Gauge MachineFault Measurement
        Receipt Reset Result Run RunEnd RunOutline RunPart"""
    assert description["components"]["schemas"].keys() >= set(components.split())
    operations = {
        each["operationId"]: each
        for item in description["paths"].values()
        for each in item.values()
    }
    released = {
        "findings": "state kind limit offset",
        "finding": "id!",
        "summary": "",
        "runs": "limit offset",
        "run": "run! neighbours limit offset",
        "change": "change! commit limit offset",
        "tests": "window sort limit offset",
        "test": "suite test! variant limit offset",
        "hosts": "window sort limit offset",
        "host": "host! limit offset",
        "heatmap": "window",
        "search": "q limit",
        "drain": "",
        "quarantine": "branch platform",
        "sendReport": "run host job build platform variant branch commit change url timezone",
        "sendTraces": "run host job build platform variant branch commit change url",
    }
    for name, parameters in released.items():
        found = {p["name"] + "!" * p["required"] for p in operations[name]["parameters"]}
        assert found >= {"project", *parameters.split()}, name
    others = {"sendEvents", "projects", "access", "openapi", "metrics", "health", "readiness"}
    assert operations.keys() >= others


@pytest.mark.parametrize(
    ("question", "query", "error"),
    [
        ("run", {"run": ""}, "the parameter `run` is required"),
        ("runs", {"limit": "0"}, "`limit` is '0', not a whole number from 1"),
        ("runs", {"offset": "1e3"}, "`offset` is '1e3', not a whole number from 0"),
        ("findings", {"state": "x"}, "`state` is 'x', not one of open, closed, all"),
        ("run", {"run": "1", "neighbours": "1"}, "`neighbours` is '1', not one of false, true"),
    ],
)
async def test_a_bad_parameter_is_named(gateway, question, query, error):
    client = await gateway()
    await send(client, lines([result()]))
    response = await client.get(f"/api/v1/{question}", params=query)
    assert (response.status, await response.json()) == (400, {"error": error})


def closed(schema, components):
    """Return the schema with its references resolved, refusing keys that it does not describe."""
    if isinstance(schema, list):
        return [closed(each, components) for each in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        return closed(components[schema["$ref"].rpartition("/")[2]], components)
    schema = {key: closed(value, components) for key, value in schema.items()}
    for part in schema.get("allOf", []):
        del part["unevaluatedProperties"]
    is_record = "properties" in schema or "allOf" in schema
    return schema | {"unevaluatedProperties": False} if is_record else schema


def check(description, body, path, method="get", status=200):
    content = description["paths"][path][method]["responses"][str(status)]["content"]
    schema = closed(content["application/json"]["schema"], description["components"]["schemas"])
    Draft202012Validator(schema, format_checker=Draft202012Validator.FORMAT_CHECKER).validate(body)


async def described_answer(client, description, question, project="p", **query):
    """Ask with described parameters only, and check the answer against its schema."""
    path = f"/api/v1/{question}"
    parameters = description["paths"][path]["get"].get("parameters", [])
    assert query.keys() <= {each["name"] for each in parameters}
    body = await answer_of(client, question, project=project, **query)
    check(description, body, path)
    return body


async def test_the_check_of_answers_refuses_wrong_missing_and_extra_keys(gateway):
    client = await gateway()
    description = await answer_of(client, "openapi.json")
    good = await described_answer(client, description, "summary")
    for bad in (
        good | {"results": -1},
        good | {"clock": "noon"},
        good | {"extra": 1},
        good | {"windows": {"1h": good["windows"]["1h"] | {"extra": 1}}},
        {key: value for key, value in good.items() if key != "clock"},
    ):
        with pytest.raises(ValidationError):
            check(description, bad, "/api/v1/summary")


async def test_receipts_and_errors_match_the_description(gateway):
    client = await gateway()
    description = await answer_of(client, "openapi.json")
    [event] = lines([result()])
    report = b'<testsuite><testcase name="t"/></testsuite>'
    for path, body, status, keys in (
        ("/api/v1/events", event, 202, {"accepted", "rejected"}),
        ("/api/v1/events", event + b"\nx" * 1001, 202, {"accepted", "rejected", "more_rejected"}),
        ("/api/v1/reports", report, 202, {"accepted", "rejected", "problems"}),
        ("/api/v1/reports", b"", 400, {"error"}),
    ):
        response = await client.post(path, data=body)
        reply = await response.json()
        assert (response.status, reply.keys()) == (status, keys)
        check(description, reply, path, "post", status)


async def test_nulls_absent_keys_and_numbers_that_json_lacks_match_the_description(gateway):
    client = await gateway()
    description = await answer_of(client, "openapi.json")
    errors = ["NaN", "Infinity", "-Infinity", 0.5]
    events = [
        result(run=str(i), time=START - i, measurements=[{"name": "e", "value": e, "limit": 1}])
        for i, e in enumerate(errors)
    ]
    await send(client, lines([*events, result(run="red", outcome="fail")]))

    test = await described_answer(client, description, "test", test="t")
    assert [sample["value"] for sample in test["measurements"][0]["samples"]] == errors
    assert (test["next_offset"], test["history"][0]["duration"]) == (None, None)
    [in_test] = test["failures"]
    assert (in_test["id"], in_test["finding"]) == (None, None)
    for neighbours, added in (("false", []), ("true", ["before", "beside"])):
        run = await described_answer(client, description, "run", run="red", neighbours=neighbours)
        assert run["failures"][0].keys() - in_test.keys() == {"passed_on_retry", *added}


@pytest.mark.slow
async def test_answers_about_the_demo_match_the_description(gateway):
    client = await gateway()
    description = await answer_of(client, "openapi.json")

    async def ask(question, **query):
        body = await described_answer(client, description, question, demo.PROJECT, **query)
        asked.add(question)
        return body

    async def all_kinds_found():
        found = (await ask("findings", state="all"))["findings"]
        by_kind = {finding["kind"]: finding for finding in found}
        return by_kind if by_kind.keys() >= {"device_failing", "tolerance_tight"} else None

    asked = set()
    await send(client, map(encode_event, demo.history(time.time(), 1)))
    found = await eventually(all_kinds_found, timeout=300)
    card, drifting = found["device_failing"], found["tolerance_tight"]

    assert (await ask("finding", id=card["id"]))["finding"]["host"] == card["host"]
    assert (await ask("test", suite=drifting["suite"], test=drifting["test"]))["measurements"]
    failures = (await ask("host", host=card["host"]))["failures"]
    assert (await ask("run", run=failures[0]["run"], neighbours="true"))["failures"]
    assert (await ask("change", change=FAILING_CHANGE))["state"] == "red"
    assert (await ask("changes"))["changes"]
    assert (await ask("build", build=failures[0]["run"].partition("-")[0]))["runs"]
    job = {"type": "job", "project": demo.PROJECT, "run": "1", "build": "1", "name": "unit"}
    await client.post("/api/v1/events", json=job | {"status": "queued", "time": time.time()})

    async def listed_jobs():
        return (await ask("jobs", build="1"))["jobs"]

    await eventually(listed_jobs)
    assert (await ask("search", q="conv"))["tests"]
    assert (await ask("errors"))["errors"]
    assert (await ask("error", signature=failures[0]["signature"]))["hosts"]
    assert (await ask("cost"))["hosts"]
    assert (await ask("failures"))["failures"]
    assert (await ask("drain"))["cards"]
    assert (await ask("quarantine"))["tests"]
    for question in ("summary", "runs", "tests", "hosts", "heatmap", "projects", "access"):
        await ask(question)
    assert asked >= set(QUESTIONS)
