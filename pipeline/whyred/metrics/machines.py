"""Series for platforms, hosts and cards. Under a cap, those that fail most unexpectedly stay."""

from collections import defaultdict

import numpy as np

from whyred.judge.health import Health
from whyred.metrics import catalogue
from whyred.metrics.counts import Counts
from whyred.metrics.exposition import Exposition, labels
from whyred.queries.ranking import natural_order
from whyred.stages.project import Project
from whyred.store.entities import Host

# A host may number its cards up to this, even if few of them were used.
_USUAL_CARDS = 16


class Machines:
    """What a project's platforms, hosts and cards share.

    `lasting` holds the hosts that have had a second run. One that lives for a single job gets no
    series of its own, and counts only towards its platform.
    """

    def __init__(self, project: Project) -> None:
        self.project = project.name
        self.counts = Counts.of(project.tallies.windows, project.tallies.by_host)
        self.platforms = {host: _platform(host) for host in project.store.hosts}
        self.lasting = {host.name: host for host in self.platforms if _has_second_run(host)}
        self.health: dict[Host, Health] = {}
        self.cards: dict[Host, list[Health]] = defaultdict(list)
        for health in project.judge.health:
            if host := self.lasting.get(health.host):
                if health.device:
                    self.cards[host].append(health)
                else:
                    self.health[host] = health

    def labels(self, host: Host) -> str:
        return labels(project=self.project, platform=self.platforms[host], host=host.name)


class WorstPlatforms:
    def __init__(self, machines: Machines) -> None:
        self._machines = machines
        self._hosts: dict[str, list[int]] = defaultdict(list)
        for host, platform in machines.platforms.items():
            self._hosts[platform].append(host.id)

    def __len__(self) -> int:
        return len(self._hosts)

    def add_worst(self, count: int, out: Exposition) -> None:
        windows, results, failures = self._machines.counts
        names = sorted(self._hosts, key=lambda name: -failures[:, self._hosts[name]].sum())
        for name in names[:count]:
            ids = self._hosts[name]
            sums = (np.sum(table[:, ids], axis=1, keepdims=True) for table in (results, failures))
            keys = labels(project=self._machines.project, platform=name)
            counts = Counts(windows, *sums)
            counts.add({0: keys}, catalogue.PLATFORM_RESULTS, catalogue.PLATFORM_FAILURES, out)


class WorstHosts:
    def __init__(self, machines: Machines) -> None:
        self._machines = machines

    def __len__(self) -> int:
        return len(self._machines.lasting)

    def add_worst(self, count: int, out: Exposition) -> None:
        machines = self._machines
        hosts = sorted(machines.lasting.values(), key=self._rank)[:count]
        subjects = {host.id: machines.labels(host) for host in hosts}
        machines.counts.add(subjects, catalogue.HOST_RESULTS, catalogue.HOST_FAILURES, out)
        for host in hosts:
            if health := machines.health.get(host):
                out.add(catalogue.HOST_OBSERVED, subjects[host.id], health.observed)
                out.add(catalogue.HOST_EXPECTED, subjects[host.id], round(health.expected, 3))

    def _rank(self, host: Host) -> tuple[bool, int, str]:
        """WorstHosts that were idle for a day go last."""
        health = self._machines.health.get(host)
        return health is None, -_excess(health) if health else 0, host.name


class WorstCards:
    """Taken host by host, so that a bad card is seen beside its neighbours."""

    def __init__(self, machines: Machines) -> None:
        self._machines = machines

    def __len__(self) -> int:
        return sum(map(len, self._machines.cards.values()))

    def add_worst(self, count: int, out: Exposition) -> None:
        cards = self._machines.cards
        for host in sorted(cards, key=lambda host: (-max(map(_excess, cards[host])), host.name)):
            if count <= 0:
                return
            host_keys = self._machines.labels(host)
            positions = _positions([card.device for card in cards[host]])
            for card in sorted(cards[host], key=_excess, reverse=True)[:count]:
                keys = f"{host_keys},{labels(device=card.device)}"
                out.add(catalogue.CARD_OBSERVED, keys, card.observed)
                out.add(catalogue.CARD_EXPECTED, keys, round(card.expected, 3))
                if positions:
                    position = labels(position=str(positions[card.device]))
                    out.add(catalogue.CARD_POSITION, f"{keys},{position}", 1)
            count -= len(cards[host])


def _positions(devices: list[str]) -> dict[str, int]:
    """Number a host's cards, so that hosts can share a grid's columns. Empty if they are so."""
    if set(devices) <= set(map(str, range(max(len(devices), _USUAL_CARDS)))):
        return {}
    return {device: place for place, device in enumerate(sorted(devices, key=natural_order))}


def _excess(health: Health) -> int:
    """In whole failures and never below zero, so that the healthy do not swap places at a cap."""
    return max(0, int(health.observed - health.expected))


def _has_second_run(host: Host) -> bool:
    return any(part.run is not host.parts[0].run for part in host.parts)


def _platform(host: Host) -> str:
    """The last that it named."""
    return next((part.platform for part in reversed(host.parts) if part.platform), "")
