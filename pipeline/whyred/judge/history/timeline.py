"""Legs in event time, for the whole project and for each host."""

from bisect import bisect_left, insort
from operator import attrgetter

from whyred.store.entities import Host, Leg
from whyred.store.expiry import Expired

_start = attrgetter("first_time")


class Timeline:
    def __init__(self) -> None:
        self._legs: dict[Host | None, list[Leg]] = {None: []}
        self._starts: dict[Leg, float] = {}
        self._unsorted: set[Host | None] = set()

    def notice(self, legs: list[Leg]) -> None:
        for leg in legs:
            known = self._starts.get(leg)
            self._starts[leg] = leg.first_time
            for holder in (None, leg.host):
                if known is None:
                    insort(self._legs.setdefault(holder, []), leg, key=_start)
                elif known != leg.first_time:
                    self._unsorted.add(holder)

    def forget(self, expired: Expired) -> None:
        for leg in expired.legs:
            del self._starts[leg]
        for host in expired.hosts:
            del self._legs[host]
        for holder, legs in self._legs.items():
            self._legs[holder] = sorted((leg for leg in legs if leg.results), key=_start)
        self._unsorted.clear()

    def since(self, time: float, host: Host | None = None, earlier: int = 0) -> list[Leg]:
        """Those that began at `time` or later, and `earlier` more."""
        legs = self._legs.get(host, [])
        if host in self._unsorted:
            self._unsorted.remove(host)
            legs.sort(key=_start)
        return legs[max(0, bisect_left(legs, time, key=_start) - earlier) :]
