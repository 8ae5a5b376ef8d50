"""Small simulated histories for the findings about order, and ways to feed them to the judge."""

import random
import zlib

import msgspec

from tests.support.events import START, Stages
from whyred.demo.model import Machine, Revision, SimulatedTest
from whyred.demo.simulator import Fleet
from whyred.events.times import HOUR
from whyred.settings import Settings
from whyred.stages.replay import replay

TESTS = [
    SimulatedTest(f"suite_{number // 4}", f"test_{number}", 1 + number % 5) for number in range(24)
]


def simulate(*faults, runs=120, cards=3, shuffled=True, seed=1, change=lambda number: ""):
    """A run an hour, on three hosts. `change` names the change that a run tests."""
    machines = [Machine(f"host-{number}", "gpu", cards) for number in range(3)]
    fleet = Fleet("p", machines, TESTS, faults, random.Random(seed), START, shuffled, retries=0)
    return list(fleet.play(Revision(f"c{n}", n * HOUR, change(n)) for n in range(runs)))


def during(fault, first_hour, last_hour):
    def limited(attempt):
        if first_hour * HOUR <= attempt.start < last_hour * HOUR:
            fault(attempt)

    return limited


def changed(events, **fields):
    """The results with other values in these fields."""
    results = [event for event in events if hasattr(event, "test")]
    return [msgspec.structs.replace(event, **fields) for event in results]


def findings_of(events, kind, settings=None):
    return [each for each in replay(events, settings or Settings()).findings if each.kind == kind]


def send(stages, events):
    return stages.send(msgspec.to_builtins(events))


def in_partitions(events, count=4):
    """The project after each partition's whole history has arrived, one after another."""
    stages = Stages()
    for partition in range(count):
        own = [
            e for e in events if zlib.crc32(getattr(e, "test", "").encode()) % count == partition
        ]
        project = send(stages, own)
    return project


def restarted(stages):
    stages.save()
    stages.crash_judge_stage()
    return stages.run()


def verdicts(project, message):
    """Of the failures with this message."""
    failures = [each for each in project.store.failures if each.message == message]
    assert failures
    return [project.judge.explain(failure) for failure in failures]
