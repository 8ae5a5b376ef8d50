"""Failures and daily totals as one flat table, in CSV or Parquet."""

import csv
import re
from collections.abc import Callable, Iterable
from datetime import date, datetime
from pathlib import Path
from typing import Any

import orjson

from whyred.events.errors import WhyredError
from whyred.events.finding import Json
from whyred.printing.wording import CAUSES

Columns = dict[str, type]
Pages = Iterable[list[Json]]

_SHARED: Columns = {"record": str, "project": str, "day": date}
_FAILURE_TEXTS = (
    *("run", "job", "build", "platform", "branch", "commit", "change", "host", "devices"),
    *("worker", "suite", "test", "variant", "outcome", "cause", "finding", "signature", "error"),
    *("reason", "message", "labels", "url"),
)
FAILURE_COLUMNS: Columns = {
    **_SHARED,
    "time": datetime,
    **dict.fromkeys(_FAILURE_TEXTS, str),
    "attempt": int,
    "repeat": int,
    "passed_on_retry": bool,
    "confidence": float,
}
DAY_COLUMNS: Columns = {
    **_SHARED,
    **dict.fromkeys(("results", "passed", "failed", "skipped", "runs", "red_runs"), int),
    **{f"red_runs_{cause}": int for cause in CAUSES},
    **dict.fromkeys(("hours", "card_hours"), float),
    **{f"card_hours_{cause}": float for cause in CAUSES},
}
# What a spreadsheet takes for a formula. Some trim blanks first, or read the full-width forms.
_FORMULA = re.compile(r"[\t\r\n]|[\s\x00]*[-=+@\uff0d\uff1d\uff0b\uff20]")


def failure_row(project: str, failure: Json) -> Json:
    return failure | {
        "record": "failure",
        "project": project,
        "day": failure["time"][:10],
        "devices": ",".join(failure["devices"]),
        "labels": orjson.dumps(failure["labels"]).decode(),
    }


def day_row(project: str, day: Json) -> Json:
    by_cause = {each["cause"]: each for each in day["causes"]}
    row = day | {"record": "day", "project": project}
    for cause in CAUSES:
        cost = by_cause.get(cause, {"runs": 0, "card_hours": 0.0})
        row |= {f"red_runs_{cause}": cost["runs"], f"card_hours_{cause}": cost["card_hours"]}
    return row


def write_csv(path: Path, columns: Columns, pages: Pages) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        for page in pages:
            writer.writerows([_inert(row.get(name)) for name in columns] for row in page)


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def write_parquet(path: Path, columns: Columns, pages: Pages) -> None:
    try:
        import pyarrow as pa
        from pyarrow.parquet import ParquetWriter
    except ImportError:
        raise WhyredError("Parquet needs the extra `parquet`: install it, or write CSV") from None
    types = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
    types |= {date: pa.date32(), datetime: pa.timestamp("ms", "UTC")}
    schema = pa.schema([(name, types[kind]) for name, kind in columns.items()])
    with ParquetWriter(path, schema) as writer:
        for page in pages:
            cells = {n: [_typed(row.get(n), kind) for row in page] for n, kind in columns.items()}
            writer.write_table(pa.table(cells, schema))


def _typed(cell: Any, kind: type) -> object:
    return kind.fromisoformat(cell) if cell and issubclass(kind, date) else cell


WRITERS: dict[str, Callable[[Path, Columns, Pages], None]] = {
    ".csv": write_csv,
    ".parquet": write_parquet,
}
