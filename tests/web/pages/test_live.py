"""The served pages in Chromium, from an empty server on."""

import pytest
from playwright.sync_api import expect

from tests.support.answers import HOSTILE
from tests.support.events import START, result
from tests.support.server import Server

pytestmark = pytest.mark.slow


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path) as server:
        yield server


def test_a_run_appears_and_grows_and_what_was_unfolded_stays_so(server, page):
    assert page.goto(f"{server.url}/run?project=p&run=1").status == 404
    server.post([result(outcome="fail", message="first line\nsecond <line>")])
    page.locator(".message summary").click()
    server.post([result(test="u", outcome="crash", time=START - 1)])
    expect(page.locator(".failure")).to_have_count(2)
    expect(page.locator(".message pre")).to_be_visible()
    assert page.locator(".message pre").inner_text() == "first line\nsecond <line>"
    server.stop()
    expect(page.locator("#live")).to_have_text("offline")
    expect(page.locator(".failure")).to_have_count(2)


def failing(number):
    lines = "\n".join(f"  line {line} of failure {number}" for line in range(5))
    message = f"{lines}\nKeyError: 'key_{'abcdefghij'[number % 10] * (1 + number // 10)}'"
    fields = {"run": f"r{number}", "test": f"t{number}", "time": START + number}
    return result(**fields, outcome="fail", message=message)


def test_an_unfolded_traceback_stays_where_it_is_with_the_focus(server, page):
    server.post(map(failing, range(2)))
    page.goto(f"{server.url}/host?host=h")
    fold = page.locator("details.message", has_text="of failure 0")
    fold.locator("summary").focus()
    page.keyboard.press("Enter")
    top = fold.bounding_box()["y"]

    for newest, count in ((2, 3), (60, 61)):
        server.post(map(failing, range(newest + 1)))
        expect(page.locator(".failure", has_text=f"of failure {count - 1}")).to_have_count(1)
        expect(fold.locator("pre")).to_be_visible()
        expect(fold.locator("summary")).to_be_focused()
        assert fold.bounding_box()["y"] == pytest.approx(top, abs=1)

    expect(page.locator(".kept")).to_have_count(1)
    page.keyboard.press("Enter")
    expect(fold).to_have_count(0)
    patched = page.locator("main").inner_text()
    page.reload()
    assert page.locator("main").inner_text() == patched


def test_the_badge_says_paused_while_text_is_selected(server, page):
    server.post([failing(0)])
    page.goto(f"{server.url}/host?host=h")
    page.locator("h1").select_text()
    expect(page.locator("#live")).to_contain_text("paused")
    server.post([failing(1)])
    for _ in range(2):
        page.wait_for_event("requestfinished")
    assert page.evaluate("getSelection().toString()").strip() == "h"
    page.evaluate("getSelection().empty()")
    expect(page.locator("#live")).to_have_text("live")
    expect(page.locator(".failure")).to_have_count(2)


def test_a_browser_logs_in_and_chooses_among_its_projects(tmp_path, browser):
    token = "a-token-for-this-test"
    settings = f'[[tokens]]\nscope = ["read", "write"]\nprojects = ["*"]\nsecret = "{token}"\n'
    with Server(tmp_path, settings=settings, token=token) as server:
        server.post([result(project="one"), result(project="two", host="of-two")])
        page = browser.new_page(http_credentials={"username": "anyone", "password": token})
        page.goto(f"{server.url}/hosts")
        page.get_by_role("link", name="two").click()
        server.post([result(project="two", host="later")])
        expect(page.locator("td .name")).to_have_text(["of-two", "later"])
        page.close()


def test_hostile_names_stay_text_and_their_links_lead_to_them(server, page):
    fields = ("run", "suite", "test", "variant", "host", "worker", "job", "platform", "change")
    named = dict.fromkeys((*fields, "commit", "message"), HOSTILE) | {"project": '"><i>&p'}
    measured = [{"name": HOSTILE, "value": "NaN", "limit": 0, "dtype": HOSTILE}]
    failed = result(**named, outcome="fail", devices=[HOSTILE], measurements=measured)
    server.post([failed | {"url": "javascript:window.hit=1"}])

    page.goto(server.url)
    page.get_by_role("searchbox").fill("onerror")
    page.keyboard.press("Enter")
    expect(page.locator("main a")).to_have_count(5)
    addresses = page.locator("a[href]").evaluate_all("links => links.map(link => link.href)")
    # An error is only the message's last line.
    empty = ("/findings", "/overrules", "/actions", "/cost", "/errors", "/error")
    for address in addresses:
        assert page.goto(address).status == 200
        assert page.locator("img, body script, a[href^=javascript]").count() == 0
        text = page.locator("body").inner_text()
        assert not set(text) & set("\x1b\x07\u202e")
        assert "<img src=x" in text or address.partition("?")[0].endswith(empty)
