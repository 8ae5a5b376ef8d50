"""Errors against their limits, over time."""

import math
from collections import defaultdict
from collections.abc import Callable
from statistics import median_low
from typing import NamedTuple

from whyred.events.finding import Json
from whyred.events.times import parse_time

# Past this ratio to the usual limit, one number would flatten the others on a linear scale.
_LINEAR_RANGE = 25
_STEPS = 4
# The top of the scale. NaN and the infinities are drawn above it.
_TOP_UNDER_BAND = 16
_SMALLEST, _LARGEST = 1e-300, 1e300


class PlotPoint(NamedTuple):
    """`own_limit` is the height of a change's limit, unless mainline had the same one then."""

    left: float
    top: float
    is_over: bool
    own_limit: float | None
    reading: Json


class LimitLine(NamedTuple):
    """The limit of one mainline branch, and its last value."""

    branch: str
    corners: str
    limit: float | str


class Plot(NamedTuple):
    points: list[PlotPoint]
    lines: list[LimitLine]
    ticks: list[tuple[float, str]]
    is_logarithmic: bool


class _Scale(NamedTuple):
    """`share` gives a number's height, from 0 to 1."""

    share: Callable[[float], float]
    ticks: list[float]
    is_logarithmic: bool


def are_readings(records: list[Json]) -> bool:
    try:
        for record in records:
            _ = parse_time(record["time"]), float(record["value"]), float(record["limit"])
    except (KeyError, TypeError, ValueError, OverflowError):
        return False
    return all(isinstance(record["time"], str) for record in records)


def nearest_limit_first(series: list[Json]) -> list[Json]:
    """Sort a test's measurements by their worst share of a limit, which every sample has."""
    return sorted(series, key=lambda each: -max(float(r["share"]) for r in each["samples"]))


def plot(readings: list[Json]) -> Plot:
    """Plot the errors' sizes, oldest on the left. A reading with a `change` is not mainline's."""
    readings = sorted(readings, key=lambda reading: parse_time(reading["time"]))
    errors = [abs(float(reading["value"])) for reading in readings]
    limits = [float(reading["limit"]) for reading in readings]
    scale = _scale_for(errors, limits)
    ceiling = 0 if all(map(math.isfinite, errors + limits)) else _TOP_UNDER_BAND

    def top(number: float) -> float:
        if not math.isfinite(number):
            return 0
        return round(100 - min(max(scale.share(number), 0), 1) * (100 - ceiling), 2)

    first = [reading for reading in readings if not reading.get("change")][:1]
    points: list[PlotPoint] = []
    corners, latest = defaultdict[str, list[str]](list), dict[str, Json]()
    for left, error, limit, reading in zip(_lefts(readings), errors, limits, readings, strict=True):
        own_limit = None
        if not reading.get("change"):
            branch = str(reading.get("branch") or "")
            before = float(latest.get(branch, reading)["limit"])
            corners[branch] += [f"{left},{top(before)}", f"{left},{top(limit)}"]
            latest[branch] = reading
        elif all(float(each["limit"]) != limit for each in latest.values() or first):
            own_limit = top(limit)
        is_over = not math.isfinite(error) or (error > 0 and not error <= limit)
        points.append(PlotPoint(left, top(error), is_over, own_limit, reading))
    lines = [
        LimitLine(branch, " ".join([*corners[branch], f"100,{top(float(limit))}"]), limit)
        for branch, limit in ((branch, reading["limit"]) for branch, reading in latest.items())
    ]
    ticks = [(top(tick), f"{tick:g}") for tick in scale.ticks]
    band = [(0.0, "NaN, \N{INFINITY}")] if ceiling else []
    return Plot(points, lines, ticks + band, scale.is_logarithmic)


def _lefts(readings: list[Json]) -> list[float]:
    """Place them by time, or side by side if they all have one time."""
    times = [parse_time(reading["time"]) for reading in readings]
    if span := times[-1] - times[0]:
        return [round(100 * (time - times[0]) / span, 2) for time in times]
    return [round(100 * (place + 0.5) / len(times), 2) for place in range(len(times))]


def _scale_for(errors: list[float], limits: list[float]) -> _Scale:
    def drawable(numbers: list[float]) -> list[float]:
        return [min(max(each, _SMALLEST), _LARGEST) for each in numbers if 0 < each < math.inf]

    numbers = drawable(errors + limits) or [1]
    lowest, highest = min(numbers), max(numbers)
    if highest / _LINEAR_RANGE > median_low(drawable(limits) or numbers):
        return _logarithmic(math.floor(math.log10(lowest)), math.ceil(math.log10(highest)))
    unit = 10.0 ** math.floor(math.log10(highest / _STEPS))
    step = next(each * unit for each in (1, 2, 5, 10, 20) if each * unit * _STEPS >= highest)
    ticks = [step * place for place in range(math.ceil(round(highest / step, 9)) + 1)]
    return _Scale(lambda number: number / ticks[-1], ticks, is_logarithmic=False)


def _logarithmic(low: int, high: int) -> _Scale:
    """Return a scale between two powers of ten. Zero is drawn at its foot."""
    powers = range(high, low - 1, -math.ceil((high - low) / _STEPS))
    return _Scale(
        lambda number: (math.log10(number) - low) / (high - low) if number > 0 else 0,
        [10.0**power for power in powers],
        is_logarithmic=True,
    )
