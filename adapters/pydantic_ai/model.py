"""The model's edge: values are restored on the way out, and masked on the way back."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from copy import copy
from dataclasses import replace
from operator import attrgetter
from typing import Any

import anyio
from pydantic_ai import RunContext
from pydantic_ai import messages as m
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from ..kit.models import masking_errors, offer
from ..kit.modes import Mode
from .content import PARTS, is_sealed
from .summaries import Summaries
from .turn import AgentTurn

Prose = m.TextPart | m.ThinkingPart


def _masking_errors(turn: AgentTurn) -> AbstractAsyncContextManager[None]:
    return masking_errors(Mode(turn.gov), turn.actor, keeps_type=True)


class GovernedModel(WrapperModel):
    """Stands before a model, and judges each request and response."""

    def __init__(self, wrapped: Model, turn: AgentTurn, summaries: Summaries) -> None:
        super().__init__(wrapped)
        self._turn, self._summaries = turn, summaries
        self._unprepared: list[m.ModelMessage] = []

    def prepare_messages(
        self, messages: list[m.ModelMessage], model_request_parameters: ModelRequestParameters | None = None
    ) -> list[m.ModelMessage]:
        # No hook runs between a compaction and this, which turns its summary into an ordinary prompt.
        self._unprepared = messages
        return self.wrapped.prepare_messages(messages, model_request_parameters)

    async def request(
        self,
        messages: list[m.ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> m.ModelResponse:
        messages, parameters = await self._outgoing(messages, model_request_parameters)
        async with _masking_errors(self._turn):
            response = await self.wrapped.request(messages, model_settings, parameters)
        return await self._turn.hear(self.model_name, response)

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[m.ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        messages, parameters = await self._outgoing(messages, model_request_parameters)
        self._turn.was_streamed = True
        async with AsyncExitStack() as stack:
            async with _masking_errors(self._turn):  # The errors of the caller's block are its own.
                opening = self.wrapped.request_stream(messages, model_settings, parameters, run_context)
                raw = await stack.enter_async_context(opening)
            stream = GovernedStream(raw, self._turn, self.model_name)
            try:
                yield stream
            finally:
                await stream.break_off()

    async def _outgoing(
        self, messages: list[m.ModelMessage], parameters: ModelRequestParameters
    ) -> tuple[list[m.ModelMessage], ModelRequestParameters]:
        turn = self._turn
        if await self._summaries.restore_rules(self._unprepared):
            messages = self.wrapped.prepare_messages(self._unprepared, parameters)
        await turn.gov.offload(offer, turn.actor, self.model_name, [t.kind for t in parameters.native_tools])
        parts: list[Any] = [*messages, *(parameters.instruction_parts or ())]
        asked = await turn.gov.offload(PARTS.asked, parts, turn.actor, self.model_name)
        if parameters.instruction_parts:
            parameters = replace(parameters, instruction_parts=asked[len(messages) :])
        return asked[: len(messages)], parameters


class GovernedStream(StreamedResponse):
    """Prose goes out as the user may read it. Other parts, and all of a delegate's, wait for the end."""

    def __init__(self, raw: StreamedResponse, turn: AgentTurn, model: str) -> None:
        super().__init__(raw.model_request_parameters)
        self._raw, self._turn, self._model = raw, turn, model
        self._speech = turn.actor.speak()
        self._events = self._get_event_iterator()
        #: What the consumer has been given of each part, and the part that `_speech` is in.
        self._shown: dict[int, m.ModelResponsePart] = {}
        self._open: int | None = None
        self._heard: m.ModelResponse | None = None

    def __aiter__(self) -> AsyncIterator[m.ModelResponseStreamEvent]:
        return self._events

    async def _get_event_iterator(self) -> AsyncIterator[m.ModelResponseStreamEvent]:
        started, final, is_final_held = 0, None, False
        async for event in self._received():
            if self.cancelled:
                return
            # The framework reads these to join the pieces of a response that was suspended.
            self.provider_response_id, self.metadata = self._raw.provider_response_id, self._raw.metadata
            if isinstance(event, m.PartStartEvent):
                started = event.index
            if isinstance(event, m.FinalResultEvent):  # It follows the start of the part that it is about.
                final, is_final_held = (started, event), started not in self._shown
                if not is_final_held:
                    self.final_result_event = event
                    yield event
            elif not self._turn.is_delegate:
                async for spoken in self._spoken(event):
                    yield spoken
        if self.cancelled:
            return
        async for spoken in self._end_prose():
            yield spoken
        heard = await self._turn.hear(self._model, self._raw.get())
        for index, part in enumerate(heard.parts):
            if index in self._shown:
                continue
            self._shown[index] = part = await self._showable(part)
            yield m.PartStartEvent(index=index, part=part)
            if final and is_final_held and final[0] == index:
                self.final_result_event = final[1]
                yield final[1]
            if isinstance(part, Prose | m.ToolCallPart | m.NativeToolCallPart):
                yield m.PartEndEvent(index=index, part=part)
        self._heard, self.state = heard, self._raw.state

    async def _received(self) -> AsyncIterator[m.ModelResponseStreamEvent]:
        async with _masking_errors(self._turn):
            async for event in self._raw:
                yield event

    async def _spoken(self, event: m.ModelResponseStreamEvent) -> AsyncIterator[m.ModelResponseStreamEvent]:
        if isinstance(event, m.PartStartEvent) and isinstance(event.part, Prose):
            async for last in self._end_prose():
                yield last
            self._open = event.index
            part = self._shown[event.index] = type(event.part)("", id=event.part.id)
            yield replace(event, part=part)
            piece = event.part.content
        elif isinstance(event, m.PartDeltaEvent) and event.index in self._shown:
            if event.index != self._open:
                async for last in self._end_prose():
                    yield last
                self._open = event.index
            piece = getattr(event.delta, "content_delta", None) or ""
        else:
            return
        if text := await self._turn.gov.offload(self._speech.push, piece):
            yield self._delta(event.index, text)

    async def _end_prose(self) -> AsyncIterator[m.ModelResponseStreamEvent]:
        if (index := self._open) is None:
            return
        self._open = None
        if text := await self._turn.gov.offload(self._speech.close):
            yield self._delta(index, text)
        yield m.PartEndEvent(index=index, part=copy(self._shown[index]))

    def _delta(self, index: int, text: str) -> m.PartDeltaEvent:
        kind = m.TextPartDelta if isinstance(self._shown[index], m.TextPart) else m.ThinkingPartDelta
        delta = kind(content_delta=text)
        self._shown[index] = delta.apply(self._shown[index])
        return m.PartDeltaEvent(index=index, delta=delta)

    async def _showable(self, part: m.ModelResponsePart) -> m.ModelResponsePart:
        if is_sealed(part) and isinstance(part, m.ThinkingPart):
            return m.ThinkingPart(await self._turn.masked(part.content), id=part.id)
        return part

    async def break_off(self) -> None:
        """The framework saves a response that was cut short, so it has to be masked as well."""
        if self._heard is None:
            with anyio.CancelScope(shield=True):
                await self._turn.gov.offload(self._speech.abandon)
                await self._turn.scrub(list(self._shown.values()))

    def get(self) -> m.ModelResponse:
        if self._heard is not None:
            return copy(self._heard)
        parts = [part for _, part in sorted(self._shown.items())]
        state: m.ModelResponseState = "interrupted" if self.cancelled else "incomplete"
        return replace(self._raw.get(), parts=parts, state=state)

    async def cancel(self) -> None:
        await self.close_stream()

    async def close_stream(self) -> None:
        try:
            await self._raw.cancel()
        finally:
            await self.break_off()

    cancelled: Any = property(attrgetter("_raw.cancelled"))
    usage: Any = property(attrgetter("_raw.usage"))
    model_name: Any = property(attrgetter("_raw.model_name"))
    provider_name: Any = property(attrgetter("_raw.provider_name"))
    provider_url: Any = property(attrgetter("_raw.provider_url"))
    timestamp: Any = property(attrgetter("_raw.timestamp"))
    get_stream_cancel_errors: Any = property(attrgetter("_raw.get_stream_cancel_errors"))
    time_to_first_chunk: Any = property(attrgetter("_raw.time_to_first_chunk"))
