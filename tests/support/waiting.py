"""Waiting on a condition, never for a set time."""

import asyncio
import time


def wait_for(condition, timeout=60.0, what=None):
    """Poll until `condition()` is true, and return its value."""
    started = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - started
        assert waited < timeout, f"waited {timeout} s for {what or condition}"
        # Less often as the wait grows, which leaves the processor to other tests.
        time.sleep(min(0.05 + waited / 10, 0.5))
    return value


async def eventually(condition, timeout=60.0):
    """Like `wait_for`, for a coroutine function."""
    async with asyncio.timeout(timeout):
        while not (value := await condition()):
            await asyncio.sleep(0.02)
    return value
