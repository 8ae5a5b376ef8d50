"""Which failed attempts of a run passed on a retry."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from whyred.store.entities import Failure, RunPart
from whyred.store.rows import Rows

# Rows keep no higher attempt number.
_LAST_ATTEMPT = 15


class _RetryKey(NamedTuple):
    """What a retry shares with the attempt before it. It may move to another host."""

    job: str
    platform: str
    test: int
    repeated: bool


class _Pass(NamedTuple):
    attempt: int
    part: RunPart


def passed_on_retry(rows_by_part: Mapping[RunPart, Rows]) -> set[Failure]:
    """Return the failures that a later attempt passed. One pass counts for one series only."""
    passes: dict[_RetryKey, list[_Pass]] = defaultdict(list)
    for part, rows in rows_by_part.items():
        retries = rows[rows.passed & (rows.attempt > 1)]
        columns = (retries.test.tolist(), retries.repeated.tolist(), retries.attempt.tolist())
        for test, repeated, attempt in zip(*columns, strict=True):
            passes[_RetryKey(part.job, part.platform, test, repeated)].append(_Pass(attempt, part))

    failures: dict[tuple[_RetryKey, int], list[Failure]] = defaultdict(list)
    for part in rows_by_part:
        for failure in part.failures:
            key = _RetryKey(part.job, part.platform, failure.test.id, failure.repeat > 1)
            if key in passes:
                failures[key, failure.repeat].append(failure)

    retried: set[Failure] = set()
    for (key, _), attempts in failures.items():
        for series, own_part in _series(attempts):
            last = min(max(failure.attempt for failure in series), _LAST_ATTEMPT - 1)
            later = [p for p in passes[key] if p.attempt > last and own_part in (None, p.part)]
            if later:
                passes[key].remove(min(later, key=lambda found: found.attempt))
                retried.update(series)
    return retried


def _series(failures: list[Failure]) -> list[tuple[list[Failure], RunPart | None]]:
    """Split a test's failures into series of attempts, each with the part that must retry it.

    They are one series, which any part may retry, unless two parts failed the same attempt.
    """
    tried = {(failure.attempt, failure.part) for failure in failures}
    if len(tried) == len({attempt for attempt, _ in tried}):
        return [(failures, None)]
    by_part: dict[RunPart, list[Failure]] = defaultdict(list)
    for failure in failures:
        by_part[failure.part].append(failure)
    return [(series, part) for part, series in by_part.items()]
