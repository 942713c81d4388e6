"""A model's stream: text goes out as it is cleared, and everything else once the whole is masked."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Sequence
from itertools import count
from typing import Any, get_args

from openai.types.responses import ResponseOutputText, ResponseStreamEvent

from govern.wire.responses_stream import events_of_item

from .items import listed
from .turn import RunnerTurn

#: The SDK's class for each type of event.
_EVENTS = {
    get_args(kind.model_fields["type"].annotation)[0]: kind
    for kind in get_args(get_args(ResponseStreamEvent)[0])
}
_STATES = ("created", "queued", "in_progress", "incomplete", "failed")


async def relayed(
    turn: RunnerTurn, source: AsyncIterator[Any], hear: Callable[[Sequence[Any], int], list[Any]]
) -> AsyncGenerator[Any]:
    numbers = count()
    relay = _StreamFilter(turn, hear)
    try:
        async for event in source:
            for each in await relay.take(event):
                yield each.model_copy(update={"sequence_number": next(numbers)})
    finally:
        await turn.gov.offload(relay.speech.abandon)
        if close := getattr(source, "aclose", None):
            await close()


class _StreamFilter:
    """Turns each event of one response into those that may go out."""

    def __init__(self, turn: RunnerTurn, hear: Callable[[Sequence[Any], int], list[Any]]) -> None:
        self._turn, self._hear, self._offload = turn, hear, turn.gov.offload
        self.speech = turn.actor.speak()
        #: The text that is being spoken, as its newest delta.
        self._delta: Any = None
        #: The `_place` of each event that has gone out ahead of the whole.
        self._told: set[tuple[object, ...]] = set()
        self._done: list[Any] = []

    async def take(self, event: Any) -> list[Any]:
        """The events that may go out now. One of an unknown type is dropped."""
        kind, place = event.type.removeprefix("response."), _place(vars(event))
        if kind == "completed":
            return [*await self._rest(), *await self._completed(event)]
        if kind in _STATES:
            return [await self._emptied(event, [])]
        if kind == "error":
            return [await self._masked(event)]
        if kind == "output_item.done":
            self._done.append(event.item)
        if self._turn.actor.origin:  # Its words are for its caller, which gets them whole.
            return []
        if kind == "output_item.added" and event.item.type == "message":
            events = [event.model_copy(update={"item": event.item.model_copy(update={"content": []})})]
        elif kind == "content_part.added" and event.part.type == "output_text":
            no_text = ResponseOutputText(type="output_text", text="", annotations=[])
            events = [event.model_copy(update={"part": no_text})]
        elif kind == "output_text.delta":
            events = [] if place in self._told else await self._rest()
            self._delta = event
            events += self._said(await self._offload(self.speech.push, event.delta))
        else:
            return await self._rest() if kind == "output_text.done" else []
        self._told.add(place)
        return events

    async def _rest(self) -> list[Any]:
        return self._said(await self._offload(self.speech.close)) if self._delta else []

    def _said(self, text: str) -> list[Any]:
        return [self._delta.model_copy(update={"delta": text, "logprobs": []})] if text else []

    async def _masked(self, error: Any) -> Any:
        return error.model_copy(update={"message": await self._offload(self._turn.actor.mask, error.message)})

    async def _emptied(self, event: Any, output: list[Any]) -> Any:
        """A response repeats its instructions and prompt, as they were restored."""
        error = getattr(event.response, "error", None)
        update = {"output": output, "instructions": None, "prompt": None}
        response = event.response.model_copy(update=update | {"error": error and await self._masked(error)})
        return event.model_copy(update={"response": response})

    async def _completed(self, event: Any) -> list[Any]:
        usage = event.response.usage
        output = await self._offload(
            self._hear, event.response.output or self._done, usage.total_tokens if usage else 0
        )
        retold = [each for index, item in enumerate(output) for each in self._retold(index, item)]
        return [*retold, await self._emptied(event, output)]

    def _retold(self, index: int, item: Any) -> Iterator[Any]:
        """The events of a masked item that have not gone out yet."""
        for fields in events_of_item(*listed([item])):
            if _place(fields := fields | {"output_index": index}) not in self._told:
                event = _EVENTS[fields["type"]].model_construct(**fields)
                is_whole = event.type == "response.output_item.done"
                yield event.model_copy(update={"item": item}) if is_whole else event


def _place(event: dict[str, Any]) -> tuple[object, ...]:
    return tuple(map(event.get, ("type", "output_index", "content_index")))
