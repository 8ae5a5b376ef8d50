import json
from base64 import b64encode

import pytest

from tests.support.events import START, result, run_end
from whyred.events.errors import WhyredError
from whyred.settings import Settings
from whyred.settings.server import Token
from whyred.web.access import access_middleware
from whyred.web.serving import Address, check_exposure

GRANTS = {
    "writer": ("write", "p"),
    "fork": ("write-changes", "p"),
    "reader": ("read", "p"),
    "admin": (("read", "write"), "*"),
}


def secret(name):
    return name.ljust(20, "-")


CLOSED = Settings(
    tokens=tuple(
        Token(scope=scope, projects=(project,), secret=secret(name))
        for name, (scope, project) in GRANTS.items()
    )
)


def login(name):
    return {"Authorization": f"Bearer {secret(name)}"}


async def post(client, name, *events):
    return (await client.post("/api/v1/events", json=events, headers=login(name))).status


async def test_every_route_but_the_health_checks_and_the_runbook_needs_a_token(gateway):
    client = await gateway(CLOSED)
    routes = {(route.method, route.resource.canonical) for route in client.app.router.routes()}
    assert len(routes) > 20
    for method, path in routes:
        for headers in ({}, login("stranger"), {"Authorization": "Basic %%%"}):
            response = await client.request(method, path, headers=headers)
            # The webhook is signed instead, and is off here.
            others = {
                "/healthz": 200,
                "/readyz": 200,
                "/runbook": 200,
                "/api/v1/github/webhook": 404,
            }
            assert response.status == others.get(path, 401), path


async def test_no_route_shows_one_project_to_the_reader_of_another(gateway):
    client = await gateway(CLOSED)
    hidden = result(project="skunkworks", message="classified", outcome="fail", change="1")
    assert await post(client, "admin", hidden, result()) == 202
    subject = {"run": "1", "test": "t", "host": "h", "change": "1", "q": "t"}
    for route in client.app.router.routes():
        if route.method == "GET":
            path = route.resource.canonical
            unasked = await client.get(path, params=subject, headers=login("reader"))
            assert "skunkworks" not in await unasked.text(), path
            asked = await client.get(
                path, params={"project": "skunkworks", **subject}, headers=login("reader")
            )
            assert "classified" not in await asked.text(), path
    response = await client.get("/api/v1/summary?project=skunkworks", headers=login("reader"))
    assert response.status == 403


@pytest.mark.parametrize(
    ("name", "event", "status"),
    [
        ("writer", result(), 202),
        ("writer", result(project="other"), 403),
        ("reader", result(), 403),
        ("fork", result(change="12"), 202),
        ("fork", result(branch="topic"), 202),
        ("fork", run_end(), 202),
        ("fork", result(), 403),
        ("fork", result(branch="release-1"), 403),
        ("fork", result(change="12", project="other"), 403),
        ("fork", {"type": "reset", "project": "p", "host": "h", "time": START}, 403),
    ],
)
async def test_who_may_write_what(gateway, name, event, status):
    client = await gateway(CLOSED)
    assert await post(client, name, result(change="9", run="2"), event) == status
    summary = await client.get("/api/v1/summary?project=p", headers=login("admin"))
    assert bool((await summary.json())["results"]) == (status == 202)


@pytest.mark.parametrize(
    ("name", "path", "status"),
    [
        ("writer", "/api/v1/findings?project=p", 403),
        ("writer", "/", 403),
        ("writer", "/api/v1/access", 200),
        ("reader", "/api/v1/findings?project=p", 200),
        ("reader", "/metrics", 403),
        ("admin", "/metrics", 200),
    ],
)
async def test_who_may_read_what(gateway, name, path, status):
    assert (await (await gateway(CLOSED)).get(path, headers=login(name))).status == status


async def test_a_browser_logs_in_with_the_token_as_its_password(gateway):
    client = await gateway(CLOSED)
    assert "Basic" in (await client.get("/")).headers["WWW-Authenticate"]
    basic = b64encode(f"anyone:{secret('reader')}".encode()).decode()
    assert (await client.get("/", headers={"Authorization": f"Basic {basic}"})).status == 200


async def test_other_sites_cannot_use_a_browser_to_reach_an_open_server(gateway):
    client = await gateway()
    other_site = {"Origin": "https://example.org"}
    response = await client.post("/api/v1/events", data=json.dumps(result()), headers=other_site)
    assert response.status == 403
    assert (await client.get("/metrics", headers={"Host": "example.org"})).status == 403
    assert (await client.get("/metrics", headers={"Host": "localhost:1"})).status == 200


async def test_insecure_serves_any_name(gateway):
    client = await gateway(insecure=True)
    assert (await client.get("/metrics", headers={"Host": "example.org"})).status == 200


@pytest.mark.parametrize("listen", ["0.0.0.0:1", "[::]:1", "ci.example.org:1"])
def test_beyond_loopback_needs_tokens_or_insecure(listen):
    check_exposure(Address.parse(listen), CLOSED, insecure=False)
    check_exposure(Address.parse(listen), Settings(), insecure=True)
    with pytest.raises(WhyredError, match="--insecure"):
        check_exposure(Address.parse(listen), Settings(), insecure=False)


def test_an_unset_variable_never_becomes_an_empty_token():
    token = Token(scope="read", projects=("*",), secret_env="WHYRED_ABSENT")
    with pytest.raises(WhyredError, match="WHYRED_ABSENT"):
        access_middleware(Settings(tokens=(token,)))


async def test_a_token_can_be_in_a_file(gateway, tmp_path):
    path = tmp_path / "token"
    path.write_text(secret("filed") + "\n")
    token = Token(scope="write", projects=("p",), secret_file=str(path))
    client = await gateway(Settings(tokens=(token,)))
    assert [await post(client, name, result()) for name in ("filed", "other")] == [202, 401]


@pytest.mark.parametrize(("name", "problem"), [("absent", "No such file"), ("empty", "must hold")])
def test_a_token_file_with_no_token_stops_the_start(tmp_path, name, problem):
    (tmp_path / "empty").touch()
    token = Token(scope="read", projects=("p",), secret_file=str(tmp_path / name))
    with pytest.raises(WhyredError, match=f"{name}.*{problem}"):
        access_middleware(Settings(tokens=(token,)))
