"""Failure rates, as figures and as shades."""

from collections.abc import Iterable

from whyred.events.finding import Json
from whyred.events.times import span_seconds

_HEAT_STEPS = (0, 0.02, 0.1, 0.25, 0.5)


def rate(counts: Json) -> float | None:
    """Return the share of results that failed, leaving out skips."""
    tried = counts["passed"] + counts["failed"]
    return counts["failed"] / tried if tried else None


def heat(counts: Json) -> int:
    """Grade the failure rate from 0, for no failure, to 5."""
    return sum((rate(counts) or 0) > step for step in _HEAT_STEPS)


def whole_percent(counts: Json) -> str:
    """Round the failure rate. It is 0 only with no failure, and 100 only with no pass."""
    percent = 100 * (rate(counts) or 0)
    return "<1" if 0 < percent < 1 else ">99" if 99 < percent < 100 else f"{percent:.0f}"


def longest_window(names: Iterable[str]) -> str:
    return max(names, key=span_seconds)
