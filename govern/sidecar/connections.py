"""Notice that a client has left."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from starlette.types import Receive

_UNWATCHED_SECONDS = 0.02


async def _departure(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def until_first(receive: Receive, *works: Coroutine[Any, Any, object]) -> None:
    """Run some coroutines until one of them ends or the client leaves, and cancel the rest."""
    tasks = [asyncio.create_task(each) for each in (*works, _departure(receive))]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class WhileConnected:
    """Cancels its block, with `ConnectionAbortedError`, when the client leaves.

    It begins to watch after a moment: a task for each request would cost more than judging a small one.
    """

    def __init__(self, receive: Receive) -> None:
        self._receive, self._scope = receive, asyncio.timeout(None)

    async def __aenter__(self) -> None:
        await self._scope.__aenter__()
        self._watcher: asyncio.Handle | asyncio.Task[None]
        self._watcher = asyncio.get_running_loop().call_later(_UNWATCHED_SECONDS, self._begin)

    def _begin(self) -> None:
        self._watcher = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        await _departure(self._receive)
        self._scope.reschedule(0)

    async def __aexit__(self, *error: Any) -> None:
        self._watcher.cancel()
        try:
            await self._scope.__aexit__(*error)
        except TimeoutError:
            raise ConnectionAbortedError from None
