"""The SQLite backend: one file, or memory."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from time import monotonic, sleep
from typing import Any
from weakref import WeakSet

from govern.errors import StoreError
from govern.store.backend import (
    FORMAT,
    PAGE_BYTES,
    PAGE_ROWS,
    Append,
    Backend,
    Conflict,
    Damaged,
    Lease,
    Rotated,
    Row,
    Unchecked,
)

#: How many seconds a writer waits for another before its event is denied.
PATIENCE = 5.0
_MOMENT = 0.002
_SCHEMA = (
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value BLOB NOT NULL)",
    "CREATE TABLE leases (name TEXT PRIMARY KEY, run TEXT, at REAL NOT NULL)",
    "CREATE TABLE runs (run TEXT PRIMARY KEY, policy TEXT NOT NULL, key BLOB NOT NULL)",
    "CREATE TABLE entries (position INTEGER PRIMARY KEY, run TEXT NOT NULL, seq INTEGER NOT NULL,"
    " body BLOB NOT NULL, sealed BLOB NOT NULL, hash BLOB NOT NULL, UNIQUE (run, seq))",
    "CREATE TABLE slots (name BLOB PRIMARY KEY, run TEXT, sealed BLOB NOT NULL)",
    "CREATE TABLE waiting (run TEXT PRIMARY KEY, seq INTEGER NOT NULL)",
    "PRAGMA user_version = 1",
)
_ROWS = "SELECT position, run, seq, CAST(body AS BLOB), CAST(sealed AS BLOB), CAST(hash AS BLOB) FROM entries"
_CLEAR_ROWS = _ROWS.replace("CAST(sealed AS BLOB)", "x''")
_INSERT = "INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?)"
#: It has no `seq`, and so is refused, unless the checkpoint is as given and nobody has the run's turn.
_INSERT_IF_CHECKED = (
    "INSERT INTO entries VALUES (NULL, ?1, (SELECT ?2 FROM settings WHERE name = 'checkpoint' AND value = ?6"
    " AND NOT EXISTS (SELECT 1 FROM settings WHERE name = 'turn ' || ?1)), ?3, ?4, ?5)"
)
_REFUSALS = {"SQLITE_CONSTRAINT_UNIQUE": Conflict, "SQLITE_CONSTRAINT_NOTNULL": Unchecked}
#: How large the write-ahead log may get, and about how much of it a small write takes.
_WAL_BYTES, _WRITE_BYTES = 16 * 1024 * 1024, 16 * 1024
_DAMAGED = ("SQLITE_CORRUPT", "SQLITE_NOTADB")


class SqliteBackend(Backend):
    """One connection, which the threads of a process take in turns."""

    def __init__(self, file: Path | None, *, fsync: bool = False, spill: bool = False) -> None:
        """With no file it is in memory; with `spill`, what outgrows the cache goes to a nameless file."""
        self._file, self._fsync, self._spill = file, fsync, spill
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        #: A connection that never waits, for `is_free`.
        self._probe: sqlite3.Connection | None = None
        #: How much more may be written before the size of the write-ahead log is looked at.
        self._room = 0
        _backends.add(self)

    def _open(self, patience: float) -> sqlite3.Connection:
        target = f"{self._file.as_uri()}?mode=rw" if self._file else "" if self._spill else ":memory:"
        return sqlite3.connect(target, patience, isolation_level=None, check_same_thread=False, uri=True)

    def _connect(self) -> sqlite3.Connection:
        db = self._open(PATIENCE)
        try:
            _enter_wal(db)
            db.execute(f"PRAGMA synchronous = {'FULL' if self._fsync else 'NORMAL'}")
            db.execute("PRAGMA secure_delete = ON")
            db.execute("PRAGMA wal_autocheckpoint = 0")  # See `_empty_wal`.
            db.execute(f"PRAGMA journal_size_limit = {_WAL_BYTES}")
            if _version(db) == 0:
                db.execute("BEGIN IMMEDIATE")
                if _version(db) == 0:  # Another process may have got the lock first.
                    for statement in _SCHEMA:
                        db.execute(statement)
                db.execute("COMMIT")
            if not 0 < _version(db) <= FORMAT:
                raise StoreError(f"{self._file} has format {_version(db)}; upgrade govern to open it")
        except BaseException:
            db.close()
            raise
        return db

    def _failure(self, error: sqlite3.Error) -> StoreError:
        if getattr(error, "sqlite_errorname", "").startswith(_DAMAGED):
            self.close()  # Its cache would outlast a repair of the file.
        return StoreError(f"{self._file or 'the store'}: {error}")

    def query(self, statement: str, *values: object) -> list[Any]:
        with self._lock:
            try:
                self._connection = self._connection or self._connect()
                rows = self._connection.execute(statement, values).fetchall()
            except sqlite3.Error as error:
                raise self._failure(error) from None
        if not statement.startswith(("SELECT", "PRAGMA")):
            self._wrote(sum([len(value) for value in values if type(value) is bytes]))
        return rows

    def _wrote(self, size: int) -> None:
        self._room -= size + _WRITE_BYTES
        if self._room < 0 and self._file:
            with self._lock, suppress(sqlite3.Error, OSError):  # A later write tries again.
                if self._connection and not self._connection.in_transaction:
                    self._room = _WAL_BYTES // 16
                    if Path(f"{self._file}-wal").stat().st_size > _WAL_BYTES:
                        self._empty_wal(self._connection)

    def _empty_wal(self, db: sqlite3.Connection) -> None:
        """Copy the write-ahead log to the database, while nobody can write.

        Before SQLite 3.51.3, a write that starts the log anew just as another connection begins to copy it
        can corrupt the database (sqlite.org/wal.html#walresetbug). SQLite's own copying takes that risk.
        """
        with closing(self._open(PATIENCE)) as guard:
            guard.execute("BEGIN IMMEDIATE")
            db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    @contextmanager
    def locked(self, run: str | None) -> Iterator[None]:
        with self._lock:
            if self._connection and self._connection.in_transaction:
                yield
                return
            try:
                db = self._connection = self._connection or self._connect()
                try:
                    db.execute("BEGIN IMMEDIATE")
                    yield
                    db.execute("COMMIT")
                finally:
                    if db is self._connection and db.in_transaction:
                        db.execute("ROLLBACK")
            except sqlite3.Error as error:
                raise self._failure(error) from None
        self._wrote(0)

    def is_free(self, *, writing: bool) -> bool:
        # Giving up at once would send each caller to a worker thread, which keeps the lock busy in turn.
        if not self._lock.acquire(timeout=_MOMENT):
            return False
        try:
            if (db := self._connection) is None or db.in_transaction:
                return False
            if writing and self._file:  # In WAL mode a reader never waits for a writer.
                self._probe = self._probe or self._open(0)
                try:
                    self._probe.execute("BEGIN IMMEDIATE")
                finally:
                    self._probe.rollback()
        except sqlite3.Error:
            return False
        finally:
            self._lock.release()
        return True

    def append(self, change: Append) -> None:
        if not (change.run or change.read or change.written or change.waits):
            self._insert(change)
            return
        with self.locked(change.row.run):
            self._check_keys(change.keys)
            if any(self.slot(name) != seen for name, seen in sorted(change.read.items())):
                raise Conflict
            self._insert(change)
            if change.run and change.run.key:
                self.query("INSERT INTO runs VALUES (?, ?, ?)", change.row.run, *change.run)
            elif change.run:
                # In place: if rows moved, SQLite would leave copies of other runs' keys in the gaps.
                self.query("UPDATE runs SET key = zeroblob(length(key)) WHERE run = ?", change.row.run)
            for name, slot in sorted(change.written.items()):
                self.query("INSERT OR REPLACE INTO slots VALUES (?, ?, ?)", name, *slot)
            if change.waits:
                self.query("INSERT OR REPLACE INTO waiting VALUES (?, ?)", change.row.run, change.row.seq)

    def _check_keys(self, keys: bytes | None) -> None:
        if keys and self.setting("keys") not in (keys, None):
            raise Rotated

    def _insert(self, change: Append) -> None:
        run, seq, body, sealed, digest = change.row
        # sqlite3 looks for an adapter for each `bytes`, which takes longer than a copy.
        values = run, seq, bytearray(body), bytearray(sealed), bytearray(digest)
        with self._lock:
            try:
                db = self._connection = self._connection or self._connect()
                if change.checkpoint:
                    db.execute(_INSERT_IF_CHECKED, (*values, bytearray(change.checkpoint)))
                else:
                    db.execute(_INSERT, values)
            except sqlite3.Error as error:
                raise _REFUSALS.get(getattr(error, "sqlite_errorname", "")) or self._failure(error) from None
        if self._file:
            self._wrote(len(sealed))

    def entries(self, run: str, after: int) -> list[Row]:
        return list(self._page(f"{_ROWS} WHERE run = ? AND seq > ? ORDER BY seq", run, after).values())

    def log(self, after: int, *, sealed: bool = True) -> list[Row]:
        page = self._page(f"{_ROWS if sealed else _CLEAR_ROWS} WHERE position > ? ORDER BY position", after)
        if page and max(page) != after + len(page):
            raise Damaged("entries were removed from its log")
        return list(page.values())

    def size(self) -> int:
        return int(self.query("SELECT coalesce(max(position), 0) FROM entries")[0][0])

    def _page(self, statement: str, *values: object) -> dict[int, Row]:
        page, size = {}, 0
        with self._lock:
            try:
                db = self._connection = self._connection or self._connect()
                with closing(db.execute(f"{statement} LIMIT {PAGE_ROWS}", values)) as cursor:
                    for position, run, seq, body, sealed, digest in cursor:
                        page[position] = Row(run, seq, body, sealed, digest)
                        if (size := size + len(sealed)) > PAGE_BYTES:
                            break
            except sqlite3.Error as error:
                raise self._failure(error) from None
        return page

    def _blob(self, column: str) -> str:
        return f"CAST({column} AS BLOB)"  # A column holds whatever type an edit has put there.

    def format(self) -> int:
        return int(self.query("PRAGMA user_version")[0][0])

    def set_format(self, version: int) -> None:
        self.query(f"PRAGMA user_version = {version}")

    def put_sealed(self, name: str, value: bytes, keys: bytes, lease: Lease | None) -> None:
        with self.locked(None):
            self._check_keys(keys)
            self.put_setting(name, value)
            if lease:
                self.query("INSERT OR REPLACE INTO leases VALUES (?, ?, ?)", name, *lease)

    def scrub(self) -> None:
        if self.query("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            raise StoreError(f"{self._file}: a reader keeps old pages on disk; close it and try again")

    def close(self) -> None:
        """The next use opens the file again. A store in memory lasts as long as this object."""
        with self._lock:
            if self._file:
                self._hang_up()

    def _hang_up(self) -> None:
        for db in filter(None, (self._probe, self._connection)):
            with suppress(sqlite3.Error):
                db.close()
        self._probe = self._connection = None

    __del__ = _hang_up


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _enter_wal(db: sqlite3.Connection) -> None:
    # SQLite does not wait for this one lock, and processes that start together all ask for it.
    deadline = monotonic() + PATIENCE
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or monotonic() > deadline:
                raise
            sleep(0.01)
        else:
            return


# A connection that crosses a fork corrupts its database, so none is open while one happens.
_backends: WeakSet[SqliteBackend] = WeakSet()
_forking = threading.local()


def _before_fork() -> None:
    _forking.backends = sorted(_backends, key=id)
    for backend in _forking.backends:
        backend._lock.acquire()
        backend.close()


def _after_fork(in_child: bool) -> None:
    for backend in vars(_forking).pop("backends", ()):
        if in_child:
            backend._lock = threading.RLock()
        else:
            backend._lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(False),
        after_in_child=lambda: _after_fork(True),
    )
