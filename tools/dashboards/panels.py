"""Stats and graphs, and what they share with tables."""

from collections.abc import Mapping
from string import ascii_uppercase
from typing import TypeVar

from grafana_foundation_sdk.builders import common, prometheus, stat, table, timeseries
from grafana_foundation_sdk.builders import dashboard as build
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model

from tools.dashboards.frame import DATA_SOURCE

TEN_WORST = "The ten are those with the highest peaks in the time range."

Panel = TypeVar("Panel", stat.Panel, table.Panel, timeseries.Panel)


def described(panel: Panel, title: str, description: str, width: int, height: int) -> Panel:
    panel.title(title).description(description).datasource(DATA_SOURCE)
    return panel.span(width).height(height)


def query(expression: str, place: int = 0) -> prometheus.Dataquery:
    target = prometheus.Dataquery().expr(expression).datasource(DATA_SOURCE)
    return target.ref_id(ascii_uppercase[place])


def ten_worst(expression: str, labels: str) -> str:
    """The ten series with the highest peaks in the time range, told apart by `labels`.

    A plain `topk` would choose ten afresh at each step. `@ end()` makes it choose once.
    """
    peaks = f"max_over_time(({expression})[$__range:$__interval] @ end())"
    return f"({expression}) and on ({labels}) topk(10, {peaks})"


def thresholds(base: str, steps: Mapping[float, str]) -> build.ThresholdsConfig:
    """Use blue and orange: they differ for those who cannot tell red from green."""
    levels = [model.Threshold(value, color) for value, color in {None: base, **steps}.items()]
    return build.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(levels)


def number(
    title: str,
    description: str,
    expression: str,
    *,
    unit: str = "short",
    bad_from: float | None = None,
    width: int = 4,
) -> stat.Panel:
    return (
        described(stat.Panel(), title, description, width, height=4)
        .with_target(query(expression).instant())
        .unit(unit)
        .thresholds(thresholds("blue", {} if bad_from is None else {bad_from: "orange"}))
        .color_mode(options.BigValueColorMode.VALUE)
        .graph_mode(options.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    )


def graph(
    title: str, description: str, lines: Mapping[str, str], *, unit: str = "short", width: int = 12
) -> timeseries.Panel:
    """`lines` holds each query by its legend."""
    legend = (
        common.VizLegendOptions()
        .show_legend(True)
        .display_mode(options.LegendDisplayMode.LIST)
        .placement(options.LegendPlacement.BOTTOM)
    )
    tooltip = (
        common.VizTooltipOptions()
        .mode(options.TooltipDisplayMode.MULTI)
        .sort(options.SortOrder.DESCENDING)
    )
    panel = described(timeseries.Panel(), title, description, width, height=8)
    for place, (name, expression) in enumerate(lines.items()):
        panel.with_target(query(expression, place).range().legend_format(name))
    return panel.unit(unit).axis_soft_min(0).fill_opacity(10).legend(legend).tooltip(tooltip)
