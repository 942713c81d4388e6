"""One run's entries, and the state that they add up to."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from time import monotonic
from typing import NamedTuple

from govern._util.values import Json, canonical
from govern.core.changes import Held, Step
from govern.core.decide import Outcome, failure
from govern.core.evaluation import Shared
from govern.core.state import State
from govern.decisions import Decision
from govern.errors import StoreError
from govern.events import Event, is_made_up, new_id
from govern.policy.compiled import Policy
from govern.sensitive.masking import Masker
from govern.sensitive.vault import Vault
from govern.store import entries, snapshots, turns
from govern.store.backend import Append, Conflict, Damaged, Diverged, Row, Unchecked
from govern.store.checkpoints import key_of_slot
from govern.store.keys import Secretbox
from govern.store.shared_state import SharedState, version_of
from govern.store.store import Store

Judge = Callable[[State, Shared], Outcome]

_ATTEMPTS = 64
#: For each race that it has lost, a judgement may keep other runs waiting for this many seconds.
_MOMENT = 0.01
#: Fewer entries than this are replayed. While a run goes on, its snapshots take about 1% of the time.
_WORTH_A_SNAPSHOT, _SNAPSHOT_PAUSE, _SNAPSHOT_SECONDS_AN_ENTRY = 64, 100, 1e-4


class Recorded(NamedTuple):
    """A decision that is stored."""

    decision: Decision
    #: What the entry holds in the clear.
    body: dict[str, Json]


def placeholder_salt(key: Secretbox) -> bytes:
    return key.digest("placeholders")


def _link(row: Row) -> Row:
    """What the next entry needs of this one."""
    return Row(row.run, row.seq, b"", b"", row.hash)


class Journal:
    """The state here may be behind the store's. An entry is stored only as the next of its run, so a
    decision made on an old state is never kept: it is made again.
    """

    def __init__(self, store: Store, run: str, policy: Callable[[], Policy | None]) -> None:
        """`policy` gives what a new run starts with; one that exists keeps its own."""
        self.store, self.run, self._new_policy = store, run, policy
        self.lock = threading.RLock()
        #: The run's time less the steady clock's, at its last live event in this process.
        self.epoch = float("-inf")
        self._state: State | None = None
        self._key: Secretbox | None = None
        self._last: Row | None = None
        #: The checkpoint that the state was last checked against.
        self._checked: bytes | None = None
        self._has_turn = False
        #: The `seq` of the newest snapshot that is known here, and since when there has been no need for one.
        self._saved, self._saved_at = 0, monotonic()
        store.journals[id(self)] = self

    @property
    def seq(self) -> int:
        return self._last.seq if self._last else 0

    def state(self, *, current: bool = False) -> State:
        """With `current`, it includes what other processes have stored."""
        with self.lock:
            if self._state is None or (current and not self._is_current(self._state)):
                known, self._state = self._state, None  # A state that is left half changed is dropped.
                self._state = self._catch_up(known if self._last else None)
            return self._state

    def _is_current(self, state: State) -> bool:
        if self.store.signed.copy or not (self._last or state.policy is self._new_policy()):
            return False
        news = self.store.backend.news(self.run, self.seq)
        return not news.has_entries and news.checkpoint == self._checked

    def is_at_hand(self) -> bool:
        """Whether an entry could be decided at once, if the store is free. The caller holds the lock.

        It could not if the run has to be read from the store, or if another writer has its turn.
        """
        backend = self.store.backend
        if not (self.store.is_ready and (self._state or not self._last) and backend.is_free(writing=False)):
            return False
        try:
            news = backend.news(self.run, self.seq)
        except StoreError:
            return False
        return not (news.has_entries or news.has_turn)

    def _catch_up(self, state: State | None) -> State:
        store, keys = self.store, self.store.open()
        # The checkpoint is read first, since another process may add entries and sign them.
        self._checked, signed = store.newest_checkpoint(), store.signed.last_entry(self.run)
        if state is None:
            record, self._last = store.backend.run(self.run), None
            if record is None and signed is None and (policy := self._new_policy()):
                self._key = Secretbox()
                return State(policy, placeholder_salt(self._key))
            self._key = store.unwrap(self.run, record)
            assert record
            state = State(store.policy(record.policy), placeholder_salt(self._key) if self._key else b"")
            if self._key and store.lasts and (snapshot := snapshots.load(store, self.run, self._key)):
                self._last, state = snapshot
            self._saved = self.seq
        if self._key is None:  # All its events are denied, whatever has become of its entries.
            self._last = store.backend.last(self.run)
        for row, body in entries.chained(store.backend, self.run, self._last):
            if body.get("type") == entries.FORGET:
                self._key, state = None, State(state.policy, b"")
            if self._key:
                state.apply(entries.read_step(row, self._key, keys), store.policy)
            self._last = _link(row)
            if signed and signed.seq == row.seq and signed != self._last:
                raise Damaged(f"entry {row.seq} of a run is not the one that was signed")
        if self._last is None or (self._key and not self._has(signed)):
            raise Damaged("a run's last entries were removed")
        return state

    def _has(self, signed: Row | None) -> bool:
        return signed is None or signed.seq < self.seq or signed == self._last

    def record(self, judge: Judge, event: Event | None, now: float) -> Recorded:
        """Decide, store, and only then change the state."""
        with self.lock:
            if not self.store.is_ready:
                self.store.get_ready()
            try:
                state = self._state or self.state()
                step, body, change = self._draft(state, judge, event, now)
                self._append(change)
            except Conflict as conflict:
                state, step, body, change = self._retry(conflict, judge, event, now)
            self._state = None  # If what follows is interrupted, the state is read again.
            state.apply(step, self.store.policy)
            self._state, self._last = state, _link(change.row)
        self.store.sign_soon()
        return Recorded(step.decision, body)

    def snapshot(self, *, is_last: bool) -> None:
        """Off the path of any decision. `is_last` if the process is done with the run."""
        if not self.lock.acquire(blocking=False):
            return
        try:
            pause = 0 if is_last else _SNAPSHOT_PAUSE * _SNAPSHOT_SECONDS_AN_ENTRY * self.seq
            if self.seq < self._saved + _WORTH_A_SNAPSHOT or monotonic() < self._saved_at + pause:
                return
            if self._state and self._last and self._key and not self._state.stopped:
                snapshots.save(self.store, self._state, self._last, self._key)
                self._saved, self._saved_at = self.seq, monotonic()
        finally:
            self.lock.release()

    def _retry(
        self, conflict: Conflict, judge: Judge, event: Event | None, now: float
    ) -> tuple[State, Step, dict[str, Json], Append]:
        """A busy rival could win every race. So after the second, a quick judgement is made under the
        store's lock, and a slow one takes its run's turn, for which no other run waits.
        """
        backend, took = self.store.backend, None
        with ExitStack() as held:
            held.callback(setattr, self, "_has_turn", False)
            for lost in range(1, _ATTEMPTS):
                is_quick = took is not None and took < lost * _MOMENT
                if took is not None and not (is_quick or self._has_turn):
                    held.enter_context(turns.taken(backend, self.run, 1 + 4 * took))
                    self._has_turn = True
                if isinstance(conflict, Diverged):
                    self._state = None
                if is_quick:
                    self._wait_for_turn()
                    self.state(current=True)
                try:
                    with backend.locked(self.run) if is_quick else nullcontext():
                        state, began = self.state(current=True), monotonic()
                        step, body, change = self._draft(state, judge, event, now)
                        took = monotonic() - began
                        if is_quick:
                            change.checkpoint = None
                        self._append(change)
                except Conflict as again:
                    conflict = again
                else:
                    return state, step, body, change
        if self.seq and not change.read:
            raise Damaged("a run's entries are out of order")
        raise StoreError("other runs kept changing what this event depends on; send it again")

    def _append(self, change: Append) -> None:
        try:
            self.store.append(change)
        except Unchecked:
            self._wait_for_turn()
            checked, signed = self.store.newest_checkpoint(), self.store.signed
            if not self._has(signed.last_entry(self.run)) or any(
                version_of(row) < signed.version(name) for name, row in change.read.items()
            ):
                raise Conflict from None
            self._checked, change.checkpoint = checked, None
            self.store.append(change)

    def _wait_for_turn(self) -> None:
        if not self._has_turn:
            turns.wait(self.store.backend, self.run)

    def _draft(
        self, state: State, judge: Judge, event: Event | None, now: float
    ) -> tuple[Step, dict[str, Json], Append]:
        keys, key, prev = self.store.open(), self._key, self._last.hash if self._last else None
        if key is None:
            outcome = failure(state, event.id if event else new_id(), "This run was forgotten.", now)
            body = entries.clear_part(outcome, event, lambda name: name if is_made_up(name) else "")
            body |= entries.head_of(self.run, self._last, outcome.step.at)
            return outcome.step, body, Append(entries.signed_row(body, keys), prev=prev)
        shared = SharedState(self.store, keys)
        outcome = judge(state, shared)
        step = outcome.step
        body = entries.clear_part(outcome, event, _hiding(outcome.vault))
        body |= entries.head_of(self.run, self._last, step.at)
        body["digest"] = key.digest("content", canonical(step.event and step.event.content)).hex()
        record, written, logged = None, {}, body
        if self._last is None:
            body["policy"] = state.policy.digest
            self.store.keep(state.policy)
            record = self.store.wrap(self.run, state.policy, key)
        if outcome.writes:
            written = shared.sealed(outcome.writes, self.run, key)
            logged = body | {"slots": {key_of_slot(name): version_of(row) for name, row in written.items()}}
        clear = canonical(logged)
        row = entries.make_row(body, clear, key.seal(entries.sealed_part(step, self.run, keys), clear))
        waits = Held in map(type, step.changes)
        change = Append(row, record, shared.read, written, waits, prev, keys.fingerprint, self._checked)
        return step, body, change


def _hiding(vault: Vault) -> Callable[[str], str]:
    """Masks names. A model can make up a tool's name or an id, and put a protected value in it."""
    if not vault:
        return str
    hide = Masker(vault).hide
    return lambda name: name if is_made_up(name) else hide(name)
