"""Runs, changes and failures in Chromium, served and as one file."""

import subprocess

import pytest
from playwright.sync_api import expect

from tests.support.answers import whole_run
from tests.support.events import START, lines, result, run_end
from tests.support.server import Server
from tools.stack import WHYRED

pytestmark = pytest.mark.slow


def failing(test, message, **fields):
    return result(test=test, outcome="fail", message=message, **fields)


def history():
    own = [failing(f"own_{n}", f"Error{'x' * n}: no", time=START + n) for n in range(31)]
    alike = [failing(f"alike_{n}", "KeyError: 'rope'", time=START + 50) for n in range(31)]
    events = [event for n in range(55) for event in whole_run(run=f"clean-{n}", time=START - 99)]
    events += whole_run(*own, *alike, run="many", host="big")
    events += whole_run(failing("net", "Timeout"), result(test="net", attempt=2), run="retried")
    events += [*whole_run(run="dead", status="died"), run_end(run="empty", results=0)]
    for leg in range(5):
        four = [failing(f"leg_{n}", f"Bad{'y' * n}") for n in range(4)]
        events += whole_run(*four, run=f"leg-{leg}", job=f"unit ({leg})", change="7", commit="abc")
    return events


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("runs")) as server:
        assert server.post(history()).status == 202
        yield server.url


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    events = tmp_path_factory.mktemp("runs") / "events.jsonl"
    events.write_bytes(b"\n".join(lines(history())) + b"\n")
    path = events.with_suffix(".html")
    subprocess.run([*WHYRED, "report", events, "--html", path], check=True, capture_output=True)
    return path.as_uri()


@pytest.fixture(params=["served", "written"])
def runs(request, page):
    page.goto(request.getfixturevalue(request.param))
    follow(page, "nav a", "Runs")
    return page


def shown(page, selector, text=None):
    return page.locator(f"{selector}:visible", has_text=text)


def follow(page, selector, text=None):
    before = page.url
    shown(page, selector, text).first.click()
    page.wait_for_url(lambda url: url != before)
    expect(shown(page, "main")).to_be_visible()


def on_every_page(page, selector):
    texts = shown(page, selector).all_inner_texts()
    while shown(page, "a[rel=next]").count():
        follow(page, "a[rel=next]")
        texts += shown(page, selector).all_inner_texts()
    return texts


@pytest.mark.parametrize(
    ("run", "state", "why"),
    [
        ("retried", "green", "passed on a retry"),
        ("empty", "incomplete", "no results"),
        ("dead", "incomplete", "died"),
        ("many", "red", "Not explained"),
    ],
)
def test_the_list_and_the_page_agree(runs, run, state, why):
    row = shown(runs, f'tr[data-key="run {run}"]')
    expect(row.locator(".outcome")).to_have_text(state)
    expect(row).to_contain_text(why)
    follow(runs, f'tr[data-key="run {run}"] a')
    expect(shown(runs, ".verdict b")).to_contain_text(state.capitalize())


def test_every_run_can_be_reached_and_the_red_ones_alone(runs):
    assert len(set(on_every_page(runs, ".runs td:first-child"))) == 64
    follow(runs, "a[rel=prev]")
    follow(runs, ".tabs a", "Red")
    expect(shown(runs, ".runs .outcome")).to_have_text(["red"] * 6)


def test_every_failure_of_a_run_can_be_reached(runs):
    follow(runs, ".runs a", "many")
    rows = on_every_page(runs, ".failure .subject")
    assert rows == [*(f"own_{n}" for n in range(31)), "31 tests with one error"]
    follow(runs, ".failure a", "31 failures")
    assert len(set(on_every_page(runs, ".failure .subject"))) == 31
    follow(runs, ".failure a", "many")
    follow(runs, "a", "List each one")
    assert len(set(on_every_page(runs, ".failure .subject"))) == 62


def test_a_change_counts_all_its_runs_and_lists_each_test_once(runs):
    follow(runs, 'tr[data-key="run leg-0"] td:nth-child(5) a')
    expect(shown(runs, ".verdict")).to_contain_text("20 failures")
    expect(shown(runs, ".counts b")).to_have_text(["20"])
    expect(shown(runs, ".failure .spread b")).to_have_text(["5 failures"] * 4)
    follow(runs, ".failure .spread b a")
    expect(shown(runs, ".failure")).to_have_count(5)


def test_the_forms_filter_and_a_phone_shows_each_cause(page, served):
    page.set_viewport_size({"width": 390, "height": 800})
    for path, selector, text in [
        ("failures", "h1", "62 failures"),
        ("runs", ".runs .chip", "Not explained"),
    ]:
        page.goto(f"{served}/{path}")
        shown(page, ".filters summary").click()
        page.get_by_label("Host").fill("big")
        follow(page, "button", "Apply")
        expect(shown(page, selector)).to_have_text([text])
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
    chip = shown(page, ".runs .chip").bounding_box()
    assert chip["x"] + chip["width"] < 390
