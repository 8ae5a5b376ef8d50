"""One project's totals for one day, which are kept long after its results are gone."""

import zlib

import msgspec
from msgspec import Struct

KEPT_DAYS = 400


class Cost(Struct, array_like=True, gc=False):
    """The runs that something turned red, its failures, and the time spent running again."""

    runs: int = 0
    failures: int = 0
    hours: float = 0.0
    card_hours: float = 0.0

    def add(self, other: "Cost") -> None:
        self.runs += other.runs
        self.failures += other.failures
        self.hours += other.hours
        self.card_hours += other.card_hours


Costs = list[tuple[tuple[str, ...], Cost]]


class DayTotals(Struct):
    """A result counts on its own day in UTC, and a run on the day of its first result.

    `tests` are the flaky ones, by suite, name and variant; `hosts` are the sick ones; `errors` are
    by signature and text. `is_cut` says that one of the three lacks its cheapest entries.
    """

    outcomes: dict[str, int] = {}
    runs: int = 0
    causes: Costs = []
    tests: Costs = []
    hosts: Costs = []
    errors: Costs = []
    is_cut: bool = False

    @property
    def results(self) -> int:
        return sum(self.outcomes.values())


def pack(totals: DayTotals) -> bytes:
    """Every process holds every project's closed days, so they stay deflated until asked for."""
    return zlib.compress(msgspec.msgpack.encode(totals))


def unpack(packed: bytes) -> DayTotals:
    return msgspec.msgpack.decode(zlib.decompress(packed), type=DayTotals)
