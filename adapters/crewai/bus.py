"""The event bus, which feeds CrewAI's streams, traces and checkpoints."""

from contextvars import ContextVar
from functools import cache
from typing import Any

from crewai.events.event_bus import crewai_event_bus
from crewai.events.types.crew_events import CrewTestStartedEvent, CrewTrainStartedEvent
from crewai.events.types.llm_events import LLMCallCompletedEvent, LLMStreamChunkEvent, LLMThinkingChunkEvent
from crewai.events.types.mcp_events import MCPToolExecutionCompletedEvent, MCPToolExecutionFailedEvent

from .steps import CURRENT, Attempt

# What a model's client or a tool's own code fills in. All else in an event comes from masked state.
_FROM_OUTSIDE = ("messages", "response", "error", "value", "query", "metadata", "tool_args")

HEARING: ContextVar["Hearing | None"] = ContextVar("govern.crewai.hearing", default=None)


class Hearing:
    """What a model's client emits during one call, before its reply has been judged."""

    def __init__(self, attempt: Attempt, llm: object) -> None:
        self.llm = llm
        self._attempt, self._speech = attempt, attempt.actor.speak()
        self._completed: list[Any] = []
        self._chunk: Any = None

    @property
    def tokens(self) -> int:
        return sum(map(_tokens, (event.usage or {} for event in self._completed)))

    def keeps(self, event: object) -> bool:
        """Whether the event stays off the bus for now. A piece of a thought or call cannot be masked."""
        if isinstance(event, LLMCallCompletedEvent):
            self._completed.append(event)
        elif isinstance(event, LLMStreamChunkEvent) and not event.tool_call:
            self._chunk = event
            self._say(self._attempt.take(self._speech.push, event.chunk))
        return isinstance(event, LLMCallCompletedEvent | LLMStreamChunkEvent | LLMThinkingChunkEvent)

    def finish_speech(self) -> None:
        self._say(self._speech.close())

    def close(self, reply: object) -> None:
        """Emit what was kept, with the masked reply in place of the client's own."""
        self._speech.abandon()
        for event in self._completed:
            event.response = reply
            crewai_event_bus.emit(self.llm, event)

    def _say(self, text: str) -> None:
        if text:
            event = LLMStreamChunkEvent(**self._chunk.model_dump(exclude={"event_id"}) | {"chunk": text})
            type(crewai_event_bus).emit(crewai_event_bus, self.llm, event)
            # The stream has had it by now. The bus keeps the object, for checkpoints.
            event.chunk = self._attempt.actor.mask(text)


@cache
def filter_events(governed_crew: type) -> None:
    """No listener runs before the others, so the filter has to stand in front of `emit`."""
    emit = crewai_event_bus.emit

    def filtered(source: Any, event: Any) -> Any:
        if isinstance(event, CrewTestStartedEvent | CrewTrainStartedEvent) and isinstance(
            source, governed_crew
        ):
            event.inputs = None  # No run knows their values yet.
        if attempt := CURRENT.get():
            if (hearing := HEARING.get()) and hearing.keeps(event):
                return None
            # These come before the outcome is judged, so its values are not known yet.
            if isinstance(event, MCPToolExecutionCompletedEvent):
                event.result = None
            elif isinstance(event, MCPToolExecutionFailedEvent):
                event.error = "The tool failed."
            for name in _FROM_OUTSIDE:
                if content := getattr(event, name, None):
                    content = str(content) if isinstance(content, BaseException) else content
                    setattr(event, name, attempt.actor.mask(content))
        return emit(source, event)

    crewai_event_bus.emit = filtered  # type: ignore[method-assign]


def _tokens(usage: dict[str, Any]) -> int:
    parts = ("prompt_tokens", "completion_tokens", "input_tokens", "output_tokens")
    return int(usage.get("total_tokens") or sum(usage.get(name) or 0 for name in parts))
