"""Run parts in time order, for the whole project and for each host."""

from bisect import bisect_left, insort
from operator import attrgetter

from whyred.store.entities import Host, RunPart
from whyred.store.expiry import Expired

_start = attrgetter("first_time")


class Timeline:
    def __init__(self) -> None:
        self._parts: dict[Host | None, list[RunPart]] = {None: []}
        self._starts: dict[RunPart, float] = {}
        self._unsorted: set[Host | None] = set()

    def notice(self, parts: list[RunPart]) -> None:
        for part in parts:
            known = self._starts.get(part)
            self._starts[part] = part.first_time
            for holder in (None, part.host):
                if known is None:
                    insort(self._parts.setdefault(holder, []), part, key=_start)
                elif known != part.first_time:
                    self._unsorted.add(holder)

    def forget(self, expired: Expired) -> None:
        for part in expired.parts:
            del self._starts[part]
        for host in expired.hosts:
            del self._parts[host]
        for holder, parts in self._parts.items():
            self._parts[holder] = sorted((part for part in parts if part.results), key=_start)
        self._unsorted.clear()

    def since(self, time: float, host: Host | None = None, earlier: int = 0) -> list[RunPart]:
        """Return the parts that began at `time` or later, and the `earlier` ones before them."""
        parts = self._parts.get(host, [])
        if host in self._unsorted:
            self._unsorted.remove(host)
            parts.sort(key=_start)
        return parts[max(0, bisect_left(parts, time, key=_start) - earlier) :]
