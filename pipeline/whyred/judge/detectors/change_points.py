"""The one search for where a fault starts and ends, whatever its subject.

It is a cumulative sum that is capped at proof. Failures raise it and clean trials lower it. An
episode is proven when the sum reaches the cap, and ends when the sum falls back to zero.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")


class Hit(NamedTuple, Generic[T]):
    """A failure, its log odds, and the clean trials since the hit before it.

    `floor` is evidence that clean trials cannot take away. Hits with the same `change` do not
    support each other, since that change may be behind them all.
    """

    item: T
    weight: float
    clean: float
    floor: float = 0.0
    change: str = ""


@dataclass(slots=True, eq=False)
class Episode(Generic[T]):
    """`log_odds` is the highest that the sum came. `clean` counts clean trials between the hits."""

    hits: list[Hit[T]]
    clean: float
    log_odds: float
    ended: bool

    @property
    def items(self) -> list[T]:
        return [hit.item for hit in self.hits]


def find_episodes(
    hits: Sequence[Hit[T]], clean_after: float, clean_weight: float, proof: float
) -> list[Episode[T]]:
    """Split the hits into episodes, proven or not. Each hit is in exactly one.

    A clean trial weighs `clean_weight`, or more in an episode that has had few of them.
    """
    episodes: list[Episode[T]] = []
    start = 0
    while start < len(hits):
        total = peak = clean = 0.0
        last, ended = start, False
        for place in range(start, len(hits)):
            total = min(proof, max(total + hits[place].weight, hits[place].floor))
            if total >= peak:
                peak, last = total, place
            following = hits[place + 1] if place + 1 < len(hits) else None
            gap, count = following.clean if following else clean_after, place - start + 1
            total -= gap * max(clean_weight, -math.log1p(-count / (count + clean + 3)))
            if ended := gap > 0 and total <= 0 and not (following and following.floor):
                break
            total, clean = max(total, 0.0), clean + gap
        own = list(hits[start : last + 1] if ended else hits[start:])
        episodes.append(Episode(own, sum(hit.clean for hit in own[1:]), peak, ended))
        start += len(own)
    return episodes


def find_support(hits: Sequence[Hit[T]], clean_weight: float, proof: float) -> dict[T, float]:
    """Return the log odds that a fault was there at each hit, judged by the other hits alone."""
    before = _running_sums(hits, [hit.clean for hit in hits], clean_weight, proof)
    gaps = [0.0, *(hit.clean for hit in hits[:0:-1])]
    after = reversed(_running_sums(hits[::-1], gaps, clean_weight, proof))
    return {
        hit.item: max(earlier, hit.floor - hit.weight) + later
        for hit, earlier, later in zip(hits, before, after, strict=True)
    }


def _running_sums(
    hits: Sequence[Hit[T]], gaps: list[float], clean_weight: float, proof: float
) -> list[float]:
    """Return the sum just before each hit, less what that hit's own change has added to it."""
    sums = []
    # The second sum has a higher cap, so that proof still stands once one change is taken out.
    total = ample = 0.0
    added: dict[str, float] = {}
    for hit, gap in zip(hits, gaps, strict=False):
        total, ample = (max(0.0, each - gap * clean_weight) for each in (total, ample))
        if not total:
            ample, added = 0.0, {}
        sums.append(max(0.0, min(total, ample - added.get(hit.change, 0.0))))
        total = min(proof, max(total + hit.weight, hit.floor))
        ample = min(2 * proof, max(ample + hit.weight, hit.floor))
        if hit.change:
            added[hit.change] = added.get(hit.change, 0.0) + hit.weight
    return sums
