"""A test's errors against their limits, by measurement, platform and window."""

import math

import numpy as np

from whyred.events.finding import Json
from whyred.events.times import format_time
from whyred.stages.project import Project
from whyred.store.arrays import Array
from whyred.store.entities import Test

_SAMPLES = 80


def measurements_of(project: Project, test: Test) -> list[Json]:
    described = []
    for (name, dtype), readings in sorted(project.store.readings.of(test).items()):
        parts, part_of_reading = np.unique(readings["part"].astype(np.intp), return_inverse=True)
        platforms = np.array(
            [project.store.parts[part].platform for part in parts.tolist()], object
        )
        for platform in sorted(set(platforms)):
            series = readings[(platforms == platform)[part_of_reading]]
            series = series[np.argsort(series["time"], kind="stable")]
            gauge = {"name": name, "dtype": dtype, "platform": platform}
            described.append(gauge | _describe(project, series))
    return described


def _describe(project: Project, series: Array) -> Json:
    times, shares = series["time"], _shares(series)
    windows = {}
    for window in project.tallies.windows:
        within = shares[times >= window.start(project.clock)]
        windows[window.name] = {
            "readings": len(within),
            "over_limit": int((within > 1).sum()),
            "median_share": _number(np.median(within)) if len(within) else None,
            "worst_share": _number(within.max()) if len(within) else None,
        }
    # Spread over the whole series, so that a slow drift shows.
    chosen = np.linspace(len(series) - 1, 0, min(len(series), _SAMPLES)).round().astype(np.intp)
    samples = [
        {
            "time": format_time(float(reading["time"])),
            "value": _number(reading["value"]),
            "limit": _number(reading["limit"]),
            "share": _number(share),
        }
        for reading, share in zip(series[chosen], shares[chosen], strict=True)
    ]
    return {"windows": windows, "samples": samples}


def _shares(series: Array) -> Array:
    """Each error as a share of its limit. An error that is not a number is past any limit."""
    with np.errstate(all="ignore"):
        shares = np.abs(series["value"]) / series["limit"]
    return np.where(series["value"] == 0, 0, np.where(np.isnan(shares), np.inf, shares))


def _number(value: float) -> float | str:
    """JSON has no such numbers, so they are spelled as in an event."""
    if math.isfinite(value):
        return float(value)
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
