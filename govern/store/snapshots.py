"""A run's state as a sealed pickle, so that another process need not replay a long run.

It is only a cache. It is used if this very code wrote it, and if every entry that it stands for is still in
the log, unchanged. It takes whatever a `State` holds, less what that computes again on demand.
"""

import gc
import io
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from functools import cache, cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

import pydantic

from govern.core.changes import Step
from govern.core.history import HistoryView
from govern.core.state import State
from govern.policy.compiled import Policy
from govern.store import entries
from govern.store.backend import Row
from govern.store.keys import Secretbox, is_signed
from govern.store.store import Store, snapshot_name

_MOST_BYTES = 64 * 1024 * 1024
_PURPOSE, _SIGNATURE_BYTES = "snapshot", 64
#: Beside govern's own, a snapshot may name only these classes, which do nothing but hold data.
_PLAIN = {
    "builtins": {"dict", "list", "set", "frozenset", "tuple", "int", "float", "str", "range"},
    "collections": {"Counter", "OrderedDict", "defaultdict", "deque"},
    "datetime": {"date", "datetime", "time", "timedelta", "timezone"},
    "decimal": {"Decimal"},
    "pydantic_core._pydantic_core": {"TzInfo"},
}
_OWN: tuple[str, ...] = ("govern.core.", "govern.sensitive.", "govern.policy.", "govern._util.numbers")
_OWN += ("govern.constraints", "govern.decisions", "govern.events", "govern.scopes", __name__)


def save(store: Store, state: State, last: Row, key: Secretbox) -> None:
    """A state that cannot be pickled, or is too large, is left to be replayed."""
    with suppress(Exception):
        _Pickler(file := _Bounded(), pickle.HIGHEST_PROTOCOL).dump((last.seq, last.hash, state))
        sealed = key.seal(file.getvalue(), _release())
        signature = store.open().sign(_PURPOSE, sha256(sealed).digest())
        store.backend.put_setting(snapshot_name(last.run), signature + sealed)


def load(store: Store, run: str, key: Secretbox) -> tuple[Row, State] | None:
    """A state with its last entry. None if there is no snapshot, or anything at all is amiss."""
    if (stored := store.backend.setting(snapshot_name(run))) is None:
        return None
    signature, sealed = stored[:_SIGNATURE_BYTES], stored[_SIGNATURE_BYTES:]
    with suppress(Exception):
        if is_signed(store.open().public, _PURPOSE, sha256(sealed).digest(), signature):
            with _no_collection():
                seq, digest, state = _Unpickler(key.open(sealed, _release()), store.policy).load()
            if entries.lead_to(store.backend, last := Row(run, seq, b"", b"", digest)):
                return last, state
    return None


@contextmanager
def _no_collection() -> Iterator[None]:
    """The garbage collector would walk the whole heap again and again while so many objects are made."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@cache
def _release() -> bytes:
    """A version number would not do: it stays the same while the code is edited or patched."""
    digest = sha256(f"{sys.version_info[:2]} {pydantic.VERSION}".encode())
    for file in sorted(Path(__file__).parents[1].rglob("*.py*")):
        if file.parent.name != "__pycache__":
            digest.update(file.read_bytes())
    return digest.digest()


class _Bounded(io.BytesIO):
    """A buffer that refuses to grow past the size of a snapshot."""

    def write(self, data: Any) -> int:
        if self.tell() + len(data) > _MOST_BYTES:
            raise OverflowError
        return super().write(data)


class _PackedStep(Step):
    """Steps are most of a state, and few are ever looked at again. This one is unpickled when it is."""

    __slots__ = ("packed",)

    def __init__(self, packed: bytes) -> None:
        self.packed = packed

    def __getattr__(self, name: str) -> Any:
        if name not in Step.__dataclass_fields__:
            raise AttributeError(name)
        step = _Unpickler(self.packed).load()
        for field in fields(step):
            setattr(self, field.name, getattr(step, field.name))
        return getattr(step, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return _PackedStep, (self.packed,)


@cache
def _computed(kind: type) -> frozenset[str]:
    return frozenset(name for name in dir(kind) if isinstance(getattr(kind, name, None), cached_property))


class _Pickler(pickle.Pickler):
    """Leaves out what is stored elsewhere or computed again."""

    def persistent_id(self, value: object) -> str | None:
        """A policy is stored by itself, and a view is made again."""
        return value.digest if type(value) is Policy else "" if HistoryView in type(value).__mro__ else None

    def reducer_override(self, value: Any) -> Any:
        if type(value) is Step:
            _Unpickler(packed := pickle.dumps(value, pickle.HIGHEST_PROTOCOL)).load()  # Later is too late.
            return _PackedStep, (packed,)
        kind: type = type(value)
        if not (computed := _computed(kind)) or computed.isdisjoint(vars(value)):
            return NotImplemented
        make, arguments, state, *rest = value.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        return make, arguments, {name: each for name, each in state.items() if name not in computed}, *rest


class _Unpickler(pickle.Unpickler):
    """Makes only govern's own classes, and plain ones."""

    def __init__(self, data: bytes, policy: Callable[[str], Policy] | None = None) -> None:
        super().__init__(io.BytesIO(data))
        self._policy = policy

    def persistent_load(self, digest: str) -> Policy | None:
        return self._policy(digest) if digest and self._policy else None

    def find_class(self, module: str, name: str) -> type:
        if name in _PLAIN.get(module, ()) or module.startswith(_OWN):
            found = super().find_class(module, name)
            if isinstance(found, type) and found.__module__ == module:
                return found
        raise pickle.UnpicklingError(f"a snapshot cannot hold {module}.{name}")
