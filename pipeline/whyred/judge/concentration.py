"""Evidence that a test's failures are concentrated on one host."""

import math

import numpy as np

from whyred.judge.attribution import Rank
from whyred.judge.state import JudgeState
from whyred.store.entities import Host, Test

_FAILURES_READ = 24
_ROWS_READ = 400


def share_of_runs(state: JudgeState, test: Test, host: Host) -> float:
    """Return the share of the test's recent results that this host ran."""
    parts = state.store.rows_of_test(test, _ROWS_READ).part
    return (np.count_nonzero(state.indexes.part_host[parts] == host.id) + 1) / (len(parts) + 1)


def concentration(state: JudgeState, test: Test, host: Host) -> float | None:
    """Return the surprise that the test's failures are mostly on this host, or None if not.

    A flaky test's failures fall on each host in step with its share of the test's runs.
    """
    here, away = set(), set()
    for failure in test.failures[-_FAILURES_READ:]:
        if failure.part.host is host:
            if state.blames.rank(failure) >= Rank.MACHINE:
                here.add(failure.part)
        elif state.blames.get(failure) is None:
            away.add(failure.part)
    if len(here) < 2 or len(here) < 4 * len(away):
        return None
    share = share_of_runs(state, test, host)
    if share > 0.9:
        return None
    ways = math.comb(len(here) + len(away), len(away))
    return max(0.0, -(len(here) - 1) * math.log(share) - math.log(ways))
