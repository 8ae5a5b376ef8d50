"""The panels about errors."""

from grafana_foundation_sdk.builders import dashboard as build
from grafana_foundation_sdk.builders import table, timeseries

from tools.dashboards.frame import PROJECT, WINDOW, page_url
from tools.dashboards.panels import TEN_WORST, graph, ten_worst
from tools.dashboards.tables import COLOURED, Column, cell, page_link, ranking

_SERIES = f"whyred_error_failures{{{PROJECT}, {WINDOW}}}"
_FIRST_SEEN = f"whyred_error_first_seen_timestamp_seconds{{{PROJECT}}}"
# Without it, the page would show its own window, in which the error may not be.
_WINDOW = "${window:percentencode}"
_NEW_MARK = {
    "type": "value",
    "options": {"1": {"text": "new", "color": "orange"}, "0": {"text": "", "color": "transparent"}},
}


def ranked() -> table.Panel:
    failing = f"({_SERIES} > 0)"
    shown = f"and on (signature) {failing}"
    # No series may mean that nothing was scraped then. Only a later first failure means zero.
    before = (
        f"max by (signature) ({_SERIES} offset $__range)"
        f" or 0 * max by (signature) ({_FIRST_SEEN} > time() - $__range_s)"
    )
    return ranking(
        "Errors",
        "Failures in the window that share a signature, on every platform. A new error is under a "
        "day old. Growth is the change since the start of the time range. Click an error for its "
        "tests, hosts and changes.",
        ("error", "signature"),
        {
            "Failures": Column(failing),
            "Growth": Column(f"{failing} - on (signature) group_left () ({before})"),
            "New": Column(f"whyred_error_new{{{PROJECT}}} {shown}"),
            "First seen": Column(f"1000 * {_FIRST_SEEN} {shown}", "dateTimeFromNow"),
        },
        links={"error": [page_link("/error", signature=cell("signature"), window=_WINDOW)]},
        looks={
            "signature": {"custom.hidden": True},
            **{name: {"custom.width": 110} for name in ("Failures", "Growth")},
            "New": {**COLOURED, "mappings": [_NEW_MARK], "custom.width": 80},
            "First seen": {"custom.width": 140},
        },
    )


def trend() -> timeseries.Panel:
    lines = ten_worst(f"max by (signature) ({_SERIES}) > 0", "signature")
    # An error's wording changes as its failures expire. One for the whole range keeps it one line.
    wordings = f"count_over_time({_FIRST_SEEN}[$__range] @ end())"
    wording = f"topk by (signature) (1, {wordings}) ^ 0"
    signature = "${__field.labels.signature:percentencode}"
    url = page_url("/error", signature=signature, window=_WINDOW)
    return graph(
        "Failures of the ten worst errors",
        f"Failures in the window, on every platform. {TEN_WORST}",
        {"{{error}}": f"({lines}) * on (signature) group_left (error) {wording}"},
        width=24,
    ).data_links([build.DashboardLink("Evidence").url(url).target_blank(True)])
