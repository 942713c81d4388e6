"""What was done in a run, and views of it that stay cheap however long it gets."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar, cast

from govern._util.documents import structure
from govern._util.patterns import fits_any
from govern._util.values import Json, lookup, spelled
from govern.core.changes import Called
from govern.policy import calls
from govern.policy.limits import selects
from govern.policy.model import Tool
from govern.policy.shell.footprint import Footprint
from govern.scopes import Effect, Scope


@dataclass
class Action:
    """A tool call as constraints see it: with its placeholders restored."""

    agent: str
    tool: str
    effect: Effect
    args: dict[str, Json]
    cwd: str | None
    settings: Tool | None = None
    root: str | None = None

    @cached_property
    def footprint(self) -> Footprint:
        return (
            calls.footprint(self.settings, self.args, self.cwd, self.root) if self.settings else Footprint()
        )

    def within(self, scope: Scope, past: calls.Past | None = None, *, surely: bool = False) -> bool:
        """With `surely`, a path that cannot be told does not fit: doubt is no evidence."""
        return self.addressed_by(scope) and (
            not (scope.footprint_keys or scope.except_)
            or calls.selects_call(scope, self, past, surely=surely)
        )

    def may_be_within(self, scope: Scope) -> bool:
        """An opaque command may do anything."""
        hidden = scope.footprint_keys and self.addressed_by(scope) and self.footprint.opaque
        return bool(hidden) or self.within(scope)

    def addressed_by(self, scope: Scope) -> bool:
        """Whether it fits a scope, leaving aside what it runs and touches."""
        return (
            (scope.tool is None or fits_any(self.tool, scope.tool))
            and (scope.effect is None or self.effect in scope.effect)
            and (scope.agent is None or fits_any(self.agent, scope.agent))
            and (scope.when is None or selects(scope.when, self.args, self.cwd))
            and (
                not (keys := scope.footprint_keys)
                or all(self.settings and self.settings.shows(key) for key in keys)
            )
        )

    def values(self, names: Iterable[str]) -> tuple[str | None, ...]:
        """Some of its arguments, in the form in which two calls are compared."""
        return tuple(None if (value := lookup(self.args, name)) is None else spelled(value) for name in names)


@dataclass(eq=False, slots=True)
class Call:
    """An admitted call, and its results so far."""

    id: str
    action: Action
    admitted: Called
    at: float
    position: int
    results: list["Result"] = field(default_factory=list)

    @property
    def answered(self) -> bool:
        return bool(self.results) and not self.results[-1].partial


@dataclass(eq=False)
class Result:
    """A call's result, or one part of it, with its placeholders restored."""

    id: str
    call: Call
    content: Json
    failed: bool
    partial: bool
    at: float

    @cached_property
    def parsed(self) -> Json:
        """The content, or the structure that its text spells."""
        found = structure(self.content) if isinstance(self.content, str) else None
        return self.content if found is None else found


@dataclass(frozen=True)
class Words:
    """Something that the user said."""

    id: str
    content: Json
    answers_agent: bool
    #: False for the host's record of the user, whose values ground arguments and ask for nothing.
    spoken: bool = True


Act = Call | Result | Words


class HistoryView(ABC):
    """A summary of the acts for one question. It reads each act once, when it is next asked."""

    read = 0

    @abstractmethod
    def add(self, act: Act) -> None: ...


V = TypeVar("V", bound=HistoryView)


class History:
    """A run's calls, their results and the user's words, in order."""

    def __init__(self) -> None:
        self.acts: list[Act] = []
        self._views: dict[Hashable, HistoryView] = {}

    def forget_views(self) -> None:
        """They were made for rules that may have changed."""
        self._views.clear()

    def view(self, key: Hashable, make: Callable[[], V]) -> V:
        # Built from the acts on demand, so that a constraint added during a run counts what came before.
        view = self._views.pop(key, None) or make()
        for act in self.acts[view.read :]:
            view.add(act)
        view.read = len(self.acts)
        self._views[key] = view
        return cast(V, view)
