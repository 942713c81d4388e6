"""The store's two keys: one signs, and one wraps the key of each run."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

from cryptography.exceptions import InvalidSignature, InvalidTag, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, hmac, serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from govern._util.documents import read_text
from govern.errors import InputError, StoreError
from govern.store.backend import Damaged

_NONCE, _BOXES_KEPT = 12, 256
KEY_FILE_BYTES = 65536


class Secretbox:
    """One secret, and the keys for each purpose that derive from it."""

    def __init__(self, secret: bytes | None = None) -> None:
        self.secret = secret or os.urandom(32)
        self._keyed = hmac.HMAC(self.secret, hashes.SHA256())  # Keying costs more than most digests.
        self._cipher = AESGCM(self.digest("cipher"))

    def digest(self, purpose: str, data: bytes = b"") -> bytes:
        mac = self._keyed.copy()
        mac.update(b"%s\0%s" % (purpose.encode(), data))
        return mac.finalize()

    def seal(self, data: bytes, context: bytes) -> bytes:
        """Encrypt, such that it opens only beside the same context."""
        nonce = os.urandom(_NONCE)
        return nonce + self._cipher.encrypt(nonce, data, context)

    def open(self, sealed: bytes, context: bytes) -> bytes:
        try:
            return self._cipher.decrypt(sealed[:_NONCE], sealed[_NONCE:], context)
        except (InvalidTag, ValueError, TypeError):
            raise Damaged("a record is not as it was written") from None


def _signed_bytes(purpose: str, data: bytes) -> bytes:
    return b"govern %s\0%s" % (purpose.encode(), data)


class PublicKey:
    """The key that checks a store's signatures, and those that it replaced."""

    def __init__(
        self, keys: Sequence[Ed25519PublicKey], newest: Callable[[], "PublicKey"] | None = None
    ) -> None:
        self.all, self.current, self.newest = list(keys), keys[0], newest

    def signer(self, purpose: str, data: bytes, signature: bytes) -> Ed25519PublicKey | None:
        for key in self.all:
            with suppress(InvalidSignature):
                key.verify(signature, _signed_bytes(purpose, data))
                return key
        newer = self.newest() if self.newest else self
        return None if newer is self else newer.signer(purpose, data, signature)

    def pem(self) -> str:
        form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        return "".join(key.public_bytes(*form).decode() for key in self.all)


def is_signed(key: PublicKey, purpose: str, data: bytes, signature: bytes) -> bool:
    return key.signer(purpose, data, signature) is not None


def pem_blocks(text: str) -> list[bytes]:
    return [
        block.encode() for block in re.findall(r"-----BEGIN [A-Z ]+-----[^-]*-----END [A-Z ]+-----", text)
    ]


def read_public_key(path: Path) -> PublicKey:
    with suppress(ValueError, UnsupportedAlgorithm):
        found = list(map(serialization.load_pem_public_key, pem_blocks(read_text(path, KEY_FILE_BYTES))))
        keys = [key for key in found if isinstance(key, Ed25519PublicKey)]
        if keys and len(keys) == len(found):
            return PublicKey(keys)
    raise InputError("this is no Ed25519 public key; use the store's public.pem", str(path))


class Keys:
    """The keys as they were at one time. What they cannot open or check, those from `newest` are asked to."""

    def __init__(
        self,
        signing: Ed25519PrivateKey | None = None,
        masters: Sequence[bytes] = (),
        *,
        naming: bytes | None = None,
        retired: Sequence[Ed25519PublicKey] = (),
        fingerprint: bytes | None = None,
        newest: Callable[[], "Keys"] | None = None,
    ) -> None:
        """The first of `masters` seals, and any of them opens."""
        self._signing = signing or Ed25519PrivateKey.generate()
        self.public: PublicKey = PublicKey(
            [self._signing.public_key(), *retired], newest and (lambda: newest().public)
        )
        self.masters, self.newest = [*map(Secretbox, masters)] or [Secretbox()], newest
        #: For hidden names and ids. It seals nothing, and is never rotated.
        self.naming = Secretbox(naming)
        #: The setting `keys` while these are the current ones; None for keys that no store records.
        self.fingerprint = fingerprint
        #: The key of a record, by its name. Deriving one costs more than using it.
        self.box = lru_cache(_BOXES_KEPT)(partial(RecordBox, self))

    def sign(self, purpose: str, data: bytes) -> bytes:
        return self._signing.sign(_signed_bytes(purpose, data))


class RecordBox(Secretbox):
    """A key for one record. Random nonces are safe for 2^32 uses of a key, and a store may see more."""

    def __init__(self, keys: Keys, name: bytes) -> None:
        super().__init__(keys.masters[0].digest("record", name))
        self._keys, self._name = keys, name

    def is_current(self, sealed: bytes, context: bytes) -> bool:
        with suppress(StoreError):
            super().open(sealed, context)
            return True
        return False

    def open_earlier(self, sealed: bytes, context: bytes) -> bytes | None:
        for master in self._keys.masters[1:]:
            with suppress(StoreError):
                return Secretbox(master.digest("record", self._name)).open(sealed, context)
        return None

    def open(self, sealed: bytes, context: bytes) -> bytes:
        try:
            return super().open(sealed, context)
        except StoreError:
            if (data := self.open_earlier(sealed, context)) is not None:
                return data
            if self._keys.newest is None or (newer := self._keys.newest()) is self._keys:
                raise
        return newer.box(self._name).open(sealed, context)
