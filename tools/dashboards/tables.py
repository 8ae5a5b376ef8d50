"""Tables, whose rows lead to the evidence."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import NamedTuple

from grafana_foundation_sdk.builders import common, table
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from tools.dashboards.frame import ANY_OR_PLATFORM, PROJECT, page_url
from tools.dashboards.panels import described, query, thresholds

BEYOND_CHANCE = 3  # standard deviations
COLOURED = {"custom.cellOptions": {"type": "color-background", "mode": "basic"}}


class Column(NamedTuple):
    expression: str
    unit: str = "short"
    decimals: int = 0


def cell(label: str) -> str:
    """A label of the clicked row, for a link's query string."""
    return f"${{__data.fields.{label}:percentencode}}"


def page_link(path: str, **parameters: str) -> dict[str, object]:
    return {"title": "Evidence", "url": page_url(path, **parameters), "targetBlank": True}


def host_links(host: str) -> list[dict[str, object]]:
    variables = "${datasource:queryparam}&${project:queryparam}&${window:queryparam}"
    url = f"/d/whyred-host?{variables}&var-host={host}&${{__url_time_range}}"
    return [{"title": "This host's dashboard", "url": url}, page_link("/host", host=host)]


def ranking(
    title: str,
    description: str,
    labels: Sequence[str],
    columns: Mapping[str, Column],
    *,
    links: Mapping[str, list[dict[str, object]]],
    looks: Mapping[str, Mapping[str, object]] | None = None,
    width: int = 24,
) -> table.Panel:
    """A row for each set of `labels`, ranked by the first of two or more columns.

    `looks` holds further properties of a label or a column.
    """
    grouping = ", ".join(labels)
    expressions = [f"max by ({grouping}) ({column.expression})" for column in columns.values()]
    panel = _table(title, description, expressions, width)
    names = {f"Value #{ascii_uppercase[place]}": name for place, name in enumerate(columns)}
    _transform(panel, "merge")
    _organize(panel, [*labels, *names], names)
    for name, column in columns.items():
        _override(panel, name, {"unit": column.unit, "decimals": column.decimals})
    for label, targets in links.items():
        _override(panel, label, {"links": targets})
    for field, properties in (looks or {}).items():
        _override(panel, field, properties)
    return _sorted(panel, next(iter(columns)))


def findings(title: str, description: str, selector: str = 'kind!=""') -> table.Panel:
    """Open findings, newest first, each with its sentence."""
    expression = (
        f"max by (id) (whyred_finding_since_timestamp_seconds{{{PROJECT}}}) * 1000"
        " * on (id) group_left (kind, summary, owner)"
        f" topk by (id) (1, whyred_finding_info{{{ANY_OR_PLATFORM}, {selector}}})"
    )
    panel = _table(title, description, [expression], width=24).no_value("-")
    _organize(panel, ["kind", "summary", "owner", "Value", "id"], {"Value": "Since"})
    _override(panel, "kind", {"custom.width": 170})
    _override(panel, "owner", {"custom.width": 140})
    _override(panel, "summary", {"links": [page_link("/finding", id=cell("id"))]})
    _override(panel, "Since", {"unit": "dateTimeFromNow", "custom.width": 140})
    _override(panel, "id", {"custom.hidden": True})
    return _sorted(panel, "Since")


def card_grid(title: str, description: str, expression: str) -> table.Panel:
    """A row for each host, the worst first, and a column for each `position` of a card."""
    panel = _table(title, description, [f"max by (host, position) ({expression})"], width=24)
    # As text, 10 would sort before 2.
    as_number = {"targetField": "position", "destinationType": "number"}
    _transform(panel, "convertFieldType", conversions=[as_number])
    _transform(panel, "sortBy", sort=[{"field": "position"}])
    _transform(
        panel,
        "groupingToMatrix",
        rowField="host",
        columnField="position",
        valueField="Value",
        emptyValue="null",
    )
    _transform(panel, "calculateField", mode="reduceRow", reduce={"reducer": "max"}, alias="Worst")
    corner = "host\\position"  # the name that Grafana gives to the column of row names
    _transform(
        panel, "organize", indexByName={corner: 0, "Worst": 1}, renameByName={corner: "host"}
    )
    cells = {**COLOURED, "unit": "short", "decimals": 1}
    panel.override_by_field_type("number", _properties(cells))
    _override(panel, "host", {"links": host_links(cell("host")), "custom.width": 220})
    steps: dict[float, str] = {
        BEYOND_CHANCE: "super-light-orange",
        2 * BEYOND_CHANCE: "dark-orange",
    }
    panel.thresholds(thresholds("transparent", steps))
    return _sorted(panel.height(12).min_width(60), "Worst")


def _table(title: str, description: str, expressions: Sequence[str], width: int) -> table.Panel:
    panel = described(table.Panel(), title, description, width, height=9)
    for place, expression in enumerate(expressions):
        panel.with_target(query(expression, place).instant().format(PromQueryFormat.TABLE))
    return panel.show_header(True).filterable(True)


def _transform(panel: table.Panel, name: str, **options: object) -> None:
    panel.with_transformation(model.DataTransformerConfig(id_val=name, options=options))


def _organize(panel: table.Panel, order: Sequence[str], names: Mapping[str, str]) -> None:
    """Keep only the fields of `order`, so that a metric's new label adds no column."""
    places = {field: place for place, field in enumerate(order)}
    kept = dict.fromkeys(order, True)
    _transform(panel, "organize", includeByName=kept, indexByName=places, renameByName=names)


def _override(panel: table.Panel, field: str, properties: Mapping[str, object]) -> None:
    panel.override_by_name(field, _properties(properties))


def _properties(properties: Mapping[str, object]) -> list[model.DynamicConfigValue]:
    return [model.DynamicConfigValue(name, value) for name, value in properties.items()]


def _sorted(panel: table.Panel, field: str) -> table.Panel:
    """The highest first."""
    return panel.sort_by([common.TableSortByFieldState().display_name(field).desc(True)])
