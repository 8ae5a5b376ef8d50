"""The dashboard for the owners of tests."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from tools.dashboards.frame import PROJECT, WINDOW, frame, window_variable
from tools.dashboards.panels import TEN_WORST, graph, ten_worst
from tools.dashboards.tables import Column, cell, findings, page_link, ranking

_FAILURES = f"whyred_test_failures{{{PROJECT}, {WINDOW}}}"
_RESULTS = f"whyred_test_results{{{PROJECT}, {WINDOW}}}"
_NAME = ("suite", "test", "variant")


def dashboard() -> Dashboard:
    failures = f"max by ({', '.join(_NAME)}) ({_FAILURES})"
    panels = [
        findings(
            "Broken, crashing, flaky and slow tests",
            "Where the test is to blame, and not the machine or the change.",
            'kind=~"test_.*"',
        ),
        ranking(
            "Tests that fail most",
            "Failures of any cause in the window, on every platform.",
            _NAME,
            {
                "Failures": Column(f"{_FAILURES} > 0"),
                "Results": Column(f"{_RESULTS} and {_FAILURES} > 0"),
                "Failure rate": Column(f"({_FAILURES} > 0) / {_RESULTS}", "percentunit", 1),
            },
            links={"test": [page_link("/test", **{label: cell(label) for label in _NAME})]},
        ),
        graph(
            "Failures of the ten worst tests",
            f"Failures of any cause in the window, on every platform. {TEN_WORST}",
            {"{{suite}} {{test}} {{variant}}": ten_worst(f"{failures} > 0", ", ".join(_NAME))},
            width=24,
        ),
        findings(
            "Numeric tolerances",
            "Errors that drift towards their limit, and limits that were raised.",
            'kind=~"tolerance_.*"',
        ),
        findings(
            "Order and poisoned cards",
            "Tests that fail after a certain test, and tests that take down what follows them.",
            'kind=~"order_dependent|card_poisoned"',
        ),
    ]
    return frame(
        "whyred-tests",
        "Tests",
        "Which tests need their owner?",
        panels,
        variables=[window_variable()],
    )
