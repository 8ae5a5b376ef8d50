"""Times as reports, logs and spreadsheets spell them."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Literal

from whyred.events.times import DAY

DateOrder = Literal["dmy", "mdy", "ymd"]

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_LONGEST = 80
_OFFSET = re.compile(r"(?:z|utc|gmt)?(?:([+-])(\d\d?)(?::?(\d\d))?)?", re.IGNORECASE)
_CLOCK = re.compile(
    r"(?:(?<=\d)t\s*|\bat\s+|(?<![\d:]))(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?\s*(?:([ap])\.?m\b\.?)?"
)
_WEEKDAY = re.compile(r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*")
_TRAILING_YEAR = re.compile(r"(?:^|\s)(\d{4})$")
_NUMBER = re.compile(r"\d+(?:[.,]\d+)?(?:e\+?\d\d?)?")
_DATE_PART = re.compile(r"(\d+)(?:st|nd|rd|th)?|([a-z]+)")
# A spreadsheet counts days from 1899-12-30. These are 1970 and 2100.
_SERIAL_DAYS = (25_569, 73_051)


class AmbiguousDateError(ValueError):
    """A date reads both day first and month first."""


def parse_offset(text: str) -> tzinfo | None:
    """A fixed zone such as `Z`, `UTC`, `+08:00` or `GMT-5`. None if it is something else."""
    match = _OFFSET.fullmatch(text.replace(" ", ""))
    if not text or not match:
        return None
    sign, hours, minutes = match.groups()
    offset = timedelta(hours=int(hours or 0), minutes=int(minutes or 0))
    return timezone(-offset if sign == "-" else offset)


class DateReader:
    """Reads one file's times. A date such as 25/03/2026 settles the order for the rest."""

    def __init__(self, zone: tzinfo | None = UTC, order: DateOrder | None = None) -> None:
        self._zone = zone
        self._order = order
        self._last: tuple[str, float] | None = None

    def read(self, text: str) -> float:
        """Seconds since the epoch. Raises ValueError with a message that quotes the text."""
        if self._last and self._last[0] == text:
            return self._last[1]
        try:
            seconds = self._read(unicodedata.normalize("NFKC", text[: _LONGEST + 1]).strip())
        except AmbiguousDateError:
            raise AmbiguousDateError(
                f"the date {text!r} may be day first or month first: give --date-order dmy or mdy"
            ) from None
        except (ValueError, OverflowError, OSError):
            raise ValueError(
                f"{text[:_LONGEST]!r} is not a time such as 2026-01-31 12:00:00+01:00"
            ) from None
        self._last = (text, seconds)
        return seconds

    def learn(self, texts: Iterable[str]) -> None:
        """Look ahead for a date that settles the order."""
        for text in texts:
            if self._order:
                return
            self.read_or_none(text)

    def read_or_none(self, text: str | None) -> float | None:
        """For formats where a time is an extra, and a result stands without it."""
        try:
            return self.read(text) if text else None
        except ValueError:
            return None

    def _read(self, text: str) -> float:
        if len(text) > _LONGEST:
            raise ValueError(text)
        if _NUMBER.fullmatch(text.lower()):
            return self._read_number(text)
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            moment = self._read_spelled(text.lower())
        return self._seconds(moment)

    def _seconds(self, moment: datetime) -> float:
        return (moment if moment.tzinfo else moment.replace(tzinfo=self._zone)).timestamp()

    def _read_number(self, text: str) -> float:
        if text.startswith(("19", "20")) and len(text) in (8, 12, 14):
            with suppress(ValueError):
                return self._seconds(datetime.strptime(text.ljust(14, "0"), "%Y%m%d%H%M%S"))
        number = float(text.replace(",", "."))
        if _SERIAL_DAYS[0] < number < _SERIAL_DAYS[1]:
            elapsed = timedelta(seconds=round(number * DAY, 3))
            return self._seconds(datetime(1899, 12, 30) + elapsed)
        if number < 1e8:
            raise ValueError(text)
        # Milli-, micro- or nanoseconds.
        while number > 1e11:
            number /= 1000
        return number

    def _read_spelled(self, text: str) -> datetime:
        clock = _CLOCK.search(text)
        if not clock:
            return datetime(*self._read_date(text))
        date, zone = text[: clock.start()], text[clock.end() :].strip()
        if year := _TRAILING_YEAR.search(zone):
            date, zone = f"{date} {year[1]}", zone[: year.start()].strip()
        hour, minute, second = (int(part or 0) for part in clock.groups()[:3])
        if clock[5]:
            hour = hour % 12 + (12 if clock[5] == "p" else 0)
        microsecond = int((clock[4] or "").ljust(6, "0")[:6])
        # An abbreviation such as CST names several zones, so only an offset before it counts.
        offset = parse_offset(zone) or parse_offset(zone.partition(" ")[0])
        if zone and not offset and (self._zone is UTC or not zone.isalpha()):
            raise ValueError(text)
        return datetime(*self._read_date(date), hour, minute, second, microsecond, offset)

    def _read_date(self, text: str) -> tuple[int, int, int]:
        parts = _DATE_PART.findall(_WEEKDAY.sub("", text))
        numbers = [number for number, _ in parts if number]
        words = [word for _, word in parts if word]
        if words:
            (name,), (day, year) = words, numbers
            if len(day) == 4:
                day, year = year, day
            return _full_year(year), _MONTHS.index(name[:3]) + 1, int(day)
        first, second, third = numbers
        if len(first) == 4 or self._order == "ymd":
            return _full_year(first), int(second), int(third)
        if self._is_day_first(int(first), int(second), dotted="." in text):
            return _full_year(third), int(second), int(first)
        return _full_year(third), int(first), int(second)

    def _is_day_first(self, first: int, second: int, *, dotted: bool) -> bool:
        if self._order is None:
            if first > 12 or (dotted and second <= 12):
                self._order = "dmy"
            elif second > 12:
                self._order = "mdy"
            elif first != second:
                raise AmbiguousDateError
        return self._order == "dmy"


def _full_year(digits: str) -> int:
    return int(digits) + (2000 if len(digits) <= 2 else 0)
