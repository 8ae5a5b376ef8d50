"""The data folder: a SQLite file with the log of what was accepted, the stages' checkpoints, and
the control records.
"""

import logging
import sqlite3
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from whyred.checkpoint.blobs import Checkpoint
from whyred.control.records import ControlRecord, decode_record, encode_record
from whyred.control.state import ControlState
from whyred.events.errors import StoredFormatError, UnavailableError, WhyredError
from whyred.stages.records import Record, Stage, StageName

FILE_NAME = "whyred.sqlite"
VERSION = 1
_SCHEMA = f"""
BEGIN;
CREATE TABLE log (offset INTEGER PRIMARY KEY, arrived REAL NOT NULL, deflated BLOB NOT NULL);
CREATE TABLE heads (stage TEXT PRIMARY KEY, head BLOB NOT NULL);
CREATE TABLE blobs (stage TEXT, id INTEGER, blob BLOB NOT NULL, PRIMARY KEY (stage, id));
PRAGMA user_version = {VERSION};
COMMIT;
"""
# Each record has a version of its own, and a release that does not know the table can do without.
_CONTROL = "CREATE TABLE IF NOT EXISTS control (id TEXT PRIMARY KEY, record BLOB NOT NULL)"
_WAL_BYTES = 32 * 2**20
_REWRITTEN_AT_ONCE = 16
# In the year 2242. No checksum covers an arrival, and a later one would empty every window.
_LATEST_ARRIVAL = 2**33
log = logging.getLogger(__name__)


class DamagedRecord(NamedTuple):
    offset: int
    cause: str


def log_damage(record: DamagedRecord) -> None:
    extra = {"offset": record.offset, "reason": record.cause}
    log.error("a raw record is damaged, and is skipped", extra=extra)


class Database:
    """One process at a time may open a folder, and one thread at a time may use it."""

    def __init__(
        self, folder: Path, on_damage: Callable[[DamagedRecord], None] = log_damage
    ) -> None:
        self._on_damage = on_damage
        self._path = folder / FILE_NAME
        self._lock = FileLock(folder / "lock", thread_local=False)
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock.acquire(timeout=0)
        except Timeout:
            raise WhyredError(f"{folder} is in use by another whyred: stop that first") from None
        except OSError as error:
            raise WhyredError(f"cannot use {folder} for data: {error.strerror}") from None
        try:
            self._connection = self._connect()
        except BaseException:
            self._lock.release()
            raise

    def _connect(self) -> sqlite3.Connection:
        with self._reading():
            connection = sqlite3.connect(self._path, check_same_thread=False)
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > VERSION:
                connection.close()
                raise StoredFormatError(
                    f"{self._path} has format version {version}, "
                    f"and this release reads {VERSION}: upgrade whyred"
                )
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute(f"PRAGMA journal_size_limit = {_WAL_BYTES}")
            if not version:
                connection.executescript(_SCHEMA)
        return connection

    def close(self) -> None:
        self._connection.close()
        self._lock.release()

    def append(self, records: Sequence[Record]) -> None:
        """On disk when it returns. After a failure, the same offsets may be used again."""
        rows = [(offset, arrived, zlib.compress(value, 1)) for offset, value, arrived in records]
        with self._writing():
            self._connection.executemany("INSERT OR REPLACE INTO log VALUES (?, ?, ?)", rows)

    def records(self, start: int) -> Iterator[Record]:
        """A damaged record is reported and comes back empty, so that its offset stays used."""
        query = (
            "SELECT offset, CASE WHEN arrived BETWEEN 0 AND ? THEN arrived END "
            "FROM log WHERE offset >= ? ORDER BY offset"
        )
        arrived = 0.0
        with self._reading():
            for offset, stored in self._connection.execute(query, (_LATEST_ARRIVAL, start)):
                if stored is None:
                    self._on_damage(DamagedRecord(offset, "its time of arrival is not a time"))
                    yield Record(offset, b"", arrived)
                else:
                    arrived = stored
                    yield Record(offset, self._value_at(offset), arrived)

    def _value_at(self, offset: int) -> bytes:
        """A query of its own, so that a damaged page of one record does not end the others'."""
        query = "SELECT CAST(deflated AS BLOB) FROM log WHERE offset = ?"
        try:
            row = self._connection.execute(query, (offset,)).fetchone()
            return zlib.decompress((row and row[0]) or b"")
        except sqlite3.OperationalError:
            raise  # The disk may answer next time, so the record must not be passed over.
        except (sqlite3.DatabaseError, zlib.error) as error:
            self._on_damage(DamagedRecord(offset, str(error)))
            return b""

    def save(self, checkpoints: Mapping[StageName, Checkpoint]) -> None:
        """All the stages together, or none."""
        with self._writing():
            self._write_state(checkpoints)

    def replace_state(self, checkpoints: Mapping[StageName, Checkpoint]) -> None:
        """Swap the stored state for the first checkpoints of new stages, in one transaction."""
        with self._writing():
            self._connection.execute("DELETE FROM heads")
            self._connection.execute("DELETE FROM blobs")
            self._write_state(checkpoints)

    def _write_state(self, checkpoints: Mapping[StageName, Checkpoint]) -> None:
        execute, execute_many = self._connection.execute, self._connection.executemany
        for stage, (head, added, removed) in checkpoints.items():
            gone = [(stage, blob_id) for blob_id in removed]
            execute_many("DELETE FROM blobs WHERE stage = ? AND id = ?", gone)
            new = [(stage, blob_id, blob) for blob_id, blob in added.items()]
            execute_many("INSERT OR REPLACE INTO blobs VALUES (?, ?, ?)", new)
            execute("INSERT OR REPLACE INTO heads VALUES (?, ?)", (stage, head))

    def restore(self, name: StageName, stage: Stage) -> None:
        execute = self._connection.execute
        with self._reading():
            for (head,) in execute("SELECT head FROM heads WHERE stage = ?", (name,)).fetchall():
                query = "SELECT id, blob FROM blobs WHERE stage = ? ORDER BY id"
                stage.restore(head, execute(query, (name,)))

    def load_control(self, control: ControlState) -> None:
        execute = self._connection.execute
        with self._reading():
            if execute("SELECT 1 FROM sqlite_master WHERE name = 'control'").fetchone():
                for (value,) in execute("SELECT record FROM control ORDER BY rowid"):
                    if record := decode_record(value, str(self._path)):
                        control.put(record)

    def keep(self, records: Sequence[ControlRecord], removed: Sequence[str]) -> None:
        connection, rows = self._connection, [(each.id, encode_record(each)) for each in records]
        with self._writing():
            connection.execute(_CONTROL)
            connection.executemany("INSERT OR REPLACE INTO control VALUES (?, ?)", rows)
            connection.executemany("DELETE FROM control WHERE id = ?", zip(removed))

    def rewrite_log(self, start: int, rewrite: Callable[[Record], bytes]) -> int | None:
        """Rewrite some records from this offset on. Returns where to go on, or None at the end.

        A damaged record is emptied, since what it holds cannot be told.
        """
        records = list(islice(self.records(start), _REWRITTEN_AT_ONCE))
        values = ((each, rewrite(each)) for each in records)
        self.append([r._replace(value=new) for r, new in values if new != r.value or not new])
        return records[-1].offset + 1 if records else None

    def erase_deleted(self) -> None:
        """Leave nothing that was deleted or replaced in the files."""
        with self._writing():
            self._connection.execute("VACUUM")
            (busy, *_) = self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if busy:
            raise UnavailableError("another program, such as a backup, is reading the data folder")

    def trim_log(self, arrived_before: float, below_offset: int) -> None:
        """Offsets follow arrival, so the search ends at the first record that stays."""
        first_kept = "SELECT offset FROM log WHERE arrived >= :time ORDER BY offset LIMIT 1"
        with self._writing():
            self._connection.execute(
                f"DELETE FROM log WHERE offset < min(:offset, coalesce(({first_kept}), :offset))",
                {"time": arrived_before, "offset": below_offset},
            )

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with self._connection:
                yield
        except sqlite3.DatabaseError as error:
            raise UnavailableError(f"cannot write to the data folder: {error}") from None

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise StoredFormatError(f"cannot read {self._path}: {error}") from None
