"""What a browser is told about an address: its subject, its place in a list, or what is wrong."""

import pytest
from playwright.sync_api import expect

from tests.support.events import START, result
from tests.support.server import Server

pytestmark = pytest.mark.slow

TOKEN = "a-token-for-this-test"
SETTINGS = f'[[tokens]]\nscope = ["read", "write"]\nprojects = ["p", "q"]\nsecret = "{TOKEN}"\n'


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), settings=SETTINGS, token=TOKEN) as server:
        server.post([result(run=f"r{n}", time=START + n) for n in range(120)])
        server.post([result(run="red", test="a<b>&c", outcome="fail", message="KeyError: 'k'")])
        yield server


@pytest.fixture
def page(page):
    page.set_extra_http_headers({"Authorization": f"Bearer {TOKEN}"})
    return page


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/no/such/page", 404, "There is no page '/no/such/page'"),
        ("/runs?project=secret", 403, "This token may not read the project 'secret'"),
        ("/runs?project=q", 404, "The project q is unknown"),
        ("/run?project=q&run=r1", 404, "The project q is unknown"),
        ("/?project=q", 200, "The server has p"),
        ("/cost?project=q", 200, "The project q is unknown"),
        ("/hosts?windw=1h", 200, "Unknown filter, which was ignored: 'windw'"),
        ("/runs?host=hh", 200, "No run is known with host: hh"),
        ("/failures?test=tt&cause=host", 200, "No failure is known with test: tt"),
        ("/findings?kind=flaky", 200, "The kind 'flaky' is unknown"),
        ("/findings?state=shut", 400, "not one of open, closed, all"),
        ("/overrule?action=none", 400, "must be one of"),
    ],
)
def test_what_is_unknown_or_refused_is_said_on_a_page(server, page, path, status, words):
    assert page.goto(server.url + path).status == status
    expect(page.locator("main")).to_contain_text(words)
    page.locator(".brand").click()
    expect(page.locator("h1")).to_contain_text("No ")


def test_known_filters_get_no_notice(server, page):
    for path in (
        "/hosts?window=1h&project=p",
        "/runs?host=h&job=",
        "/findings?kind=test_flaky&state=open",
    ):
        assert page.goto(server.url + path).status == 200
        assert page.locator(".notice").count() == 0


def test_a_browser_without_a_token_is_asked_for_one_and_a_program_gets_json(server):
    wrong = {"Authorization": "Bearer wrong"}
    browsing = server.request("/runs", headers=wrong | {"Accept": "text/html"})
    assert browsing.status == 401
    assert browsing.headers["WWW-Authenticate"].startswith("Basic")
    assert "<h1>Log in</h1>" in browsing.text
    for path, accept in (("/runs", "*/*"), ("/api/v1/runs", "text/html")):
        assert "token" in server.request(path, headers=wrong | {"Accept": accept}).json["error"]


def test_a_tab_is_named_for_its_subject(server, page):
    [failure] = server.get("run", run="red")["failures"]
    titles = {
        "/run?run=red": "red · Run",
        "/test?test=a%3Cb%3E%26c": "a<b>&c · Test",
        "/host?host=h": "h · Host",
        f"/error?signature={failure['signature']}": "KeyError: 'k' · Error",
        "/runs": "Runs",
    }
    for path, title in titles.items():
        page.goto(server.url + path)
        assert page.title() == f"{title} · p · whyred"


def test_previous_leads_back_through_the_pages_that_next_led_to(server, page):
    page.goto(f"{server.url}/runs")
    seen = []
    for _ in range(2):
        seen.append(page.locator(".pager .quiet").inner_text())
        page.get_by_role("link", name="Next").click()
    expect(page.locator(".pager")).to_contain_text("101 to 121 of 121")
    for span in reversed(seen):
        page.get_by_role("link", name="Previous").click()
        expect(page.locator(".pager .quiet")).to_have_text(span)
    assert page.get_by_role("link", name="Previous").count() == 0
