"""The fleet overview: is CI red, and who is to blame?"""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from tools.dashboards import errors
from tools.dashboards.frame import PLATFORM, PROJECT, WINDOW, frame, window_variable
from tools.dashboards.panels import graph, number
from tools.dashboards.tables import findings

# `max`, as two workers may both export a project for a moment while it moves.
_RESULTS = f"max by (platform) (whyred_platform_results{{{PLATFORM}, {WINDOW}}})"
_FAILURES = f"max by (platform) (whyred_platform_failures{{{PLATFORM}, {WINDOW}}})"
_OUTCOMES = f"max by (outcome) (whyred_project_results{{{PROJECT}, {WINDOW}}})"


def _open(kinds: str) -> str:
    """Zero only while the server vouches for it, so that a dead server does not look like calm."""
    counts = f'max by (kind) (whyred_open_findings{{{PROJECT}, kind=~"{kinds}"}})'
    return f"sum({counts}) or 0 * max(whyred_findings_current == 1)"


def dashboard() -> Dashboard:
    panels = [
        number("Results", "Passes and failures in the window.", f"sum({_RESULTS})"),
        number(
            "Failure rate",
            "Failures as a share of the passes and failures in the window.",
            f"sum({_FAILURES}) / sum({_RESULTS} > 0)",
            unit="percentunit",
        ),
        number(
            "Outages", "Many hosts and changes red at once.", _open("fleet_failing"), bad_from=1
        ),
        number(
            "Failing hosts and cards",
            "Machines that fail tests which pass elsewhere.",
            _open("host_failing|device_failing"),
            bad_from=1,
        ),
        number(
            "Broken tests", "Tests that fail wherever they run.", _open("test_broken"), bad_from=1
        ),
        number("Flaky tests", "Tests that pass and fail on the same code.", _open("test_flaky")),
        findings("Open findings", "All that is wrong now. Click a sentence for its evidence."),
        errors.ranked(),
        errors.trend(),
        graph(
            "Failure rate by platform",
            "Failures as a share of the passes and failures in the window.",
            {"{{platform}}": f"{_FAILURES} / ({_RESULTS} > 0)"},
            unit="percentunit",
        ),
        graph(
            "Open findings by kind",
            "On every platform.",
            {"{{kind}}": f"max by (kind) (whyred_open_findings{{{PROJECT}}})"},
        ),
        graph(
            "Results by outcome",
            "In the window, on every platform.",
            {"{{outcome}}": f"{_OUTCOMES} > 0"},
        ),
        graph(
            "Results by platform", "Passes and failures in the window.", {"{{platform}}": _RESULTS}
        ),
    ]
    return frame(
        "whyred-fleet",
        "Fleet overview",
        "Is CI red, and who is to blame?",
        panels,
        variables=[window_variable()],
    )
