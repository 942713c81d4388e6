"""Write a step once, as a coroutine, for a framework's sync hook and its async one."""

import inspect
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import ParamSpec, TypeVar

from govern import Governor
from govern.conversation.context import completed as completed

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Mode:
    """How a hook takes govern's steps: off the event loop if it has a `gov`, and otherwise in place.

    In place a step never suspends, so a sync hook can run its coroutine with `completed`.
    """

    gov: Governor | None = None

    @property
    def is_async(self) -> bool:
        return self.gov is not None

    async def take(self, step: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self.gov.offload(step, *args, **kwargs) if self.gov else step(*args, **kwargs)


SYNC = Mode()


async def resolved(value: Awaitable[T] | T) -> T:
    """The result of a function that may be sync or async."""
    return await value if inspect.isawaitable(value) else value


async def each_of(items: Iterable[T] | AsyncIterable[T]) -> AsyncIterator[T]:
    if isinstance(items, AsyncIterable):
        async for item in items:
            yield item
    else:
        for item in items:
            yield item
