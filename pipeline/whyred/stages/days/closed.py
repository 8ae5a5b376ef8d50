"""The days that have left the windows, on their way into the control records and back."""

from collections.abc import Iterator, Mapping

from whyred.control.days import KEPT_DAYS, DayTotals, pack, unpack
from whyred.control.records import ClosedDay
from whyred.control.state import ControlState
from whyred.events.times import DAY


class ClosedDays:
    """Those of one stage's projects. `unstored` is part of its checkpoint until a driver stores it.

    A day may be closed twice, as in a rebuild. The totals with more results hold, since the raw
    results may have begun to expire. The stage keeps `now` at the real time.
    """

    def __init__(self, control: ControlState) -> None:
        self.unstored: dict[str, ClosedDay] = {}
        self.now = 0.0
        self._control = control

    def add(self, project: str, epoch: int, days: Mapping[int, DayTotals]) -> None:
        for day, totals in days.items():
            record = ClosedDay(
                id=f"day/{project}/{day}",
                project=project,
                day=day,
                closed=self.now,
                epoch=epoch,
                results=totals.results,
                totals=pack(totals),
            )
            if record.results >= self.unstored.get(record.id, record).results:
                self.unstored[record.id] = record
        if days:
            self._drop_oldest([each for each in self.unstored.values() if each.project == project])

    def of(self, project: str, first_day: int) -> dict[int, DayTotals]:
        purges = self._control.purges_of(project)
        unstored = (each for each in self.unstored.values() if each.project == project)
        records = sorted([*self._control.days(project), *unstored], key=lambda each: each.results)
        wanted = {r.day: r for r in records if r.day >= first_day and r.epoch == purges.epoch}
        return {day: purges.masked_struct(unpack(each.totals)) for day, each in wanted.items()}

    def newest(self, project: str) -> int:
        return max((each.day for each in self._control.days(project)), default=0)

    def tidy(self) -> bool:
        """Let go of what is stored or purged. Returns whether that changed anything."""
        before, self.unstored = self.unstored, {each.id: each for each in self._due()}
        return before != self.unstored

    def to_store(self) -> tuple[list[ClosedDay], list[str]]:
        """Return the control records to write, and the ids of those that have expired."""
        if not (records := list(self._due())):
            return [], []
        newest = {each.project: each.day for each in sorted(records, key=lambda each: each.day)}
        silent_since = self.now - KEPT_DAYS * DAY
        return records, [
            each.id
            for each in self._control.days()
            if each.id not in self.unstored
            and (each.day < newest.get(each.project, 0) - KEPT_DAYS or each.closed < silent_since)
        ]

    def _due(self) -> Iterator[ClosedDay]:
        for record in self.unstored.values():
            purges, stored = self._control.purges_of(record.project), self._control.find(record.id)
            is_stored = isinstance(stored, ClosedDay) and stored.holds_over(record)
            if record.epoch == purges.epoch and not is_stored:
                yield purges.masked_day(record)

    def _drop_oldest(self, own: list[ClosedDay]) -> None:
        """Bound the checkpoint, where the control records cannot be written."""
        first_day = max(each.day for each in own) - KEPT_DAYS
        for record in own:
            if record.day < first_day:
                del self.unstored[record.id]
