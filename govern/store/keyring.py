"""Where keys come from, and the store's record of which of them it uses."""

import json
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple, Self

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from govern._util.documents import read_text
from govern._util.values import canonical
from govern.errors import InputError, StoreError
from govern.store.keys import KEY_FILE_BYTES, Keys, PublicKey, Secretbox, pem_blocks, read_public_key

Kind = Literal["signing", "master"]
KINDS: tuple[Kind, ...] = ("signing", "master")
_FILES = {"signing": "signing.pem", "master": "master.key"}
_MARK = b"ring"


def variable(kind: Kind) -> str:
    return f"GOVERN_{kind.upper()}_KEY"


def key_id(kind: Kind, secret: bytes) -> str:
    """Names a key and tells nothing of it. For a signing key it is the public key."""
    if kind == "master":
        return Secretbox(secret).digest("id")[:16].hex()
    return Ed25519PrivateKey.from_private_bytes(secret).public_key().public_bytes_raw().hex()


@dataclass
class Ring:
    """It rests in the setting `keys`, sealed by the master key. In hexadecimal, and newest first."""

    #: The secret behind hidden names and ids, which have to outlast every master key.
    naming: str
    #: The id of each key that the store has used.
    signing: list[str]
    master: list[str]
    #: The ids of earlier master keys, while a record may be sealed by one. Never the keys themselves:
    #: copies of this setting outlive it, and would lead from the new key to every forgotten run.
    retiring: list[str] = field(default_factory=list)

    def ids(self, kind: Kind) -> list[str]:
        return self.signing if kind == "signing" else self.master

    def sealed(self, master: bytes) -> bytes:
        return _MARK + Secretbox(master).seal(canonical(asdict(self)), _MARK)

    @classmethod
    def opened(cls, stored: bytes, masters: list[bytes]) -> Self | None:
        for master in masters:
            with suppress(StoreError):
                return cls(**json.loads(Secretbox(master).open(stored[len(_MARK) :], _MARK)))
        return None


class KeyList(NamedTuple):
    """The keys of one kind that one place lists, newest first."""

    #: None for the environment.
    file: Path | None
    secrets: list[bytes]


class KeySource:
    """The environment, then the folder GOVERN_KEYS, then the store's own folder. Each may list several."""

    def __init__(self, home: Path | None) -> None:
        named = os.environ.get("GOVERN_KEYS")
        self._home, self.folder = home, Path(named).expanduser().absolute() if named else home
        self._given = {kind: os.environ.get(variable(kind), "").strip() for kind in KINDS}

    def _listings(self, kind: Kind) -> list[KeyList]:
        given = self._given[kind]
        found = [KeyList(None, _parsed(kind, given, variable(kind)))] if given else []
        files = [folder / _FILES[kind] for folder in dict.fromkeys([self.folder, self._home]) if folder]
        if not (found or files):
            raise StoreError(
                "a database does not hold its keys; set GOVERN_KEYS to their folder,"
                " or set GOVERN_SIGNING_KEY and GOVERN_MASTER_KEY"
            )
        for file in [file for file in files if file.exists()] or ([] if found else files[:1]):
            found.append(KeyList(file, _parsed(kind, self._read(file), str(file))))
        return found

    def listed(self, kind: Kind) -> list[bytes]:
        return [secret for listing in self._listings(kind) for secret in listing.secrets]

    def listing(self, ring: Ring, kind: Kind) -> KeyList:
        """Where the current key is. Only a key that is put there reaches all who use the store."""
        current = self.current(ring, kind)
        for listing in self._listings(kind):
            if current in listing.secrets:
                return listing
        raise self._wrong()

    def _read(self, file: Path) -> str:
        try:
            text = read_text(file, KEY_FILE_BYTES)
        except InputError as error:
            raise StoreError(f"{error}; without this key the store cannot be used") from None
        # A copy or a checkout loses the mode. In GOVERN_KEYS it may be how the service gets to read the key.
        with suppress(OSError):
            if file.parent == self._home and file.stat().st_mode & 0o077:
                file.chmod(0o600)
        return text

    def add(self, kind: Kind, file: Path, *, if_missing: bool = False) -> None:
        """Put a new key first in a file."""
        text = os.urandom(32).hex() + "\n"
        if kind == "signing":
            form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
            text = Ed25519PrivateKey.generate().private_bytes(*form).decode()
        try:
            file.parent.mkdir(0o700, parents=True, exist_ok=True)
            with _alone_in(file.parent):
                if not file.exists():
                    write_file(file, text, 0o600)
                elif not if_missing:
                    write_file(file, text + self._read(file), 0o600)
        except OSError as error:
            raise StoreError(
                f"{file} cannot be written: {error.strerror}; put a new key first in it yourself"
            ) from None

    def first_ring(self) -> bytes:
        """For a new store, which makes the keys that were not put there for it."""
        for kind in KINDS:
            places = (folder / _FILES[kind] for folder in (self.folder, self._home) if folder)
            if self.folder and not self._given[kind] and not any(file.exists() for file in places):
                self.add(kind, self.folder / _FILES[kind], if_missing=True)
        signing, master = self.listed("signing")[0], self.listed("master")[0]
        ring = Ring(os.urandom(32).hex(), [key_id("signing", signing)], [key_id("master", master)])
        return ring.sealed(master)

    def ring(self, stored: bytes) -> Ring:
        if ring := Ring.opened(stored, self.listed("master")):
            return ring
        raise self._wrong()

    def current(self, ring: Ring, kind: Kind) -> bytes:
        for secret in self.listed(kind):
            if key_id(kind, secret) == ring.ids(kind)[0]:
                return secret
        raise self._wrong()

    def _wrong(self) -> StoreError:
        place = "the environment" if any(self._given.values()) else self.folder
        return StoreError(f"{place}: these are not the keys that the store was written with, or rotated to")

    def keys(self, stored: bytes, newest: Callable[[], Keys]) -> Keys:
        ring = self.ring(stored)
        masters = [self.current(ring, "master"), *self.listed("master")]
        if not set(ring.retiring) <= {key_id("master", master) for master in masters}:
            raise StoreError(
                "a rotation is not finished; list the earlier master key again, and run govern rotate"
            )
        return Keys(
            Ed25519PrivateKey.from_private_bytes(self.current(ring, "signing")),
            list(dict.fromkeys(masters)),
            naming=bytes.fromhex(ring.naming),
            retired=[Ed25519PublicKey.from_public_bytes(bytes.fromhex(key)) for key in ring.signing[1:]],
            fingerprint=stored,
            newest=newest,
        )

    def publish(self, public: PublicKey) -> None:
        """See to it that public.pem is what checks the log."""
        if (folder := self._home or self.folder) is None:
            return
        # It is empty while a shell sends `govern public-key` there.
        if (file := folder / "public.pem").exists() and file.stat().st_size:
            found = None
            with suppress(InputError):
                found = read_public_key(file).all
            if found == public.all:
                return
            others = {key.public_bytes_raw().hex() for key in found or () if key not in public.all}
            ours = {key_id("signing", secret) for secret in self.listed("signing")}
            if others and others <= ours and public.current in (found or ()):
                return  # It is ahead, by a key that was prepared or just rotated to.
            # A folder of keys may serve other stores too, so only a store's own has to agree.
            if not found or others:
                if self._home:
                    raise StoreError(
                        f"{file} is not this store's public key; remove it, and it is written again"
                    )
                return
        with suppress(OSError):  # Mounted secrets are read-only.
            write_file(file, public.pem(), 0o644)


def _parsed(kind: Kind, text: str, place: str) -> list[bytes]:
    found = []
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        if kind == "master":
            found = [bytes.fromhex(word) for word in re.findall(r"[^\s,]+", text)]
        else:
            # Many ways to set a variable cannot hold a line break.
            blocks = pem_blocks(text.replace("\\n", "\n"))
            keys = [serialization.load_pem_private_key(block, None) for block in blocks]
            found = [key.private_bytes_raw() if isinstance(key, Ed25519PrivateKey) else b"" for key in keys]
    if not found or any(len(secret) != 32 for secret in found):
        form = "64 hexadecimal digits" if kind == "master" else "an Ed25519 private key in PEM form"
        raise StoreError(f"{place} is damaged: it has to hold {form}")
    return found


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Stores may share a folder of keys, and none of their locks keeps one from overwriting another's key."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    # Not the folder itself: a hook holds that lock while it waits for its helper to make the store.
    with ExitStack() as held:
        with suppress(OSError):  # Some network file systems cannot lock.
            handle = os.open(folder / ".keys.lock", os.O_RDONLY | os.O_CREAT, 0o600)
            held.callback(os.close, handle)
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield


def write_file(path: Path, text: str, mode: int) -> None:
    """A file that exists keeps its owner, mode and links, so whoever could read it still can."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            if sys.platform != "win32" and path.exists():
                mode = stat.S_IMODE((old := path.stat()).st_mode)
                if not mode & stat.S_IROTH:
                    os.fchown(file.fileno(), old.st_uid, old.st_gid if mode & stat.S_IRGRP else -1)
                os.fchmod(file.fileno(), mode)
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    if os.name == "posix":  # The database must not come to depend on a key that a power cut takes back.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
