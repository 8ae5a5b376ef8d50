"""What CI systems add to a line of output."""

import re
from typing import NamedTuple

from whyred.events.text import without_escapes

_STAMP = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
_PREFIX = re.compile(
    rf"""
    (?:[^\t]{{1,200}}\t[^\t]{{1,200}}\t\ufeff?(?=\d{{4}}-))?  # gh run view --log: job and step
    (?:
        \[(?P<bracketed>{_STAMP})\]\ ?                        # Jenkins
      | (?P<bare>{_STAMP})                                    # GitHub Actions, Azure Pipelines
        (?:\ [0-9a-f]{{2}}[OE](?P<gitlab>[ +]|$)|\ |$)        # GitLab adds the stream
      | \[?\d\d:\d\d:\d\d(?:\.\d+)?\]?(?:\ \ ?|$)             # Jenkins with no date
    )""",
    re.VERBOSE,
)
_GITLAB_SECTION = re.compile(r"^section_\w+:\d+:[\w.-]+(?:\[[^\]]*\])?")
_BUILDKITE = re.compile(r"\x1b_bk;t=(\d{13})\x07")
_LOST_LINE_END = re.compile(rf" (?=\[{_STAMP}\](?: |$)|\d{{4}}-\d\d-\d\dT[\d:]{{8}}\.\d{{7}}Z )")


class Line(NamedTuple):
    text: str
    stamp: str = ""
    # GitLab breaks a line that was written in pieces: "+" continues the last, " " starts anew.
    gitlab: str = ""


def undecorated(raw: str) -> Line:
    stamp = ""
    if "\x1b" in raw:
        if buildkite := _BUILDKITE.search(raw):
            stamp = buildkite[1]
        raw = without_escapes(raw)
    if not raw.isascii():
        # A log copied from a web page has no-break spaces.
        raw = raw.removeprefix("\ufeff").replace("\xa0", " ")
    gitlab = ""
    if prefix := _PREFIX.match(raw):
        bracketed, bare, gitlab = prefix.groups("")
        raw, stamp = raw[prefix.end() :], bracketed or bare or stamp
    if raw.startswith(("section_start:", "section_end:")):
        raw = _GITLAB_SECTION.sub("", raw)
    return Line(raw, stamp, gitlab)


def split_lost_lines(raw: str) -> list[str]:
    """Mail and chat join a log's lines into one. Their timestamps show where each began."""
    return _LOST_LINE_END.split(raw)
