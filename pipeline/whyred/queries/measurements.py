"""A test's errors against their limits, by measurement, platform and window."""

import math
from collections import defaultdict
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct

from whyred.events.times import format_time
from whyred.judge.detectors.tolerance.series import shares
from whyred.queries.shapes import ChangeName, Count, Timestamp, schema_name
from whyred.slices import paced
from whyred.stages.project import Project
from whyred.store.arrays import Array
from whyred.store.entities import Host, RunPart, Test
from whyred.store.readings import Gauge

_SAMPLES = 80
# The most that a sample keeps: readings over the limit, mainline branches, and each one's steps.
_OVER_LIMIT, _BRANCHES, _STEPS = 50, 4, 3
SpelledNumber = float | Literal["NaN", "Infinity", "-Infinity"]


class MeasurementWindow(Struct):
    """A share is an error divided by its limit. It is null where there are no readings."""

    readings: Count
    over_limit: Count
    median_share: SpelledNumber | None
    worst_share: SpelledNumber | None


class MeasurementSample(Struct):
    time: Timestamp
    value: SpelledNumber
    limit: SpelledNumber
    share: SpelledNumber
    run: str
    branch: str
    change: ChangeName


@schema_name("Gauge")
class MeasurementSeries(Struct):
    """One measurement of one test, on one platform."""

    name: str
    dtype: str
    platform: str
    windows: dict[str, MeasurementWindow]
    mainline: Annotated[
        dict[str, MeasurementWindow], Meta(description="Like `windows`, but without the changes.")
    ]
    readings: Annotated[Count, Meta(description="All that `samples` is taken from.")]
    over_limit: Annotated[Count, Meta(description="Of those. NaN is over any limit.")]
    samples: Annotated[
        list[MeasurementSample],
        Meta(
            description=f"At most {_SAMPLES}, newest first. They include the extremes, the latest "
            f"on mainline, and up to {_OVER_LIMIT} that are over their limit."
        ),
    ]


def measurements_of(
    project: Project, test: Test, host: Host | None = None
) -> list[MeasurementSeries]:
    """Return the test's series, on one host or on all."""
    described = []
    for gauge, readings in paced(sorted(project.store.readings.of(test).items())):
        by_platform = defaultdict(list)
        for part in map(project.store.parts.__getitem__, _part_ids(readings)):
            if host in (None, part.host):
                by_platform[part.platform].append(part)
        for platform, parts in sorted(by_platform.items()):
            series = readings[_is_in(readings, parts)]
            series = series[np.argsort(series["time"], kind="stable")]
            described.append(_describe(project, gauge, platform, series, parts))
    return described


def _describe(
    project: Project, gauge: Gauge, platform: str, series: Array, parts: list[RunPart]
) -> MeasurementSeries:
    share, mainline = shares(series), [part for part in parts if not part.change_name]
    on_mainline = _is_in(series, mainline)
    inside = {w.name: series["time"] >= w.start(project.clock) for w in project.tallies.windows}
    latest = sorted(mainline, key=lambda part: -part.last_time)
    branches = [
        np.flatnonzero(_is_in(series, [part for part in mainline if part.branch == branch]))
        for branch in list(dict.fromkeys(part.branch for part in latest))[:_BRANCHES]
    ]
    chosen = _sample(series, share, branches)
    return MeasurementSeries(
        *gauge,
        platform,
        windows={name: _summarise(share[each]) for name, each in inside.items()},
        mainline={name: _summarise(share[each & on_mainline]) for name, each in inside.items()},
        readings=len(series),
        over_limit=int((share > 1).sum()),
        samples=[_describe_reading(project, series[each], share[each]) for each in chosen],
    )


def _part_ids(readings: Array) -> list[int]:
    return list(np.unique(readings["part"]).astype(np.intp).tolist())


def _is_in(readings: Array, parts: list[RunPart]) -> Array:
    return np.isin(readings["part"].astype(np.intp), [part.id for part in parts])


def _summarise(share: Array) -> MeasurementWindow:
    return MeasurementWindow(
        readings=len(share),
        over_limit=int((share > 1).sum()),
        median_share=_number(np.median(share)) if len(share) else None,
        worst_share=_number(share.max()) if len(share) else None,
    )


def _sample(series: Array, share: Array, branches: list[Array]) -> list[int]:
    """Choose the readings to show, newest first. `branches` has the places of each one's.

    Those that someone would look for come first. The rest are spread evenly, so a drift shows.
    """
    values, limits, everything = series["value"], series["limit"], np.arange(len(series))
    wanted = [everything[[0, -1]], *(own[-1:] for own in branches)]
    for is_odd in (np.isnan, np.isposinf, np.isneginf):
        wanted.append(np.flatnonzero(is_odd(values))[-1:])
    for column in (share, np.abs(values), -np.abs(values), limits):
        wanted.append(np.where(np.isfinite(column), column, -np.inf).argmax(0, keepdims=True))
    wanted.append(_evenly(np.flatnonzero(share > 1), _OVER_LIMIT))
    for own in branches:
        # Both sides of a step in the limit, so that it is drawn where it was.
        steps = np.flatnonzero(limits[own[1:]] != limits[own[:-1]])[-_STEPS:]
        wanted += [own[steps], own[steps + 1]]
    chosen = list(dict.fromkeys(np.concatenate(wanted).tolist()))[:_SAMPLES]
    others = _evenly(np.delete(everything, chosen), _SAMPLES - len(chosen))
    return sorted([*chosen, *others.tolist()], reverse=True)


def _evenly(places: Array, most: int) -> Array:
    spread = np.linspace(len(places) - 1, 0, min(len(places), most))
    chosen: Array = places[spread.round().astype(np.intp)]
    return chosen


def _describe_reading(project: Project, reading: Array, share: float) -> MeasurementSample:
    part = project.store.parts[int(reading["part"])]
    return MeasurementSample(
        time=format_time(float(reading["time"])),
        value=_number(float(reading["value"])),
        limit=_number(float(reading["limit"])),
        share=_number(share),
        run=part.run.name,
        branch=part.branch,
        change=part.change_name,
    )


def _number(value: float) -> SpelledNumber:
    """Spell NaN and the infinities, which JSON lacks, as an event does."""
    if math.isfinite(value):
        return float(value)
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
