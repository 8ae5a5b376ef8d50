"""Small pieces of statistics. A surprise is minus the natural log of a probability."""

import math
from typing import TypeVar

import numpy as np

from whyred.store.arrays import Array

_Z = 1.96
_Item = TypeVar("_Item")


def binomial_surprise(hits: int, trials: int, rate: float) -> float:
    """Of `hits` or more in `trials`, by a geometric bound on the tail. Zero if that is usual."""
    if hits <= trials * rate or rate >= 1:
        return 0.0
    ways = math.lgamma(trials + 1) - math.lgamma(hits + 1) - math.lgamma(trials - hits + 1)
    exactly = ways + hits * math.log(rate) + (trials - hits) * math.log1p(-rate)
    next_term = (trials - hits) / (hits + 1) * rate / (1 - rate)
    return max(0.0, math.log1p(-next_term) - exactly)


def wilson_interval(hits: int, trials: int) -> tuple[float, float]:
    """The 95% interval of a rate."""
    centre = hits + _Z**2 / 2
    margin = _Z * math.sqrt(hits * (trials - hits) / max(trials, 1) + _Z**2 / 4)
    scale = trials + _Z**2
    return max(0.0, (centre - margin) / scale), min(1.0, (centre + margin) / scale)


def even_sample(items: list[_Item], most: int) -> list[_Item]:
    """At most so many, evenly spaced."""
    if len(items) <= most:
        return items
    return [items[place * len(items) // most] for place in range(most)]


def robust_spread(deviations: Array) -> float:
    """A standard deviation about zero that a few wild values do not inflate."""
    return 1.4826 * float(np.median(np.abs(deviations)))


def log_odds(probability: float) -> float:
    return math.log(probability / (1 - probability))


def updated(prior: float, evidence: float) -> float:
    """Return a probability after evidence, which is a log likelihood ratio."""
    return 1 / (1 + math.exp(-min(log_odds(prior) + evidence, 50)))
