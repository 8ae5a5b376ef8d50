"""The share of a project's pools as it stands: with all that is out of service, by whomever."""

from collections import Counter
from collections.abc import Callable, Mapping

from whyred.control.records import Drain
from whyred.queries.capacity import Capacity, PoolMember


class FleetShare:
    """It counts nodes, since several hosts may be one. `nodes` is a way's survey.

    A pool has the nodes in service and those known to be out. So a name that is no node's, or a
    host that is merely gone, neither widens the share nor uses it.
    """

    def __init__(
        self,
        share: float,
        members: Mapping[str, PoolMember],
        node_of: Callable[[str], str],
        nodes: Mapping[str, bool] | None,
        records: list[Drain],
    ) -> None:
        by_node: dict[str, PoolMember] = {}
        for host, member in members.items():
            known = by_node.get(node := node_of(host), member)
            by_node[node] = PoolMember(
                sorted({*known.platforms, *member.platforms}),
                max(known.cards, member.cards),
                known.in_service or member.in_service,
            )
        out = [(node, "") for node, is_out in (nodes or {}).items() if is_out]
        out += [(node_of(each.host), each.card) for each in records if each.is_out]
        self._capacity = Capacity(share, by_node)
        for node, card in out:
            if node in by_node:
                self._capacity.take(node, card)
        taken = {node for node, _ in out}
        self._pools = Counter(
            platform
            for node, member in by_node.items()
            if node in taken or (member.in_service and (nodes is None or node in nodes))
            for platform in member.platforms
        )

    def claim(self, node: str, card: str) -> bool:
        """Count the machine as out of service if there is room, and return whether there was."""
        if fits := self._capacity.fits(node, card, self._pools):
            self._capacity.take(node, card)
        return fits
