"""Fetching a workflow run's artifacts, finding each one's job, and reading their reports."""

import math
import os
import zipfile
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from whyred.events.errors import TooLargeError, WhyredError
from whyred.events.model import JobStatus, Result
from whyred.github.api import WorkflowApi
from whyred.github.payloads import Artifact, seconds
from whyred.queries.builds.job_matching import names_leg
from whyred.readers.reading import Problem, ReadOptions, read_paths
from whyred.runner.delivery.masking import Masker, mask_names
from whyred.store.entities import leg_of

# Each file's checksum and size.
Contents = frozenset[tuple[int, int]]


async def fetch(api: WorkflowApi, artifact: Artifact, path: Path, most_bytes: int) -> Contents:
    async def save(chunks: AsyncIterator[bytes]) -> None:
        with path.open("wb") as file:
            async for chunk in chunks:
                if file.write(chunk) and file.tell() > most_bytes:
                    raise TooLargeError("it is larger than --artifact-megabytes")

    await api.download(f"/actions/artifacts/{artifact.id}/zip", save)
    try:
        with zipfile.ZipFile(path) as archive:
            return frozenset((f.CRC, f.file_size) for f in archive.infolist() if f.file_size)
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise WhyredError("it is no zip file, or is damaged") from None


def uploaders_of(artifact: Artifact, jobs: list[JobStatus]) -> list[JobStatus]:
    """Return the jobs that may have uploaded it. GitHub says only when that happened."""
    created = seconds(artifact.created_at)
    running = [job for job in jobs if job.host and job.started <= created <= job.time]
    legs = [job for job in running if (leg := leg_of(job.name)) and names_leg(artifact.name, leg)]
    if len(legs) > 1:
        legs = [job for job in legs if names_leg(artifact.name, job.name.partition(" (")[0])]
    return legs if len(legs) == 1 else running


@dataclass
class ArtifactReports:
    """`is_whole` is false if something that may have held a failure could not be read."""

    results: list[Result] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    is_whole: bool = True


def read_reports(archives: dict[Path, Artifact], run: str) -> ArtifactReports:
    """Read the artifacts together, so that a report and a log of the same tests count once."""
    reports, mask = ArtifactReports(), Masker(os.environ)
    created = max(seconds(each.created_at) for each in archives.values())
    others = 0
    for item in read_paths(archives, ReadOptions(run=run, time=created or None)):
        if isinstance(item, Result) and item.run == run:
            item.message = mask(item.message)
            mask_names(item, mask)
            reports.results.append(item)
        elif isinstance(item, Result):
            others += 1
        # An artifact that holds no report at all is no error.
        elif (
            isinstance(item, Problem)
            and item.severity == "error"
            and Path(item.place) not in archives
        ):
            text = f"{item.place}: {item.message}"
            for path, artifact in archives.items():
                text = text.replace(str(path), artifact.name)
            reports.problems.append(mask(text))
            reports.is_whole = False
    if others:
        reports.problems.append(f"{others:,} results that name another run are left out")
    return reports


def earlier_authors(
    results: list[Result], job: JobStatus, jobs: list[JobStatus]
) -> list[JobStatus]:
    """Return the jobs in which the tests ran, if this one only gathered their reports."""
    times = {result.time for result in results}
    if max(times, default=math.inf) >= job.started:
        return []
    earlier = (each for each in jobs if each.time <= job.started)
    return [each for each in earlier if any(each.started <= time <= each.time for time in times)]


def placed(
    results: list[Result], fields: dict[str, Any], span: tuple[float, float]
) -> Iterator[Result]:
    """Give the results these fields whatever a file said, and times within the `span`."""
    repeats: dict[tuple[object, ...], int] = {}
    counts: Counter[tuple[str, str, str]] = Counter()
    for result in results:
        # Results that only a file's own host or job told apart must stay apart.
        test = result.suite, result.test, result.variant
        series = (*test, result.host, result.job, result.platform, result.repeat)
        if series not in repeats:
            counts[test] += 1
            repeats[series] = counts[test]
        moment = min(max(result.time, span[0]), span[1])
        yield replace(result, **fields, repeat=repeats[series], time=moment)
