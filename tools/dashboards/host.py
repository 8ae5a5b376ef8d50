"""The dashboard of one host."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from tools.dashboards.frame import (
    PLATFORM,
    PROJECT,
    WINDOW,
    frame,
    label_variable,
    window_variable,
)
from tools.dashboards.hosts import EXPECTED, OBSERVED, POSITION, card_columns, excess
from tools.dashboards.panels import graph, number
from tools.dashboards.tables import findings, page_link, ranking

_THIS = 'host="$host"'
_HOST = f"{PROJECT}, {_THIS}"
_RESULTS = f"max(whyred_host_results{{{_HOST}, {WINDOW}}})"
_FAILURES = f"max(whyred_host_failures{{{_HOST}, {WINDOW}}})"
_OBSERVED = f"max(whyred_host_observed_failures{{{_HOST}}})"
_EXPECTED = f"max(whyred_host_expected_failures{{{_HOST}}})"


def dashboard() -> Dashboard:
    panels = [
        number("Results", "Passes and failures in the window.", _RESULTS, width=6),
        number("Failures", "Failures of any cause in the window.", _FAILURES, width=6),
        number("Observed failures", OBSERVED, _OBSERVED, width=6),
        number("Expected failures", EXPECTED, _EXPECTED, width=6),
        findings("Open findings", "About this host and its cards.", _THIS).height(5),
        ranking(
            "Cards",
            f"{EXPECTED} A result on several cards counts on each. {POSITION}",
            ("position", "device"),
            card_columns(_HOST),
            links={"device": [page_link("/host", host="${host:percentencode}")]},
        ),
        graph(
            "Observed against expected failures",
            EXPECTED,
            {"observed": _OBSERVED, "expected": _EXPECTED},
        ),
        graph(
            "Failures above expected, by card",
            EXPECTED,
            {"{{device}}": f"max by (device) ({excess('card', _HOST)})"},
        ),
    ]
    host = label_variable("host", f"whyred_host_results{{{PLATFORM}}}", "The machine.")
    return frame(
        "whyred-host",
        "One host",
        "Is it the host, one card, or neither?",
        panels,
        variables=[window_variable(), host],
        annotated=_THIS,
    )
