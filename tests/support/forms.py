"""The short form of a test, which `make test` runs, and the long one, for `make faults`."""

import pytest


def short_and_long(values, short):
    """Parameters for all the values, marked `long` unless they are among `short`."""
    assert set(short) <= set(values)
    return [
        pytest.param(value, marks=() if value in short else pytest.mark.long) for value in values
    ]
