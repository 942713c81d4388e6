"""The events that wait for a person across a store, for those who look often."""

import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from govern._util.values import Json, canonical
from govern.core.approvals import objection, standing
from govern.core.changes import Held, ReviewUsed
from govern.core.state import State
from govern.core.views import View
from govern.engine.interceptor import Interceptor
from govern.store.backend import Damaged
from govern.store.store import Store

_HEADLINE = ("type", "agent", "to", "tool")
#: How long a listing is kept if time alone can change it.
_FRESH_SECONDS = 5


class Person(NamedTuple):
    """Who looks at held events. A host sees even those that it cannot answer."""

    name: str
    roles: Sequence[str]
    is_host: bool

    def objection(self, state: State, event: str, now: float, *, approved: bool = False) -> str | None:
        """Why this person cannot give that answer."""
        return objection(state, event, now, by=self.name, roles=self.roles, approved=approved)

    def sees(self, state: State, event: str, now: float) -> bool:
        return self.is_host or not self.objection(state, event, now)


@dataclass(frozen=True)
class Waiting:
    """A held event without its content. Every protected value is masked."""

    run: str
    at: float
    #: Stays the same while an agent keeps trying, and is new if the event comes back after an answer.
    key: str
    needed: list[str]
    #: Its id, type, parties, rules and drift, named as in a log entry.
    fields: dict[str, Json]


def ticket(store: Store, run: str, held: Held) -> str:
    """Stands for what an answer covers. An id would not do: it changes when an agent tries again while
    a person reads, and it can hold a protected value.
    """
    return store.open().naming.digest("ticket", canonical([run, held])).hex()


def event_of(interceptor: Interceptor, run: str, wanted: str) -> str | None:
    """The id of the event that waits under a ticket."""
    journal = interceptor.journal(run)
    with journal.lock:
        state = journal.state(current=True)
        events = (step.decision.id for step in state.waiting(interceptor.clock()))
        return next((id for id in events if ticket(interceptor.store, run, state.held[id]) == wanted), None)


class _Listing(NamedTuple):
    seq: int
    until: float
    waiting: list[Waiting]


class Inbox:
    """Lists held events. It reads a run again only when that may have changed."""

    def __init__(self, interceptor: Interceptor) -> None:
        self._interceptor, self._lock = interceptor, threading.Lock()
        self._known: dict[str, dict[Person | None, _Listing]] = {}

    def waiting(self, person: Person | None = None) -> list[Waiting]:
        """The oldest first."""
        store, now, found = self._interceptor.store, self._interceptor.clock(), []
        with self._lock:
            self._known = {run: self._known.get(run, {}) for run in store.waiting()}
            for run, known in self._known.items():
                last, listing = store.backend.last(run), known.get(person)
                with suppress(Damaged):  # One damaged run must not hide the others.
                    if not (listing and last and listing.seq == last.seq and now < listing.until):
                        listing = known[person] = self._read(run, person, now)
                    found += listing.waiting
        return sorted(found, key=lambda each: each.at)

    def _read(self, run: str, person: Person | None, now: float) -> _Listing:
        journal, store = self._interceptor.journal(run), self._interceptor.store
        with journal.lock:
            state = journal.state(current=True)
            if not (steps := state.waiting(now)):
                store.clear_waiting(run, journal.seq)
                return _Listing(journal.seq, now, [])
            changes = (change for step in state.steps.values() for change in step.changes)
            answers = Counter(each.fingerprint for each in changes if isinstance(each, ReviewUsed))
            hide, found, lapses = View.of_onlooker(state).masker.hide, [], False
            for step in steps:
                decision, held = step.decision, state.held[step.decision.id]
                lapses |= any(each.within for each in held.approvers.values())
                if person and not person.sees(state, decision.id, now):
                    continue
                fields = {name: value for name in _HEADLINE if (value := getattr(step.event, name, None))}
                fields |= {"id": decision.id, "constraints": decision.constraints, "drift": decision.drift}
                key = f"{ticket(store, run, held)[:32]}-{answers[held.fingerprint]}"
                needed = now_at.needed if (now_at := standing(state, decision.id, now)) else []
                masked = {name: hide(value) for name, value in fields.items()}
                found.append(Waiting(run, step.at, key, hide(needed), masked))
            is_timed = lapses or state.policy.lifetimes or state.rules
            return _Listing(journal.seq, now + _FRESH_SECONDS if is_timed else float("inf"), found)
