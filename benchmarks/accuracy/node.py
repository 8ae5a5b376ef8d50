"""The measure on Node.js's failures: whether hosts are named when their disks were full."""

import csv
import lzma
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from whyred.events.model import Result
from whyred.events.times import DAY
from whyred.settings import Settings
from whyred.stages.replay import replay

_FULL_DISK = re.compile("no space left|not enough space", re.IGNORECASE)


def full_disks(folder: Path) -> Iterator[str]:
    """Monitoring says when a disk was full. The failures' times are good to a day."""
    with lzma.open(folder / "node-failures.ndjson.xz") as lines:
        results = [msgspec.json.decode(line, type=Result) for line in lines]
    with (folder / "node-disk-full.csv").open(newline="") as file:
        spans = [
            (row["host"], int(row["start"]) - DAY, int(row["end"]) + DAY)
            for row in csv.DictReader(file)
        ]
    told = [result for result in results if _FULL_DISK.search(result.message)]
    shown = [
        (host, start, end)
        for host, start, end in spans
        if any(each.host == host and start <= each.time <= end for each in told)
    ]
    findings = replay(results, Settings()).findings
    named = sum(
        any(
            finding.subject.get("host") == host
            and finding.opened <= end
            and (finding.closed or end) >= start
            for finding in findings
        )
        for host, start, end in shown
    )
    yield f"{named} of the {len(shown)} full disks that a message shows are named"
    others = sum("host" not in finding.subject for finding in findings)
    yield f"{len(findings) - others} findings about hosts, and {others} others"
