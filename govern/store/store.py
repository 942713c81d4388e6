"""A backend with its keys: what all runs have in common."""

import atexit
import json
import os
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import cache, partial
from pathlib import Path
from time import time
from typing import TYPE_CHECKING, Protocol
from weakref import WeakSet, WeakValueDictionary

from govern._util.values import Json, canonical
from govern.errors import InputError, StoreError
from govern.policy.compiled import Policy
from govern.store import checkpoints, entries
from govern.store.backend import Append, Backend, Damaged, Lease, Rotated, RunRow
from govern.store.checkpoints import Checkpoint
from govern.store.keyring import KeySource
from govern.store.keys import Keys, Secretbox, is_signed
from govern.store.location import is_database, is_path, shown
from govern.store.memory import MemoryBackend
from govern.store.signed import Signed, copy_from_environment
from govern.store.sqlite import SqliteBackend

if TYPE_CHECKING:
    from govern.store.postgres import PostgresBackend

DEFAULT, IN_MEMORY = ".govern", ":memory:"
#: The setting that marks a database as the end of a migration.
INCOMING = "incoming"
_DATABASE = "govern.db"
_CHECKPOINT_SECONDS = 5.0
#: A forked process may end with no notice, long before its timer. So it signs its first entries at once.
_SIGNED_AFTER_FORK = 32
_SWITCH = {"": False, "0": False, "false": False, "no": False, "1": True, "true": True, "yes": True}
_SIGNATURE_BYTES = 64


class Snapshotting(Protocol):
    """A journal, as its store sees it."""

    def snapshot(self, *, is_last: bool) -> None: ...


class Store:
    """Opens at first use, and tries again after a failure."""

    def __init__(self, location: str | os.PathLike[str], *, fsync: bool = False) -> None:
        name = os.fspath(location)
        if not (is_path(name) or is_database(name)):
            raise InputError(f"a store is a folder, a postgresql:// URL or {IN_MEMORY}")
        if (setting := os.environ.get("GOVERN_FSYNC", "").strip().lower()) not in _SWITCH:
            raise InputError("GOVERN_FSYNC has to be 1 or 0")
        self._location, self._fsync = name, fsync
        #: Its location, without a password.
        self.name, self.lasts = shown(name), name != IN_MEMORY
        self.database = _postgres(name) if is_database(name) else None
        self.folder = Path(name).expanduser().absolute() if self.lasts and not self.database else None
        in_folder = self.folder and SqliteBackend(self.folder / _DATABASE, fsync=fsync or _SWITCH[setting])
        self.backend: Backend = self.database or in_folder or MemoryBackend()
        self.key_source = KeySource(self.folder)
        self._keys = None if self.lasts else Keys()
        self.journals: WeakValueDictionary[int, Snapshotting] = WeakValueDictionary()
        self._policies: dict[str, Policy] = {}
        self._timer: threading.Timer | None = None
        self.signed = Signed(self.backend, self.open, copy_from_environment() if self.lasts else None)
        #: Whether the log was found whole, and signed to its end, before this process added to it.
        self.is_ready = not self.lasts
        self._has_written = False
        self._to_sign_at_once = _SIGNED_AFTER_FORK if _is_forked else 0
        #: The runs that wait no more, each as of a `seq`, until a checkpoint says so.
        self._answered: dict[str, int] = {}
        _stores.add(self)

    def __reduce__(self) -> tuple[Callable[[], "Store"], tuple[()]]:
        """A copy opens the same place. That of a store in memory begins empty."""
        return partial(Store, self.folder or self._location, fsync=self._fsync), ()

    @classmethod
    def existing(cls, location: str | os.PathLike[str], *, fsync: bool = False) -> "Store":
        """For a reader, to whom a mistyped path must not look like an empty log."""
        store = cls(location, fsync=fsync)
        if store.database:
            if not (store.database.exists() and any(map(store.backend.setting, ("keys", INCOMING)))):
                raise InputError("there is no store in this database", store.name)
        elif store.folder is None or not (store.folder / _DATABASE).is_file():
            raise InputError("there is no store here; name its folder with --store", store.name)
        store.open()
        return store

    @classmethod
    def scratch(cls) -> "Store":
        """For more runs than memory holds. Its keys never leave the process, so nothing outlasts that."""
        store = cls(IN_MEMORY)
        store.backend = SqliteBackend(None, spill=True)
        return store

    def open(self) -> Keys:
        """The keys as they were last read."""
        if self._keys is None:
            try:
                self._create()
                keys = self._read_keys(self.backend.setting("keys"))
                self.key_source.publish(keys.public)
            except OSError as error:
                raise StoreError(f"{self.folder or self.key_source.folder}: {error.strerror}") from None
            self._keys = keys
        return self._keys

    def newest_keys(self) -> Keys:
        """Another process may have rotated them."""
        keys = self.open()
        if self.lasts and (stored := self.backend.setting("keys")) != keys.fingerprint:
            keys = self._keys = self._read_keys(stored)
        return keys

    def _read_keys(self, stored: bytes | None) -> Keys:
        try:
            return self.key_source.keys(stored or b"", self.newest_keys)
        except OSError as error:
            raise StoreError(f"{self.key_source.folder}: {error.strerror}") from None

    def _create(self) -> None:
        if self.database:
            self.database.create()
        elif self.folder and not (self.folder / _DATABASE).exists():
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            # A kill or a full disk may have left it empty, and git would then take the keys.
            if all(file.name == ".gitignore" and not file.stat().st_size for file in self.folder.iterdir()):
                (self.folder / ".gitignore").write_text("*\n")
            with suppress(FileExistsError):
                (self.folder / _DATABASE).touch(0o600, exist_ok=False)
        if self.backend.setting("keys") is None:
            with self.backend.locked(None):
                if self.backend.setting("keys") is None and not self.backend.log(0):
                    if self.backend.setting(INCOMING):
                        raise StoreError("a move to this database is not finished; run govern migrate again")
                    self.backend.put_setting("keys", self.key_source.first_ring())

    def keep(self, policy: Policy) -> None:
        # Asked each time, since a rollback or a failover may have taken it back.
        name = f"policy {policy.digest}"
        keys = self.open()
        if not self.backend.query("SELECT 1 FROM settings WHERE name = ?", name):
            self._put(name, name.encode(), keys.sign("policy", policy.stored) + policy.stored, None)
        self._policies.setdefault(policy.digest, policy)

    def _put(self, setting: str, record: bytes, data: bytes, lease: Lease | None) -> None:
        """Seal a setting with the key of a record, as that is when it is stored."""
        keys = self.open()
        while True:
            try:
                self.backend.put_sealed(
                    setting, keys.box(record).seal(data, b""), keys.fingerprint or b"", lease
                )
            except Rotated:
                keys = self.newest_keys()
            else:
                return

    def policy(self, digest: str) -> Policy:
        if digest not in self._policies:
            keys, name = self.open(), f"policy {digest}"
            signed = keys.box(name.encode()).open(self.backend.setting(name) or b"", b"")
            signature, stored = signed[:_SIGNATURE_BYTES], signed[_SIGNATURE_BYTES:]
            if not is_signed(keys.public, "policy", stored, signature):
                raise Damaged("a policy has no valid signature")
            policy = Policy.from_stored(stored)
            # A later release may spell the same policy otherwise; the run's revision must not move with that.
            policy.digest, policy.stored = digest, stored
            self._policies[digest] = policy
        return self._policies[digest]

    def policies(self) -> tuple[Policy, ...]:
        """Every policy that a run of this store has had."""
        self.open()
        names = self.backend.query("SELECT name FROM settings WHERE name > 'policy ' AND name < 'policy!'")
        digests = {*self.signed.policies(), *(name.removeprefix("policy ") for (name,) in names)}
        return tuple(map(self.policy, sorted(digests)))

    def note(self, *name: str) -> Json:
        """A small value that outlives the process, or None. It must hold no content of a run."""
        setting, record = self._note_place(name)
        sealed = self.backend.setting(setting)
        return sealed and json.loads(self.open().box(record).open(sealed, b"").decode())

    def put_note(self, *name: str, value: Json, run: str | None = None, until: float | None = None) -> None:
        """Retention prunes it with its `run`, or some time after `until`. With neither, it stays."""
        lease = Lease(run, until or time()) if run or until else None
        self._put(*self._note_place(name), canonical(value), lease)

    def editing(self, *name: str) -> AbstractContextManager[None]:
        """One transaction, in which nobody else edits the notes under a name. Nest them in a fixed order."""
        return self.backend.locked(self._note_place(name)[0])

    def _note_place(self, name: tuple[str, ...]) -> tuple[str, bytes]:
        """A note's setting, and the name of its record. Neither shows what it is about."""
        hidden = self.open().naming.digest("note", canonical(name))
        return f"note {hidden.hex()}", hidden

    def wrap(self, run: str, policy: Policy, key: Secretbox) -> RunRow:
        return RunRow(policy.digest, self.open().box(run_record(run, policy.digest)).seal(key.secret, b""))

    def unwrap(self, run: str, row: RunRow | None) -> Secretbox | None:
        """A run's key; None if it was forgotten."""
        if row is None:
            raise Damaged("a run has entries but no record")
        box = self.open().box(run_record(run, row.policy))
        return None if row.key is None else Secretbox(box.open(row.key, b""))

    def run_key(self, run: str) -> Secretbox | None:
        return self.unwrap(run, self.backend.run(run))

    def get_ready(self) -> None:
        """Before a write, and outside any transaction. This is also what brings a store to the newest format.

        A log that has lost its end, or entries that were never signed, must not be built on.
        """
        if not self.is_ready:
            self.sign(upgrade=True)
            self.is_ready = True

    def sign(self, *, upgrade: bool = False) -> Checkpoint:
        """Bring every entry so far under a checkpoint."""
        keys, answered = self.newest_keys(), self._answered.copy()
        if not self.lasts:
            checkpoints.advance(self.backend, keys)
            return checkpoints.newest(self.backend, keys)
        self.signed.refresh()  # Nothing is signed for a store that is older than the copy of its checkpoint.
        checkpoints.advance(self.backend, keys, upgrade=upgrade, answered=answered)
        for run in answered:
            self._answered.pop(run, None)
        return self.signed.refresh()

    def newest_checkpoint(self) -> bytes | None:
        """Read the checkpoint again, so that `signed` answers from it. None if there is nothing to lose."""
        if not self.lasts:
            return None
        known, checkpoint = self.signed.checkpoint, self.signed.refresh()
        if checkpoint is not known and checkpoint.indexes is None:
            self.is_ready = False
        return checkpoint.stored or b"none"

    def append(self, change: Append) -> None:
        try:
            self.backend.append(change)
        except Rotated:
            self.newest_keys()
            raise

    def sign_soon(self) -> None:
        """After a write, and outside any transaction."""
        if self._timer or not self.lasts:
            return
        if self._to_sign_at_once:
            self._to_sign_at_once -= 1
            self._sign_quietly()
            return
        self._has_written = True
        _close_with_worker(os.getpid())
        self._timer = timer = threading.Timer(_CHECKPOINT_SECONDS, self._catch_up)
        timer.daemon = True
        try:
            timer.start()
        except RuntimeError:  # No thread can start now.
            self._sign_quietly()

    def _catch_up(self, *, is_last: bool = False) -> None:
        self._sign_quietly()
        for reference in self.journals.valuerefs():
            if journal := reference():
                journal.snapshot(is_last=is_last)

    def _sign_quietly(self) -> None:
        self._timer = None
        try:
            self.sign()
        except Damaged:
            self.is_ready = False
        except StoreError:  # Decisions report a failing store; the next checkpoint catches up.
            pass

    def waiting(self) -> list[str]:
        """The runs in which an event may still wait for a person."""
        self.open()
        listed = self.backend.waiting()
        self.newest_checkpoint()
        signed = (run for run, seq in self.signed.waiting().items() if seq > self._answered.get(run, 0))
        return list(dict.fromkeys([*listed, *signed]))

    def clear_waiting(self, run: str, seq: int) -> None:
        """Take a run off that list, unless an entry after `seq` put it there."""
        self.backend.clear_waiting(run, seq)
        if run in self.signed.waiting() or self._timer:
            self._answered[run] = seq
            self.sign_soon()

    def forget(self, run: str) -> None:
        self.destroy_key(run)
        self.backend.scrub()

    def destroy_key(self, run: str, *, if_last: int | None = None) -> bool:
        """It says so in the run's log. False if the key was gone, or the run has moved on from `if_last`."""
        keys, can_log, signed = self.newest_keys(), True, None
        try:
            self.get_ready()
            self.newest_checkpoint()
            signed = self.signed.last_entry(run)
        except Damaged:  # Erasure must not wait for a repair.
            can_log = False
        with self.backend.locked(run):
            row, last = self.backend.run(run), self.backend.last(run)
            if not (row or last or signed):
                raise InputError("the store has no such run")
            if if_last not in (None, last and last.seq):
                return False
            self.backend.query(
                "DELETE FROM settings WHERE name IN (?, ?)", snapshot_name(run), card_name(run)
            )
            if row is None or row.key is None:
                return False
            if can_log:
                last = signed if signed and (last is None or signed.seq > last.seq) else last
                body = entries.head_of(run, last, time()) | {"type": entries.FORGET}
                self.append(Append(entries.signed_row(body, keys), row._replace(key=None)))
            else:
                self.backend.query("UPDATE runs SET key = ? WHERE run = ?", bytes(len(row.key)), run)
        self.sign_soon()
        return True

    def close(self) -> None:
        if timer := self._timer:
            timer.cancel()
        if self._has_written:  # Also if the timer is at work, since its thread may end with the process.
            self._has_written = False
            self._catch_up(is_last=True)
        self.backend.close()


def run_record(run: str, policy: str) -> bytes:
    """The name of the record that holds a run's key."""
    return canonical(["run", run, policy])


def snapshot_name(run: str) -> str:
    return f"snapshot {run}"


def card_name(run: str) -> str:
    return f"card {run}"


def _postgres(url: str) -> "PostgresBackend":
    try:
        from govern.store.postgres import PostgresBackend
    except ImportError:
        raise InputError("for a store in PostgreSQL, install govern with its extra, [postgres]") from None
    return PostgresBackend(url)


_stores: WeakSet[Store] = WeakSet()
_is_forked = False


@atexit.register
def _close_all() -> None:
    for store in list(_stores):
        store.close()


@cache
def _close_with_worker(_process: int) -> None:
    """A worker of `multiprocessing` runs its own finalizers as it ends, and none of `atexit`."""
    if finalizers := sys.modules.get("multiprocessing.util"):
        finalizers.Finalize(None, _close_all, exitpriority=0)


def _after_fork() -> None:
    global _is_forked
    _is_forked = True
    for store in _stores:
        store._timer, store._to_sign_at_once = None, _SIGNED_AFTER_FORK


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
