"""`tolerance_tight`: a test still passes, but its error has risen to near its limit."""

import math
from collections.abc import Iterable, Iterator, Sequence
from statistics import median
from typing import NamedTuple

from whyred.events.finding import Json
from whyred.events.model import Measurement
from whyred.events.times import format_time
from whyred.events.wire import spell_number
from whyred.judge.detectors.tolerance.base import Draft, ToleranceDetector
from whyred.judge.detectors.tolerance.series import Point, Series, shares
from whyred.judge.findings import evidence
from whyred.judge.findings.lifecycle import Subject
from whyred.store.arrays import Array
from whyred.store.entities import RunPart, Test
from whyred.store.readings import Gauge

_RECENT = 5
_LEAST_EARLIER = 3
_MOST_EARLIER = 50
_LISTED = 30
_READ_BACK = 32  # readings


class _Drift(NamedTuple):
    series: Series
    share: float
    earlier_share: float
    since: float
    points: list[Point]


class ToleranceTight(ToleranceDetector):
    name = "tolerance_tight"

    def notable(self, test: Test, taken: Sequence[Measurement]) -> Iterable[Gauge]:
        tight = self.state.settings.tolerance.tight
        return [(m.name, m.dtype) for m in taken if not abs(m.value) < tight * m.limit]

    def matters(self, test: Test, gauge: Gauge, readings: Array, seen: int, noted: int) -> bool:
        settings, share = self.state.settings.tolerance, shares(readings)
        if share[seen:].max() < max(settings.tight, share.min() + settings.drift):
            return False
        return noted > 1 or not self._is_stray(readings, share >= settings.tight)

    def _is_stray(self, readings: Array, is_high: Array) -> bool:
        """Return whether the last high reading is on mainline, whose latest runs mostly are not."""
        parts, ids = self.state.store.parts, readings["part"]
        own = parts[int(ids[is_high][-1])]
        latest = readings["time"].argsort(kind="stable")[:-_READ_BACK:-1]
        runs: dict[RunPart, bool] = {}
        for part_id, high in zip(ids[latest].tolist(), is_high[latest].tolist(), strict=True):
            part = parts[int(part_id)]
            if part.mainline and (part.platform, part.branch) == (own.platform, own.branch):
                if part not in runs and len(runs) == _RECENT:
                    return own.mainline and 2 * sum(runs.values()) < _RECENT
                runs[part] = runs.get(part, False) or high
        return False

    def drafts(self, test: Test, series: list[Series]) -> list[Draft]:
        """One for each measurement and change, about the series that is nearest its limit."""
        worst: dict[frozenset[tuple[str, str]], Draft] = {}
        drifts = [found for each in series for found in self._drifts(test, each)]
        for subject, drift in sorted(drifts, key=lambda found: found[1].share):
            worst[frozenset(subject.items())] = _draft(test, subject, drift)
        return list(worst.values())

    def _drifts(self, test: Test, series: Series) -> Iterator[tuple[Subject, _Drift]]:
        subject = test.subject | {"measurement": series.name}
        # A project that tests only changes has them as its history.
        histories = list(series.mainline.values()) or [series.points]
        drifts = [self._over_time(subject, series, points) for points in histories]
        yield from ((subject, drift) for drift in drifts if drift)
        for change in series.changes if series.mainline and not any(drifts) else ():
            if drift := self._by_change(series, change):
                yield subject | {"change": change}, drift

    def _over_time(self, subject: Subject, series: Series, points: list[Point]) -> _Drift | None:
        settings = self.state.settings.tolerance
        recent = points[-_RECENT:]
        oldest = points[:-_RECENT][: min(max(len(points) // 3, _LEAST_EARLIER), _MOST_EARLIER)]
        if len(oldest) < _LEAST_EARLIER:
            return None
        share, earlier = _typical(recent), _typical(oldest)
        if self.state.findings.current(self.name, subject):
            # It stays open as the test starts to fail, and until the error is well clear.
            tight = share >= settings.tight - settings.drift / 2 and share > earlier
        else:
            rose = share >= earlier + settings.drift and share > _upper(oldest)
            tight = rose and settings.tight <= share <= 1
        if not tight:
            return None
        low = (point.time for point in reversed(points[:-1]) if point.share <= earlier)
        last_low = next(low, points[0].time)
        since = next((point.time for point in points if point.time > last_low), last_low)
        return _Drift(series, share, earlier, since, points)

    def _by_change(self, series: Series, change: str) -> _Drift | None:
        settings = self.state.settings.tolerance
        own = series.changes[change]
        newest = [point for point in own if point.part.commit == own[-1].part.commit]
        share = _typical(newest)
        if not settings.tight <= share <= 1:
            return None
        mainline = series.under(change)
        # Mainline may have been there when the change branched off, and recovered since.
        if len(mainline) < _LEAST_EARLIER or share < _upper(mainline) + settings.drift:
            return None
        earlier = [point for point in mainline if point.time < newest[0].time]
        return _Drift(series, share, _typical(mainline), newest[0].time, earlier + newest)


def _typical(points: list[Point]) -> float:
    return median(point.share for point in points)


def _upper(points: list[Point]) -> float:
    """The share that nineteen in twenty of the passing runs stay within."""
    passing = sorted(point.share for point in points if point.share <= 1)
    return passing[len(passing) * 19 // 20] if passing else 1


def _draft(test: Test, subject: Subject, drift: _Drift) -> Draft:
    series, newest, change = drift.series, drift.points[-1], subject.get("change", "")
    summary = (
        f"{series.name} of {evidence.label(test)}{series.label} is at {drift.share:.0%} of its "
        f"limit of {newest.limit:.3g}{f' in change {change}' if change else ''}, "
        f"up from {drift.earlier_share:.0%}{' on mainline' if change else ''}."
    )
    facts = {
        "platform": series.platform,
        "dtype": series.dtype,
        "change": change,
        "branch": newest.branch,
        "value": spell_number(newest.value),
        "limit": spell_number(newest.limit),
        "share": spell_number(drift.share),
        "earlier_share": spell_number(drift.earlier_share),
        "readings": [_reading(point) for point in _spread(drift.points)],
    }
    return Draft(subject, drift.since, newest.time, summary, facts)


def _spread(points: list[Point]) -> list[Point]:
    """Return the worst of each stretch, and the newest, so that a drift and a spike both show."""
    *older, newest = points
    step = math.ceil(len(older) / (_LISTED - 1)) or 1
    stretches = (older[start : start + step] for start in range(0, len(older), step))
    return [*(max(each, key=lambda point: point.share) for each in stretches), newest]


def _reading(point: Point) -> Json:
    return {
        "time": format_time(point.time),
        "value": spell_number(point.value),
        "limit": spell_number(point.limit),
        "run": point.part.run.name,
        "commit": point.part.commit,
    }
