"""Whose each task and context is, and under which run and grant."""

from typing import NamedTuple

from govern.store.store import Store
from govern.wire.rejections import Rejection


class Owner(NamedTuple):
    """The agent that began a task, with its run and grant."""

    agent: str
    run: str
    #: The `delegate` event.
    grant: str


def unknown_task() -> Rejection:
    """The same for another's as for none, so that ids cannot be tried out."""
    return Rejection(404, "This agent has no such task or context in this run.", "unknown_task")


class Register:
    """One peer's ids."""

    def __init__(self, store: Store, peer: str) -> None:
        self._store, self._peer = store, peer

    def owner(self, kind: str, name: str) -> Owner | None:
        note = self._store.note("a2a", self._peer, kind, name)
        return Owner(*note) if note else None

    def task(self, name: str, agent: str, run: str | None) -> Owner:
        owner = self.owner("task", name)
        if owner is None or owner.agent != agent or run not in (None, owner.run):
            raise unknown_task()
        return owner

    def claim(self, kind: str, name: str, owner: Owner) -> None:
        """A task stays with its grant. A context stays with its agent, and follows its newest grant."""
        if self.owner(kind, name) == owner:
            return
        with self._store.editing("a2a", self._peer, kind, name):
            first = self.owner(kind, name) or owner
            if first.agent != owner.agent or (kind == "task" and first != owner):
                raise unknown_task()
            # A context is never pruned: the peer may still have it, and another agent could then claim it.
            run = owner.run if kind == "task" else None
            self._store.put_note("a2a", self._peer, kind, name, value=list(owner), run=run)
