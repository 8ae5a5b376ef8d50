"""A test's errors against their limits, by measurement, platform and window."""

import math
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct

from whyred.events.times import format_time
from whyred.queries.shapes import Count, Timestamp, schema_name
from whyred.stages.project import Project
from whyred.store.arrays import Array
from whyred.store.entities import Test

_SAMPLES = 80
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


@schema_name("Gauge")
class MeasurementSeries(Struct):
    """One measurement of one test, on one platform."""

    name: str
    dtype: str
    platform: str
    windows: dict[str, MeasurementWindow]
    samples: Annotated[
        list[MeasurementSample], Meta(description=f"At most {_SAMPLES}, newest first.")
    ]


def measurements_of(project: Project, test: Test) -> list[MeasurementSeries]:
    described = []
    for (name, dtype), readings in sorted(project.store.readings.of(test).items()):
        parts, part_of_reading = np.unique(readings["part"].astype(np.intp), return_inverse=True)
        platforms = np.array(
            [project.store.parts[part].platform for part in parts.tolist()], object
        )
        for platform in sorted(set(platforms)):
            series = readings[(platforms == platform)[part_of_reading]]
            series = series[np.argsort(series["time"], kind="stable")]
            shares = _shares(series)
            windows = {
                window.name: _summarise(shares[series["time"] >= window.start(project.clock)])
                for window in project.tallies.windows
            }
            samples = _sample(series, shares)
            described.append(MeasurementSeries(name, dtype, platform, windows, samples))
    return described


def _summarise(shares: Array) -> MeasurementWindow:
    return MeasurementWindow(
        readings=len(shares),
        over_limit=int((shares > 1).sum()),
        median_share=_number(np.median(shares)) if len(shares) else None,
        worst_share=_number(shares.max()) if len(shares) else None,
    )


def _sample(series: Array, shares: Array) -> list[MeasurementSample]:
    """Take readings evenly from the whole series, so that a slow drift shows."""
    chosen = np.linspace(len(series) - 1, 0, min(len(series), _SAMPLES)).round().astype(np.intp)
    return [
        MeasurementSample(
            time=format_time(float(reading["time"])),
            value=_number(reading["value"]),
            limit=_number(reading["limit"]),
            share=_number(share),
        )
        for reading, share in zip(series[chosen], shares[chosen], strict=True)
    ]


def _shares(series: Array) -> Array:
    """Divide each error by its limit. An error that is not a number is past any limit."""
    with np.errstate(all="ignore"):
        shares = np.abs(series["value"]) / series["limit"]
    return np.where(series["value"] == 0, 0, np.where(np.isnan(shares), np.inf, shares))


def _number(value: float) -> SpelledNumber:
    """Spell NaN and the infinities, which JSON lacks, as an event does."""
    if math.isfinite(value):
        return float(value)
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
