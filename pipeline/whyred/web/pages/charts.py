"""The geometry of the strips, the heat map and the plots. Positions are in percent."""

from collections import Counter, defaultdict
from datetime import date, timedelta
from typing import NamedTuple

from whyred.events.finding import Json
from whyred.events.outcomes import FAILURES
from whyred.events.times import format_time, parse_time
from whyred.printing.wording import gravest_first, minute

_STRIPS = 24
_HEAT_STEPS = (0, 0.02, 0.1, 0.25, 0.5)
_HEADROOM = 1.15
_FEWEST_SLOTS = 30
_FEWEST_BARS, _MOST_BARS = 7, 92


class Strip(NamedTuple):
    """`host` is None for the strip that gathers the hosts without one of their own."""

    host: str | None
    marks: list[tuple[float, Json]]
    width: float


class Plot(NamedTuple):
    points: list[tuple[float, float, Json]]
    limit_line: str


class TrendBar(NamedTuple):
    day: date
    runs: int
    red_runs: dict[str, int]


class Trend(NamedTuple):
    """`top` is the highest share of red runs."""

    bars: list[TrendBar]
    days_each: int
    top: float


def rate(counts: Json) -> float | None:
    """Return the share of results that failed, leaving out skips."""
    tried = counts["passed"] + counts["failed"]
    return counts["failed"] / tried if tried else None


def heat(counts: Json) -> int:
    """Grade the failure rate from 0, for no failure, to 5."""
    return sum((rate(counts) or 0) > step for step in _HEAT_STEPS)


def strips(history: list[Json]) -> list[Strip]:
    """Lay out one strip for each host. All share one axis, so a breakage lines up across them."""
    width = 100 / max(len(history), _FEWEST_SLOTS)
    marks = defaultdict(list)
    for age, result in enumerate(history, 1):
        marks[result["host"]].append((round(100 - age * width, 3), result))
    worst = sorted(marks, key=lambda host: -sum(r["outcome"] in FAILURES for _, r in marks[host]))
    shown = [Strip(host, marks[host], width) for host in sorted(worst[:_STRIPS])]
    others = [mark for host in worst[_STRIPS:] for mark in marks[host]]
    return [*shown, Strip(None, others, width)] if others else shown


def trend(days: list[Json], last_day: str) -> Trend:
    """Lay out a bar for each day since the first that has totals, or for each week of many."""
    last = date.fromisoformat(last_day)
    ages = [max((last - date.fromisoformat(day["day"])).days, 0) for day in days]
    width = 7 if max(ages) >= _MOST_BARS else 1
    runs, red = Counter[int](), defaultdict[int, Counter[str]](Counter)
    for age, day in zip(ages, days, strict=True):
        runs[age // width] += day["runs"]
        red[age // width].update({each["cause"]: each["runs"] for each in day["causes"]})
    bars = [
        TrendBar(
            last - timedelta(days=(place + 1) * width - 1),
            runs[place],
            {cause: red[place][cause] for cause in gravest_first(+red[place])},
        )
        for place in reversed(range(max(max(runs) + 1, _FEWEST_BARS)))
    ]
    return Trend(bars, width, max(red[place].total() / (n or 1) for place, n in runs.items()))


def step_start(period: Json, place: int) -> str:
    return minute(format_time(parse_time(period["start"]) + place * period["step_seconds"]))


def are_readings(records: list[Json]) -> bool:
    return all(
        isinstance(record.get("time"), str)
        and all(isinstance(record.get(key), int | float | str) for key in ("value", "limit"))
        for record in records
    )


def plot(readings: list[Json]) -> Plot:
    """Plot errors and their limits, oldest on the left. NaN and infinity go on the top edge."""
    readings = sorted(readings, key=lambda reading: reading["time"])
    numbers = [reading[key] for reading in readings for key in ("value", "limit")]
    top = max((abs(n) for n in numbers if isinstance(n, int | float)), default=0) or 1
    step = 100 / len(readings)

    def height(number: object) -> float:
        if not isinstance(number, int | float):
            return 0
        return round(100 - abs(number) / top / _HEADROOM * 100, 2)

    points, corners = [], []
    for place, reading in enumerate(readings):
        left, limit = place * step, height(reading["limit"])
        points.append((round(left + step / 2, 2), height(reading["value"]), reading))
        corners += [f"{left:.2f},{limit}", f"{left + step:.2f},{limit}"]
    return Plot(points, " ".join(corners))
