"""Which failed attempts of a run were made good by a later attempt."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from whyred.store.entities import Failure, Leg
from whyred.store.rows import Rows

# Rows keep no higher attempt number.
_LAST_ATTEMPT = 15


class _Slot(NamedTuple):
    """What a retry shares with the attempt before it. It may move to another host."""

    job: str
    platform: str
    test: int
    repeated: bool


class _Pass(NamedTuple):
    attempt: int
    leg: Leg


def passed_on_retry(rows_by_leg: Mapping[Leg, Rows]) -> set[Failure]:
    """One pass makes good one series of attempts, never another repeat's or host's as well."""
    passes: dict[_Slot, list[_Pass]] = defaultdict(list)
    for leg, rows in rows_by_leg.items():
        retries = rows[rows.passed & (rows.attempt > 1)]
        columns = (retries.test.tolist(), retries.repeated.tolist(), retries.attempt.tolist())
        for test, repeated, attempt in zip(*columns, strict=True):
            passes[_Slot(leg.job, leg.platform, test, repeated)].append(_Pass(attempt, leg))

    failures: dict[tuple[_Slot, int], list[Failure]] = defaultdict(list)
    for leg in rows_by_leg:
        for failure in leg.failures:
            slot = _Slot(leg.job, leg.platform, failure.test.id, failure.repeat > 1)
            if slot in passes:
                failures[slot, failure.repeat].append(failure)

    made_good: set[Failure] = set()
    for (slot, _), attempts in failures.items():
        for series, own_leg in _series(attempts):
            last = min(max(failure.attempt for failure in series), _LAST_ATTEMPT - 1)
            later = [p for p in passes[slot] if p.attempt > last and own_leg in (None, p.leg)]
            if later:
                passes[slot].remove(min(later, key=lambda found: found.attempt))
                made_good.update(series)
    return made_good


def _series(failures: list[Failure]) -> list[tuple[list[Failure], Leg | None]]:
    """One series, unless two hosts failed the same attempt: then each must retry for itself."""
    tried = {(failure.attempt, failure.leg) for failure in failures}
    if len(tried) == len({attempt for attempt, _ in tried}):
        return [(failures, None)]
    by_leg: dict[Leg, list[Failure]] = defaultdict(list)
    for failure in failures:
        by_leg[failure.leg].append(failure)
    return [(series, leg) for leg, series in by_leg.items()]
