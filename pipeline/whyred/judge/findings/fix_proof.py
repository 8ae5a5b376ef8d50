"""How many clean runs show that a failure rate has dropped.

If nothing had changed, a test's failures would be spread evenly over all its runs. The chance
that they all came before the clean runs is exact, and allows for the old rate being an estimate.
"""

from bisect import bisect_left
from math import exp, lgamma

from whyred.events.finding import Json

CONFIDENCE = 0.95
# A finding is asked again after each of its many failures, so closing takes more, or it would flap.
CONFIDENCE_TO_CLOSE = 0.999


def fix_proof(failures: int, runs: int, clean_runs: int) -> Json:
    """For a test that failed in `failures` of `runs`, up to its last failure, and not since."""
    needed = clean_runs_needed(failures, runs)
    return {
        "clean_runs": clean_runs,
        "clean_runs_needed": needed,
        "proven": clean_runs >= needed,
        "confidence": CONFIDENCE,
    }


def clean_runs_needed(failures: int, runs: int, confidence: float = CONFIDENCE) -> int:
    failures = max(failures, 1)
    runs = max(runs, failures)
    # The slack keeps rounding from missing a chance that is exactly at the bound.
    doubt = (1 - confidence) * (1 + 1e-9)
    # A lone failure takes the longest to outweigh.
    most = int(runs / doubt) + 1
    return bisect_left(range(most), True, key=lambda clean: _luck(failures, runs, clean) <= doubt)


def _luck(failures: int, runs: int, clean_runs: int) -> float:
    """The chance that none of the failures falls in the clean runs."""
    return exp(log_choose(runs, failures) - log_choose(runs + clean_runs, failures))


def log_choose(total: int, chosen: int) -> float:
    return lgamma(total + 1) - lgamma(chosen + 1) - lgamma(total - chosen + 1)
