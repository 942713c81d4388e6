"""Who is acting, for the code that a run or an agent calls."""

import inspect
import sys
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextvars import ContextVar, Token
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, TypeVar, cast

from govern._util.values import Json
from govern.conversation.driver import Driver, Fields
from govern.decisions import Decision
from govern.engine.reporting import report_failure
from govern.errors import Denied
from govern.events import new_id

T = TypeVar("T")

_END = object()


@dataclass(frozen=True)
class Frame:
    """The run and the agent that some code acts as."""

    driver: Driver
    #: None in a run that has no agent yet, or several.
    agent: str | None = None
    #: The event that gave this call of the agent its grant.
    grant: str | None = None
    briefing: list[str] = field(default_factory=list, repr=False)
    #: Whether this is the body of `with gov.run(…)`, where the host speaks; and what was current before.
    hosted: bool = False
    outer: "Frame | None" = None
    #: The `reason` and `cites` that `Governor.because` gives to its events.
    grounds: Fields = field(default_factory=dict, repr=False)
    #: The tool and arguments of the call that an adapter is running, until a decorated function takes it.
    admitted: list[tuple[str, Json]] = field(default_factory=list, repr=False)

    def sender(self) -> Fields:
        """The fields that say who sends an event."""
        if self.agent is None:
            raise _refusal(
                "No single agent acts here. Call this from a @gov.agent, or name one in gov.run(…)."
            )
        return {"agent": self.agent, "grant": self.grant, **self.grounds}


@dataclass(slots=True)
class _Using:
    """A block in which a frame is the current one."""

    variable: ContextVar[Frame | None]
    frame: Frame | None
    token: Token[Frame | None] = field(init=False)

    def __enter__(self) -> None:
        self.token = self.variable.set(self.frame)

    def __exit__(self, *_: object) -> None:
        self.variable.reset(self.token)


class Frames:
    """Keeps the current frame. Each task and call has its own, so parallel calls keep their own grants."""

    def __init__(self) -> None:
        self.variable: ContextVar[Frame | None] = ContextVar("govern", default=None)

    def using(self, frame: Frame | None) -> "_Using":
        return _Using(self.variable, frame)

    def bind(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A coroutine or generator runs after its call has returned, and needs the frame then."""
        frame = self.current()

        def call(*args: Any, **kwargs: Any) -> Any:
            with self.using(frame):
                return function(*args, **kwargs)

        async def coroutine(*args: Any, **kwargs: Any) -> Any:
            with self.using(frame):
                return await function(*args, **kwargs)

        def generator(*args: Any, **kwargs: Any) -> Iterator[Any]:
            items = function(*args, **kwargs)
            try:
                while True:
                    with self.using(frame):
                        item = next(items, _END)
                    if item is _END:
                        return
                    yield item
            finally:
                with self.using(frame):
                    items.close()

        async def async_generator(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
            items = function(*args, **kwargs)
            try:
                while True:
                    with self.using(frame):
                        item = await next_owned(items, _END)
                    if item is _END:
                        return
                    yield item
            finally:
                with self.using(frame):
                    await items.aclose()

        return in_place_of(function, call, coroutine, generator, async_generator)

    def current(self, *, reported: bool = True) -> Frame:
        """A caller that only asks where it stands has had no event denied, so that is not `reported`."""
        if (frame := self.variable.get()) is None:
            raise _refusal(
                "There is no run here. Call this from a @gov.agent or inside `with gov.run(…)`; "
                "for a new thread, wrap its function in gov.bind(…).",
                reported,
            )
        return frame


def in_place_of(function: Callable[..., Any], plain: Any, *others: Any) -> Callable[..., Any]:
    """Of a plain, coroutine, generator and async generator function, the one of the same kind."""
    kinds = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
    bodies = function, type(function).__call__
    fitting = (each for is_kind, each in zip(kinds, others, strict=True) if any(map(is_kind, bodies)))
    return wraps(function)(next(fitting, plain))


def next_owned(items: AsyncIterator[Any], *default: object) -> Any:
    """`anext` for a generator that the caller closes. A loop that ends would otherwise close it as well,
    at the same time and outside its agent's frame.
    """
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, lambda _: None)
    try:
        return anext(items, *default)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def completed(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that never suspends, and so needs no event loop."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        return cast(T, done.value)
    coroutine.close()
    raise RuntimeError("a synchronous step has awaited something")


def _refusal(reason: str, reported: bool = True) -> Denied:
    if reported:
        report_failure(None, reason)
    return Denied(Decision(id=new_id(), verdict="deny", drift=["authority"], reason=reason))
