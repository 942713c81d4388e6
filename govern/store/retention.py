"""Forget the runs that have been quiet for long, and drop the notes that nothing needs."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from govern.store import tables
from govern.store.store import Store

_NEWEST = "(SELECT {} FROM entries WHERE entries.run = runs.run ORDER BY seq DESC LIMIT 1)"
_RUNS = f"run, key, {_NEWEST.format('seq')}, {_NEWEST.format('body')}"
_LEASES = (
    "name, at, (SELECT value FROM settings WHERE settings.name = leases.name),"
    " (SELECT key FROM runs WHERE runs.run = leases.run)"
)
_LAST_TURN = "retention"


class Pruned(NamedTuple):
    """How many runs were forgotten, and how many notes dropped."""

    runs: int
    notes: int


def quiet_runs(store: Store, before: float, stops: Callable[[], bool] = bool) -> Iterator[tuple[str, int]]:
    """Each run that has a key and no entry since then, with the `seq` of its last one."""
    for run, key, seq, body in tables.rows(store.backend, "runs", _RUNS, tables.MAY_HAVE_KEY):
        if stops():
            return
        if any(key) and (at := _time_of(body)) is not None and at < before:
            yield run, seq


def _time_of(body: bytes | None) -> float | None:
    with suppress(ValueError, TypeError, KeyError):  # One damaged run must not keep all others.
        return datetime.fromisoformat(json.loads(body or b"")["at"]).timestamp()
    return None


def prune(store: Store, before: float, stops: Callable[[], bool] = bool) -> Pruned:
    """Safe beside writers and other pruners: what was touched meanwhile is kept."""
    backend, notes = store.backend, 0
    runs = sum(store.destroy_key(run, if_last=seq) for run, seq in quiet_runs(store, before, stops))
    for name, at, value, key in tables.rows(backend, "leases", _LEASES):
        if stops():
            break
        if at < before and not any(key or b""):
            with backend.locked(name):
                gone = "DELETE FROM settings WHERE name = ? AND value = ? RETURNING 1"
                if value is None or backend.query(gone, name, value):
                    backend.query("DELETE FROM leases WHERE name = ? AND at = ?", name, at)
                    notes += 1
    backend.scrub()  # Also for the runs of a round that was interrupted.
    return Pruned(runs, notes)


def take_turn(store: Store, now: float, pause: float) -> bool:
    """True for one of the replicas that ask within a pause."""
    store.open()
    with store.backend.locked(None):
        if abs(now - float(store.backend.setting(_LAST_TURN) or 0)) < pause:
            return False
        store.backend.put_setting(_LAST_TURN, repr(now).encode())
    return True
