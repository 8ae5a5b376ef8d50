"""The last step: what is done about a cause, and how sure the judge must be to name one.

The worst error is to pass broken code. So a cause that lets a change through needs the most.
"""

from collections.abc import Iterable, Mapping

from whyred.events.finding import Cause

EXCUSES: tuple[Cause, ...] = ("flaky", "broken")
"""The gate passes failures with these causes, and quarantine takes their tests."""

WORTH_A_RERUN: tuple[Cause, ...] = ("host", "fleet")
WORTH_A_RETRY: tuple[Cause, ...] = (*WORTH_A_RERUN, "flaky")
"""A whole run is run again only for the first two, but a single test may be for any of these."""

GRAVEST_FIRST: tuple[Cause, ...] = ("change", "unknown", "host", "fleet", "broken", "flaky")
"""The order in which a run's author must look at its failures."""

_LIKELY = 0.5
_TO_EXCUSE = 0.65
# No other cause is named while the change's own chance is above this.
_DOUBT_OF_A_CHANGE = 0.15


def name_cause(probabilities: Mapping[Cause, float]) -> Cause:
    """Return the likeliest cause if it is likely enough for what follows, and else `unknown`."""
    cause = max(probabilities, key=probabilities.__getitem__)
    if cause != "change" and probabilities["change"] > _DOUBT_OF_A_CHANGE:
        return "unknown"
    if cause in EXCUSES:
        # Either excuse leads to the same decision.
        return cause if sum(probabilities[each] for each in EXCUSES) >= _TO_EXCUSE else "unknown"
    return cause if probabilities[cause] >= _LIKELY else "unknown"


def gravity(cause: str) -> int:
    """Return a sort key that puts the gravest first. One that is not listed counts as `unknown`."""
    return GRAVEST_FIRST.index(cause if cause in GRAVEST_FIRST else "unknown")


def gravest(causes: Iterable[Cause]) -> Cause:
    """Return the cause that a red run goes by."""
    return min(causes, key=gravity)


def leans_to_machine(probabilities: Mapping[Cause, float]) -> bool:
    return sum(probabilities[each] for each in WORTH_A_RERUN) >= _LIKELY
