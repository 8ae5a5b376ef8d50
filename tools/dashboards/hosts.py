"""The dashboard for whoever keeps the machines."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from tools.dashboards.frame import PLATFORM, WINDOW, frame, window_variable
from tools.dashboards.panels import TEN_WORST, graph, ten_worst
from tools.dashboards.tables import (
    BEYOND_CHANCE,
    Column,
    card_grid,
    cell,
    findings,
    host_links,
    ranking,
)

OBSERVED = "Observed leaves out what a test, a change or an outage answers for."
EXPECTED = "Expected is what the same tests fail at their usual rates, over the last day."
POSITION = (
    "A card's position is its number. Where cards have other names, such as UUIDs, "
    "it is the card's place on its host, in the order of the names."
)


def excess(subject: str, selector: str) -> str:
    """Observed less expected failures, of a `host` or a `card`."""
    observed = f"whyred_{subject}_observed_failures{{{selector}}}"
    return f"{observed} - whyred_{subject}_expected_failures"


def comparison(subject: str, selector: str) -> dict[str, Column]:
    return {
        "Above expected": Column(excess(subject, selector), decimals=1),
        "Observed": Column(f"whyred_{subject}_observed_failures{{{selector}}}"),
        "Expected": Column(f"whyred_{subject}_expected_failures{{{selector}}}", decimals=1),
    }


def with_position(cards: str, selector: str) -> str:
    """Label each card with its column in the grid: its own number, unless whyred gave it one."""
    series = f"max by (host, device) ({cards})"
    # `topk`, as two workers may differ for a moment while a project moves.
    given = f"topk by (host, device) (1, whyred_card_position_info{{{selector}}})"
    numbered = f'label_replace({series}, "position", "$1", "device", "(.*)")'
    placed = f"{series} * on (host, device) group_left (position) {given}"
    return f"{placed} or on (host, device) {numbered}"


def card_columns(selector: str, condition: str = "") -> dict[str, Column]:
    """The comparison of each card, labelled with its position."""
    return {
        name: column._replace(expression=with_position(f"{column.expression}{condition}", selector))
        for name, column in comparison("card", selector).items()
    }


def _deviations(selector: str) -> str:
    return f"({excess('card', selector)}) / sqrt(whyred_card_expected_failures + 1)"


def dashboard() -> Dashboard:
    failures = f"max by (host) (whyred_host_failures{{{PLATFORM}, {WINDOW}}})"
    results = f"whyred_host_results{{{PLATFORM}, {WINDOW}}}"
    above = f"max by (host) ({excess('host', PLATFORM)})"
    panels = [
        findings("Hosts and cards at fault", "Candidates to drain.", 'host!=""'),
        card_grid(
            "Hosts by card: standard deviations above expected failures",
            f"Chance seldom passes {BEYOND_CHANCE}. One coloured cell is a bad card, "
            f"a row a bad host. {POSITION} {EXPECTED}",
            with_position(_deviations(PLATFORM), PLATFORM),
        ),
        ranking(
            "Cards that stand out",
            f"The grid's coloured cells, by the cards' own names. {POSITION}",
            ("host", "position", "device"),
            card_columns(PLATFORM, f" and {_deviations(PLATFORM)} >= {BEYOND_CHANCE}"),
            links={"host": host_links(cell("host"))},
        ).height(6),
        ranking(
            "Observed against expected failures",
            f"{OBSERVED} {EXPECTED}",
            ("host", "platform"),
            {**comparison("host", PLATFORM), "Results in the window": Column(results)},
            links={"host": host_links(cell("host"))},
        ),
        graph(
            "Failures above expected, ten worst hosts",
            f"{EXPECTED} {TEN_WORST}",
            {"{{host}}": ten_worst(above, "host")},
        ),
        graph(
            "Failure rate, ten worst hosts",
            f"Failures of any cause in the window. A broken test raises every line. {TEN_WORST}",
            {"{{host}}": ten_worst(f"{failures} / (max by (host) ({results}) > 0)", "host")},
            unit="percentunit",
        ),
    ]
    return frame(
        "whyred-hosts",
        "Hosts and cards",
        "Which machines fail tests that pass elsewhere?",
        panels,
        variables=[window_variable()],
    )
