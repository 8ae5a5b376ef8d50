"""`host_slow`: slower than its peers on the same tests."""

import math
from collections import defaultdict
from functools import partial

import numpy as np

from whyred.events.finding import Json
from whyred.judge.detectors.base import Detector
from whyred.judge.findings import evidence
from whyred.judge.findings.evidence import count
from whyred.judge.findings.lifecycle import Sighting
from whyred.judge.state import Case
from whyred.judge.stats import robust_spread
from whyred.store.arrays import Array
from whyred.store.entities import Host, Leg
from whyred.store.expiry import Expired
from whyred.store.results import Arrival

KIND = "host_slow"
_LEAST_LEGS, _MOST_LEGS = 4, 16
_LEAST_TIMED = 3
_MOST_PEERS = 300
_TYPICAL_MEMORY = 0.02


class HostSlow(Detector):
    kinds = (KIND,)

    def __init__(self, case: Case) -> None:
        super().__init__(case)
        self._stale: set[Host] = set()
        self._typical: dict[str, float] = defaultdict(float)  # each platform's recent pace
        self._least = math.log(case.settings.judge.slowdown)

    def notice(self, arrival: Arrival) -> None:
        case = self.case
        watched = {finding.subject["host"] for finding in case.book.open_findings(KIND)}
        paces = case.pace.of_legs([leg.id for leg in arrival.legs]).tolist()
        for leg, pace in zip(arrival.legs, paces, strict=True):
            excess = pace - self._typical[leg.platform]
            self._typical[leg.platform] += _TYPICAL_MEMORY * excess
            if excess > self._least / 3 or leg.host.name in watched:
                self._stale.add(leg.host)
        for reset in arrival.resets:
            if host := case.ledger.hosts.get(reset.host):
                self._stale.add(host)

    def publish(self, clock: float) -> None:
        stale, self._stale = self._stale, set()
        for host in sorted(stale, key=lambda host: host.name):
            self._judge(host, clock)

    def forget(self, expired: Expired) -> None:
        self._stale.difference_update(expired.hosts)

    def _judge(self, host: Host, clock: float) -> None:
        case, subject = self.case, {"host": host.name}
        reset, finding = case.docket.reset_time(subject), case.book.current(KIND, subject)
        if finding and reset >= finding.since:
            case.book.close(finding, "reset", clock)
        recent = self._timed(case.timeline.since(math.inf, host, _MOST_LEGS))
        legs = [leg for leg in recent if leg.first_time > reset]
        if len(legs) < _LEAST_LEGS:
            return
        excess, spread, legs = self._against_peers(legs)
        if len(legs) < _LEAST_LEGS:
            return
        if np.median(excess[-_LEAST_LEGS - 1 :]) < self._least / 2:
            case.docket.close(KIND, subject, "recovered", clock)
            return
        quick = np.flatnonzero(excess < self._least / 2)
        start = int(quick[-1]) + 1 if len(quick) else 0
        slow, ratio = legs[start:], float(np.median(excess[start:])) if legs[start:] else 0.0
        occasions = {leg.change_name or leg.run.name for leg in slow}
        if len(occasions) < _LEAST_LEGS or ratio < self._least:
            return
        if len(slow) * ratio**2 >= 2 * (case.proof + math.log(len(host.legs))) * spread**2:
            sighting = Sighting(slow[0].first_time, slow[-1].last_time, len(slow))
            describe = partial(self._describe, slow, math.exp(ratio))
            case.docket.report(KIND, subject, clock, sighting, describe)

    def _timed(self, legs: list[Leg]) -> list[Leg]:
        counts = self.case.pace.timed_in([leg.id for leg in legs]).tolist()
        return [leg for leg, timed in zip(legs, counts, strict=True) if timed >= _LEAST_TIMED]

    def _against_peers(self, legs: list[Leg]) -> tuple[Array, float, list[Leg]]:
        """How much slower each leg ran than other hosts' legs of its job did lately.

        Also the spread among those peers, and the legs that had any.
        """
        pace, host = self.case.pace, legs[0].host
        around = self.case.timeline.since(legs[-_LEAST_LEGS].first_time, earlier=_MOST_PEERS // 10)
        peers: dict[tuple[str, str], list[int]] = defaultdict(list)
        for leg in self._timed(around[:_MOST_PEERS]):
            if leg.host is not host:
                peers[leg.platform, leg.job].append(leg.id)
        legs = [leg for leg in legs if (leg.platform, leg.job) in peers]
        if not legs:
            return np.zeros(0), 0.0, []
        paces = {job: pace.of_legs(peers[job]) for job in {(g.platform, g.job) for g in legs}}
        typical = {job: np.median(some) for job, some in paces.items()}
        spread = robust_spread(np.concatenate([paces[job] - typical[job] for job in paces]))
        own = pace.of_legs([leg.id for leg in legs])
        return own - [typical[leg.platform, leg.job] for leg in legs], spread, legs

    def _describe(self, slow: list[Leg], ratio: float) -> tuple[str, Json]:
        results = int(self.case.pace.timed_in([leg.id for leg in slow]).sum())
        facts = {
            "ratio": round(ratio, 2),
            "results": results,
            "run_count": len(slow),
            "runs": evidence.runs(reversed(slow)),
            "platform": slow[0].platform,
        }
        summary = (
            f"Host {slow[0].host.name} takes {ratio:.1f} times as long as other hosts on the same "
            f"tests, over {count(results, 'result')} in its last {count(len(slow), 'run')}."
        )
        return summary, facts
