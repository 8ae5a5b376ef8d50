"""How soon a relapse is found, and how often a repaired host is blamed, with and without probation.

A host or card falls sick and is reset. Half of the repairs fail, so that the fault goes on.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from random import Random
from statistics import fmean
from typing import NamedTuple
from unittest.mock import patch

from benchmarks.accuracy import zephyr
from benchmarks.accuracy.faults import bad_change, flaky, sick
from benchmarks.accuracy.world import (
    PROJECT,
    START,
    Fault,
    Shape,
    World,
    name_of_host,
    name_of_test,
)
from whyred.events.model import Event, Reset, Result
from whyred.events.times import HOUR
from whyred.settings import Settings
from whyred.stages.replay import replay

_SHAPE = Shape(hosts=12, pushes=900, hours_apart=0.1)
_ONSET, _RESET, _APART = 8, 22, 5  # hours
_COMMON = "AssertionError: expected {n}"
_ERRORS = {
    "a known error": "OSError: [Errno 28] No space left on device",
    "an error of its own": "RuntimeError: the fixture's lease {n} was refused",
    "an error that tests have too": _COMMON,
}
_ZEPHYR_CALM, _ZEPHYR_SICK = 3, 5  # runs of a board


class Repair(NamedTuple):
    """`hits` has the start of each run that the fault hit after the reset."""

    kind: str
    reset: Reset
    hits: list[float]


class _Outcomes:
    def __init__(self) -> None:
        self._runs: dict[str, list[int | None]] = defaultdict(list)
        self._sound = self._blamed = 0

    def add(self, events: list[Event], repairs: list[Repair]) -> None:
        findings = replay(events, Settings()).findings
        for kind, reset, hits in repairs:
            own = [
                each
                for each in findings
                if each.kind in ("host_failing", "device_failing")
                and each.subject["host"] == reset.host
            ]
            if not any(each.closed_reason == "reset" for each in own):
                continue
            opened = min((each.opened for each in own if each.since > reset.time), default=None)
            if hits:
                self._runs[kind].append(opened and sum(time <= opened for time in hits))
            else:
                self._sound, self._blamed = self._sound + 1, self._blamed + bool(opened)

    def lines(self) -> Iterator[str]:
        for kind, runs in sorted(self._runs.items()):
            found = [each for each in runs if each is not None]
            mean = f", after {fmean(found):.1f} runs on average" if found else ""
            yield f"{kind}: {len(found)} of {len(runs)} relapses found{mean}"
        yield f"{self._blamed} of {self._sound} repaired machines blamed again"


def simulated(seeds: range) -> Iterator[str]:
    return _compare(_fleet(seed, turn) for seed in seeds for turn in range(len(_ERRORS)))


def on_zephyr(runs: list[zephyr.BoardRun], seeds: range) -> Iterator[str]:
    return _compare(_boards(runs, seed) for seed in seeds)


def _compare(histories: Iterable[tuple[list[Event], list[Repair]]]) -> Iterator[str]:
    outcomes = {"with": _Outcomes(), "without": _Outcomes()}
    for events, repairs in histories:
        outcomes["with"].add(events, repairs)
        with patch("whyred.judge.detectors.host._relapses", return_value={}):
            outcomes["without"].add(events, repairs)
    for name, each in outcomes.items():
        yield from (f"{name} probation, {line}" for line in each.lines())


def _fleet(seed: int, turn: int) -> tuple[list[Event], list[Repair]]:
    """Six of twelve hosts fall sick, among flaky tests, bad changes and accidents."""
    rng, (kind, error) = Random(f"{seed} {turn}"), list(_ERRORS.items())[turn]
    tests = list(map(name_of_test, range(_SHAPE.tests)))
    noise = [flaky(test, rng.uniform(0.01, 0.1)) for test in tests[:4]]
    changes = rng.sample(range(_SHAPE.pushes // 4), _SHAPE.pushes // 32)
    noise += [bad_change(str(each), rng.sample(tests, rng.choice((1, 1, 3)))) for each in changes]
    noise.append(Fault("accident", {}, lambda _: True, rate=0.02 / _SHAPE.tests))
    faults = []
    for number in range(6):
        start, card = number * _APART, str(rng.randrange(4)) if rng.random() < 0.5 else ""
        span = start + _ONSET, math.inf if number % 2 else start + _RESET
        rate = rng.uniform(0.03, 0.2) * (_SHAPE.cards if card else 1)
        faults.append(sick(name_of_host(number), span, rate, card))
    for fault in (*noise, *faults):
        fault.messages = (error if fault in faults else _COMMON,)
    world, repairs = World(_SHAPE, noise + faults, rng.getrandbits(32)), []
    for number, fault in enumerate(faults):
        hour = number * _APART + _RESET
        hits = [START + each.time * HOUR for each in fault.hits.values() if each.time > hour]
        reset = Reset(project=PROJECT, time=START + hour * HOUR, **fault.subject)
        repairs.append(Repair(kind, reset, hits))
    return _in_order(world.results, repairs), repairs


def _boards(runs: list[zephyr.BoardRun], seed: int) -> tuple[list[Event], list[Repair]]:
    """One of each board's made-up hosts fails a tenth of its tests, with a real failure's words."""
    rng, results = Random(seed), list(zephyr.dealt(runs, Random(seed), True, []))
    wording = [row.message for run in runs for row in run.rows[::50] if row.message]
    by_host: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        if result.host.endswith("-0"):
            by_host[result.host][result.run].append(result)
    repairs, before = [], _ZEPHYR_CALM + _ZEPHYR_SICK
    for host, by_run in by_host.items():
        if len(own := list(by_run.values())) < before + 3:
            continue
        message, is_mended = rng.choice(wording), (len(repairs) + seed) % 2
        for run in own[_ZEPHYR_CALM : before if is_mended else None]:
            for result in rng.sample(run, math.ceil(len(run) / 10)):
                result.outcome, result.message = "error", message
        starts = [min(result.time for result in run) for run in own[before:]]
        reset = Reset(project="zephyr", host=host, time=starts[0] - 1)
        repairs.append(Repair("a real error", reset, [] if is_mended else starts))
    return _in_order(results, repairs), repairs


def _in_order(results: list[Result], repairs: list[Repair]) -> list[Event]:
    return sorted([*results, *(each.reset for each in repairs)], key=lambda event: event.time)
