"""Where a kickoff stands: who acts, on which task, and whether it waits for a person."""

import asyncio
import hashlib
import json
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar, cast

from crewai.hooks.dispatch import HookAborted
from crewai.hooks.tool_hooks import ToolCallHookContext

from govern import Actor, Approval, GovernError, InputError, NeedsApproval

from ..kit.modes import SYNC, Mode, completed
from ..kit.tools import error_text
from ..kit.turns import Roster, holding

T = TypeVar("T")

CURRENT: ContextVar["Attempt | None"] = ContextVar("govern.crewai.attempt", default=None)
_terminal = threading.Lock()
_counting = threading.Lock()


class Paused(NeedsApproval):
    """A kickoff that waits for a person. Once they have answered, kick the crew off with `inputs`."""

    #: The kickoff's inputs, masked, and a bookmark.
    inputs: dict[str, Any]


class Aborted(HookAborted):
    """Carries an error through CrewAI, which retries the whole task on any other kind."""

    def __init__(self, error: GovernError) -> None:
        super().__init__(error_text(error), "govern")
        self.error = error


@dataclass
class Kickoff:
    """What all attempts in one kickoff of a crew share."""

    roster: Roster
    #: The name in the policy of each agent, by its id.
    names: Mapping[object, str]
    #: The place in the crew of each task, by its id.
    places: Mapping[object, int]
    #: CrewAI swallows what a tool raises, so each later step looks here.
    held: NeedsApproval | None = None


@dataclass
class Attempt:
    """One attempt of an agent at a task; with no `task`, the leading agent between tasks."""

    kickoff: Kickoff
    actor: Actor
    #: The same for each attempt, in any process.
    path: str
    task: object = None
    _counts: Counter[str] = field(default_factory=Counter)

    def id_of(self, *what: object) -> str:
        """An id for the next time that this happens, which another attempt will give it too."""
        text = json.dumps([self.path, *what], sort_keys=True, default=str)
        with _counting:
            self._counts[text] += 1
            count = self._counts[text]
        return hashlib.sha256(f"{count}{text}".encode()).hexdigest()[:32]

    @contextmanager
    def acting(self) -> Iterator[None]:
        with holding(CURRENT, self), self.actor.acting():
            yield

    def take(self, step: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        return completed(self.take_in(SYNC, step, *args, **kwargs))

    async def take_in(self, mode: Mode, step: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Take an actor's step, unless the kickoff has paused."""
        if self.kickoff.held:
            raise Aborted(self.kickoff.held)
        return await Asking(mode.gov, attempt=self).take(step, *args, **kwargs)

    def ask_terminal(self, held: NeedsApproval) -> bool:
        """Put a held event to the person at the terminal. False if it still waits after that."""
        if not (sys.stdin and sys.stdin.isatty()):
            return False
        with _terminal:
            if approval := self._waiting(held):
                prompt = f"{approval.reason}\n{json.dumps(approval.event, default=str)}"
                asker = ToolCallHookContext("", {}, cast(Any, None))
                try:
                    answer = asker.request_human_input(prompt, "Approve? [y/N]")
                except EOFError:
                    return False
                self.actor.review(approval.id, approved=answer.lower() in ("y", "yes"), by="terminal")
        return self._waiting(held) is None  # Some rules need a verified person.

    def _waiting(self, held: NeedsApproval) -> Approval | None:
        waiting = self.kickoff.roster.gov.approvals(self.actor.run)
        return next((each for each in waiting if each.id == held.decision.id), None)


@dataclass(frozen=True, kw_only=True)
class Asking(Mode):
    """Asks at the terminal about what a step escalates, and otherwise pauses the kickoff."""

    attempt: Attempt

    async def take(self, step: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        while True:
            try:
                return await super().take(step, *args, **kwargs)
            except NeedsApproval as held:
                ask = partial(self.attempt.ask_terminal, held)
                if not (await asyncio.to_thread(ask) if self.is_async else ask()):
                    self.attempt.kickoff.held = held
                    raise Aborted(held) from None
            except GovernError as error:
                raise Aborted(error) from None


def async_mode() -> Mode:
    return Mode(current().kickoff.roster.gov)


def current() -> Attempt:
    if (attempt := CURRENT.get()) is None:
        raise Aborted(InputError("what belongs to a governed crew runs only in that crew's kickoff"))
    return attempt
