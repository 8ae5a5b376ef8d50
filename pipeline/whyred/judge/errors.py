"""Exceptions in one project's judge. They are recorded here, and go no further."""

import logging
import traceback
from collections import Counter

from whyred.events.limits import shorten

# The components that are not reporters: what all reporters share, the explaining of one failure,
# the hosts' expected failures, and the removal of old results from the store.
SHARED, EXPLANATION, HEALTH, EXPIRY = "shared", "explanation", "health", "expiry"
_LONGEST_TEXT = 300

log = logging.getLogger(__name__)


class JudgeErrors:
    """`current` has the error of each component that has failed since the judge was last built.

    `counts` has how often each component has failed since the process began, and `last` its
    latest error.
    """

    def __init__(self, project: str) -> None:
        self.current: dict[str, str] = {}
        self.last: dict[str, str] = {}
        self.counts: Counter[str] = Counter()
        self._project = project
        self._logged: set[object] = set()

    def record(self, component: str, error: Exception) -> None:
        """Note a failure. Each kind of exception from each line of code is logged once."""
        if component not in self.current:
            text = shorten(f"{type(error).__name__}: {error}", _LONGEST_TEXT)
            self.current[component] = self.last[component] = text
            self.counts[component] += 1
        *_, (frame, line) = traceback.walk_tb(error.__traceback__)
        origin = (component, type(error), frame.f_code, line)
        if origin not in self._logged:
            self._logged.add(origin)
            facts = {"project": self._project, "component": component}
            log.error("the judge failed", exc_info=error, extra=facts)
