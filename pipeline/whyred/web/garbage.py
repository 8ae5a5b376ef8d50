"""Keeping the cycle collector from walking a large state while requests wait."""

import gc
import time
from functools import cache

from whyred.events.times import HOUR

_OLDEST_GENERATION = 2
_UNFREEZE_EVERY = 6 * HOUR


@cache
def tune_garbage_collector() -> None:
    """Freeze the objects that survive a full collection, so that later ones skip them.

    They are collected again every six hours. Calls after the first do nothing.
    """
    next_unfreeze = time.monotonic() + _UNFREEZE_EVERY

    def on_collection(phase: str, info: dict[str, int]) -> None:
        nonlocal next_unfreeze
        if info["generation"] != _OLDEST_GENERATION:
            return
        if phase == "stop":
            gc.freeze()
        elif time.monotonic() > next_unfreeze:
            next_unfreeze = time.monotonic() + _UNFREEZE_EVERY
            gc.unfreeze()

    gc.freeze()
    gc.callbacks.append(on_collection)
    # Each batch makes thousands of short-lived objects, none of them in a cycle.
    gc.set_threshold(10_000, 5, 5)


def collect_all_garbage() -> None:
    """Run a full collection that includes the frozen objects."""
    gc.unfreeze()
    gc.collect()
