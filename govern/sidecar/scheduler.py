"""Where each step that touches the store runs, so that no run delays another."""

import asyncio
from collections.abc import Callable
from functools import partial
from time import thread_time
from typing import TypeVar
from weakref import WeakValueDictionary

from govern._util.offload import offload
from govern.engine.interceptor import Interceptor
from govern.errors import StoreError
from govern.store.journal import Journal

T = TypeVar("T")

_SLOW_SECONDS, _SLOW_RUNS_KEPT = 0.01, 1024


class Scheduler:
    """Runs a short step on the event loop, and any other on a worker thread."""

    def __init__(self, interceptor: Interceptor, *, is_shared: bool) -> None:
        """`is_shared` if other interceptors serve runs of this store, whose locks this one cannot see."""
        self._interceptor, self._is_shared = interceptor, is_shared
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        #: The runs whose last step took long. A run that knows many values is slow on small events too.
        self._slow_runs: set[str] = set()
        self._has_looked = False

    async def work(self, step: Callable[[], T], *, quick: bool = False, run: str | None = None) -> T:
        """Take a step. Each may cost a hop to a thread, so group a request's steps.

        A `quick` step takes less time than that hop, and is done in place unless it could wait. If it
        touches a run, it has to name it. The steps of a `run` queue here, so a slow run takes one thread.
        """
        if run is None:
            return step() if quick and self._can_write() else await offload(step)
        may_wait = run in self._queues or run in self._slow_runs or self._is_shared
        if quick and not may_wait and self._can_write():
            journal = self._interceptor.journal(run)
            if journal.lock.acquire(blocking=False):
                try:
                    if _is_quick(journal):
                        return self._timed(step, run)
                finally:
                    journal.lock.release()
        async with self._queues.setdefault(run, asyncio.Lock()):
            return await offload(partial(self._timed, step, run))

    def _can_write(self) -> bool:
        """Whether the store is free. Other processes are looked for once in each turn of the loop."""
        is_free = self._interceptor.store.backend.is_free(writing=not self._has_looked)
        if is_free and not self._has_looked:
            self._has_looked = True
            asyncio.get_running_loop().call_soon(setattr, self, "_has_looked", False)
        return is_free

    def _timed(self, step: Callable[[], T], run: str) -> T:
        began = thread_time()
        try:
            return step()
        finally:
            self._slow_runs.discard(run)
            if thread_time() - began > _SLOW_SECONDS:
                if len(self._slow_runs) >= _SLOW_RUNS_KEPT:
                    self._slow_runs.clear()
                self._slow_runs.add(run)


def _is_quick(journal: Journal) -> bool:
    """Whether a small event of a run would be decided at once. The caller holds the run's lock."""
    try:
        return journal.is_at_hand() and journal.state().policy.file.entity_model is None
    except StoreError:  # The step itself reports that.
        return False
