"""Arbitrary histories, with every field coming and going, over more than the longest window."""

from random import Random
from typing import get_args

import pytest

from benchmarks.accuracy.world import PROJECT, START
from tests.judge.scenarios.driving import fed, findings
from whyred.events.finding import Cause
from whyred.events.model import Reset, Result
from whyred.events.times import DAY, HOUR

pytestmark = pytest.mark.slow


def arbitrary_run(rng, number, time, mood):
    change = rng.choice(["", "", str(number // 9)])
    context = {
        "project": PROJECT,
        "run": f"run-{number}",
        "host": f"host-{rng.randrange(4) + number // 80}",
        "platform": rng.choice(["", "gpu", "gpu"]),
        "branch": rng.choice(["", "main", "main", "release-1", "topic"]),
        "commit": rng.choice(["", f"c{number // 3}"]),
        "base": f"c{max(0, number // 3 - 2)}" if change else "",
        "change": change,
    }
    rate = 0.8 if context["host"] == "host-2" else rng.choice([mood] * 8 + [0.5, 1])
    for test in range(number // 40, number // 40 + rng.choice([1, 14, 14, 14])):
        failed = rng.random() < rate or test % 7 == 0
        yield Result(
            test=f"test_{test}",
            outcome=rng.choice(["fail", "error", "crash"] if failed else ["pass"] * 9 + ["skip"]),
            time=time + test,
            attempt=rng.choice([1, 1, 1, 2]),
            duration=rng.choice([None, 0.0, rng.expovariate(1)]),
            devices=rng.choice([(), ("0",), ("1",), ("0", "1")]),
            **context,
        )


def arbitrary_history(seed):
    rng, events, time = Random(seed), [], START
    for number in range(240):
        time += rng.choice([60, HOUR, HOUR, DAY])
        mood = (0.02, 0, 0.7, 0.02, 1, 0)[number // 15 % 6]
        events += arbitrary_run(rng, number, time - rng.choice([0] * 9 + [2 * DAY]), mood)
        if rng.random() < 0.03:
            events.append(
                Reset(project=PROJECT, host="host-2", device=rng.choice(["", "0"]), time=time)
            )
    return events


@pytest.mark.parametrize("seed", range(3))
def test_every_failure_has_a_cause_and_no_subject_has_two_open_findings(seed):
    events, project = arbitrary_history(seed), None
    for start in range(0, len(events), 300):
        project = fed(events[start : start + 300], 25, project)
        for failure in project.store.failures:
            verdict = project.judge.explain(failure)
            assert verdict.cause in get_args(Cause)
            assert verdict.reason.endswith(".")
        subjects = [(each.kind, *each.subject.items()) for each in project.findings.open_findings()]
        assert len(subjects) == len(set(subjects))
    assert findings(project)
