"""The templates' environment. Whatever they print is escaped, and its control characters shown."""

import re
from collections import defaultdict
from functools import cache
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from whyred.events.finding import Json
from whyred.events.limits import shorten
from whyred.events.outcomes import FAILURES, JOB_TEST, PASSES
from whyred.events.text import printable, short_commit
from whyred.events.times import RFC_3339
from whyred.printing import wording
from whyred.web.pages import charts
from whyred.web.pages.parameters import page_size

STATIC = Path(__file__).with_name("static")
_HEADING = re.compile(r"<h1\b[^>]*>(.*?)</h1>", re.DOTALL)
_is_time = re.compile(RFC_3339).fullmatch


def render(template: str, /, **values: object) -> str:
    return _environment().get_template(f"{template}.html").render(values)


def style() -> Markup:
    """Return every style sheet, for a page that must hold its own."""
    return Markup("".join(path.read_text("utf-8") for path in sorted(STATIC.glob("*.css"))))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("whyred.web.pages"),
        autoescape=True,
        finalize=_visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(wording=wording, charts=charts, zip=zip, page_size=page_size)
    environment.filters.update(
        number=_number,
        percent=_percent,
        rate=charts.rate,
        outcome_class=_outcome_class,
        by_group=_by_group,
        heading=_heading,
        printable=printable,
        shorten=shorten,
        short_commit=short_commit,
    )
    environment.tests.update(
        time=lambda value: isinstance(value, str) and _is_time(value) and value.endswith("Z"),
        job=lambda subject: subject.get("test") == JOB_TEST,
        web_address=wording.is_web_address,
        records=_are_records,
        readings=charts.are_readings,
    )
    return environment


def _visible(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _heading(html: str) -> str:
    """Return the text of a page's first heading, which names its subject."""
    found = _HEADING.search(html)
    return Markup(found[1]).striptags() if found else ""


def _number(value: float | str | None) -> str:
    """Format a number. A string is the API's spelling of NaN or an infinity."""
    if value is None or isinstance(value, str):
        return value or "\N{EN DASH}"
    return f"{value:,.0f}" if isinstance(value, int) or 100 <= abs(value) < 1e9 else f"{value:.3g}"


def _percent(share: float | str | None) -> str:
    if share is None or isinstance(share, str):
        return _number(share)
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    if 0 < share < 0.1 or 0.99 < share < 1:
        return f"{share:.1%}"
    return f"{_number(round(share * 100, 0))}%"


def _are_records(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, dict) for v in value)


def _outcome_class(outcome: str) -> str:
    return "failed" if outcome in FAILURES else "passed" if outcome in PASSES else "skipped"


def _by_group(findings: list[Json]) -> list[list[Json]]:
    """Group the findings that have the same kind and the same `group`."""
    groups = defaultdict(list)
    for finding in findings:
        groups[finding["kind"], finding["group"]].append(finding)
    return list(groups.values())
