"""The overrules that are in force in one project at one time."""

import math
from collections import defaultdict
from collections.abc import Iterable

from whyred.control.records import Correction, Drain, HostReset, Mute, Overrule, QuarantineRule
from whyred.events.finding import Finding


class Overrules:
    """It never changes. Where two overrules disagree, the newer one counts.

    It also carries the project's `drains`, oldest first.
    """

    def __init__(self, in_force: Iterable[Overrule] = (), drains: Iterable[Drain] = ()) -> None:
        self.drains = sorted(drains, key=lambda each: (each.time, each.id))
        ordered = sorted(in_force, key=lambda each: (each.made.time, each.id))
        self.valid_until = min((each.expires for each in ordered), default=math.inf)
        self.corrections = [each for each in ordered if isinstance(each, Correction)]
        self.resets = [each for each in ordered if isinstance(each, HostReset)]
        self.quarantine: dict[tuple[str, str], list[QuarantineRule]] = {}
        self._mutes: dict[str, list[Mute]] = defaultdict(list)
        for each in reversed(ordered):
            if isinstance(each, QuarantineRule):
                self.quarantine.setdefault((each.suite, each.test), []).append(each)
            elif isinstance(each, Mute):
                self._mutes[each.finding_kind].append(each)

    def quarantine_rule(self, suite: str, test: str, variant: str) -> QuarantineRule | None:
        rules = self.quarantine.get((suite, test), ())
        return next((each for each in rules if each.variant in (None, variant)), None)

    def mute_of(self, finding: Finding) -> Mute | None:
        mutes = self._mutes.get(finding.kind, ())
        return next((each for each in mutes if each.covers(finding)), None)


NO_OVERRULES = Overrules()
