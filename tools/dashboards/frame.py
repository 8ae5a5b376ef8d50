"""What every dashboard has around its panels: variables, links and annotations."""

from collections.abc import Sequence

from grafana_foundation_sdk.builders import dashboard as build
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.models import dashboard as model

DATA_SOURCE = model.DataSourceRef(type_val="prometheus", uid="${datasource}")
TAG = "whyred"

PROJECT = 'project="$project"'
PLATFORM = f'{PROJECT}, platform=~"$platform"'
# What is not tied to one platform concerns them all.
ANY_OR_PLATFORM = f'{PROJECT}, platform=~"$platform|"'
WINDOW = 'window="$window"'

# Findings that are incidents. The others stay open for weeks, and would shade every graph.
_INCIDENTS = 'kind=~"(fleet|host|device)_failing|test_broken"'


def frame(
    uid: str,
    title: str,
    description: str,
    panels: Sequence[Builder[model.Panel]],
    *,
    variables: Sequence[build.QueryVariable] = (),
    annotated: str = _INCIDENTS,
) -> build.Dashboard:
    """`annotated` selects the findings that are marked on its graphs."""
    board = (
        build.Dashboard(f"whyred / {title}")
        .uid(uid)
        .description(description)
        .tags([TAG])
        .readonly()
        .refresh("30s")
        .time("now-6h", "now")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .variables([*_common_variables(), *variables])
        .link(_dashboards_link())
        .link(_page_link("Evidence pages", "/"))
        .link(_page_link("Cost", "/cost"))
        .annotation(_FindingsAnnotation(annotated))
    )
    for panel in panels:
        board.with_panel(panel)
    return board


def page_url(path: str, **parameters: str) -> str:
    """The address of one of whyred's pages, for the chosen project."""
    pairs = "".join(f"&{name}={value}" for name, value in parameters.items())
    return f"${{server:raw}}{path}?project=${{project:percentencode}}{pairs}"


def label_variable(label: str, series: str, description: str) -> build.QueryVariable:
    return (
        _query_variable(label, f"label_values({series}, {label})")
        .label(label.capitalize())
        .description(description)
        .sort(model.VariableSort.NATURAL_ASC)
    )


def window_variable() -> build.QueryVariable:
    variable = label_variable("window", "whyred_project_results", "The span that counts cover.")
    return variable.current(model.VariableOption(text="24h", value="24h"))


def _common_variables() -> list[Builder[model.VariableModel]]:
    platform = label_variable(
        "platform", f"whyred_platform_results{{{PROJECT}}}", "The kind of machine."
    )
    everything = model.VariableOption(text="All", value="$__all")
    server = _query_variable("server", "query_result(topk(1, whyred_server_info))")
    return [
        build.DatasourceVariable("datasource").label("Data source").type("prometheus"),
        label_variable("project", "whyred_results_total", "Nothing is compared across projects."),
        platform.multi(True).include_all(True).all_value(".*").current(everything),
        server.regex('/url="([^"]+)"/').hide(model.VariableHide.HIDE_VARIABLE),
    ]


def _query_variable(name: str, query: str) -> build.QueryVariable:
    return (
        build.QueryVariable(name)
        .datasource(DATA_SOURCE)
        .query(query)
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
    )


def _dashboards_link() -> build.DashboardLink:
    link = build.DashboardLink("Dashboards").type(model.DashboardLinkType.DASHBOARDS)
    return link.tags([TAG]).include_vars(True).keep_time(True)


def _page_link(title: str, path: str) -> build.DashboardLink:
    link = build.DashboardLink(title).type(model.DashboardLinkType.LINK)
    return link.url(page_url(path)).icon("external link").target_blank(True)


class _PrometheusAnnotation(model.AnnotationQuery):
    """Adds the keys that Grafana's Prometheus data source reads and the SDK lacks."""

    def to_json(self) -> dict[str, object]:
        formats = {"titleFormat": "{{kind}}", "textFormat": "{{host}} {{suite}} {{test}}"}
        return {**super().to_json(), **formats, "tagKeys": "kind,platform,device", "step": "60s"}


class _FindingsAnnotation(Builder[model.AnnotationQuery]):
    """A region for as long as each finding was open."""

    def __init__(self, selector: str) -> None:
        self._selector = selector

    def build(self) -> model.AnnotationQuery:
        held = f"finding:whyred_finding_info:held{{{ANY_OR_PLATFORM}, {self._selector}}}"
        return _PrometheusAnnotation(
            name="Findings",
            datasource=DATA_SOURCE,
            icon_color="orange",
            expr=f"max by (id, kind, platform, host, device, suite, test) ({held})",
        )
