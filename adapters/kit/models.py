"""What every adapter does at a model's edge."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from traceback import format_exception
from typing import Any

from govern import Actor, Withheld
from govern.conversation.exceptions import told_through

from .modes import Mode


def offer(actor: Actor, model: str, tools: Iterable[str | None]) -> None:
    """Judge, once each, the tools that a model's provider runs unseen."""
    for tool in dict.fromkeys(filter(None, tools)):
        actor.offer(model, tool)


def briefed(content: Any, briefing: str) -> Any:
    """A message's text, or its list of parts, with the rules at the end."""
    if isinstance(content, list):
        return [*content, {"type": "text", "text": briefing}] if briefing else content
    return "\n\n".join(filter(None, [content, briefing]))


@asynccontextmanager
async def masking_errors(
    mode: Mode, actor: Actor, *passing: type[Exception], keeps_type: bool = False
) -> AsyncIterator[None]:
    """Withhold a provider's error if it, or one of its causes, quotes a value from the request.

    With `keeps_type` a masked copy is raised, for a framework that retries or falls back by an error's type.
    """
    try:
        yield
    except passing:
        raise
    except Exception as error:
        if (masked := await mode.take(_masked, error, actor, keeps_type)) is error:
            raise
        try:
            raise masked from None
        finally:
            masked.__context__ = None


def _masked(error: Exception, actor: Actor, keeps_type: bool) -> Exception:
    messages = "".join(format_exception(error, limit=0))
    if actor.mask(messages) == messages:
        return error
    if keeps_type:
        return told_through(error, actor.mask)
    return Withheld(f"{type(error).__name__}: {actor.mask(str(error))}")
