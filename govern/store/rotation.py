"""Move a store to new keys while it is in use."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from govern.errors import InputError, StoreError
from govern.store import tables
from govern.store.backend import KEYS_LOCK, Backend
from govern.store.keyring import KINDS, KeySource, Kind, Ring, key_id, variable
from govern.store.keys import Keys
from govern.store.shared_state import split
from govern.store.store import Store, run_record


class Rotation(NamedTuple):
    """Which keys were rotated, and how many records were sealed anew."""

    kinds: list[Kind]
    resealed: int
    #: The records that no key opens. They are left as they are.
    damaged: int


def _ring(store: Store) -> Ring:
    return store.key_source.ring(store.backend.setting("keys") or b"")


def _waiting(source: KeySource, ring: Ring, kind: Kind) -> bytes | None:
    """A key that is listed with the current one and before it, and that the store has never used."""
    used = ring.ids(kind)
    before = takewhile(lambda secret: key_id(kind, secret) != used[0], source.listing(ring, kind).secrets)
    return next((secret for secret in before if key_id(kind, secret) not in used), None)


def needs_only_first_key(store: Store, kind: Kind) -> bool:
    ring = _ring(store)
    first = store.key_source.listing(ring, kind).secrets[0]
    return key_id(kind, first) == ring.ids(kind)[0] and not (kind == "master" and ring.retiring)


def next_signing_key(store: Store) -> bytes | None:
    return _waiting(store.key_source, _ring(store), "signing")


def prepare(store: Store, kinds: Sequence[Kind]) -> None:
    """Add new keys to their files. The store does not use them yet."""
    with store.backend.locked(KEYS_LOCK):
        _add(store, _ring(store), kinds)


def _add(store: Store, ring: Ring, kinds: Sequence[Kind]) -> None:
    source, files = store.key_source, {}
    # A store that takes no writes, as after a migration, must fail before its key files change.
    store.backend.query("UPDATE settings SET value = value WHERE name = 'keys'")
    for kind in (kind for kind in kinds if not _waiting(source, ring, kind)):
        if (file := source.listing(ring, kind).file) is None:
            raise InputError(f"put a new key first in {variable(kind)}, before the current one")
        files[kind] = file
    for kind, file in files.items():
        source.add(kind, file)


def rotate(store: Store, only: Kind | None = None) -> Rotation:
    """After an interruption, this finishes that rotation and begins no other."""
    source, backend = store.key_source, store.backend
    with backend.locked(KEYS_LOCK):
        ring = _ring(store)
        is_unfinished = ring.retiring and only != "signing"
        kinds: list[Kind] = ["master"] if is_unfinished else _switch(store, ring, only)
    keys = store.newest_keys()
    source.publish(keys.public)
    if "master" not in kinds:
        return Rotation(kinds, 0, 0)
    outcomes = {True: 0, False: 0}
    for record in _records(backend):
        if (is_whole := _reseal(backend, keys, record)) is not None:
            outcomes[is_whole] += 1
    backend.scrub()  # If this fails, the rotation is not finished.
    with backend.locked(KEYS_LOCK):
        if (now := _ring(store)).master == ring.master:
            now.retiring = []
            backend.put_setting("keys", now.sealed(source.current(now, "master")))
    return Rotation(kinds, outcomes[True], outcomes[False])


def _switch(store: Store, ring: Ring, only: Kind | None) -> list[Kind]:
    source = store.key_source
    kinds = [only] if only else [kind for kind in KINDS if _waiting(source, ring, kind)] or [*KINDS]
    if store.folder:  # Whoever uses the folder finds its new keys there.
        _add(store, ring, kinds)
    for kind in kinds:
        if (secret := _waiting(source, ring, kind)) is None:
            raise InputError(
                f"there is no new {kind} key; make one with govern rotate --prepare,"
                f" or list one before the current one in {variable(kind)}, and give it to every replica"
            )
        if kind == "master":
            ring.retiring.append(ring.master[0])
        ring.ids(kind).insert(0, key_id(kind, secret))
    store.backend.put_setting("keys", ring.sealed(source.current(ring, "master")))
    return kinds


class _Sealed(NamedTuple):
    """A value that a master key seals, and how to replace it."""

    #: Replaces it only if it is still as it was read, so a key that was just forgotten stays so.
    update: str
    row: str | bytes
    box: bytes
    context: bytes
    sealed: bytes
    #: What is stored in the clear before it.
    header: bytes = b""


def _records(backend: Backend) -> Iterator[_Sealed]:
    """All that a master key seals."""
    for run, policy, key in tables.rows(backend, "runs", where=tables.MAY_HAVE_KEY):
        if any(key):
            update = "UPDATE runs SET key = ? WHERE run = ? AND key = ?"
            yield _Sealed(update, run, run_record(run, policy), b"", key)
    for name, run, stored in tables.rows(backend, "slots"):
        if run is None:
            header, sealed = split(stored)
            update = "UPDATE slots SET sealed = ? WHERE name = ? AND sealed = ?"
            yield _Sealed(update, name, name, name + header, sealed, header)
    for name, value in tables.rows(backend, "settings", where=tables.IS_NO_SNAPSHOT):
        kind, _, hidden = name.partition(" ")
        if kind in ("policy", "note"):
            box = bytes.fromhex(hidden) if kind == "note" else name.encode()
            yield _Sealed("UPDATE settings SET value = ? WHERE name = ? AND value = ?", name, box, b"", value)


def _reseal(backend: Backend, keys: Keys, record: _Sealed) -> bool | None:
    """None if it needs nothing, and False if it is damaged."""
    if (box := keys.box(record.box)).is_current(record.sealed, record.context):
        return None
    if (data := box.open_earlier(record.sealed, record.context)) is None:
        if backend.setting("keys") != keys.fingerprint:
            raise StoreError("another rotation is under way; when it has ended, nothing is left to do")
        return False
    resealed = record.header + box.seal(data, record.context)
    backend.query(record.update, resealed, record.row, record.header + record.sealed)
    return True
