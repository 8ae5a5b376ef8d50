"""The served pages in Chromium, from an empty server on."""

import os
import subprocess

import pytest
from playwright.sync_api import expect

from tests.support.answers import HOSTILE
from tests.support.events import START, result
from tests.support.programs import require
from tests.support.server import Server

pytestmark = pytest.mark.slow


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path) as server:
        yield server


def test_the_empty_state_says_how_to_send_and_gives_way_to_the_result(server, page):
    page.goto(server.url)
    expect(page.locator("h1")).to_have_text("No results yet")
    command = page.locator("#by-hand").inner_text()
    path = f"{require('curl').parent}:{os.defpath}"
    subprocess.run(["sh", "-c", command], check=True, env={"PATH": path})
    expect(page.locator("main")).to_contain_text("1 result from 1 test on 1 host")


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
    expect(page.locator("main a")).to_have_count(4)
    addresses = page.locator("a[href]").evaluate_all("links => links.map(link => link.href)")
    empty = ("/findings", "/overrules", "/actions")
    for address in addresses:
        assert page.goto(address).status == 200
        assert page.locator("img, body script, a[href^=javascript]").count() == 0
        text = page.locator("body").inner_text()
        assert not set(text) & set("\x1b\x07\u202e")
        assert "<img src=x" in text or address.partition("?")[0].endswith(empty)
