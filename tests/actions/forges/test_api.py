"""Calling a forge: paging, refusals, and where the token goes."""

import subprocess
import sys

import msgspec
import pytest
from aiohttp import web

from tests.support.forges.github import GitHubStandIn
from tests.support.forges.stand_in import Reply, refused
from whyred.actions.actor import ActionError
from whyred.actions.forges.api import ForgeApi
from whyred.actions.forges.tokens import token_reader
from whyred.events.errors import WhyredError
from whyred.settings.actions import Actions
from whyred.settings.forges import ForgeSettings

pytestmark = pytest.mark.slow
LABELS = "/repos/acme/ops/labels"


@pytest.fixture
def github():
    github = GitHubStandIn()
    github.labels = [{"name": f"l{n}"} for n in range(250)]
    path = "/repos/{owner}/{repo}/labels"
    github.route("GET", path, lambda call: github.page(call, github.labels))
    github.route(
        "POST", path, lambda call: github.labels.append(call.body) or Reply(call.body, 201)
    )
    with github:
        yield github


@pytest.fixture
async def api(github):
    api = ForgeApi(github.api_url, lambda: github.token)
    yield api
    await api.close()


@pytest.fixture
async def elsewhere(aiohttp_server):
    """Another host. `tokens` has what each call to it carried."""

    async def note(request):
        server.tokens.append(request.headers.get("Authorization"))
        return web.Response(body=b"a file")

    app = web.Application()
    app.router.add_get("/{rest:.*}", note)
    server = await aiohttp_server(app)
    server.tokens = []
    return server


async def names(api):
    return [label["name"] async for label in api.each(LABELS)]


def forge_settings(**given):
    given = {"project": "p", "kind": "github", "repository": "acme/ops"} | given
    return msgspec.convert(given, ForgeSettings)


async def test_every_page_is_read_and_asked_for_conditionally_the_next_time(api, github):
    assert await names(api) == await names(api) == [f"l{n}" for n in range(250)]
    assert [call.status for call in github.calls] == [200] * 3 + [304] * 3


async def test_a_page_that_appears_after_a_full_one_is_seen(api, github):
    del github.labels[100:]
    await names(api)
    await api.write("POST", LABELS, {"name": "new"})
    assert (await names(api))[100:] == ["new"]


@pytest.mark.parametrize(
    ("fault", "status", "wait"),
    [
        (lambda github: github.limit_rate(900), 403, 900),
        (lambda github: github.limit_writes(30), 403, 30),
        (lambda github: github.limit_writes(), 403, 60),
        (lambda github: github.fail(lambda: web.Response(status=502, text="<html>")), 502, 1),
        (lambda github: github.fail(lambda: refused(403, "Not accessible")), 403, 0),
    ],
)
async def test_a_refusal_says_how_long_to_wait(api, github, fault, status, wait):
    fault(github)
    with pytest.raises(ActionError, match=f"POST .*/labels was answered with {status}") as caught:
        await api.write("POST", LABELS, {"name": "new"})
    assert caught.value.status == status
    assert caught.value.retry_after == pytest.approx(wait, rel=0.05)


async def test_a_write_whose_reply_is_lost_is_not_sent_again(api, github):
    await names(api)
    github.lose_reply()
    with pytest.raises(ActionError, match="got no answer"):
        await api.write("POST", LABELS, {"name": "new"})
    assert (await names(api)).count("new") == 1


async def test_an_error_never_quotes_the_token(api, github):
    github.fail(lambda: refused(400, f"{github.token} is malformed"))
    with pytest.raises(ActionError, match=r"400: \*\*\* is malformed"):
        await api.get("/user")


async def test_a_page_that_is_not_the_api_is_an_error(api, github):
    github.fail(lambda: web.Response(text="Sign in", content_type="text/html"))
    with pytest.raises(ActionError, match="is not the API's"):
        await names(api)


async def test_the_token_follows_a_redirect_only_on_its_own_host(api, github, elsewhere):
    github.fail(lambda: refused(301, "Moved", location=f"{github.api_url}/user"))
    assert (await api.get(LABELS))["login"] == github.user
    github.fail(lambda: refused(302, "Found", location=elsewhere.make_url("/f")), times=2)
    with pytest.raises(ActionError, match="was redirected to"):
        await api.get(LABELS)
    assert [chunk async for chunk in api.download(LABELS)] == [b"a file"]
    assert elsewhere.tokens == [None]


async def test_a_next_page_on_another_host_is_asked_of_our_own(api, github, elsewhere):
    link = f'<{elsewhere.make_url("/labels?per_page=100&page=3")}>; rel="next"'
    github.fail(lambda: web.json_response([{"name": "first"}], headers={"Link": link}))
    assert await names(api) == ["first", *(f"l{n}" for n in range(200, 250))]
    assert elsewhere.tokens == []


async def test_the_stand_in_notices_a_call_that_github_does_not_describe(api, github):
    with pytest.raises(ActionError):
        await api.write("POST", LABELS, {"name": "new", "colour": "red"})
    assert "is not described" in github.violations.pop()


def test_a_token_file_is_read_again_and_a_missing_token_is_an_error(tmp_path):
    path = tmp_path / "token"
    with pytest.raises(WhyredError, match="cannot read the token for acme/ops from the file"):
        token_reader(forge_settings(token_file=str(path)))
    with pytest.raises(WhyredError, match="the variable WHYRED_UNSET holds no token for acme/ops"):
        token_reader(forge_settings(token_env="WHYRED_UNSET"))
    path.write_text("one\n")
    read = token_reader(forge_settings(token_file=str(path)))
    path.write_text("two\n")
    assert read() == "two"


@pytest.mark.parametrize(
    ("given", "api_url"),
    [
        ({}, "https://api.github.com"),
        ({"url": "https://acme.ghe.com/"}, "https://api.acme.ghe.com"),
        ({"url": "https://git.example.com"}, "https://git.example.com/api/v3"),
        ({"kind": "gitea", "url": "http://example.com/git"}, "http://example.com/git/api/v1"),
        ({"kind": "gitlab", "repository": "acme/ml/ops"}, "https://gitlab.com/api/v4"),
    ],
)
def test_the_api_is_found_from_the_front_page(given, api_url):
    assert forge_settings(token_env="T", **given).api_url == api_url


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        ({"kind": "gitea"}, "`url` must be"),
        ({"url": "https://me:secret@example.com"}, "no password"),
        ({"repository": "ops"}, "`repository` must be"),
        ({"token_file": "f"}, "set one of"),
    ],
)
def test_wrong_settings_are_refused(given, problem):
    with pytest.raises(msgspec.ValidationError, match=problem):
        forge_settings(token_env="T", **given)


def test_two_projects_may_share_a_repository_but_not_a_status():
    one, other = (forge_settings(project=name, token_env="T", statuses=True) for name in "pq")
    with pytest.raises(ValueError, match="two of `forges` write statuses named whyred to acme/ops"):
        Actions(forges=(one, other))
    other.status_name = "whyred/q"
    assert Actions(forges=(one, other)).forges == (one, other)


def test_a_missing_extra_is_named():
    code = "import sys; sys.modules['gidgethub'] = None; import whyred.actions.forges.api"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "WhyredError: a forge needs its extra: run `pip install '.[forges]'`" in done.stderr
