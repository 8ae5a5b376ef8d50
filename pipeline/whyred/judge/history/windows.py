"""Judging a timeline in blocks, and keeping each block's result until its time sees a change.

A result depends only on its block and the entries around it. So it costs the same however long
the timeline is, and it is the same in whatever order the results arrived.
"""

import math
from bisect import bisect_left, insort
from collections.abc import Callable, Hashable
from operator import itemgetter
from typing import Any, TypeVar, cast

from whyred.judge.history.timeline import Timeline
from whyred.judge.parameters import Blocks
from whyred.store.entities import RunPart

T = TypeVar("T")


def around(window: Blocks, place: int) -> slice:
    """Return the entries that are read to judge the one at this place."""
    start = place - place % window.block
    return slice(max(0, start - window.before), start + window.block + window.after)


class Windows:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        # Each result with its reach: the start of the latest part that it depends on.
        self._results: dict[Hashable, tuple[Any, float]] = {}
        self._by_reach: list[tuple[float, Hashable]] = []
        self._reach = -math.inf

    def judge(
        self, line: Hashable, part: RunPart, window: Blocks, detect: Callable[[list[RunPart]], T]
    ) -> T:
        """Return what `detect` finds in the line's parts around this one.

        `detect` may read any earlier part, and other lines through this method.
        """
        span = around(window, self._timeline.place(part, line))
        key = line, span.stop
        if key not in self._results:
            parts, outer = self._timeline.of(line), self._reach
            self._reach = parts[span.stop].first_time if span.stop < len(parts) else math.inf
            self._results[key] = detect(parts[span]), self._reach
            insort(self._by_reach, (self._reach, key), key=itemgetter(0))
            self._reach = outer
        result, reach = self._results[key]
        self._reach = max(self._reach, reach)
        return cast(T, result)

    def drop_from(self, time: float) -> None:
        """Forget what depends on any part that began at this time or later."""
        start = bisect_left(self._by_reach, time, key=itemgetter(0))
        for _, key in self._by_reach[start:]:
            del self._results[key]
        del self._by_reach[start:]
