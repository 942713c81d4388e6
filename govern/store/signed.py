"""What the newest checkpoint vouches for, and so what the store must still have."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from govern.errors import InputError, StoreError
from govern.store import checkpoints
from govern.store.backend import Backend, Damaged, Row
from govern.store.checkpoints import CHECKPOINT, INDEXES, POLICIES, STATE, WAITING, Checkpoint
from govern.store.index import Index
from govern.store.keyring import write_file
from govern.store.keys import Keys

T = TypeVar("T")


class Signed:
    """It answers from the checkpoint that it read last. A writer is told when there is a newer one."""

    def __init__(self, backend: Backend, keys: Callable[[], Keys], copy: Path | None) -> None:
        """`copy` is a file that keeps the newest checkpoint away from the store."""
        self._backend, self._keys, self.copy = backend, keys, copy
        self._indexes = {name: Index(backend, name) for name in INDEXES}
        self.checkpoint = Checkpoint()

    def refresh(self) -> Checkpoint:
        known = self.checkpoint
        if self.copy is None and self._backend.setting(CHECKPOINT) == known.stored:
            return known
        kept = self._kept()  # First, since another process may move both on.
        checkpoint = checkpoints.newest(self._backend, self._keys())
        if kept:
            self._check_growth(kept, checkpoint)
        if self.copy and checkpoint.stored and (kept is None or checkpoint.size > kept.size):
            try:
                write_file(self.copy, f"{checkpoint.stored.decode()}\n", 0o644)
            except OSError as error:
                raise StoreError(f"{self.copy} cannot be written: {error.strerror}") from None
        self.checkpoint = checkpoint
        return checkpoint

    def _kept(self) -> Checkpoint | None:
        try:
            return checkpoints.parse(self.copy.read_bytes(), self._keys()) if self.copy else None
        except FileNotFoundError:
            return None
        except OSError as error:
            raise StoreError(f"{self.copy} cannot be read: {error.strerror}") from None
        except Damaged:
            raise StoreError(f"{self.copy} holds no checkpoint of this store") from None

    def _check_growth(self, kept: Checkpoint, checkpoint: Checkpoint) -> None:
        tree = kept.tree()
        for _ in checkpoints.grow(tree, self._backend, checkpoint.size):
            pass
        if tree.root() != checkpoint.tree().root():
            raise Damaged(f"it was put back to a time before the checkpoint in {self.copy}")

    def _ask(self, name: str, question: Callable[[Index, str | None], T]) -> T:
        while True:
            checkpoint = self.checkpoint
            try:
                return question(self._indexes[name], (checkpoint.indexes or {}).get(name))
            except Damaged:
                if self.refresh() == checkpoint:  # Otherwise a newer one has replaced the nodes.
                    raise

    def last_entry(self, run: str) -> Row | None:
        """A run's last signed entry, without its body and its sealed part."""
        found = self._ask(STATE, lambda index, root: index.get(root, checkpoints.key_of_run(run)))
        return Row(run, found[0], b"", b"", bytes.fromhex(found[1])) if found else None

    def version(self, slot: bytes) -> int:
        """The least that a slot has; -1 if it need not exist."""
        found = self._ask(STATE, lambda index, root: index.get(root, checkpoints.key_of_slot(slot)))
        return found[0] if found else -1

    def waiting(self) -> dict[str, int]:
        """Each run in which an event may wait, with the `seq` of the last that was held."""
        return self._ask(WAITING, lambda index, root: {run: seq for seq, run in index.values(root)})

    def policies(self) -> list[str]:
        """The digest of each."""
        return self._ask(POLICIES, lambda index, root: [digest for _, digest in index.values(root)])


def copy_from_environment() -> Path | None:
    if not (named := os.environ.get("GOVERN_CHECKPOINT")):
        return None
    # From another folder, a relative path would find no copy, and so accept any store.
    if not (copy := Path(named).expanduser()).is_absolute():
        raise InputError("GOVERN_CHECKPOINT has to be the absolute path of a file")
    return copy
