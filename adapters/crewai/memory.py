"""CrewAI's memory, judged where records reach its storage."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from crewai import Crew
from crewai.memory.storage.factory import resolve_memory_storage
from crewai.memory.types import MemoryRecord
from crewai.memory.unified_memory import Memory
from crewai.memory.utils import sanitize_scope_name

from govern import Actor, Denied, Governor, InputError

from .models import governed_llm
from .steps import CURRENT

T = TypeVar("T")

# What the storage offers besides, which carries no record.
_PASSED = frozenset(
    {"delete", "adelete", "reset", "count", "close", "touch_records"}
    | {"get_scope_info", "list_scopes", "list_categories"}
)

_governed: WeakValueDictionary[int, Memory] = WeakValueDictionary()


def default_memory(crew: Crew) -> Memory:
    """What `Crew(memory=True)` builds, and then keeps to itself."""
    llm = crew.chat_llm or next((agent.llm for agent in crew.agents if agent.llm), None)
    chosen: dict[str, Any] = {"llm": llm} if llm else {}
    scope = f"/crew/{sanitize_scope_name(crew.name or 'crew')}"
    return Memory(embedder=crew.embedder, root_scope=scope, **chosen)


def govern_memory(gov: Governor, memory: object) -> None:
    if not memory:
        return
    if not isinstance(memory, Memory):
        raise InputError("a scope or slice hides its storage: give a Memory(root_scope=…) in its place")
    if id(memory) not in _governed:
        storage, llm = memory.storage, memory.llm
        memory.storage, memory.llm = _Storage(gov, _opened(storage)), governed_llm(llm)  # type: ignore[assignment]
        memory.model_post_init(None)
        # It has taken both in. Its fields go into copies and checkpoints, so they get the originals back.
        memory.storage, memory.llm = storage, llm
        _governed[id(memory)] = memory


def _opened(storage: Any) -> Any:
    if not isinstance(storage, str):
        return storage
    if (custom := resolve_memory_storage(storage)) is not None:
        return custom
    if storage == "qdrant-edge":
        from crewai.memory.storage.qdrant_edge_storage import QdrantEdgeStorage

        return QdrantEdgeStorage()
    from crewai.memory.storage.lancedb_storage import LanceDBStorage

    return LanceDBStorage() if storage == "lancedb" else LanceDBStorage(path=storage)


class _Storage:
    """Stands before a memory's storage, and judges each record that is written or read."""

    def __init__(self, gov: Governor, backend: Any) -> None:
        self._gov, self._backend = gov, backend

    def __getattr__(self, name: str) -> Any:
        if name not in _PASSED:
            raise AttributeError(name)
        return getattr(self._backend, name)

    def save(self, records: list[MemoryRecord]) -> None:
        self._backend.save([self._written(record) for record in records])

    def update(self, record: MemoryRecord) -> None:
        self._backend.update(self._written(record))

    def search(self, *args: Any, **kwargs: Any) -> list[tuple[MemoryRecord, float]]:
        found = self._backend.search(*args, **kwargs)
        return [(read, score) for record, score in found if (read := self._read(record))]

    def get_record(self, record_id: str) -> MemoryRecord | None:
        record = self._backend.get_record(record_id)
        return self._read(record) if record else None

    def list_records(self, *args: Any, **kwargs: Any) -> list[MemoryRecord]:
        return list(filter(None, map(self._read, self._backend.list_records(*args, **kwargs))))

    async def asave(self, records: list[MemoryRecord]) -> None:
        await asyncio.to_thread(self.save, records)

    async def asearch(self, *args: Any, **kwargs: Any) -> list[tuple[MemoryRecord, float]]:
        return await asyncio.to_thread(self.search, *args, **kwargs)

    def _actor(self) -> Actor:
        return attempt.actor if (attempt := CURRENT.get()) else self._gov.actor()

    def _written(self, record: MemoryRecord) -> MemoryRecord:
        actor = self._actor()
        # A scope is a path that any agent may list, so it holds no value at all.
        labels = actor.mask({"scope": record.scope, "categories": record.categories, "source": record.source})
        return record.model_copy(update=labels | _taken(partial(actor.write, record.id, _content(record))))

    def _read(self, record: MemoryRecord) -> MemoryRecord | None:
        """None for a record that is revoked or expired: it must not cost the agent the others."""
        actor = self._actor()

        def read() -> MemoryRecord | None:
            try:
                content = actor.read(record.id, _content(record))
            except Denied:
                return None
            return record.model_copy(update=actor.mask(content) if CURRENT.get() else content)

        return _taken(read)


def _content(record: MemoryRecord) -> dict[str, Any]:
    return {"content": record.content, "metadata": record.metadata}


def _taken(action: Callable[[], T]) -> T:
    return attempt.take(action) if (attempt := CURRENT.get()) else action()
