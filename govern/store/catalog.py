"""What each run is, and whose values it holds, without replaying it.

A run's card is sealed with its key, so no person stands in the clear, and it is erased with the run. It is
brought up to date when it is asked for, so decisions pay nothing for it.
"""

from collections.abc import Iterator
from contextlib import suppress

from pydantic import BaseModel

from govern._util.values import Json, dumps
from govern.core.changes import Applied, Learned, Owned, Step
from govern.core.state import State
from govern.errors import InputError, StoreError
from govern.events import Start, Stop, ToolCall, ToolResult
from govern.policy.compiled import Policy
from govern.sensitive.fields import people_in
from govern.store import entries, tables
from govern.store.backend import Damaged, Row, RunRow
from govern.store.journal import placeholder_salt
from govern.store.store import Store, card_name

_PURPOSE = b"card 1"


class Card(BaseModel):
    """One run, as of an entry."""

    run: str
    #: The digests of the policy that it started with, and of the one that it has.
    first_policy: str
    policy: str
    seq: int = 0
    hash: str = ""
    began: str = ""
    last: str = ""
    is_forgotten: bool = False
    is_stopped: bool = False
    agents: list[str] = []
    user: str | None = None
    is_user_protected: bool = False
    #: Everyone whom a subject's field has named in it.
    people: set[str] = set()

    def is_about(self, person: str) -> bool:
        return person == self.user or person in self.people


def cards(store: Store) -> Iterator[tuple[str, Card | Damaged]]:
    """Each run with its card. One that is damaged does not hide the others."""
    store.open()
    store.newest_checkpoint()
    for run, policy, key in tables.rows(store.backend, "runs"):
        try:
            yield run, _card(store, run, RunRow.of(policy, key))
        except Damaged as error:
            yield run, error


def card_of(store: Store, run: str) -> Card:
    return _card(store, run, _record(store, run))


def _record(store: Store, run: str) -> RunRow:
    store.open()
    if (record := store.backend.run(run)) is None:
        raise InputError("the store has no such run")
    return record


def _card(store: Store, run: str, record: RunRow) -> Card:
    card, key = Card(run=run, first_policy=record.policy, policy=record.policy), store.unwrap(run, record)
    if key is None:
        card.is_forgotten = True
        if last := store.backend.last(run):
            card.seq, card.last = last.seq, entries.body_of(store.backend.entries(run, last.seq - 1)[0])["at"]
        return card
    with suppress(StoreError, ValueError):  # It is only a cache.
        if sealed := store.backend.setting(card_name(run)):
            card = Card.model_validate(entries.parse(key.open(sealed, _PURPOSE)))
    known, tools = card.seq, dict[str, str]()
    last = Row(run, card.seq, b"", b"", bytes.fromhex(card.hash)) if card.seq else None
    for row, body in entries.chained(store.backend, run, last):
        if body["type"] == entries.FORGET:
            return _card(store, run, record._replace(key=None))
        _add(card, entries.read_step(row, key, store.open()), store.policy(card.policy), tools)
        card.seq, card.hash, card.began, card.last = (
            row.seq,
            row.hash.hex(),
            card.began or body["at"],
            body["at"],
        )
    if card.seq > known:
        with suppress(StoreError):  # A store that takes no writes can still be read.
            fields = card.model_dump() | {"people": sorted(card.people)}
            store.backend.put_setting(card_name(run), key.seal(dumps(fields), _PURPOSE))
    return card


def _add(card: Card, step: Step, policy: Policy, tools: dict[str, str]) -> None:
    event, happened = step.event, step.judged and step.decision.admitted
    if happened and isinstance(event, Start) and not card.agents:
        card.agents, card.user = event.agent, event.user.id if event.user else None
    if (happened and isinstance(event, Stop)) or (step.ends_run and step.decision.enforced):
        card.is_stopped = True
    if isinstance(event, ToolCall):
        tools[event.id] = event.tool
    if event and policy.subjects:  # A record names its subject even if it has no protected value.
        tool = tools.get(event.call) if isinstance(event, ToolResult) else None
        columns = (tool and policy.tool(tool).settings.columns) or ()
        card.people |= people_in(policy, vars(event).get("record", event.content), columns)
    for change in step.changes:
        if isinstance(change, Applied):
            card.policy = change.policy
        elif isinstance(change, Owned):
            card.people.update(person for each in change.values for person in each.people)
        elif isinstance(change, Learned) and card.user:
            card.is_user_protected |= any(secret.text == card.user for secret in change.secrets)


def replayed(store: Store, run: str) -> Iterator[tuple[State, Step, dict[str, Json]]]:
    """Each step with its entry's clear part, once a state of its own has taken it in."""
    record = _record(store, run)
    if (key := store.unwrap(run, record)) is None:
        raise InputError("this run was forgotten, and its content with it")
    state = State(store.policy(record.policy), placeholder_salt(key))
    for row, body in entries.chained(store.backend, run):
        if body["type"] == entries.FORGET:
            return
        state.apply(step := entries.read_step(row, key, store.open()), store.policy)
        yield state, step, body
