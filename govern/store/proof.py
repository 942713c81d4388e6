"""Check an exported log, or one entry of it, with the public key alone."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from govern._util.documents import open_file, parse_json, read_lines
from govern._util.values import Json, canonical
from govern.errors import InputError, ProofError
from govern.store import checkpoints, merkle
from govern.store.backend import LOG_FORMAT
from govern.store.checkpoints import CHECKPOINT, from_hex
from govern.store.entries import entry_hash
from govern.store.keys import PublicKey

PROOF = "proof"
_NOT_IN_BODY = ("sealed", "hash", "event")
_spell = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode
#: Is told how much of some work is done, and of how much.
Report = Callable[[int, int], None]


@dataclass(frozen=True)
class Verified:
    """What a log or a proof was found to hold."""

    entries: int
    runs: int
    signed_at: str


def line_digest(line: dict[str, Json]) -> bytes:
    """The same for every layout of a line, so that saving the file again does not break its proof."""
    return sha256(_spell(line).encode()).digest()


def _hash_of(entry: dict[str, Json]) -> bytes:
    body = canonical({name: value for name, value in entry.items() if name not in _NOT_IN_BODY})
    digest = entry_hash(body, from_hex(entry.get("sealed")))
    if digest.hex() != entry.get("hash"):
        raise ProofError("this entry was changed: it does not have its hash")
    return digest


class Chains:
    """Follows each run's chain, and the tree over all of them."""

    def __init__(self) -> None:
        self.tree = merkle.Tree()
        self.heads: dict[str, str] = {}

    def add(self, entry: dict[str, Json]) -> None:
        digest, run = _hash_of(entry), str(entry.get("run"))
        if entry.get("prev") != self.heads.get(run):
            raise ProofError("an entry of this run was dropped, repeated or moved before this one")
        self.heads[run] = digest.hex()
        self.tree.add(digest)


def _records(path: Path, longest: int, report: Report | None = None) -> Iterator[tuple[int, dict[str, Json]]]:
    with open_file(path) as file:
        for number, line in read_lines(file, longest):
            if report and number % 1024 == 0 and path.is_file():
                report(file.tell(), path.stat().st_size)
            if isinstance(line, InputError):
                raise InputError(line.cause, str(path), number)
            if line.strip():
                try:
                    record = parse_json(line)
                except InputError as error:
                    raise ProofError(f"{path}:{number}: {error.cause}") from None
                if not isinstance(record, dict):
                    raise ProofError(f"{path}:{number}: this is no log entry")
                if type(version := record.get("format")) is int and version > LOG_FORMAT:
                    raise ProofError(f"{path}:{number}: this govern cannot check format {version}")
                yield number, record


def last_checkpoint(path: Path, key: PublicKey, longest: int) -> dict[str, Json]:
    """The checkpoint that ends an earlier export, or that was saved by itself."""
    found = None
    for _, record in _records(path, longest):
        found = record if record.get("type") == CHECKPOINT else found
    if found is None:
        raise InputError("there is no checkpoint here; give an earlier export, or its last line", str(path))
    try:
        checkpoints.check(found, key)
    except ProofError as error:
        raise ProofError(f"{path}: {error}") from None
    return found


def verify(
    path: Path, key: PublicKey, longest: int, old: dict[str, Json] | None = None, report: Report | None = None
) -> Verified:
    """Raise `ProofError` unless the file is what was signed and, given `old`, only adds to that."""
    chains, text, result = Chains(), sha256(), None
    for number, record in _records(path, longest, report):
        try:
            if old and chains.tree.size == old["size"] and chains.tree.root().hex() != old["root"]:
                raise ProofError("the entries before this line are not those of the earlier checkpoint")
            if result:
                raise ProofError("this line comes after the closing checkpoint")
            if record.get("type") == PROOF and not chains.heads and not old:
                result = _check_proof(record, key)
            elif record.get("type") == CHECKPOINT:
                result = _check_closing(record, key, chains, text.hexdigest())
            else:
                chains.add(record)
                text.update(line_digest(record))
        except ProofError as error:
            raise ProofError(f"{path}:{number}: {error}") from None
    if result is None:
        raise ProofError(f"{path}: the log was cut off: it does not end in a checkpoint")
    if old and result.entries < old["size"]:
        raise ProofError(f"{path}: it has {result.entries} entries, and the earlier checkpoint {old['size']}")
    return result


def _check_closing(checkpoint: dict[str, Json], key: PublicKey, chains: Chains, text: str) -> Verified:
    checkpoints.check(checkpoint, key)
    if checkpoint["size"] != chains.tree.size:
        raise ProofError(f"{checkpoint['size']} entries were signed, and the log has {chains.tree.size}")
    if checkpoint["root"] != chains.tree.root().hex():
        raise ProofError("these are not the entries that were signed, or not in that order")
    if checkpoint.get("text") != text:
        raise ProofError("the content shown in an entry was changed")
    return Verified(chains.tree.size, len(chains.heads), checkpoint["at"])


def prove(path: Path, run: str, event: str, longest: int) -> dict[str, Json]:
    """What shows that the newest entry of one event is in a log, and shows no other entry."""
    hashes, found, checkpoint = list[bytes](), None, None
    for _, record in _records(path, longest):
        if record.get("type") == CHECKPOINT:
            checkpoint = record
            continue
        if (record.get("run"), record.get("id")) == (run, event):
            found = len(hashes), {name: value for name, value in record.items() if name != "event"}
        hashes.append(_hash_of(record))
    if found is None or checkpoint is None:
        raise InputError(
            "it has no such event in that run" if checkpoint else "it is no whole export", str(path)
        )
    steps = [node.hex() for node in merkle.inclusion_path(hashes, found[0])]
    place = {"entry": found[1], "index": found[0], "path": steps}
    return {"type": PROOF, "format": LOG_FORMAT, **place, CHECKPOINT: checkpoint}


def _check_proof(proof: dict[str, Json], key: PublicKey) -> Verified:
    shape = {"type": str, "format": int, "entry": dict, "index": int, "path": list, CHECKPOINT: dict}
    given = {name: type(value) for name, value in proof.items()}
    if given != shape or proof["format"] != LOG_FORMAT or "event" in proof["entry"]:
        raise ProofError("this is no proof of an entry")
    checkpoints.check(checkpoint := proof[CHECKPOINT], key)
    path = [from_hex(node) for node in proof["path"]]
    root = merkle.root_from_path(_hash_of(proof["entry"]), proof["index"], checkpoint["size"], path)
    if root is None or root.hex() != checkpoint["root"]:
        raise ProofError("this entry is not in the log that was signed")
    return Verified(1, 1, checkpoint["at"])
