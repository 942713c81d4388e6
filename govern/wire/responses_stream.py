"""A stream of OpenAI's Responses."""

from collections.abc import Iterator

from govern.wire.assembly import Assembly
from govern.wire.rejections import Rejection, broken
from govern.wire.relay import Relay, Screening
from govern.wire.responses_items import CALLS, TEXTS, form_of, is_known, kind_of, rewrite_part, texts_of
from govern.wire.shapes import Object, as_text, copied, first, listed, mapping

_THINKING = dict.fromkeys(("reasoning_text", "reasoning_summary_text"), "text")
#: The fields of an event that hold no text of the model's.
_ENVELOPE = frozenset({"type", "item_id", "response", "partial_image_b64"})
#: For each kind of fragment in a stream, the field of its item that it adds to.
_FRAGMENTS = {
    **dict.fromkeys(("output_text", "refusal", "reasoning_text"), "content"),
    **dict.fromkeys(("function_call_arguments", "mcp_call_arguments"), "arguments"),
    "reasoning_summary_text": "summary",
    "custom_tool_call_input": "input",
}
#: The events that belong to no item.
_OF_THE_WHOLE = ("created", "queued", "in_progress", "keepalive", "ping")


class ResponsesAssembly(Assembly):
    """Collects the output items of a response from their events."""

    def add(self, chunk: Object) -> None:
        kind = as_text(chunk.get("type")).removeprefix("response.")
        index = as_text(first(chunk, "output_index", "item_id"))
        self.head |= mapping(chunk.get("response"))
        if kind in ("output_item.added", "output_item.done"):
            self._open(index, copied(mapping(chunk.get("item"))))  # A relay goes on to mask the original.
        elif kind.endswith(".delta") and (field := _FRAGMENTS.get(kind.removesuffix(".delta"))):
            if kind == "output_text.delta":
                self.parts.setdefault(index, {"role": "assistant"})
            self._extend(index, field, chunk.get("delta"))
        if kind == "output_item.done":
            self.closed.add(index)
        self.is_finished |= kind in ("completed", "failed", "incomplete")

    def response(self) -> Object:
        is_repeated = self.is_finished and self.head.get("output")
        return self.head if is_repeated else self.head | {"output": list(map(self._whole, self.parts))}


class ResponsesRelay(Relay):
    """A text or a call comes in fragments and then again in up to four copies; each is rewritten."""

    def __init__(self, screening: Screening) -> None:
        super().__init__(screening, ResponsesAssembly())
        self._sent = 0
        #: The items that go out as they come, and whether the rest wait for the judgement.
        self._released: set[str] = set()
        self._is_holding = screening.whole
        self._start = 0
        self._last: Object = {}

    def error(self, event: Object) -> Object | None:
        if event.get("type") == "response.failed":
            self.assembly.add(event)
            return event | {"response": mapping(event.get("response")) | {"output": []}}
        return super().error(event)

    def read(self, event: Object) -> Iterator[Object]:
        kind, index = as_text(event.get("type")).removeprefix("response."), as_text(event.get("output_index"))
        if self.finished:
            raise broken("goes on after its end")
        self.assembly.add(event)
        if kind in ("completed", "incomplete"):
            self._last, self.finished = event, True
            return
        is_call = kind.startswith(("function_call", "custom_tool_call"))
        is_call |= "item" in event and bool(form_of(event["item"]) or not is_known(event["item"]))
        self._is_holding |= is_call
        if is_call or not (kind in _OF_THE_WHOLE or self._passes(index)):
            return
        text, _, step = kind.partition(".")
        if (key := TEXTS.get(text) or _THINKING.get(text)) and step in ("delta", "done"):
            yield from self._text(event, key, f"response.{text}.delta")
        elif step == "delta":
            return  # Such a piece could split a value. Its whole follows.
        elif "item" in event or "part" in event:
            self._mask_holder(event)
        elif kind not in _OF_THE_WHOLE:
            event |= self.masked({key: event[key] for key in event.keys() - _ENVELOPE})
        if mapping(event.get("response")).get("output"):
            event["response"]["output"] = []
        yield event

    def _text(self, event: Object, key: str, delta: str) -> Iterator[Object]:
        """Mask a piece or the whole of a text, and give the event for what was held back of it."""
        place = (
            delta,
            as_text([event.get(each) for each in ("output_index", "content_index", "summary_index")]),
        )
        no_tokens: Object = {"logprobs": []} if "logprobs" in event else {}
        if event["type"] == delta:
            event |= {"delta": self.screened(place, as_text(event.get("delta")))} | no_tokens
            return
        if rest := self.rest(place):
            ids = {field: value for field, value in event.items() if field != key}
            yield ids | {"type": delta, "delta": rest} | no_tokens
        event[key] = as_text(event.get(key))
        rewrite_part(event, key, self.copy(event[key]), self.masked)

    def _mask_holder(self, event: Object) -> None:
        item, part = mapping(event.get("item")), mapping(event.get("part"))
        if item and kind_of(item) != "message":
            event["item"] = item if item.get("encrypted_content") else self.masked(item)
        elif part and part.get("type") not in TEXTS:
            event["part"] = self.masked(part)
        else:
            for each, key in texts_of([part, *listed(item.get("content"))]):
                rewrite_part(each, key, self.copy(as_text(each[key])), self.masked)

    def _passes(self, index: str) -> bool:
        if not self._is_holding:
            self._released.add(index)
        return index in self._released

    def response(self) -> Object:
        super().response()
        response = mapping(self._last.get("response"))
        if not response.get("output"):  # Some servers do not repeat it.
            response["output"] = [
                item for at, item in self.assembly.parts.items() if at in self.assembly.closed
            ]
        return response

    def merged(self, streamed: Object | None, answer: Object, *, is_same: bool) -> Object:
        released = streamed["output"][: len(self._released - {""}) or len(self._released)] if streamed else []
        self._start = next((at for at, item in enumerate(released) if form_of(item)), len(released))
        if not is_same:
            answer["output"][:0] = released[: self._start]
            answer["id"] = streamed.get("id") if streamed else answer.get("id")  # A stream has one id.
        return answer

    def ending(self, merged: Object) -> bytes:
        events: list[Object] = []
        if not self.has_begun:
            events.append(
                {"type": "response.created", "response": merged | {"output": [], "status": "in_progress"}}
            )
        for index, item in list(enumerate(merged["output"]))[self._start :]:
            events += [each | {"output_index": index} for each in events_of_item(item)]
        end = "incomplete" if merged.get("status") == "incomplete" else "completed"
        events.append(self._last | {"type": f"response.{end}", "response": merged})
        return b"".join(map(self.frame, events))

    def frame(self, event: Object) -> bytes:
        self._sent += 1
        return super().frame(event | {"sequence_number": self._sent - 1})

    def refusal(self, rejection: Rejection) -> bytes:
        body = rejection.body(anthropic=False)  # The SDK raises only on a nested `error`.
        return self.frame(body | {"type": "error", "code": rejection.code, "message": rejection.message})


def events_of_item(item: Object) -> Iterator[Object]:
    """The events of a whole item."""
    of: Object = {"item_id": item.get("id")}
    key = CALLS[kind_of(item)].key if kind_of(item) in ("function_call", "custom_tool_call") else None
    is_message = kind_of(item) == "message"
    empty: Object = {key: ""} if key else {"content": []} if is_message else {}
    yield {"type": "response.output_item.added", "item": item | empty | {"status": "in_progress"}}
    if key:
        stem = f"response.{item['type']}_{key}"
        yield of | {"type": f"{stem}.delta", "delta": item[key]}
        yield of | {"type": f"{stem}.done", "name": item["name"], key: item[key]}
    for index, (part, text) in enumerate(texts_of(item.get("content") if is_message else None)):
        of["content_index"] = index
        yield of | {"type": "response.content_part.added", "part": part | {text: ""}}
        yield of | {"type": f"response.{part['type']}.delta", "delta": part[text], "logprobs": []}
        yield of | {"type": f"response.{part['type']}.done", text: part[text], "logprobs": []}
        yield of | {"type": "response.content_part.done", "part": part}
    yield {"type": "response.output_item.done", "item": item}
