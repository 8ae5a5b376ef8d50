"""The MindSpore gate's log: blocks of rows, each under a `case_dirname:` line naming its run."""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

from whyred.events.decoration import undecorated
from whyred.readers.case import Case, Format, Found
from whyred.readers.dates import AmbiguousDateError, DateReader
from whyred.readers.problems import UnreadableError, rejection
from whyred.readers.source import Source
from whyred.readers.values import parse_duration, parse_outcome, whole_number

_HEADING = re.compile(r"case_dirname\s*:\s*([^\s,;\"]*)", re.IGNORECASE)
_SEPARATORS = ",;\t|"
_TITLE_LINES = 10
_PART_OF_A_ROW = re.compile(r"[\w.-]+([,;\t|])[\w.-]*\1\d")


class _GateRow(NamedTuple):
    host: str
    platform: str
    device: str
    suite: str
    test: str
    position: str
    outcome: str
    seconds: str
    finished: str
    finished_again: str
    level: str


def _split(line: str) -> _GateRow | None:
    width = len(_GateRow._fields)
    for separator in _SEPARATORS:
        if line.count(separator) < width - 1:
            continue
        try:
            cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator))]
        except csv.Error:
            return None
        while len(cells) > width and not cells[-1]:
            cells.pop()
        if len(cells) >= width:
            # Nothing is quoted, so a test's parameters may hold the separator.
            test = separator.join(cells[4:-6])
            return _GateRow._make([*cells[:4], test, *cells[-6:]])
    return None


def _is_result(line: str) -> bool:
    row = _split(line)
    if row is None or whole_number(row.position) is None or not parse_outcome(row.outcome):
        return False
    return row.finished == row.finished_again != ""


def _plain(line: str) -> str:
    return undecorated(line).text.strip(" ")


def _first_lines(source: Source) -> list[str]:
    return [_plain(line) for line in source.head.strip().splitlines()]


def _recognises(source: Source) -> bool:
    lines = _first_lines(source)
    if _HEADING.search(source.head):
        return source.live or any(map(_split, lines))
    return any(map(_is_result, lines[:_TITLE_LINES]))


def _read(source: Source) -> Iterator[Found]:
    dates = source.options.date_reader()
    dates.learn(row.finished for row in map(_split, _first_lines(source)) if row)
    block: dict[str, str] = {}
    for number, line in enumerate(map(_plain, source.lines()), 1):
        if heading := _HEADING.search(line):
            block = _block_fields(heading[1])
        elif (row := _split(line)) and whole_number(row.position) is not None:
            try:
                yield _case(row, block, dates, source, number)
            except AmbiguousDateError as error:
                raise UnreadableError(str(error), number) from None
            except ValueError as error:
                yield rejection(source.name, number, str(error))
        elif _PART_OF_A_ROW.match(line):
            yield rejection(source.name, number, f"a row needs {len(_GateRow._fields)} columns")


def _block_fields(folder: str) -> dict[str, str]:
    """`./343324/c42da6e0/failed` is the run `343324/c42da6e0` of the build `343324`."""
    parts = [part for part in re.split(r"[/\\]", folder) if part not in ("", ".")]
    if parts and parse_outcome(parts[-1]):
        parts.pop()
    parts = parts[-2:]
    return {"run": "/".join(parts), "build": parts[0]} if parts else {}


def _case(
    row: _GateRow, block: dict[str, str], dates: DateReader, source: Source, line: int
) -> Case:
    outcome = parse_outcome(row.outcome)
    if outcome is None:
        raise ValueError(f"{row.outcome[:40]!r} is not an outcome such as pass or fail")
    finished = dates.read(row.finished) if row.finished else None
    fields = {
        **block,
        "host": row.host,
        "platform": row.platform,
        "devices": re.findall(r"(?<![\d.])\d+", row.device),
        "labels": {"level": row.level} if row.level else None,
    }
    return Case(
        row.suite,
        row.test,
        outcome,
        duration=parse_duration(row.seconds, decimal=source.options.decimal),
        time=finished,
        position=f"{row.position} at {finished}",
        line=line,
        fields=fields,
    )


FORMAT = Format("the MindSpore gate log", _recognises, _read)
