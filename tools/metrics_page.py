"""Writes the tables of docs/metrics.md from the catalogue: `python -m tools.metrics_page`."""

from pathlib import Path

from whyred.metrics.catalogue import CATALOGUE, MetricGroup

PAGE = Path(__file__).resolve().parents[1] / "docs" / "metrics.md"
MARK = "<!-- `make generate` writes the rest of this page. -->\n"
_HEADINGS: dict[MetricGroup, str] = {
    "process": "From every process",
    "findings": "Findings, from `whyred serve`",
    "actions": "Actions, from a `whyred serve` that has any set up",
    "windows": "Windows, from the process that owns the project",
}


def render() -> str:
    lines = [PAGE.read_text().partition(MARK)[0] + MARK.rstrip()]
    for source, metrics in CATALOGUE.items():
        lines += ["", f"## {_HEADINGS[source]}", ""]
        lines += ["| Metric | Type | Labels | Meaning |", "| --- | --- | --- | --- |"]
        for metric in metrics:
            labels = ", ".join(f"`{label}`" for label in metric.labels)
            lines.append(f"| `{metric.name}` | {metric.type} | {labels} | {metric.help} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render())
