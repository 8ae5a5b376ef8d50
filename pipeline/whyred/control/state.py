"""A process's copy of all control records."""

from collections import defaultdict

from whyred.control.overrules import NO_OVERRULES, Overrules
from whyred.control.purges import NO_PURGES, Purges
from whyred.control.records import ClosedDay, ControlRecord, Drain, Overrule, Purge


class ControlState:
    """The driver fills it from where the records are stored. All else only reads it.

    `purges` has an entry for each project that has had one.
    """

    def __init__(self) -> None:
        self.purges: dict[str, Purges] = {}
        self._by_id: dict[str, ControlRecord] = {}
        self._by_project: dict[str, dict[str, ControlRecord]] = defaultdict(dict)
        self._overrules: dict[str, Overrules] = {}

    def put(self, record: ControlRecord) -> None:
        self._by_id[record.id] = self._by_project[record.project][record.id] = record
        self._changed(record)

    def remove(self, record_id: str) -> None:
        if record := self._by_id.pop(record_id, None):
            del self._by_project[record.project][record_id]
            self._changed(record)

    def records(self, project: str | None = None) -> list[ControlRecord]:
        known = self._by_id if project is None else self._by_project.get(project, {})
        return list(known.values())

    def find(self, record_id: str) -> ControlRecord | None:
        return self._by_id.get(record_id)

    def days(self, project: str | None = None) -> list[ClosedDay]:
        return [each for each in self.records(project) if isinstance(each, ClosedDay)]

    def drains(self, project: str | None = None) -> list[Drain]:
        return [each for each in self.records(project) if isinstance(each, Drain)]

    def overrules(self, project: str, now: float) -> Overrules:
        """Return the same object for as long as nothing has changed or expired."""
        if project not in self._by_project:
            return NO_OVERRULES
        known = self._overrules.get(project)
        if known is None or now >= known.valid_until:
            own = (each for each in self.records(project) if isinstance(each, Overrule))
            known = Overrules((each for each in own if each.is_in_force(now)), self.drains(project))
            self._overrules[project] = known
        return known

    def purges_of(self, project: str) -> Purges:
        return self.purges.get(project, NO_PURGES)

    def _changed(self, record: ControlRecord) -> None:
        if isinstance(record, Purge):
            own = self.records(record.project)
            self.purges[record.project] = Purges(each for each in own if isinstance(each, Purge))
        elif isinstance(record, Overrule | Drain):
            self._overrules.pop(record.project, None)
