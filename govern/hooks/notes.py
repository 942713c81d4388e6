"""What one hook of a conversation leaves for the next. It rests in the store, encrypted."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import BaseModel

from govern._util.values import Json, canonical
from govern.hooks.options import Options
from govern.store.store import Store

_KEPT = 256


class Subagent(BaseModel):
    """An agent that was given a task, whether or not the host has started it."""

    agent: str
    #: The host's id for the subagent that delegated; None for the main agent.
    parent: str | None = None
    #: The id of its `delegate`, from then until it returns.
    grant: str | None = None
    #: Whether its task was judged with the call that started it, and is still to arrive as a prompt.
    awaits_task: bool = False


class Question(BaseModel):
    """A call that was put to the user."""

    #: A digest of its arguments.
    args: str
    #: Where the shell had moved to. By the time of the result, the call may have moved it again.
    folder: str | None = None
    #: The files that were in its way then.
    overwrites: list[str] = []


class Notes(BaseModel):
    """What the hooks of one run remember. It outlives a release, so it is a permanent format."""

    #: A digest of the folder in which the conversation began.
    folder: str | None = None
    #: A digest of the policy and role of each hook that saw the conversation begin, in their order.
    hooks: list[str] = []
    asked: dict[str, Question] = {}
    #: Why an agent must not go on to its model, by the host's id for it; the main agent's is empty.
    halts: dict[str, str] = {}
    #: Delegations whose subagent has not started yet.
    tasks: list[Subagent] = []
    subagents: dict[str, Subagent] = {}


class Notebook:
    """Reads and edits the notes of one run."""

    def __init__(self, store: Store, run: str) -> None:
        self._store, self.run = store, run

    def read(self) -> Notes:
        return Notes.model_validate(self._store.note("hook", self.run) or {})

    @contextmanager
    def editing(self) -> Iterator[Notes]:
        """With SQLite this locks the whole store, so no event can be admitted inside it."""
        self._store.open()
        with self._store.backend.locked(self.run):
            yield (notes := self.read())
            # The host never tells of a call that the user declined.
            notes.asked, notes.tasks = dict(list(notes.asked.items())[-_KEPT:]), notes.tasks[-_KEPT:]
            self._store.put_note(
                "hook", self.run, value=notes.model_dump(exclude_defaults=True), run=self.run
            )


def notebook_for(store: Store, session: str, options: Options, given: dict[str, Json]) -> Notebook:
    """A run has one policy, so each further hook that a conversation begins with gets a run of its own."""
    first, hook = Notebook(store, session), digest([options.policy, options.agent])
    if given["hook_event_name"] == "SessionStart" and given.get("source") not in ("resume", "compact"):
        with first.editing() as notes:
            notes.hooks = list(dict.fromkeys([*notes.hooks, hook]))
    hooks = first.read().hooks
    return Notebook(store, f"{session}:{hooks.index(hook) + 1}") if hook in hooks[1:] else first


def digest(value: Json) -> str:
    return hashlib.sha256(canonical(value)).hexdigest()
