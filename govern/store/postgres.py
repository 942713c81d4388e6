"""The PostgreSQL backend. Everything is in the schema `govern`; an event costs one round trip."""

import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import blake2b
from importlib.resources import files
from typing import Any
from weakref import WeakValueDictionary

import psycopg

from govern.errors import StoreError
from govern.store.backend import (
    FORMAT,
    KEYS_LOCK,
    PAGE_BYTES,
    PAGE_ROWS,
    Append,
    Backend,
    Conflict,
    Damaged,
    Diverged,
    Lease,
    Rotated,
    Row,
    Unchecked,
)
from govern.store.connections import Connection, Pool, Stalled, failure

_PLACED_AT_ONCE = 10_000
#: Slots share this many locks, since the server's table of locks is small.
_SLOT_LOCKS = 4096
_REFUSALS = {"conflict": Conflict, "diverged": Diverged, "rotated": Rotated, "unchecked": Unchecked}
_ENTRY = "?::bigint, ?::text, ?::bigint, ?::bytea, ?::bytea, ?::bytea, ?::bytea"
_CHANGE = (
    f"{_ENTRY}, ?::bigint, ?::bytea, ?::text, ?::bytea, ?, ?::bigint[], ?::bigint[],"
    " ?::bytea[], ?::bytea[], ?::bytea[], ?::text[], ?::bytea[]"
)
#: An entry that is sent again has to be known as that, whatever has happened since.
_IF_CHECKED = (
    "CASE WHEN (SELECT value FROM settings WHERE name = 'checkpoint') = ?::bytea"
    " AND NOT EXISTS (SELECT FROM settings WHERE name = ?::text)"
    " OR (SELECT hash FROM entries WHERE run = ?::text AND seq = ?::bigint) = ?::bytea"
    " THEN {} ELSE 'unchecked' END"
)
_LOG = (
    f"FROM (SELECT * FROM log WHERE position > ? ORDER BY position LIMIT {PAGE_ROWS}) AS l,"
    " LATERAL (SELECT * FROM entries WHERE run = l.run AND seq = l.seq LIMIT 1) AS e"
)
_PAGE = (
    "SELECT place, run, seq, body, sealed, hash FROM (SELECT *, sum(length(sealed)) OVER (ORDER BY place)"
    f" - length(sealed) AS before FROM ({{}}) AS rows) AS sized WHERE before <= {PAGE_BYTES} ORDER BY place"
)
_LOG_PAGE = _PAGE.format(f"SELECT position AS place, e.* {_LOG}")
_CLEAR_LOG_PAGE = f"SELECT position, e.run, e.seq, body, ''::bytea, hash {_LOG} ORDER BY position"
_RUN_PAGE = _PAGE.format(
    f"SELECT seq AS place, * FROM entries WHERE run = ? AND seq > ? ORDER BY seq LIMIT {PAGE_ROWS}"
)


def _lock(name: str | None) -> int:
    data = b"" if name is None else b":" + name.encode(errors="surrogatepass")
    return int.from_bytes(blake2b(data, digest_size=8, person=b"govern").digest(), signed=True)


_KEYS_LOCK, _LOG_LOCK, _SCHEMA_LOCK = map(_lock, (KEYS_LOCK, "\0log", "\0schema"))
_FIRST_SLOT_LOCK = _lock("\0slots")


def _slot_locks(names: Iterable[bytes]) -> list[int]:
    return sorted({_FIRST_SLOT_LOCK + int.from_bytes(name[:4]) % _SLOT_LOCKS for name in names})


def _check_format(db: Connection) -> None:
    with suppress(psycopg.errors.UndefinedTable):
        row = db.execute("SELECT value FROM settings WHERE name = 'format'").fetchone()
        if row and row[0] not in [b"%d" % known for known in range(1, FORMAT + 1)]:
            raise StoreError("the database has a later format; upgrade govern to open it")


_pools: WeakValueDictionary[str, Pool] = WeakValueDictionary()


class _Thread(threading.local):
    """What the backend keeps for each thread."""

    #: The connection of the transaction that it is in, and the process that began it.
    transaction: tuple[Connection, int] | None = None
    #: The run whose entry last lost a race, with the locks of its slots.
    lost: tuple[str, list[int], list[int]] | None = None


class PostgresBackend(Backend):
    """A database that many processes and machines share."""

    def __init__(self, url: str) -> None:
        self._pool = _pools.get(url) or _pools.setdefault(url, Pool(url, _check_format))
        self._thread = _Thread()

    def _transaction(self) -> Connection | None:
        held = self._thread.transaction
        return held[0] if held and held[1] == os.getpid() else None

    def exists(self) -> bool:
        found = "SELECT 1 FROM pg_tables WHERE schemaname = 'govern' AND tablename = 'unplaced'"
        return bool(self.query(found))

    def create(self) -> None:
        if self.exists():
            return
        with self._locked(_SCHEMA_LOCK) as db:
            if not self.exists():
                # Even with IF NOT EXISTS, this takes a right that the owner of a ready schema may lack.
                if not self.query("SELECT 1 FROM pg_namespace WHERE nspname = 'govern'"):
                    db.execute("CREATE SCHEMA govern")
                db.execute(files(__package__).joinpath("postgres.sql").read_bytes())
                self.set_format(1)

    def _execute(self, statement: str, values: Sequence[object], *, repeatable: bool) -> list[Any]:
        def rows(db: Connection) -> list[Any]:
            cursor = db.execute(statement.replace("?", "%s"), values, binary=True)
            return cursor.fetchall() if cursor.rownumber is not None else []

        if db := self._transaction():
            return rows(db)
        try:
            with self._pool.connection() as db:
                return rows(db)
        except psycopg.OperationalError as error:
            if not (repeatable and db and db.closed) or isinstance(error, Stalled):
                raise
        self._pool.close()
        with self._pool.connection() as db:
            return rows(db)

    def query(self, statement: str, *values: object) -> list[Any]:
        # A write whose answer was lost may have been overtaken since, so only a read is sent again.
        try:
            return self._execute(statement, values, repeatable=statement.startswith("SELECT"))
        except (psycopg.Error, UnicodeError) as error:
            raise self._failure(error) from None

    def _failure(self, error: Exception) -> StoreError:
        if isinstance(error, Stalled) and (db := self._transaction()):
            db.close()
        return failure(error)

    @contextmanager
    def _locked(self, lock: int) -> Iterator[Connection]:
        statement = f"SELECT pg_advisory_xact_lock({lock})"
        try:
            if db := self._transaction():
                db.execute(statement, prepare=False)
                yield db
                return
            with self._pool.connection() as db:
                self._thread.transaction = db, os.getpid()
                try:
                    db.execute(f"BEGIN; {statement}", prepare=False)
                    yield db
                    if db.execute("COMMIT", prepare=False).statusmessage != "COMMIT":
                        raise StoreError("the database rolled a transaction back")
                finally:
                    self._thread.transaction = None
                    if db.info.transaction_status.name in ("INTRANS", "INERROR"):
                        with suppress(psycopg.Error):
                            db.execute("ROLLBACK", prepare=False)
        except psycopg.Error as error:
            raise self._failure(error) from None

    @contextmanager
    def locked(self, run: str | None) -> Iterator[None]:
        lost, self._thread.lost = self._thread.lost, None
        with self._locked(_lock(run)):
            if lost and lost[0] == run and lost[1]:
                # Other runs could change a busy slot between each read and write, without end.
                self.query("SELECT take_locks(?::bigint[], ?::bigint[])", *lost[1:])
            yield

    def is_free(self, *, writing: bool) -> bool:
        return False  # Any round trip may stall.

    def append(self, change: Append) -> None:
        row, read, written = change.row, change.read, change.written
        call = f"append_entry({_ENTRY})"
        values: list[object] = [_lock(row.run), *row, change.prev]
        locks = _slot_locks([*read, *written]), _slot_locks(written)
        if change.run or read or written or change.waits:
            call = f"append_change({_CHANGE})"
            values += _KEYS_LOCK, change.keys, *(change.run or (None, None)), change.waits, *locks
            values += list(read), [slot and slot.sealed for slot in read.values()], list(written)
            values += [slot.run for slot in written.values()], [slot.sealed for slot in written.values()]
        if change.checkpoint:
            call = _IF_CHECKED.format(call)
            values[:0] = change.checkpoint, f"turn {row.run}", row.run, row.seq, row.hash
        try:
            # Sent again, an entry is known by its hash. So a lost answer is found out, and not guessed.
            [(outcome,)] = self._execute(f"SELECT {call}", values, repeatable=True)
        except psycopg.errors.DeadlockDetected:
            outcome = "conflict"
        except (psycopg.Error, UnicodeError) as error:
            raise self._failure(error) from None
        if outcome not in ("stored", "repeat"):
            self._thread.lost = row.run, *locks
            raise _REFUSALS[outcome]

    def entries(self, run: str, after: int) -> list[Row]:
        return [Row(*row[1:]) for row in self.query(_RUN_PAGE, run, after)]

    def size(self) -> int:
        [(newest,)] = self.query("SELECT max(arrival) FROM unplaced")
        place = f"SELECT place(?::bigint, ?::bigint, {_PLACED_AT_ONCE})"
        while newest and self.query(place, _LOG_LOCK, newest) == [(_PLACED_AT_ONCE,)]:
            pass
        return int(self.query("SELECT coalesce(max(position), 0) FROM log")[0][0])

    def log(self, after: int, *, sealed: bool = True) -> list[Row]:
        statement = _LOG_PAGE if sealed else _CLEAR_LOG_PAGE
        rows = self.query(statement, after)
        if not rows and self.size() > after:
            rows = self.query(statement, after) or [(None,)]
        if rows and rows[-1][0] != after + len(rows):
            raise Damaged("entries were removed from its log")
        return [Row(*row[1:]) for row in rows]

    def format(self) -> int:
        return int(self.setting("format") or 1)

    def set_format(self, version: int) -> None:
        self.put_setting("format", b"%d" % version)

    def put_sealed(self, name: str, value: bytes, keys: bytes, lease: Lease | None) -> None:
        statement = "VALUES (put_sealed(?::bigint, ?, ?::text, ?, ?::text, ?::float8))"
        if not self.query(statement, _KEYS_LOCK, keys, name, value, *(lease or (None, None)))[0][0]:
            raise Rotated

    def load(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        """Add many rows, inside `locked`."""
        db = self._transaction()
        assert db
        with db.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    def scrub(self) -> None:
        """No client can reach old row versions and the write-ahead log. Rotating the master key does."""

    def close(self) -> None:
        self._pool.close()
