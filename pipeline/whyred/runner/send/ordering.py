"""Putting events in time order, in bounded memory."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing

from whyred.events.errors import WhyredError


def in_time_order(timed_lines: Iterable[tuple[float, bytes]]) -> Iterator[bytes]:
    """Lines with equal times keep their order. It reads them all before it yields the first."""
    try:
        # An empty name is a file that SQLite makes once its cache is full, and deletes on closing.
        with closing(sqlite3.connect("")) as database:
            database.execute("PRAGMA journal_mode = OFF")
            database.execute("CREATE TABLE event (time REAL, line BLOB)")
            database.executemany("INSERT INTO event VALUES (?, ?)", timed_lines)
            for (line,) in database.execute("SELECT line FROM event ORDER BY time, rowid"):
                yield line
    except sqlite3.Error as error:
        raise WhyredError(f"cannot sort the results in the temporary folder: {error}") from None
