"""A signed statement of the log's size and Merkle root, and of the state that the log has led to.

That state is three indexes: each run's last entry and each slot's version; the runs in which an event may
wait for a person; and the policies that runs have had.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from hashlib import sha256
from time import time
from typing import NamedTuple

from govern._util.times import rfc3339
from govern._util.values import Json, canonical, dumps
from govern.errors import ProofError
from govern.store import tables
from govern.store.backend import FORMAT, LOG_FORMAT, Backend, Damaged, Row
from govern.store.index import Index
from govern.store.keys import Keys, PublicKey, is_signed
from govern.store.merkle import Tree

CHECKPOINT = "checkpoint"
INDEXES = STATE, WAITING, POLICIES = "state", "waiting", "policies"
#: A checkpoint takes in about this many runs and slots. Each may change a node, and all wait in memory.
_KEYS_AT_ONCE = 512


class Checkpoint(NamedTuple):
    """A checkpoint whose signature was checked. The default stands for none."""

    stored: bytes = b""
    size: int = 0
    peaks: tuple[bytes, ...] = ()
    #: The root of each index; None in format 1.
    indexes: dict[str, str | None] | None = None

    def tree(self) -> Tree:
        return Tree(self.size, self.peaks)


def key_of_run(run: str) -> str:
    """What stands for a run in an index."""
    return sha256(run.encode(errors="surrogatepass")).hexdigest()[:32]


def key_of_slot(name: bytes) -> str:
    return name[:16].hex()


def sign(tree: Tree, keys: Keys, **more: Json) -> dict[str, Json]:
    statement = {"type": CHECKPOINT, "format": LOG_FORMAT, "at": rfc3339(time()), "size": tree.size}
    statement |= {"root": tree.root().hex(), **more}
    return statement | {"signature": keys.sign(CHECKPOINT, canonical(statement)).hex()}


def check(checkpoint: dict[str, Json], key: PublicKey) -> None:
    statement = dict(checkpoint)
    signature = from_hex(statement.pop("signature", None))
    if not is_signed(key, CHECKPOINT, canonical(statement), signature):
        raise ProofError("the checkpoint was changed, or was signed with another key")


def from_hex(text: Json) -> bytes:
    """Only one spelling of some bytes is accepted, so that no edit of a proof goes unnoticed."""
    try:
        return data if (data := bytes.fromhex(text)).hex() == text else b""
    except (ValueError, TypeError):
        return b""


def parse(stored: bytes, keys: Keys) -> Checkpoint:
    try:
        check(checkpoint := json.loads(stored), keys.public)
        peaks = tuple(map(bytes.fromhex, checkpoint["peaks"]))
    except (ProofError, ValueError, TypeError, KeyError):
        raise Damaged("its checkpoint has no valid signature") from None
    return Checkpoint(stored, checkpoint["size"], peaks, checkpoint.get("indexes"))


def newest(backend: Backend, keys: Keys) -> Checkpoint:
    if (stored := backend.setting(CHECKPOINT)) is None:
        if backend.format() == 1:
            return Checkpoint()
        if (stored := backend.setting(CHECKPOINT)) is None:  # The format may have changed just now.
            raise Damaged("its checkpoint was removed")
    return parse(stored, keys)


def grow(tree: Tree, backend: Backend, size: int) -> Iterator[Row]:
    """Add the log's next entries to a tree, up to a size, and give each."""
    while tree.size < size:
        if not (page := backend.log(tree.size, sealed=False)):
            raise Damaged("the end of its log was removed")
        for row in page[: size - tree.size]:
            tree.add(row.hash)
            yield row


def advance(
    backend: Backend, keys: Keys, *, upgrade: bool = False, answered: Mapping[str, int] | None = None
) -> None:
    """Sign the entries that came since the last checkpoint. Each batch is one transaction.

    With `upgrade`, a store of format 1 gets its indexes. The `answered` runs wait no more, as of a `seq`.
    """
    old = newest(backend, keys)
    # Under load, the log may grow as fast as it is read.
    if (size := backend.size()) < old.size:
        raise Damaged("the end of its log was removed")
    while old.size < size or answered or (upgrade and old.indexes is None):
        try:
            reached, settings = _next(backend, keys, old, max(size, old.size), upgrade, answered or {})
        except Damaged:
            if newest(backend, keys) == old:  # Otherwise another process has replaced nodes of an index.
                raise
        else:
            with backend.locked(None):
                if (backend.setting(CHECKPOINT) or b"") == old.stored:
                    backend.put_settings(settings)
                    if upgrade and old.indexes is None:
                        backend.set_format(FORMAT)
                    if reached >= size:
                        return
        old = newest(backend, keys)


def _next(
    backend: Backend, keys: Keys, old: Checkpoint, size: int, upgrade: bool, answered: Mapping[str, int]
) -> tuple[int, dict[str, bytes]]:
    """The size of the next checkpoint, and the settings that make it up."""
    tree, roots, settings = old.tree(), old.indexes, dict[str, bytes]()
    changes: dict[str, dict[str, Json]] = {name: {} for name in INDEXES}
    if upgrade and roots is None:
        changes, roots = _of_format_1(backend, old), dict.fromkeys(changes)
    for row in grow(tree, backend, size):
        _note(row, changes)
        if len(changes[STATE]) >= _KEYS_AT_ONCE:
            break
    if roots is not None:
        indexes = {name: Index(backend, name) for name in INDEXES}
        for run, seq in answered.items():
            held = changes[WAITING].get(key := key_of_run(run)) or indexes[WAITING].get(roots[WAITING], key)
            if held and held[0] <= seq:
                changes[WAITING][key] = None
        roots = {name: index.update(roots[name], changes[name]) for name, index in indexes.items()}
        for index in indexes.values():
            settings |= index.written
    checkpoint = sign(tree, keys, peaks=[peak.hex() for peak in tree.peaks], indexes=roots)
    return tree.size, settings | {CHECKPOINT: dumps(checkpoint)}


def _note(row: Row, changes: dict[str, dict[str, Json]]) -> None:
    """Add what an entry says of the state. Each value is a list that begins with its version."""
    changes[STATE][key := key_of_run(row.run)] = [row.seq, row.hash.hex()]
    if b'"verdict":"escalate"' in row.body:
        changes[WAITING][key] = [row.seq, row.run]
    if b'"slots":' in row.body or b'"policy":' in row.body:
        # An entry that is damaged denies its own run, and must not keep all others from being signed.
        with suppress(ValueError, TypeError, AttributeError):
            body = json.loads(row.body)
            for slot, version in body.get("slots", {}).items():
                changes[STATE][bytes.fromhex(slot).hex()] = [int(version)]
            if digest := body.get("policy"):
                changes[POLICIES][bytes.fromhex(digest).hex()] = [0, digest]


def _of_format_1(backend: Backend, old: Checkpoint) -> dict[str, dict[str, Json]]:
    """The state at a checkpoint that has no indexes. Slots and waiting runs are taken as they are found."""
    slots = {key_of_slot(name): [0] for (name,) in tables.rows(backend, "slots", "name")}
    changes: dict[str, dict[str, Json]] = {STATE: slots, WAITING: {}, POLICIES: {}}
    for row in grow(tree := Tree(), backend, old.size):
        _note(row, changes)
    if tree.root() != old.tree().root():
        raise Damaged("its entries are not those that its last checkpoint signed")
    return changes | {WAITING: {key_of_run(run): [seq, run] for run, seq in tables.rows(backend, "waiting")}}
