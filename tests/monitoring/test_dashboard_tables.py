"""Every table, as Grafana's data library makes it of a real server's metrics in real Prometheus."""

import html
import time
import uuid
from random import Random
from urllib.parse import parse_qsl, urlsplit

import msgspec
import pytest

from tests.support.events import result
from tests.support.grafana import BOARDS, PANELS, prometheus_for, tables, variables
from tests.support.programs import require
from tests.support.server import Server
from tests.support.stack import fetch
from tests.support.waiting import wait_for
from whyred import demo
from whyred.queries.ranking import natural_order

pytestmark = pytest.mark.slow

# What has a meaning in an address, a query, a page, or to Grafana.
AWKWARD = " a&b=c#d?e+f%20/\\g <é> ${h}"
PROJECT = f"kestrel{AWKWARD}"
BAD_CARD = next(each.subject for each in demo.PLANTED if each.kind == "device_failing")
BAD_HOST = BAD_CARD["host"] + AWKWARD
SETTINGS = """
[alerting]
max_tests = 1000
owners = [{ owner = "kernels", suite = "tests.ops.*" }]
"""

FINDINGS = ["kind", "summary", "Since"]
OWNED = ["kind", "summary", "owner", "Since"]
COMPARISON = ["Above expected", "Observed", "Expected"]
GRID = "whyred-hosts: Hosts by card: standard deviations above expected failures"
STANDING_OUT = "whyred-hosts: Cards that stand out"
HOSTS = "whyred-hosts: Observed against expected failures"
CARDS = "whyred-host: Cards"
TESTS = "whyred-tests: Tests that fail most"
ERRORS = "whyred-fleet: Errors"
# Each table's columns, the one that ranks its rows, and the one with the links.
EXPECTED = {
    "whyred-fleet: Open findings": (OWNED, "Since", "summary"),
    ERRORS: (["error", "Failures", "Growth", "New", "First seen"], "Failures", "error"),
    "whyred-host: Open findings": (FINDINGS, "Since", "summary"),
    CARDS: (["position", "device", *COMPARISON], "Above expected", "device"),
    "whyred-hosts: Hosts and cards at fault": (FINDINGS, "Since", "summary"),
    GRID: (["host", "Worst", *"01234567"], "Worst", "host"),
    STANDING_OUT: (["host", "position", "device", *COMPARISON], "Above expected", "host"),
    HOSTS: (["host", "platform", *COMPARISON, "Results in the window"], "Above expected", "host"),
    "whyred-tests: Broken, crashing, flaky and slow tests": (OWNED, "Since", "summary"),
    TESTS: (
        ["suite", "test", "variant", "Failures", "Results", "Failure rate"],
        "Failures",
        "test",
    ),
    "whyred-tests: Numeric tolerances": (OWNED, "Since", "summary"),
    "whyred-tests: Order and poisoned cards": (FINDINGS, "Since", "summary"),
}
TABLES = [name for name, (_, panel) in PANELS.items() if panel["type"] == "table"]


def uuids(host):
    rng = Random(host)
    names = (f"GPU-{uuid.UUID(int=rng.getrandbits(128))}" for _ in range(8))
    return sorted(names, key=natural_order)


# Each project's hosts, with their cards in order. The last card of its last host is bad.
FLEETS = {
    "uuids": {f"h{host}": uuids(host) for host in range(50)},
    "sixteen": {f"h{host}": [str(card) for card in range(16)] for host in range(3)},
    "numbered across hosts": {
        f"h{host}": [str(80 + 8 * host + card) for card in range(8)] for host in range(5)
    },
    "mixed": {
        "numbers": ["0", "1", "2", "3"],
        "uuids": uuids(0),
        "both": ["0", "1", *uuids(1)[:2]],
        "names": [f"npu:{card}" for card in range(12)],
    },
}


def awkward_demo(now):
    for event in msgspec.to_builtins(demo.history(now)):
        event |= {"project": PROJECT, "host": event["host"] + AWKWARD}
        if event.get("suite"):
            event["suite"] += AWKWARD
            # Only some have a variant, and one that would lose its zeros as a number.
            event["variant"] = "007" if "_" in event["test"].removeprefix("test_") else ""
            event["test"] += f"[\"{AWKWARD}']"
        yield event


def fleet(project, now):
    """Its results name no suite, variant or platform."""
    hosts = FLEETS[project]
    bad = list(hosts)[-1]
    for run in range(3):
        for host, cards in hosts.items():
            for place, card in enumerate(cards):
                for test in range(4):
                    fails = (host, card) == (bad, cards[-1])
                    yield result(
                        project=project,
                        run=f"{host}-{run}",
                        host=host,
                        test=f"t{(place + run) % len(cards)}.{test}",
                        devices=[card],
                        outcome="fail" if fails else "pass",
                        message="RuntimeError: uncorrectable ECC error" * fails,
                        time=now - 600 + 60 * run,
                    )


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    require("grafana-data")
    with Server(tmp_path_factory.mktemp("server"), settings=SETTINGS) as server:
        now = time.time()
        for events in (awkward_demo(now), *(fleet(project, now) for project in FLEETS)):
            events = list(events)
            for start in range(0, len(events), 10_000):
                assert server.post(events[start : start + 10_000]).json["rejected"] == []
            count = sum("test" in event for event in events)
            wait_until_judged(server, events[0]["project"], count)
        yield server


def wait_until_judged(server, project, results):
    def is_judged():
        summary = server.get("summary", project=project)
        return summary["results"] == results and not summary["judge_behind"]

    wait_for(is_judged, 300)


@pytest.fixture(scope="module")
def prometheus(server, tmp_path_factory):
    kinds = {planted.kind for planted in demo.PLANTED}
    wait_for(lambda: {each["kind"] for each in open_findings(server)} >= kinds, 300)
    folder = tmp_path_factory.mktemp("prometheus")
    with prometheus_for(folder, urlsplit(server.url).netloc) as prometheus:
        wait_for(lambda: prometheus.query("up == 1"))
        yield prometheus


def open_findings(server):
    return server.get("findings", project=PROJECT)["findings"]


def draw(prometheus, names, **picked):
    panels = [(PANELS[name][1], variables(prometheus, PANELS[name][0], **picked)) for name in names]
    return dict(zip(names, tables(prometheus, panels), strict=True))


@pytest.fixture(scope="module")
def drawn(prometheus):
    return draw(prometheus, TABLES, project=PROJECT, host=BAD_HOST)


def query_of(link):
    return dict(parse_qsl(urlsplit(link).query, keep_blank_values=True))


def page_text(link):
    return html.unescape(fetch(link))


def coloured(row):
    transparent = "#00000000"
    return [name for name, cell in row.items() if cell.colour not in (None, transparent)]


def test_every_table_is_checked():
    assert set(TABLES) == EXPECTED.keys()


@pytest.mark.parametrize("name", TABLES)
def test_a_table_has_its_columns_and_the_highest_row_first(drawn, name):
    columns, ranked_by, _ = EXPECTED[name]
    assert drawn[name].columns == columns
    values = drawn[name].values(ranked_by)
    assert values
    assert values == sorted(values, reverse=True)


@pytest.mark.parametrize("name", TABLES)
def test_each_row_links_to_the_page_of_its_subject(server, drawn, name):
    column = EXPECTED[name][2]
    for row in drawn[name].rows:
        assert [each for each, cell in row.items() if cell.links] == [column]
        link = row[column].links[-1]
        assert link.startswith(f"{server.url}/")
        query, page = query_of(link), page_text(link)
        assert query["project"] == PROJECT
        for label in row.keys() & {"host", "suite", "test", "variant"}:
            assert query[label] == row[label].value
            assert row[label].value in page
        if column == "summary":
            finding = server.get("finding", project=PROJECT, id=query["id"])["finding"]
            assert finding["kind"] == row["kind"].text
        if column == "device":
            assert query["host"] == BAD_HOST


@pytest.mark.parametrize("name", [GRID, STANDING_OUT, HOSTS])
def test_a_host_links_to_its_dashboard(drawn, name):
    for row in drawn[name].rows:
        link = row["host"].links[0]
        assert urlsplit(link).path == f"/d/{BOARDS['whyred-host']['uid']}"
        chosen = {"datasource": "prometheus", "project": PROJECT, "window": "24h"}
        chosen = {f"var-{key}": each for key, each in {**chosen, "host": row["host"].value}.items()}
        assert query_of(link) == chosen | {"from": "now-6h", "to": "now"}


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("whyred-fleet: Open findings", ""),
        ("whyred-host: Open findings", "device_"),
        ("whyred-hosts: Hosts and cards at fault", ("host_", "device_")),
        ("whyred-tests: Broken, crashing, flaky and slow tests", "test_"),
        ("whyred-tests: Numeric tolerances", "tolerance_"),
        ("whyred-tests: Order and poisoned cards", ("order_", "card_")),
    ],
)
def test_a_table_of_findings_has_a_row_for_each(server, drawn, name, kinds):
    wanted = [each["id"] for each in open_findings(server) if each["kind"].startswith(kinds)]
    shown = [query_of(row["summary"].links[0])["id"] for row in drawn[name].rows]
    assert sorted(shown) == sorted(wanted)
    assert all(row["Since"].text.endswith(" ago") for row in drawn[name].rows)


def test_the_tests_and_the_hosts_have_the_servers_counts(server, prometheus):
    # The window that no result leaves while the test runs.
    drawn = draw(prometheus, [TESTS, HOSTS], project=PROJECT, window="30d")

    def counts(subjects, *name):
        ranked = server.get(subjects, project=PROJECT, window="30d", limit=1000)[subjects]
        return [([each[key] for key in name], each["windows"]["30d"]) for each in ranked]

    def shown(name, *columns):
        return sorted([row[column].value for column in columns] for row in drawn[name].rows)

    assert shown(TESTS, *EXPECTED[TESTS][0]) == sorted(
        [*name, each["failed"], each["results"], each["failed"] / each["results"]]
        for name, each in counts("tests", "suite", "test", "variant")
        if each["failed"]
    )
    assert shown(HOSTS, "host", "Results in the window") == sorted(
        [*name, each["results"]] for name, each in counts("hosts", "host")
    )


def test_the_errors_are_the_servers_and_the_new_ones_are_marked(server, prometheus):
    table = draw(prometheus, [ERRORS], project=PROJECT, window="30d")[ERRORS]
    ranked = server.get("errors", project=PROJECT, window="30d", limit=100)["errors"]
    errors = {each["signature"]: each for each in ranked}
    assert {each["new"] for each in ranked} == {True, False}
    for row in table.rows:
        (link,) = row["error"].links
        error = errors.pop(query_of(link)["signature"])
        assert row["Failures"].value == error["failed"]
        assert (row["New"].text, coloured(row)) == (("new", ["New"]) if error["new"] else ("", []))
        assert row["First seen"].text.endswith(" ago")
        assert error["error"] in page_text(link)
    assert not errors


def test_the_grid_colours_the_bad_card_and_a_platform_narrows_it(prometheus, drawn):
    assert len(drawn[GRID].rows) == len(drawn[HOSTS].rows) == 15
    narrowed = draw(prometheus, [GRID, STANDING_OUT], project=PROJECT, platform="ascend-910b")
    first, *others = narrowed[GRID].rows
    darkest = first[BAD_CARD["device"]].colour
    assert (first["host"].text, first["Worst"].colour, len(others)) == (BAD_HOST, darkest, 4)
    assert not any(cell.colour == darkest for row in others for cell in row.values())
    cells = {(row["host"].text, each) for row in narrowed[GRID].rows for each in coloured(row)}
    listed = [(row["host"].text, row["position"].text) for row in narrowed[STANDING_OUT].rows]
    assert listed[0] == (BAD_HOST, BAD_CARD["device"])
    assert set(listed) == {cell for cell in cells if cell[1] != "Worst"}


@pytest.mark.parametrize("project", FLEETS)
def test_the_grid_is_as_wide_as_the_largest_host_and_its_cards_can_be_named(prometheus, project):
    hosts = FLEETS[project]
    bad, cards = list(hosts.items())[-1]
    positions = [str(place) for place in range(max(map(len, hosts.values())))]
    drawn = draw(prometheus, [GRID, STANDING_OUT, CARDS], project=project, host=bad)
    grid = drawn[GRID]
    assert grid.columns == ["host", "Worst", *positions]
    filled = {
        row["host"].text: [each for each in positions if row[each].value is not None]
        for row in grid.rows
    }
    assert filled == {host: positions[: len(own)] for host, own in hosts.items()}
    first, *others = grid.rows
    assert (first["host"].text, coloured(first)) == (bad, ["Worst", positions[len(cards) - 1]])
    assert not any(map(coloured, others))

    (row,) = drawn[STANDING_OUT].rows
    named = [row[column].text for column in ("host", "position", "device", "Observed")]
    assert named == [bad, str(len(cards) - 1), cards[-1], "12"]
    listed = {row["device"].text: row["position"].text for row in drawn[CARDS].rows}
    assert listed == dict(zip(cards, positions, strict=False))


def test_labels_that_no_series_has_leave_no_column_and_break_no_link(prometheus):
    drawn = draw(prometheus, [TESTS, HOSTS, "whyred-tests: Numeric tolerances"], project="sixteen")
    assert drawn[TESTS].columns == ["test", "Failures", "Results", "Failure rate"]
    assert drawn[HOSTS].columns == ["host", *COMPARISON, "Results in the window"]
    assert drawn["whyred-tests: Numeric tolerances"].rows == []
    shown = [[cell.text for cell in row.values()][1:] for row in drawn[TESTS].rows]
    assert shown == [["1", "9", "11.1%"]] * 12
    for row in drawn[TESTS].rows:
        assert row["test"].text in page_text(row["test"].links[0])
