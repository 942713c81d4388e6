"""What a database has to offer. It keeps bytes, and knows nothing of keys, events or rules."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, NamedTuple, Self

from govern.errors import StoreError

#: The version of what is stored. A store is made in format 1, and gets this one with its first entry.
FORMAT = 2
#: The version of entries, exports and proofs.
LOG_FORMAT = 1
#: What a rotation locks. No run has this name.
KEYS_LOCK = "\0keys"
#: The most that one page of entries holds.
PAGE_ROWS, PAGE_BYTES = 1024, 16 * 1024 * 1024
_SETTINGS_AT_ONCE = 32
_NEWS = (
    "SELECT EXISTS (SELECT 1 FROM entries WHERE run = ? AND seq > ?),"
    " EXISTS (SELECT 1 FROM settings WHERE name = ?), (SELECT value FROM settings WHERE name = 'checkpoint')"
)
_PUT = "INSERT INTO settings VALUES {} ON CONFLICT (name) DO UPDATE SET value = excluded.value"


class Damaged(StoreError):
    """Something is not as it was stored. Unlike an outage, this does not pass by itself."""

    def __str__(self) -> str:
        return f"the store is damaged: {super().__str__()}"


class Unchecked(Exception):
    """There is a checkpoint that the writer has not seen, or it is another writer's turn in the run."""


class Conflict(Exception):
    """Another writer got there first. Read what it wrote, and decide again."""


class Rotated(Conflict):
    """It was sealed with keys that are no longer the store's."""


class Diverged(Conflict):
    """The entry that it follows is not in the store, as after a failover that lost commits."""


class Row(NamedTuple):
    """One entry as it is stored."""

    run: str
    seq: int
    body: bytes
    sealed: bytes
    hash: bytes


class RunRow(NamedTuple):
    """A run's record, with the digest of the policy that it started with."""

    policy: str
    #: The run's key, wrapped by the master key; None once the run is forgotten.
    key: bytes | None

    @classmethod
    def of(cls, policy: str, key: bytes) -> Self:
        """From the table's columns. SQLite keeps a forgotten key as zeros."""
        return cls(policy, key if any(key) else None)


class SlotRow(NamedTuple):
    """A value that runs share, as it is stored."""

    #: The run whose key seals it; None for the master key.
    run: str | None
    sealed: bytes


class Lease(NamedTuple):
    """A note is needed until retention has passed this time, and has forgotten this run."""

    run: str | None
    at: float


class News(NamedTuple):
    """What a process that knows a run up to some entry may have missed."""

    has_entries: bool
    #: Whether a writer has asked the others to wait.
    has_turn: bool
    checkpoint: bytes | None


@dataclass(slots=True)
class Append:
    """One entry, and all that has to be stored with it or not at all."""

    row: Row
    run: RunRow | None = None
    #: The slots that the decision read, as it saw them, and those that it writes.
    read: Mapping[bytes, SlotRow | None] = field(default_factory=dict)
    written: Mapping[bytes, SlotRow] = field(default_factory=dict)
    #: Whether it leaves an event waiting for a person.
    waits: bool = False
    #: The hash of the entry that it follows, and the fingerprint of the keys that sealed its run and slots.
    prev: bytes | None = None
    keys: bytes | None = None
    #: The checkpoint that its run and slots were checked against; None if they need no other check.
    checkpoint: bytes | None = None


class Backend(ABC):
    """Every method is safe across threads and processes, and raises `StoreError` when it fails."""

    @abstractmethod
    def locked(self, run: str | None) -> AbstractContextManager[None]:
        """One transaction in which no other writer touches a run, or holds the same name (or None)."""

    @abstractmethod
    def is_free(self, *, writing: bool) -> bool:
        """Whether a read, or a write, would go through at once. It waits only a moment; it never raises."""

    @abstractmethod
    def append(self, change: Append) -> None:
        """Store atomically, taking slots in sorted order.

        Raises `Conflict` if the run has that `seq` already, or a slot is no longer as it was read; and
        `Unchecked` if it names a checkpoint, and that is not the store's or the run has a turn.
        """

    def run(self, run: str) -> RunRow | None:
        rows = self.query(f"SELECT policy, {self._blob('key')} FROM runs WHERE run = ?", run)
        return RunRow.of(*rows[0]) if rows else None

    @abstractmethod
    def entries(self, run: str, after: int) -> list[Row]:
        """The next page of a run's entries, by `seq`."""

    def last(self, run: str) -> Row | None:
        """A run's last entry. Its body and its sealed part may be left out."""
        rows = self.query("SELECT seq, hash FROM entries WHERE run = ? ORDER BY seq DESC LIMIT 1", run)
        return Row(run, rows[0][0], b"", b"", rows[0][1]) if rows else None

    def news(self, run: str, seq: int) -> News:
        return News(*self.query(_NEWS, run, seq, f"turn {run}")[0])

    @abstractmethod
    def log(self, after: int, *, sealed: bool = True) -> list[Row]:
        """The next page of all entries, after the first so many. Their order is fixed and has no gap.

        Without `sealed`, their sealed parts may be left out.
        """

    @abstractmethod
    def size(self) -> int:
        """The length of the log, with every entry that was stored before this call."""

    def slot(self, name: bytes) -> SlotRow | None:
        rows = self.query("SELECT run, sealed FROM slots WHERE name = ?", name)
        return SlotRow(*rows[0]) if rows else None

    def setting(self, name: str) -> bytes | None:
        rows = self.query(f"SELECT {self._blob('value')} FROM settings WHERE name = ?", name)
        return bytes(rows[0][0]) if rows else None

    def put_setting(self, name: str, value: bytes) -> None:
        self.put_settings({name: value})

    def put_settings(self, settings: Mapping[str, bytes]) -> None:
        """Several are stored together only inside `locked`."""
        remaining = iter(settings.items())
        while some := list(islice(remaining, _SETTINGS_AT_ONCE)):
            self.query(_PUT.format(", ".join(["(?, ?)"] * len(some))), *chain.from_iterable(some))

    @abstractmethod
    def format(self) -> int: ...

    @abstractmethod
    def set_format(self, version: int) -> None: ...

    @abstractmethod
    def put_sealed(self, name: str, value: bytes, keys: bytes, lease: Lease | None) -> None:
        """Put a setting, or raise `Rotated` if the setting `keys` is there and is not as given."""

    @abstractmethod
    def query(self, statement: str, *values: object) -> list[Any]:
        """Run SQL that every backend understands, with `?` for each value."""

    def waiting(self) -> list[str]:
        """The runs in which an event may still wait for a person."""
        return [run for (run,) in self.query("SELECT run FROM waiting ORDER BY run")]

    def clear_waiting(self, run: str, seq: int) -> None:
        """Take a run off that list, unless an entry after `seq` put it there."""
        self.query("DELETE FROM waiting WHERE run = ? AND seq <= ?", run, seq)

    @abstractmethod
    def scrub(self) -> None:
        """Leave no copy of a destroyed key on disk."""

    @abstractmethod
    def close(self) -> None: ...

    def _blob(self, column: str) -> str:
        """The SQL that reads a column as bytes."""
        return column
