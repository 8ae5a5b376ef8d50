"""How much of each platform is out of service, and whether more may be."""

from collections import defaultdict
from collections.abc import Mapping
from fractions import Fraction
from typing import Annotated

from msgspec import Meta, Struct

from whyred.queries.shapes import Count


class PoolMember(Struct):
    platforms: list[str]
    cards: Count
    in_service: Annotated[bool, Meta(description="It reported within `advice.pool_idle_after`.")]


class Capacity:
    """A card counts as its part of a host. The `device` of a whole host is ""."""

    def __init__(self, share: float, members: Mapping[str, PoolMember]) -> None:
        self._share, self._members = Fraction(str(share)), members
        self._out: dict[str, set[str]] = defaultdict(set)
        self._used: dict[str, Fraction] = defaultdict(Fraction)

    def fits(self, host: str, device: str, pools: Mapping[str, int]) -> bool:
        """`pools` has each platform's number of hosts."""
        cost = self._added_cost(host, device)
        return not cost or all(
            self._used[platform] + cost <= self._share * pools.get(platform, 0)
            for platform in self._members[host].platforms
        )

    def take(self, host: str, device: str) -> None:
        cost = self._added_cost(host, device)
        for platform in self._members[host].platforms:
            self._used[platform] += cost
        self._out[host].add(device)

    def _added_cost(self, host: str, device: str) -> Fraction:
        cards = self._members[host].cards

        def cost(devices: set[str]) -> Fraction:
            return Fraction(cards if "" in devices else min(len(devices), cards), cards)

        return cost(self._out[host] | {device}) - cost(self._out[host])
