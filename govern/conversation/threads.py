"""Which run a request continues, when it names none.

Each answer leaves anchors: the whole history as it now ends, and the ids of its calls or else its last
exchange. So a client may change its system text or trim its history, and still find its run.
"""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack
from typing import NamedTuple

from govern._util.values import Json, canonical
from govern.conversation import sealed
from govern.conversation.resent import Prefix, Resent
from govern.store.store import Store
from govern.wire.codec import Part
from govern.wire.rejections import invalid
from govern.wire.shapes import Object, mapping

#: How many runs with one and the same history can wait for their next request.
_ALIKE = 256


class Stored(NamedTuple):
    """A response that the provider keeps, and that a later request may name."""

    run: str
    model: str
    #: The calls in it that the client never saw, each with its kind. The provider awaits their output.
    refused: list[tuple[str, str]]
    #: The provider's id for it, if the client knows it by that of an earlier attempt.
    id: str | None = None


class Threads:
    """The conversations of one agent with one user."""

    def __init__(self, store: Store, agent: str, user: Json, credential: str) -> None:
        self._store, self._agent, self._user, self._credential = store, agent, user, credential
        #: Stands for the store, the agent and the user.
        self.owner = store, canonical([agent, user])

    def _name(self, *anchor: str) -> tuple[str, str]:
        return "anchor", hashlib.sha256(canonical([self._agent, self._user, anchor])).hexdigest()

    def offer(self, run: str, history: Resent, answer: list[Part]) -> None:
        """Note that a run's history now ends in this answer, whose calls may come back without their ids."""
        bare = [part._replace(call="") if part.tool else part for part in answer]
        names = [self._name("whole", history.prefix.digest(answer))]
        if bare != answer:
            names.append(self._name("whole", history.prefix.digest(bare)))
        if not any(part.kind == "call" and part.call for part in bare):
            names.append(self._name("tail", _tail([*history.parts, *bare])))
        self._add(names, run)

    def reserve(self, run: str, call: str) -> bool:
        """Make a call's id lead to its run. False if it leads elsewhere: some servers repeat their ids."""
        name = self._name("call", call)
        with self._store.editing(*name):
            if is_free := self._store.note(*name) is None:
                self._store.put_note(*name, value=run, run=run)
        return is_free

    def find(self, whole: str, parts: list[Part], again: str, *, takes: bool, is_retry: bool) -> str | None:
        """The run of a history that ends with the model's turn.

        With `takes`, that run stops waiting, so that a conversation just like it gets another. `again` names
        the request, so that a retry of it finds the same run.
        """
        if is_retry and (run := self._store.note("thread retry", again)):
            return str(run)
        if run := self._take(self._name("whole", whole), takes, again):
            return run
        run = (
            next(filter(None, self._by_calls(parts)), None)
            or self._only(parts, takes)
            or self._released(whole)
        )
        if run and takes:  # The same request finds it again.
            self._add([self._name("whole", whole)], run, waits=False)
        return run and str(run)

    def _by_calls(self, parts: list[Part]) -> Iterator[str | None]:
        calls = [part.call for part in parts if part.call and part.is_models]
        return (self._store.note(*self._name("call", call)) for call in reversed(calls[-8:]))

    def _only(self, parts: list[Part], takes: bool) -> str | None:
        """A last exchange is short, so it counts only if one run alone has had it, and only once."""
        name = self._name("tail", _tail(parts))
        own = [each for each in self._store.note(*name) or () if each[1] == self._credential]
        return self._take(name, takes) if len(own) == 1 and own[0][2] else None

    def _released(self, whole: str) -> str | None:
        """Earlier releases kept one stack of runs for each history, whoever its user was."""
        return (self._store.note("thread", whole) or (0, None))[1] if self._user is None else None

    def _add(self, names: list[tuple[str, str]], run: str, *, waits: bool = True) -> None:
        store = self._store
        with ExitStack() as transaction:
            for name in sorted(names):  # In one order, so that no two writers wait for each other.
                transaction.enter_context(store.editing(*name))
                others = [each for each in store.note(*name) or () if each[0] != run]
                store.put_note(*name, value=[*others, [run, self._credential, waits]][-_ALIKE:], run=run)

    def _take(self, name: tuple[str, str], takes: bool, again: str = "") -> str | None:
        """The newest run that waits, or else the newest, of which this is then a branch."""
        with self._store.editing(*name):
            entries = self._store.note(*name) or []
            # Another credential's run counts only if this one has none: it may have been renewed.
            own = [each for each in entries if each[1] == self._credential] or entries
            if not own:
                return None
            likeliest = sorted(own, key=lambda each: each[2])[::-1]
            entry = next((each for each in likeliest if len(own) == 1 or self._is_kept(each[0])), own[-1])
            if takes and entry[2]:
                entry[2] = False
                self._store.put_note(*name, value=entries, run=entries[-1][0])
                if again and len(own) > 1:
                    self._store.put_note("thread retry", again, value=entry[0], run=entry[0])
        return str(entry[0])

    def _is_kept(self, run: str) -> bool:
        return bool((row := self._store.backend.run(run)) and row.key)

    def keep(self, response: str, stored: Stored) -> None:
        self._store.put_note("response", self._agent, response, value=list(stored), run=stored.run)

    def kept(self, response: str) -> Stored | None:
        return Stored(*found) if (found := self._store.note("response", self._agent, response)) else None

    def remember(self, run: str, items: dict[str, Object]) -> None:
        """Keep a response's items as the client got them, which is not how the provider keeps them."""
        for id, item in items.items():
            sealed.keep(self._store, self._name("item", id), run, item)

    def recall(self, id: str) -> Object:
        if (found := sealed.find(self._store, self._name("item", id))) is None:
            raise invalid("An 'item_reference' names no item that this agent got through govern.")
        return mapping(found[1])


def _tail(parts: list[Part]) -> str:
    """A digest of the model's last turn, and of the one message before it."""
    start = len(parts)
    while start and parts[start - 1].is_models:
        start -= 1
    prefix = Prefix("")
    prefix.add(part for part in parts[max(0, start - 1) :] if part.kind != "system")
    return prefix.digest()
