"""Answer a person's requests: who received their values, and that these be erased."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from govern._util.values import Json
from govern.core import flow, recipients
from govern.core.changes import Owned, Step
from govern.core.decide import Outcome
from govern.core.evaluation import Shared, Write
from govern.core.state import State
from govern.core.views import View
from govern.decisions import Decision
from govern.engine.interceptor import Interceptor
from govern.engine.runs import PROTECTED
from govern.errors import InputError
from govern.events import USER, Stop, new_id
from govern.sensitive.forms import Secret
from govern.sensitive.owners import Basis, Ownership, key_of
from govern.store import tables
from govern.store.backend import Damaged
from govern.store.catalog import Card, cards, replayed
from govern.store.journal import Journal
from govern.store.shared_state import SharedState
from govern.store.store import Store


@dataclass(frozen=True, kw_only=True)
class Disclosure:
    """One event that gave a recipient some of a person's values."""

    at: str
    run: str
    event: str
    #: An agent, `user`, `memory`, `tool:NAME` or `model:NAME`.
    recipient: str
    #: The run's user, if they are the recipient.
    user: str | None = field(repr=False)
    fields: list[str]


@dataclass(frozen=True, kw_only=True)
class Erasure:
    """What goes with a person."""

    #: Each run that is forgotten, whole; and those of them that were still open.
    runs: list[str]
    open_runs: list[str]
    #: How many other people these runs name.
    other_people: int
    #: How many entries of memory, written in these runs, can no longer be read; and how many still can.
    memories_erased: int
    memories_kept: int
    #: The runs that could not be searched. `govern forget RUN` erases one all the same.
    damaged: list[str]


def person_of(subject: object) -> str:
    if type(subject) not in (str, int) or not (name := str(subject).strip()):
        raise InputError("a subject is the id of a person, as the field under 'subject' holds it")
    return name


def who(store: Store, person: str) -> list[Disclosure]:
    """Each time that a person's values reached someone, oldest first. It holds none of the values."""
    found: list[Disclosure] = []
    for _, card in cards(store):
        if isinstance(card, Damaged):  # An answer that may lack a run must not pass for whole.
            raise card
        if card.is_about(person):
            found += _disclosures(store, card, person)
    return sorted(found, key=lambda each: each.at)


def _disclosures(store: Store, card: Card, person: str) -> Iterator[Disclosure]:
    given = []
    for state, step, body in replayed(store, card.run):
        event = step.event
        if event and step.judged and step.decision.admitted and state.vault:
            readers = recipients.readers(state, event, body["grant"])
            to = readers[:1] if event.type == "model_request" else readers
            if event.type == "model_response" and event.addressee == USER:
                to = [*to, USER]
            given.append((body["at"], event.id, to, _received(state, step, readers)))
    for at, name, to, secrets in given:  # Whose a value is may have become known only later.
        hide = View.of(state).mask
        theirs = (secret for secret in secrets if state.owners.owns(person, key_of(secret)))
        if fields := sorted({hide(each.fields[0] if each.fields else each.name) for each in theirs}):
            user = PROTECTED if card.is_user_protected else card.user
            for recipient in to:
                yield Disclosure(
                    at=at,
                    run=card.run,
                    event=hide(name),
                    recipient=hide(recipient),
                    user=user if recipient == USER else None,
                    fields=fields,
                )


def _received(state: State, step: Step, readers: list[str]) -> set[Secret]:
    assert step.event
    if not readers:
        return set()
    masker, columns = View.of(state).masker, state.columns(step.event)
    found = masker.deliver(step.decision.content, state.vault.labels, columns).written
    if step.decision.enforced and step.decision.verdict == "rewrite":  # A short value is not found again.
        found += masker.deliver(
            step.event.content, flow.readable_in(state, step.event, readers), columns
        ).restored
    return set(found)


def forget(interceptor: Interceptor, person: str, *, dry_run: bool = False) -> Erasure:
    """Forget each run that names a person. What those runs wrote to memory of others gets a new key first."""
    store, done, erased, kept = interceptor.store, dict[str, Card](), 0, 0
    while True:  # Meanwhile another run may have read one of the person's memories.
        everything = dict(cards(store))
        runs = {
            run: card
            for run, card in everything.items()
            if isinstance(card, Card) and card.is_about(person) and run not in done
        }
        slots = defaultdict(list)
        if runs:
            for name, run in tables.rows(store.backend, "slots", "name, run"):
                if run in runs:
                    slots[run].append(name)
        for run, card in runs.items():
            staying, going = _sorted(SharedState(store, store.open()), card, slots[run], person)
            kept, erased = kept + _memories(staying), erased + _memories(going)
            if not dry_run:
                if staying:
                    _keep(interceptor, card, list(staying), person)
                store.destroy_key(run)
                with suppress(Damaged):  # This drops the run's state from the process.
                    interceptor.journal(run).state(current=True)
        done |= runs
        if dry_run or not runs:
            break
    if not dry_run:
        store.backend.scrub()
    others = {name for card in done.values() for name in (*card.people, card.user)} - {None, person}
    return Erasure(
        runs=list(done),
        open_runs=[run for run, card in done.items() if card.agents and not card.is_stopped],
        other_people=len(others),
        memories_erased=erased,
        memories_kept=kept,
        damaged=[run for run, card in everything.items() if isinstance(card, Damaged)],
    )


Slots = dict[bytes, dict[str, Json]]


def _memories(slots: Slots) -> int:
    return len(
        {(each["origin"]["run"], each["origin"]["event"]) for each in slots.values() if "origin" in each}
    )


def _sorted(shared: SharedState, card: Card, names: list[bytes], person: str) -> tuple[Slots, Slots]:
    """A run's memory entries: those that stay, without the person's name, and those that go.

    One goes if it has a value that is theirs alone, or if it names nobody and was written on their behalf.
    """
    staying, going = Slots(), Slots()
    for name in names:
        if shared.run_of(name) != card.run or not isinstance(entry := shared.get(name), dict):
            continue
        owners, user = entry.get("owners", []), entry.get("user", card.user)
        groups = [each["people"] for each in owners if each["people"]]
        if [person] in groups or (user == person and all(person in group for group in groups)):
            going[name] = entry
        else:
            owners = [each | {"people": [p for p in each["people"] if p != person]} for each in owners]
            staying[name] = entry | {"owners": owners, "user": None if user == person else user}
    return staying, going


def _keep(interceptor: Interceptor, card: Card, names: list[bytes], person: str) -> None:
    """Seal entries with the key of a new run, which holds nothing else. It can be forgotten in its turn."""
    store, now = interceptor.store, interceptor.clock()
    event = Stop(type="stop", run=f"kept-{new_id()}")
    cause = "This run keeps other people's memory entries from a run that was forgotten."

    def judge(state: State, shared: Shared) -> Outcome:
        assert isinstance(shared, SharedState)
        staying = _sorted(shared, card, names, person)[0]
        people = {name for each in staying.values() for owner in each["owners"] for name in owner["people"]}
        people.update(each["user"] for each in staying.values() if each["user"])
        named = Owned([Ownership("", "", tuple(sorted(people)), Basis.RECORD)])
        decision = Decision(id=event.id, verdict="allow", reason=cause, revision=state.revision(now))
        writes = [Write(name, entry, erasable=True) for name, entry in staying.items()]
        return Outcome(Step(event, decision, now, [named], judged=True), state.vault, cause, writes=writes)

    Journal(store, event.run, lambda: store.policy(card.policy)).record(judge, event, now)
