"""The measure on real jobs' logs: whether the error is the line that their project picks."""

import csv
from collections.abc import Iterator
from pathlib import Path

from whyred.events.error_line import LONGEST_ERROR, read_message
from whyred.events.text import without_escapes


def right_lines(folder: Path) -> Iterator[bool]:
    with (folder / "expected.tsv").open(newline="") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            log = (folder / row["file"]).read_text("utf-8")
            error = read_message(log, is_output=True).error[:LONGEST_ERROR]
            yield bool(error) and error in without_escapes(log.split("\n")[int(row["line"]) - 1])


def errors_found(folder: Path) -> Iterator[str]:
    right = list(right_lines(folder))
    yield f"the error is the marked line in {sum(right)} of {len(right)} logs"
