"""Bars over time."""

from collections import Counter, defaultdict
from datetime import date, timedelta
from typing import NamedTuple

from whyred.events.finding import Json
from whyred.events.times import format_time, parse_time
from whyred.printing.wording import gravest_first, minute

_FEWEST_BARS, _MOST_BARS = 7, 92


class TrendBar(NamedTuple):
    day: date
    runs: int
    red_runs: dict[str, int]


class Trend(NamedTuple):
    """`top` is the highest share of red runs."""

    bars: list[TrendBar]
    days_each: int
    top: float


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
