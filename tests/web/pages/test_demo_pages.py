"""The pages of the demo's fleet in Chromium, served and as one file."""

import re
import subprocess
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from tests.support.server import Server
from tests.support.waiting import wait_for
from tools.stack import WHYRED
from whyred import demo
from whyred.events.wire import encode_event

pytestmark = pytest.mark.slow

# The lowest contrast of any text with what is behind it, as WCAG measures it.
CONTRAST = Path(__file__).with_name("contrast.js").read_text()


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    path = tmp_path_factory.mktemp("demo") / "events.jsonl"
    path.write_bytes(b"\n".join(map(encode_event, demo.history(1_750_000_000, 1))))
    return path


@pytest.fixture(scope="module")
def served(events):
    with Server(events.parent) as server:
        assert server.request("/api/v1/events", events.read_bytes()).status == 202
        wait_for(lambda: server.get("drain")["cards"], timeout=300)
        yield server.url


@pytest.fixture(scope="module")
def written(events):
    path = events.with_suffix(".html")
    subprocess.run([*WHYRED, "report", events, "--html", path], check=True, capture_output=True)
    return path.as_uri()


@pytest.fixture(params=["served", "written"])
def home(request, page):
    address = request.getfixturevalue(request.param)
    fetched = []
    page.on("request", lambda sent: fetched.append(sent.url))
    page.goto(address)
    yield address
    assert all(url.startswith(address) for url in fetched)


def shown(page, selector, text=None):
    return page.locator(f"{selector}:visible", has_text=text)


def open_finding(page, title):
    shown(page, "nav a", "Overview").click()
    shown(page, ".finding", title).first.locator(".subject").click()
    expect(shown(page, ".heading .chip")).to_have_text(title)


def test_from_a_finding_to_the_card_and_to_what_ran_around_a_failure(page, home):
    open_finding(page, "Card failing")
    shown(page, "h1 a").click()
    expect(shown(page, "tr", "Card failing").locator(".name")).to_have_text("5")
    failure = shown(page, ".failure", "Caused by a machine").first
    failure.locator("a[href*=run]:not(.offer)").last.click()
    expect(shown(page, ".verdict")).to_be_visible()
    expect(shown(page, ".around h3")).to_have_text(
        ["Just before, on that card", "Beside it, on that host"]
    )


def test_a_flaky_test_has_its_proof_and_strips_that_differ_by_more_than_colour(page, home):
    open_finding(page, "Test flaky")
    shown(page, "h1 a").click()
    expect(shown(page, ".strip")).to_have_count(15)
    expect(shown(page, "section", "Proof of a fix")).to_contain_text("95% sure")
    failed, passed = (shown(page, f".legend .{name}").first for name in ("failed", "passed"))
    assert failed.bounding_box()["height"] > 2 * passed.bounding_box()["height"]


def test_a_drifting_error_is_plotted_on_its_finding_and_on_its_test(page, home):
    open_finding(page, "Tolerance tight")
    expect(shown(page, ".plot")).to_have_count(1)
    shown(page, "h1 a").click()
    expect(shown(page, ".gauge").first).to_contain_text("grad_q")


def test_search(page, home):
    if home.startswith("file:"):
        shown(page, "nav a", "Search").click()
    shown(page, "input[type=search]").fill("NPU-02")
    page.keyboard.press("Enter")
    expect(shown(page, "main a", "cuda")).to_have_count(0)
    page.get_by_role("link", name="npu-02", exact=True).click()
    expect(shown(page, "h1")).to_have_text("npu-02")
    expect(page).to_have_title(re.compile("^npu-02 · "))


def test_from_an_error_to_a_host_that_has_it(page, home):
    shown(page, "nav a", "Errors").click()
    error = shown(page, ".error a").first
    text = error.inner_text()
    error.click()
    expect(shown(page, "h1")).to_have_text(text)
    expect(shown(page, ".trend i").first).to_be_visible()
    shown(page, ".thirds section").nth(1).locator("a").first.click()
    expect(shown(page, ".heading")).to_contain_text("Host")


def test_the_cost_page_ranks_the_sick_host_and_shares_out_the_red_runs(page, served):
    page.goto(f"{served}/cost")
    expect(shown(page, "section", "Sick hosts")).to_contain_text("npu-02")
    shares = shown(page, "section", "Causes").locator("td b").all_inner_texts()
    assert sum(float(each.rstrip("%")) for each in shares) == pytest.approx(100, abs=3)


def test_dead_jobs_are_counted_and_not_rated(page, served):
    for path in ("heatmap", "tests"):
        page.goto(f"{served}/{path}")
        row = shown(page, "tr", "(job)").inner_text()
        assert re.search(r"\d\N{MULTIPLICATION SIGN}", row), path
        assert "100" not in row, path


def test_every_kind_of_link_leads_to_a_page_that_knows_its_filters(page, served):
    due, kinds = [f"{served}/"], set()
    while due:
        address = due.pop()
        assert page.goto(address).status == 200, address
        assert page.locator(".notice", has_text="nknown").count() == 0, address
        for link in page.locator("a[href]").evaluate_all("links => links.map(a => a.href)"):
            parts = urlsplit(link)
            kind = parts.path, frozenset(parse_qs(parts.query))
            if link.startswith(served) and kind not in kinds and len(kind[1]) <= 4:
                kinds.add(kind)
                due.append(link)
    assert len({path for path, _ in kinds}) > 15


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_pages_are_legible_and_fit_a_phone(page, served, scheme):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": 390, "height": 800})
    lists = "", "runs", "failures", "tests", "errors", "cost", "heatmap?window=24h", "runbook"
    for path in (*lists, "host?host=npu-02", "change?change=4871"):
        assert page.goto(f"{served}/{path}").status == 200
        assert page.evaluate(CONTRAST) >= 4.5, path
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, path
        text = page.locator("main").inner_text()
        assert not re.findall(r"\d{4}-\d\d-\d\d \d\d:\d\d(?! UTC)", text), path
