"""The values that runs share, as one decision sees them."""

from collections.abc import Iterable

from govern._util.values import Json, canonical, dumps
from govern.core.changes import SlotName
from govern.core.evaluation import FORGOTTEN, Write
from govern.policy.compiled import Policy
from govern.store.backend import Damaged, SlotRow
from govern.store.entries import parse
from govern.store.keys import Keys, Secretbox
from govern.store.store import Store

#: A slot opens with this and its version, which its seal covers. One of format 1 has neither.
_MARK, _VERSION_BYTES = b"version ", 8


def split(stored: bytes) -> tuple[bytes, bytes]:
    """A slot's header, and its sealed value."""
    end = len(_MARK) + _VERSION_BYTES if stored.startswith(_MARK) else 0
    return stored[:end], stored[end:]


def version_of(row: SlotRow | None) -> int:
    """How often a slot was written; 0 for one of format 1, and -1 for none."""
    return int.from_bytes(split(row.sealed)[0][len(_MARK) :]) if row else -1


class SharedState:
    """Remembers what it read, so that the decision is stored only if that still holds."""

    __slots__ = ("_keys", "_store", "read")

    def __init__(self, store: Store, keys: Keys) -> None:
        self._store, self._keys = store, keys
        self.read: dict[bytes, SlotRow | None] = {}

    def _row(self, name: SlotName | bytes) -> tuple[bytes, SlotRow | None]:
        """A slot by its name, or by the digest that the store has in place of that."""
        hidden = name if isinstance(name, bytes) else self._keys.naming.digest("slot", canonical(name))
        if hidden not in self.read:
            least = self._store.signed.version(hidden)  # First, since another process may move both on.
            row = self._store.backend.slot(hidden)
            if version_of(row) < least:
                raise Damaged("a counter or a memory's labels were removed, or put back to an earlier state")
            self.read[hidden] = row
        return hidden, self.read[hidden]

    def run_of(self, name: bytes) -> str | None:
        """The run whose key seals a slot."""
        return row.run if (row := self._row(name)[1]) else None

    def get(self, name: SlotName | bytes, /) -> Json:
        hidden, row = self._row(name)
        if row is None:
            return None
        box = self._keys.box(hidden) if row.run is None else self._store.run_key(row.run)
        if box is None:
            return FORGOTTEN
        header, sealed = split(row.sealed)
        return parse(box.open(sealed, hidden + header))

    def policies(self) -> tuple[Policy, ...]:
        return self._store.policies()

    def sealed(self, writes: Iterable[Write], run: str, run_key: Secretbox) -> dict[bytes, SlotRow]:
        rows = {}
        for name, value, erasable in writes:
            hidden, old = self._row(name)
            header = _MARK + (max(version_of(old), 0) + 1).to_bytes(_VERSION_BYTES)
            box = run_key if erasable else self._keys.box(hidden)
            rows[hidden] = SlotRow(
                run if erasable else None, header + box.seal(dumps(value), hidden + header)
            )
        return rows
