"""One agent run: who acts in it, and the stamp by which the next one finds that again."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from pydantic_ai.messages import ModelMessage, ModelResponse

from ..kit.turns import KEY, Turn, holding
from .content import CONTENT, PARTS, overwrite


@dataclass
class Delegator:
    """Present while a governed agent's own code runs. An agent that starts there is its delegate."""

    #: For the first delegation, so that it is the same event when the tool is run again.
    delegation: str | None = None


CALLER: ContextVar[Delegator | None] = ContextVar("govern.pydantic_ai", default=None)


class AgentTurn(Turn):
    """One run of a Pydantic AI agent."""

    was_streamed = False

    @property
    def is_delegate(self) -> bool:
        return self.actor.origin is not None

    @contextmanager
    def acting(self, delegation: str | None = None) -> Iterator[None]:
        with holding(CALLER, Delegator(delegation)), self.actor.acting():
            yield

    def mark(self, message: ModelMessage) -> None:
        message.metadata = {**(message.metadata or {}), KEY: self.stamp()}

    async def passed(self, step: Callable[[Any], Any], content: Any) -> Any:
        """Content after one of the actor's steps. Pictures and sound go around it."""
        return await self.gov.offload(CONTENT.as_one, content, step)

    async def masked(self, content: Any) -> Any:
        return await self.passed(self.actor.mask, content)

    async def scrub(self, parts: Sequence[Any]) -> None:
        """Mask messages, or parts, that the framework already holds."""
        overwrite(parts, await self.gov.offload(PARTS.masked, parts, self.actor))

    async def hear(self, model: str, response: ModelResponse) -> ModelResponse:
        [heard] = await self.gov.offload(
            PARTS.heard, [response], self.actor, model, response.usage.total_tokens
        )
        self.next_step()
        self.mark(heard)
        return heard
