"""Telling a project's present from a history that is being replayed or imported."""

import math

from whyred.events.finding import Json
from whyred.events.times import MINUTE, parse_time, span_seconds
from whyred.settings.forges import ForgeSettings

# Results take this long to arrive in the best of times.
_USUAL_LAG = 5 * MINUTE


class CatchUp:
    """A project's clock runs on in real time, so it gains on ours only while old results arrive."""

    def __init__(self, settings: ForgeSettings) -> None:
        self._max_lag, self._settle = settings.max_lag, span_seconds(settings.settle)
        self._lag, self._gained_at = math.inf, 0.0

    def reason_to_wait(self, answer: Json, now: float) -> str:
        """`answer` is any that has the project's `clock`, or is empty if there is no project."""
        lag = now - parse_time(answer["clock"]) if answer.get("clock") else math.inf
        if not self._lag - MINUTE <= lag <= self._lag + MINUTE:
            self._lag, self._gained_at = lag, now if lag < self._lag else self._gained_at
        if lag == math.inf:
            return "Nothing is written, since the project has no results."
        if lag > max(span_seconds(self._max_lag), _USUAL_LAG):
            return f"Nothing is written while the project's clock is over {self._max_lag} behind."
        if lag > _USUAL_LAG and now < self._gained_at + self._settle:
            return "Nothing is written while the project is catching up on old results."
        return ""
