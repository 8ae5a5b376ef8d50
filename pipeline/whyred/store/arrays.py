"""Helpers for the NumPy arrays that hold results and are indexed by ids."""

from collections.abc import Hashable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Key = TypeVar("Key", bound=Hashable)


def number(keys: Sequence[Key], numbers: dict[Key, int]) -> Array:
    """Each key's number in `numbers`, where a new key gets the next one."""
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.uint32)


def distinct(values: Array) -> Array:
    """Sorted. Since NumPy 2.3, `unique` hashes, which is several times slower on these."""
    values = np.sort(values)
    first = np.ones(len(values), bool)
    first[1:] = values[1:] != values[:-1]
    return values[first]


def grown(values: Array, size: int, fill: Any = 0) -> Array:
    """The array, or a longer copy that `size` ids can index."""
    if size <= len(values):
        return values
    longer = np.full((size + size // 2, *values.shape[1:]), fill, values.dtype)
    longer[: len(values)] = values
    return longer
