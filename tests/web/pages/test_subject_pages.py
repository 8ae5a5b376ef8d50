"""The overview and the pages of tests and hosts in Chromium, with more than fits on them."""

import time

import pytest
from playwright.sync_api import expect

from tests.support.answers import whole_run
from tests.support.events import result
from tests.support.server import Server
from tests.support.waiting import wait_for
from whyred.events.times import HOUR, MINUTE

pytestmark = pytest.mark.slow

NOW = int(time.time())
PHONE, DESKTOP = {"width": 390, "height": 800}, {"width": 1280, "height": 800}
HOST = "gpu-runner-production-eu-west-1-pool-{}.ci.internal.example.com".format
TEST = "test_all_reduce_matches_the_reference_on_many_ranks[size{}-bfloat16-contiguous-nccl]".format
SICK, FLAKY = 11, 10


def wide():
    """35 failing tests on 120 hosts. The first fails 7 of 25 times on the first."""
    for host in range(120):
        for test in range(35):
            outcome = "fail" if (test + host) % 35 == 1 else "pass"
            yield result(
                run=f"r{host}", host=HOST(host), test=TEST(test), outcome=outcome, time=NOW
            )
    for run in range(24):
        outcome = "fail" if run < 7 else "pass"
        yield result(run=f"again{run}", host=HOST(0), test=TEST(0), outcome=outcome, time=NOW)


def measured():
    """400 readings, of which two are over the limit. The last three are of a change."""
    for run in range(400):
        code = {"change": "77", "branch": "topic"} if run >= 397 else {"branch": "main"}
        value = {103: 0.03, 204: 0.02}.get(run, 0.004)
        reading = {"name": "error", "value": value, "limit": 0.05 if run >= 397 else 0.01}
        yield result(run=f"r{run}", time=NOW - (400 - run) * HOUR, measurements=[reading], **code)


def fleet():
    """Flaky tests throughout, and hosts that fall sick one after another."""
    hosts = [f"sick-{n}" for n in range(SICK)] + [f"well-{n}" for n in range(29)]
    for run in range(12 * len(hosts)):
        host, turn = hosts[7 * run % len(hosts)], run // len(hosts)
        is_sick = host.startswith("sick") and turn >= 5 + hosts.index(host) % 3
        shared = {"run": f"r{run}", "host": host, "commit": f"c{run // 20}", "branch": "main"}
        shared["time"] = NOW - (12 * len(hosts) - run) * 10 * MINUTE
        for test in range(24):
            named = shared | {"test": f"t{test}"}
            if is_sick and (test == 0 or test >= 20):
                yield result(**named, outcome="fail", message="OSError: No space left on device")
            elif test < FLAKY and (run + 2 * test) % 23 == 0:
                yield result(**named, outcome="fail", message=f"assert ready_{'abcdefghij'[test]}")
                yield result(**named, attempt=2)
            else:
                yield result(**named)


def many_measurements():
    readings = [{"name": f"error_{n}", "value": n, "limit": 100} for n in range(40)]
    return [result(time=NOW, measurements=readings)]


def shared_run():
    return whole_run(*(result(test=name, host="bad", outcome="fail") for name in "abc"), time=NOW)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("subjects")) as server:
        for build in (wide, measured, many_measurements, shared_run, fleet):
            sent = server.post([event | {"project": build.__name__} for event in build()])
            assert (sent.status, sent.json["rejected"]) == (202, [])
        wait_for(lambda: len(server.get("quarantine", project="fleet")["tests"]) == FLAKY)
        yield server


def middle(locator):
    box = locator.bounding_box()
    return box["y"] + box["height"] / 2


def test_a_plot_shows_what_is_over_the_limit_on_a_scale(page, server):
    page.goto(f"{server.url}/test?project=measured&test=t")
    over = page.locator(".plot .over")
    expect(over).to_have_count(2)
    tick = page.locator(".y-axis").get_by_text("0.02", exact=True)
    assert middle(over.last) == pytest.approx(middle(tick), abs=1)
    expect(page.locator("figcaption")).to_contain_text("A sample of 80 of 400 readings")
    expect(page.locator(".mainline-limit")).to_have_text("Limit on main: 0.01")
    assert page.locator(".plot polyline").evaluate("line => line.getBBox().height") == 0
    expect(page.locator("figcaption")).to_contain_text("A change's own limit: 0.05 in 77")
    expect(page.locator(".gauge tr", has_text="30d")).to_contain_text("2 of 397")
    over.first.click()
    expect(page.locator("h1")).to_contain_text("r103")


def test_all_of_many_measurements_can_be_seen_the_nearest_to_its_limit_first(page, server):
    page.goto(f"{server.url}/test?project=many_measurements&test=t")
    expect(page.locator(".gauge").first).to_contain_text("error_39")
    page.get_by_text("34 more measurements").click()
    expect(page.locator(".gauge:visible")).to_have_count(40)


def test_a_healthy_host_is_not_given_the_failures_of_the_whole_run(page, server):
    page.goto(f"{server.url}/host?project=shared_run&host=h")
    expect(page.locator(".on-host")).to_have_text("none failed")
    expect(page.locator("tr:has(.on-host)")).to_contain_text(
        "red with 3 failed attempts on other hosts"
    )
    expect(page.locator(".failure, .by-cause")).to_have_count(0)
    page.goto(f"{server.url}/host?project=shared_run&host=bad")
    expect(page.locator(".on-host")).to_have_text("3 failed")


def test_the_keyboard_leads_from_a_cell_to_that_test_on_that_host(page, server):
    page.goto(f"{server.url}/heatmap?project=wide")
    page.locator(".heatmap tbody th a").first.focus()
    page.keyboard.press("Tab")
    expect(page.locator(":focus")).to_have_text("28")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text(f"{TEST(0)} on {HOST(0)}")
    expect(page.locator(".tile").last).to_contain_text("7 of 25")
    expect(page.locator(".strip .mark")).to_have_count(25)
    expect(page.locator(".failure")).to_have_count(7)


@pytest.mark.parametrize("size", [PHONE, DESKTOP], ids=["phone", "desktop"])
def test_the_heat_maps_labels_differ_and_stay_in_view(page, server, size):
    page.set_viewport_size(size)
    page.goto(f"{server.url}/heatmap?project=wide")
    last = page.locator(".heatmap tbody tr").last.locator("td a").last
    last.focus()
    expect(last).to_be_in_viewport()
    assert page.locator(".heat-frame").evaluate("it => it.scrollLeft > 0 && it.scrollTop > 0")
    page.locator(".heat-frame").evaluate("it => it.scrollIntoView()")
    for scope, count in (("row", 30), ("col", 40)):
        labels = page.locator(f".heatmap th[scope={scope}] a")
        assert len(set(labels.all_inner_texts())) == count
        expect(labels.last).to_be_in_viewport(ratio=0.95)
    assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]


def test_the_heat_map_says_what_it_leaves_out_and_leads_there(page, server):
    page.goto(f"{server.url}/heatmap?project=wide")
    extents = page.locator(".extents")
    expect(extents).to_contain_text("of 35 that failed (5 left out)")
    expect(extents).to_contain_text("of 120 that ran (80 left out)")
    for link, then in [
        ("Next hosts", "Hosts 41 to 80"),
        ("Next tests", "Tests 31 to 35"),
        ("Next hosts", "Hosts 81 to 120"),
        ("Previous tests", "Tests 1 to 30"),
        ("Previous hosts", "Hosts 41 to 80"),
    ]:
        page.get_by_role("link", name=link).click()
        expect(extents).to_contain_text(then)


def test_a_flaky_test_has_counts_by_host_and_cause_and_a_shape_for_each_cause(page, server):
    test = server.get("test", project="fleet", test="t0")
    assert test["total"] > 400
    assert test["causes"].keys() >= {"flaky", "host"}
    page.goto(f"{server.url}/test?project=fleet&test=t0")
    for cause, count in test["causes"].items():
        expect(page.locator(f".by-cause [data-key={cause}] b")).to_have_text(str(count))
    rows = page.locator(".strips .figure .quiet:visible").all_inner_texts()
    totals = [sum(int(row.split("/")[side]) for row in rows) for side in (0, 1)]
    assert totals == [test["windows"]["30d"]["failed"], test["total"]]
    page.get_by_text("Each of the 20 other hosts").click()
    expect(page.locator(".strips a.name:visible")).to_have_count(40)

    shapes = page.locator(".strip [data-mark=flaky]").first.evaluate(
        """(mark, causes) => causes.map((cause) => {
          mark.dataset.mark = cause;
          const style = getComputedStyle(mark, "::before");
          return style.content + style.clipPath;
        })""",
        ["flaky", "broken", "host", "fleet", "change", "unknown"],
    )
    assert len(set(shapes)) == 6


@pytest.mark.parametrize("subject", ["test?test=t0", "host?host=sick-0"])
def test_the_latest_failures_lead_to_all_of_them(page, server, subject):
    page.goto(f"{server.url}/{subject}&project=fleet")
    failed = sum(map(int, page.locator(".by-cause b").all_inner_texts()))
    expect(page.locator(".failure")).to_have_count(8)
    expect(page.get_by_text(f"The latest 8 of {failed}")).to_be_visible()
    page.get_by_role("link", name="All failures").click()
    expect(page.locator(".failure")).to_have_count(25)
    expect(page.locator(".pager")).to_contain_text(f"of {failed}")


def test_the_whole_drain_list_can_be_seen_and_comes_first_on_a_phone(page, server):
    page.set_viewport_size(PHONE)
    page.goto(f"{server.url}/?project=fleet")
    drain = page.locator("section", has_text="To drain")
    assert middle(drain) < middle(page.locator(".finding").first)
    for section, count in (
        (drain, SICK),
        (page.locator("section", has_text="To quarantine"), FLAKY),
    ):
        expect(section.locator("li:visible")).to_have_count(8)
        section.get_by_text(f"{count - 8} more").click()
        expect(section.locator("li:visible")).to_have_count(count)
    page.goto(f"{server.url}/quarantine?project=fleet")
    expect(page.locator("main li")).to_have_count(FLAKY)
