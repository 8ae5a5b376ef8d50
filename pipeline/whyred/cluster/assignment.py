"""Sharing partitions out among the workers."""

from collections.abc import Collection, Mapping


def assign_partitions(partitions: int, held: Mapping[str, Collection[int]]) -> dict[str, set[int]]:
    """Assign partitions in rounds of one to each worker, so that the first few are spread too.

    Projects fill partitions from 0 up. Within a round, workers keep what they `held`.
    """
    assignment: dict[str, set[int]] = {worker: set() for worker in held}
    for first in range(0, partitions, len(held)):
        left = list(range(first, min(first + len(held), partitions)))
        unserved = []
        for worker in sorted(held):
            if kept := [partition for partition in left if partition in held[worker]]:
                left.remove(kept[0])
                assignment[worker].add(kept[0])
            else:
                unserved.append(worker)
        for worker, partition in zip(unserved, left, strict=False):
            assignment[worker].add(partition)
    return assignment
