"""A memory service in which each write and read is judged."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from hashlib import sha256
from typing import Any, TypeVar

from google.adk.events import Event
from google.adk.memory import BaseMemoryService
from google.adk.memory.base_memory_service import SearchMemoryResponse
from google.adk.memory.memory_entry import MemoryEntry
from google.adk.sessions import Session

from govern import Actor, Refused

from ..kit.texts import Change
from .contents import CONTENTS, unsigned
from .turns import SessionTurn

Entry = TypeVar("Entry", Event, MemoryEntry)


def memory_key(app_name: str, user_id: str) -> str:
    """Services merge and reword entries, so a user has one key. An id may be an address, which no key may."""
    return f"{app_name}/{sha256(user_id.encode()).hexdigest()[:16]}"


class GovernedMemory(BaseMemoryService):
    """Stands before a memory service, and judges each write and search."""

    def __init__(self, turn: SessionTurn, inner: BaseMemoryService) -> None:
        self.turn = turn
        self.inner: BaseMemoryService = inner.inner if isinstance(inner, GovernedMemory) else inner

    async def add_session_to_memory(self, session: Session) -> None:
        events = await self._written(session.app_name, session.user_id, session.events)
        state = await self._masked(session.state)
        await self.inner.add_session_to_memory(session.model_copy(update={"events": events, "state": state}))

    async def add_events_to_memory(
        self, *, app_name: str, user_id: str, events: Sequence[Event], **rest: Any
    ) -> None:
        events, rest = await self._written(app_name, user_id, events), await self._masked(rest)
        await self.inner.add_events_to_memory(app_name=app_name, user_id=user_id, events=events, **rest)

    async def add_memory(
        self, *, app_name: str, user_id: str, memories: Sequence[MemoryEntry], **rest: Any
    ) -> None:
        memories, rest = await self._written(app_name, user_id, memories), await self._masked(rest)
        await self.inner.add_memory(app_name=app_name, user_id=user_id, memories=memories, **rest)

    async def search_memory(self, *, app_name: str, user_id: str, query: str) -> SearchMemoryResponse:
        query = await self._masked(query)
        found = await self.inner.search_memory(app_name=app_name, user_id=user_id, query=query)
        memories = await self.turn.gov.offload(self._read, memory_key(app_name, user_id), found.memories)
        return SearchMemoryResponse(memories=memories)

    async def delete_memory(self, **which: Any) -> None:
        await self.inner.delete_memory(**which)

    async def _masked(self, content: Any) -> Any:
        return await self.turn.current().actor.mask_async(content)

    async def _written(self, app_name: str, user_id: str, entries: Sequence[Entry]) -> list[Entry]:
        actor, key = self.turn.current().actor, memory_key(app_name, user_id)
        write = partial(actor.write, key)
        return await self.turn.gov.offload(
            lambda: [_each(unsigned(entry), actor, write) for entry in entries]
        )

    def _read(self, key: str, entries: Sequence[MemoryEntry]) -> list[MemoryEntry]:
        actor, readable = self.turn.current().actor, []
        for entry in entries:
            with suppress(Refused):  # A revoked or expired entry is left out.
                readable.append(_each(entry, actor, lambda value: actor.mask(actor.read(key, value))))
        return readable


def _each(entry: Entry, actor: Actor, step: Change) -> Entry:
    """A copy in which each text has passed a step by itself, and the metadata is masked."""
    content = CONTENTS.rewritten(entry.content, lambda texts: list(map(step, texts)))
    return entry.model_copy(update={"content": content, "custom_metadata": actor.mask(entry.custom_metadata)})
