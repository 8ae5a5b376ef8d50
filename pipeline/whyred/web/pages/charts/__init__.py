"""The geometry of the pages' charts, which the templates call. Positions are in percent."""

from whyred.web.pages.charts.labels import short_labels, short_test_labels
from whyred.web.pages.charts.plots import are_readings, nearest_limit_first, plot
from whyred.web.pages.charts.rates import heat, longest_window, rate, whole_percent
from whyred.web.pages.charts.strips import strips
from whyred.web.pages.charts.trends import step_start, trend

__all__ = [
    "are_readings",
    "heat",
    "longest_window",
    "nearest_limit_first",
    "plot",
    "rate",
    "short_labels",
    "short_test_labels",
    "step_start",
    "strips",
    "trend",
    "whole_percent",
]
