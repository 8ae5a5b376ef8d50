"""A stage's checkpoint: a small head, and blobs that are written once and later removed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from whyred.checkpoint.envelope import FIRST_VERSION

T = TypeVar("T")
_FAN_IN = 8


class Checkpoint(NamedTuple):
    """What changed since the last checkpoint. A driver stores all of it or none.

    To restore a stage, give it the newest head and every blob that was added and not removed,
    in the order of their ids. A blob may be larger than a Kafka record, and `added` may have a new
    blob for an id that is stored already.
    """

    head: bytes
    added: dict[int, bytes]
    removed: list[int]

    @property
    def size(self) -> int:
        return len(self.head) + sum(map(len, self.added.values()))


class BlobStore:
    """Numbers a stage's blobs. Encoding waits for the checkpoint, since many are merged first.

    `version` is the format version that a release must know to read them all.
    """

    def __init__(self) -> None:
        self.next_id = 0
        self.version = FIRST_VERSION
        self._unwritten: dict[int, Callable[[], bytes]] = {}
        self._replaced: dict[int, bytes] = {}
        self._removed: list[int] = []

    @property
    def changed(self) -> bool:
        return bool(self._unwritten or self._replaced or self._removed)

    def put(self, encode: Callable[[], bytes], version: int = FIRST_VERSION) -> int:
        self.version = max(self.version, version)
        self._unwritten[self.next_id] = encode
        self.next_id += 1
        return self.next_id - 1

    def replace(self, blobs: dict[int, bytes]) -> None:
        """Give restored blobs other contents, in the first checkpoint after the restore."""
        self._replaced |= blobs

    def remove(self, blob_id: int) -> None:
        self._replaced.pop(blob_id, None)
        if self._unwritten.pop(blob_id, None) is None:
            self._removed.append(blob_id)

    def checkpoint(self, head: bytes) -> Checkpoint:
        added = {blob_id: encode() for blob_id, encode in self._unwritten.items()}
        checkpoint = Checkpoint(head, self._replaced | added, self._removed)
        self._unwritten, self._replaced, self._removed = {}, {}, []
        return checkpoint


@dataclass
class Delta(Generic[T]):
    blob_id: int
    value: T
    size: int


class DeltaLog(Generic[T]):
    """Appended deltas, which are merged as they pile up so that there are never many.

    Once the deltas add up to `full` they become one last delta, which `append` returns. That one is
    never written again.
    """

    def __init__(
        self,
        blob_store: BlobStore,
        merge: Callable[[Sequence[T]], T],
        encode: Callable[[T], bytes],
        measure: Callable[[T], int],
        full: float,
    ) -> None:
        self.deltas: list[Delta[T]] = []
        self._blob_store, self._full = blob_store, full
        self._merge, self._encode, self._measure = merge, encode, measure

    @property
    def size(self) -> int:
        return sum(delta.size for delta in self.deltas)

    def append(self, value: T) -> Delta[T] | None:
        self._put(value)
        if self.size >= self._full:
            self._roll_up(len(self.deltas))
        while len(self.deltas) >= _FAN_IN and self._tail_is_even():
            self._roll_up(_FAN_IN)
        return self._pop_full()

    def adopt(self, blob_id: int, value: T) -> Delta[T] | None:
        """Take back a stored delta. Like `append`, hands it back if it is full."""
        self.deltas.append(Delta(blob_id, value, self._measure(value)))
        return self._pop_full()

    def clear(self) -> None:
        while self.deltas:
            self._blob_store.remove(self.deltas.pop().blob_id)

    def _tail_is_even(self) -> bool:
        oldest, *rest = self.deltas[-_FAN_IN:]
        return oldest.size <= sum(delta.size for delta in rest)

    def _pop_full(self) -> Delta[T] | None:
        return self.deltas.pop() if self.deltas[-1].size >= self._full else None

    def _put(self, value: T) -> None:
        blob_id = self._blob_store.put(partial(self._encode, value))
        self.deltas.append(Delta(blob_id, value, self._measure(value)))

    def _roll_up(self, count: int) -> None:
        if count > 1:
            tail, self.deltas[-count:] = self.deltas[-count:], []
            for delta in tail:
                self._blob_store.remove(delta.blob_id)
            self._put(self._merge([delta.value for delta in tail]))
