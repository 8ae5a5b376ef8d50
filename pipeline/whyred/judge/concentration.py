"""Evidence that a test's failures keep to one host."""

import math

import numpy as np

from whyred.judge.attribution import Rank
from whyred.judge.state import Case
from whyred.store.entities import Host, Test

_FAILURES_READ = 24
_ROWS_READ = 400


def share_of_runs(case: Case, test: Test, host: Host) -> float:
    """The share of the test's recent results that this host ran."""
    legs = case.ledger.rows_of_test(test, _ROWS_READ).leg
    return (np.count_nonzero(case.record.leg_host[legs] == host.id) + 1) / (len(legs) + 1)


def loyalty(case: Case, test: Test, host: Host) -> float | None:
    """How surprising it is that its failures keep to this host. None unless they do.

    A flaky test's failures fall on each host in step with its share of the test's runs.
    """
    here, away = set(), set()
    for failure in test.failures[-_FAILURES_READ:]:
        if failure.leg.host is host:
            if case.claims.rank(failure) >= Rank.MACHINE:
                here.add(failure.leg)
        elif case.claims.get(failure) is None:
            away.add(failure.leg)
    if len(here) < 2 or len(here) < 4 * len(away):
        return None
    share = share_of_runs(case, test, host)
    if share > 0.9:
        return None
    ways = math.comb(len(here) + len(away), len(away))
    return max(0.0, -(len(here) - 1) * math.log(share) - math.log(ways))
