"""Connections to PostgreSQL that never wait long, and errors that never quote a password."""

import os
import select
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from time import monotonic
from typing import Any
from weakref import WeakSet

import psycopg
from psycopg.conninfo import conninfo_to_dict

from govern.errors import InputError, StoreError
from govern.store.location import is_unambiguous

#: How many seconds a connection, a lock or an answer may take before the event is denied.
PATIENCE = 5.0
_MOST_CONNECTIONS = 8
#: After a stall, calls fail at once for this long. Those that queued would each wait their turn otherwise.
_RESPITE = 0.25
_SESSION = """
SELECT set_config('search_path', 'govern', false),
    set_config('default_transaction_isolation', 'read committed', false),
    set_config('statement_timeout', %(patience)s, false),
    set_config('idle_in_transaction_session_timeout', %(patience)s, false),
    set_config('enable_seqscan', 'off', false), -- A plan made for a small table is kept as it grows.
    set_config('jit', 'off', false),
    CASE current_setting('synchronous_commit')
        WHEN 'off' THEN set_config('synchronous_commit', 'on', false) END
"""
#: The first sign that is in libpq's message counts.
_CAUSES = {
    "certificate": "has a certificate that cannot be verified; name its authority with sslrootcert",
    "password": "refused the user or password; check the URL, PGPASSWORD and ~/.pgpass",
    "pg_hba": "does not let this user connect from here; see its pg_hba.conf",
    "does not exist": "or its user does not exist; make them with createdb and createuser",
    "too many": "has too many connections; raise its max_connections",
    "slots are reserved": "has too many connections; raise its max_connections",
    "system is": "is starting or stopping",
    "read-only": "is read-only; connect to the primary",
    "SSL": "did not agree on TLS; check sslmode",
    "invalid": "was named with an option that libpq does not take; check the URL",
}
_POOLER = "a pooler such as PgBouncer has to be in session mode, not in transaction mode"
_RIGHTS = "its user has to own the schema govern, or be allowed to create it"
#: By SQLSTATE. To a user with no right to the schema, its tables and functions seem to be missing.
_ADVICE = {
    "42501": _RIGHTS,
    "42P01": f"{_RIGHTS}, and {_POOLER}",
    "42883": f"{_RIGHTS}, and {_POOLER}",
    "25006": "connect to the primary",
    "53100": "its disk is full",
    "22P05": "its encoding has to be UTF8",
    "26000": _POOLER,
    "42P05": _POOLER,
}


class Stalled(psycopg.OperationalError):
    """The server's own timeouts do not help when it is frozen or cut off."""


class Connection(psycopg.Connection[Any]):
    """A connection that gives up on a server which does not answer."""

    def wait(self, gen: Any, *args: Any, **options: Any) -> Any:
        return super().wait(self._bounded(gen), *args, **options)

    def _bounded(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        # Later than the server's timeout, which leaves the connection usable.
        deadline = monotonic() + 1.2 * PATIENCE
        try:
            wanted = next(steps)
            while (ready := (yield wanted)) or monotonic() < deadline:
                wanted = steps.send(ready)
        except StopIteration as end:
            return end.value
        raise Stalled

    def was_hung_up(self) -> bool:
        """An idle connection has nothing to read but the server's farewell."""
        if not hasattr(select, "poll"):
            return bool(select.select([self], [], [], 0)[0])
        poll = select.poll()
        poll.register(self, select.POLLIN)
        return bool(poll.poll(0))


def failure(error: Exception) -> StoreError:
    """In our own words: those of libpq and the server may quote the URL or a row."""
    if isinstance(error, Stalled | psycopg.errors.ConnectionTimeout):
        return StoreError("the database did not answer in time")
    if isinstance(error, psycopg.errors.QueryCanceled | psycopg.errors.LockNotAvailable):
        return StoreError("the database is locked or overloaded")
    if state := getattr(error, "sqlstate", None):
        advice = _ADVICE.get(state, "see the server's log")
        return StoreError(f"the database answered {type(error).__name__} (SQLSTATE {state}); {advice}")
    if not isinstance(error, psycopg.OperationalError):
        return StoreError(f"the database cannot take this ({type(error).__name__})")
    causes = (cause for sign, cause in _CAUSES.items() if sign in str(error))
    return StoreError(f"the database {next(causes, 'cannot be reached; check its host and port')}")


def _shares_sessions(db: Connection, options: dict[str, Any]) -> bool:
    """Whether a pooler takes the session away between transactions, and with it govern's settings."""

    def session(client: Connection) -> object:
        return client.execute("SELECT pg_backend_pid()").fetchall()[0][0]

    if (first := session(db)) == db.info.backend_pid:  # A pooler makes up the number that it announces.
        return False
    # Such a pooler gives the session to a second client, or gives this one another meanwhile.
    with suppress(psycopg.OperationalError), closing(Connection.connect(**options)) as other:
        return session(other) == first or session(db) != first
    return False  # The second found no room, so the first has kept its session.


class Pool:
    """It connects when asked. psycopg_pool backs off in the background, and so is late after an outage."""

    def __init__(self, url: str, prepare: Callable[[Connection], None]) -> None:
        try:
            options = conninfo_to_dict(url) if is_unambiguous(url) else None
        except (psycopg.Error, ValueError):
            options = None
        if options is None:
            raise InputError(
                "the store's URL is not like postgresql://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE;"
                " inside a part, write @ as %40, / as %2F and % as %25"
            )
        # A standby may not know of a revocation yet. Of several hosts, this also finds the primary.
        defaults = {"fallback_application_name": "govern", "target_session_attrs": "read-write"}
        self._options: dict[str, Any] = {**defaults, **options}
        self._prepare, self._resting_until, self._keeps_sessions = prepare, 0.0, False
        self._reset()
        _pools.add(self)

    def _reset(self) -> None:
        self._idle: list[Connection] = []
        self._turns = threading.BoundedSemaphore(_MOST_CONNECTIONS)

    def _connect(self) -> Connection:
        options = {"connect_timeout": max(2, int(PATIENCE)), **self._options, "client_encoding": "UTF8"}
        db = Connection.connect(autocommit=True, **options)
        try:
            if not self._keeps_sessions and _shares_sessions(db, options):
                raise StoreError(f"the database's sessions are shared between clients: {_POOLER}")
            self._keeps_sessions = True
            db.execute(_SESSION, {"patience": str(int(PATIENCE * 1000))})
            self._prepare(db)
        except BaseException:
            db.close()
            raise
        return db

    def _take(self) -> Connection:
        if monotonic() < self._resting_until:
            raise failure(Stalled())
        while True:
            try:
                db = self._idle.pop()
            except IndexError:
                return self._connect()
            if not db.was_hung_up():
                return db
            db.close()

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        turns, idle, db = self._turns, self._idle, None
        if not turns.acquire(timeout=PATIENCE):
            raise failure(Stalled())
        try:
            yield (db := self._take())
        except (Stalled, psycopg.errors.ConnectionTimeout):
            self._resting_until = monotonic() + _RESPITE
            self.close()  # The others lead to the same place.
            raise
        finally:
            if db and db.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE:
                idle.append(db)
            elif db:
                db.close()
            turns.release()

    def close(self) -> None:
        """Hang up those that are idle. The next use connects again."""
        while True:
            try:
                self._idle.pop().close()
            except IndexError:
                return

    def __del__(self) -> None:
        if hasattr(self, "_idle"):
            self.close()


_pools: WeakSet[Pool] = WeakSet()
_inherited: list[Connection] = []


def _after_fork() -> None:
    # The parent goes on with these sessions, so the child neither uses nor closes them.
    for pool in _pools:
        _inherited.extend(pool._idle)
        pool._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
