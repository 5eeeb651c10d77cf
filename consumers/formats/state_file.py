"""Keeps waiting events in an SQLite file, once they outgrow memory."""

import logging
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from operator import attrgetter
from pathlib import Path

import msgspec

from ..errors import StreamError
from ..processing.entries import Entry
from ..processing.entry_store import Age

log = logging.getLogger("streamnb")
_SCHEMA = """
    CREATE TABLE IF NOT EXISTS entries (id TEXT UNIQUE, time INTEGER, serial INTEGER, entry BLOB);
    CREATE INDEX IF NOT EXISTS by_age ON entries (time, serial);
    CREATE TABLE IF NOT EXISTS note (note BLOB);
    PRAGMA cache_size = -8000;
"""
# With an exclusive lock every file stays open, so the folder can be deleted under a worker.
_LASTING = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA journal_size_limit = 0;
"""
_IDS_A_QUERY = 500
_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Entry).decode


class DamagedStateError(StreamError):
    """The file has been emptied, and can be filled again from the changelog."""


class StateFile:
    def __init__(self, path: Path | None = None) -> None:
        """Without a path the file is temporary, and is gone however the process ends."""
        self._path = path
        self.note, self.is_empty = b"", True
        try:
            self._open()
        except DamagedStateError as error:
            log.warning("%s", error)

    def _open(self) -> None:
        with self._translated():
            self._database = (self._path and self._locked(self._path)) or sqlite3.connect("")
            self._database.executescript(_SCHEMA)
            (self.note,) = self._database.execute("SELECT note FROM note").fetchone() or [b""]
            self.is_empty = not self._database.execute("SELECT 1 FROM entries").fetchone()

    def _locked(self, path: Path) -> sqlite3.Connection | None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._database = database = sqlite3.connect(path, timeout=2)
        try:
            database.executescript(_LASTING)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            log.warning("another worker has %s open, so a temporary file stands in for it", path)
            self.close()
            self._path = None
            return None
        return database

    def find(self, ids: list[str]) -> list[Entry]:
        found: list[Entry] = []
        with self._translated():
            for start in range(0, len(ids), _IDS_A_QUERY):
                some = ids[start : start + _IDS_A_QUERY]
                query = f"SELECT entry FROM entries WHERE id IN ({','.join('?' * len(some))})"
                found += [_decode(entry) for (entry,) in self._database.execute(query, some)]
        return found

    def oldest(self, after: Age, most: int) -> list[Entry]:
        query = "SELECT entry FROM entries WHERE (time, serial) > (?, ?) ORDER BY time, serial"
        with self._translated():
            rows = self._database.execute(f"{query} LIMIT ?", (*after, most))
            return [_decode(entry) for (entry,) in rows]

    def write(self, entries: Iterable[Entry], closed: Age, note: bytes) -> None:
        # In order of id, each page of that index is written once. sqlite3 binds a bytearray
        # without looking for an adapter.
        ordered = sorted(entries, key=attrgetter("id"))
        rows = ((e.id, e.time, e.serial, bytearray(_encode(e))) for e in ordered)
        with self._translated(), self._database as database:
            database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)", rows)
            database.execute("DELETE FROM entries WHERE (time, serial) <= (?, ?)", closed)
            database.execute("INSERT OR REPLACE INTO note (rowid, note) VALUES (1, ?)", [note])
            self.is_empty = not database.execute("SELECT 1 FROM entries").fetchone()
        self.note = note

    def clear(self) -> None:
        self.close()
        for suffix in ("", "-wal") if self._path else ():
            with self._translated():
                Path(f"{self._path}{suffix}").unlink(missing_ok=True)
        self._open()

    def close(self) -> None:
        with suppress(sqlite3.Error):
            self._database.close()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        place = self._path or "a temporary file"
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            folder = "--state-dir" if self._path else "TMPDIR"
            cause = getattr(error, "strerror", None) or error
            advice = f"{folder} must name a writable folder with room for them"
            raise StreamError(f"can't keep waiting events in {place}: {cause}; {advice}") from None
        except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
            self.clear()
            raise DamagedStateError(f"{place} is damaged, and was emptied: {error}") from None
