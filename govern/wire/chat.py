"""OpenAI Chat Completions."""

from collections.abc import Iterator

from govern._util.values import Json
from govern.wire.assembly import Assembly
from govern.wire.codec import Codec, Gate, Part, SchemaPlace, Unrun, extended, extensions, speaker, words
from govern.wire.rejections import broken, ungoverned
from govern.wire.relay import Relay, Screening
from govern.wire.shapes import Object, as_text, first, listed, mapping

_PARTS = frozenset({"text", "refusal", "image_url", "input_audio", "file", "thinking"})
_TEXTS = ("content", "refusal")
_REASONING = ("reasoning_content", "reasoning")
#: Compatible servers' notes beside a message, which quote their sources.
_NOTES = ("annotations", "context", "citations", "search_results", "executed_tools")
#: After these the model's calls may not run; after `length`, those that are whole may.
_STOPPED = ("content_filter", "error", "insufficient_system_resource")
_CUT = ("length", *_STOPPED)


def _callee(call: Object) -> tuple[Object, str]:
    """The part of a call that has its name, and the key of its arguments."""
    if call.get("type") == "custom" or (call.get("custom") and not call.get("function")):
        return mapping(call.get("custom")), "input"
    return mapping(call.get("function")), "arguments"


def _only_choice(body: Object) -> Object:
    choices = listed(body.get("choices"))
    if not isinstance(choice := choices[0] if choices else {}, dict):
        raise broken("holds a choice in an unknown form")
    message = mapping(choice.get("message") or choice.get("delta"))
    if len(choices) > 1 or choice.get("index") or message.get("function_call"):
        raise broken("holds what was not asked for")
    if not all(isinstance(message.get(key), str | list | None) for key in _TEXTS):
        raise broken("holds text in an unknown form")
    return choice


def _is_signed(detail: Json) -> bool:
    return bool(first(detail, "signature", "data"))


def _flattened(delta: Object) -> None:
    """Make content that comes as a list of parts a text, and its thinking another."""
    if isinstance(content := delta.get("content"), list):
        delta["content"] = "".join(as_text(first(part, "text")) for part in content)
        thoughts = [each for part in content for each in listed(first(part, "thinking"))]
        if thinking := "".join(as_text(first(each, "text") or each) for each in thoughts):
            delta["reasoning_content"] = thinking


def _answered(content: Json, gate: Gate) -> Json:
    if isinstance(content, str):
        return gate.text(content)
    return [
        part | {"text": gate.text(as_text(part["text"]))} if first(part, "text") else gate.data(part)
        for part in content
    ]


class Chat(Codec):
    """The codec of `/chat/completions`."""

    def check(self, body: Object) -> list[str]:
        if body.get("n") not in (None, 1):
            raise ungoverned("several choices in one response")
        if body.get("audio"):
            raise ungoverned("a spoken answer")
        if body.get("functions"):
            raise ungoverned("'functions', which 'tools' has replaced")
        kinds = [as_text(mapping(tool).get("type", "function")) for tool in listed(body.get("tools"))]
        hosted = [kind for kind in kinds if kind not in ("function", "custom")]
        return hosted + extensions(body)

    def parts(self, item: Object) -> Iterator[Part]:
        text = words(item.get("content"), _PARTS)
        if item.get("role") == "tool":
            yield Part("result", text, as_text(item.get("tool_call_id")))
            return
        yield Part(speaker(item), text)
        for call in map(mapping, listed(item.get("tool_calls"))):
            callee, key = _callee(call)
            yield Part("call", as_text(callee.get(key)), as_text(call.get("id")), (callee, key))

    def thoughts(self, item: Object) -> list[str]:
        details = listed(item.get("reasoning_details"))
        return [as_text(first(each, "text")) for each in details if _is_signed(each)]

    def schemas(self, body: Object) -> Iterator[SchemaPlace]:
        for tool in listed(body.get("tools")):
            function = mapping(first(tool, "function"))
            yield as_text(function.get("name")), function, "parameters"
        if (wanted := mapping(body.get("response_format"))).get("type") in ("json_schema", "json_object"):
            yield None, mapping(wanted.get("json_schema")), "schema"

    def brief(self, body: Object, text: str) -> None:
        messages = body["messages"]
        if not messages or messages[0].get("role") not in ("system", "developer"):
            messages.insert(0, {"role": "system", "content": ""})
        messages[0] = messages[0] | {"content": extended(messages[0].get("content"), text, "text")}

    def answer(self, body: Object, gate: Gate) -> None:
        choice = _only_choice(body)
        if not isinstance(message := choice.get("message"), dict):
            raise broken("holds no message")
        written = as_text(body)
        for thought in self.thoughts(message):
            gate.thought(thought)
        if details := listed(message.get("reasoning_details")):
            message["reasoning_details"] = [each if _is_signed(each) else gate.data(each) for each in details]
        for holder, keys in (message, (*_REASONING, *_NOTES)), (body, _NOTES):
            holder |= {key: gate.data(holder[key]) for key in keys if holder.get(key)}
        message |= {key: _answered(message[key], gate) for key in _TEXTS if message.get(key)}
        self._judge_calls(message, choice.get("finish_reason"), gate)
        if choice.get("logprobs") and as_text(body) != written:  # They spell out what the model wrote.
            choice["logprobs"] = None

    def _judge_calls(self, message: Object, reason: Json, gate: Gate) -> None:
        calls = []
        for call in map(mapping, listed(message.get("tool_calls"))):
            callee, key = _callee(call)
            arguments = callee.get(key) or ("" if key == "input" else "{}")
            # Only JSON shows by itself that it is whole.
            is_torn = reason in _STOPPED or (reason in _CUT and (key == "input" or not callee.get(key)))
            if ruling := gate.call(
                callee.get("name"), call.get("id"), None if is_torn else arguments, freeform=key == "input"
            ):
                call["id"], callee[key] = ruling
                call.pop("function" if key == "input" else "custom", None)
                calls.append(call)
        if calls:
            message["tool_calls"] = calls
        elif message.get("tool_calls"):
            del message["tool_calls"]

    def refuse(self, body: Object, notice: str, *, stands: bool, is_parsed: bool) -> None:
        choice = _only_choice(body)
        message = choice["message"]
        if stands or not is_parsed:  # The SDK parses no content beside a refusal.
            message["content"] = extended(message.get("content"), notice, "text")
        if stands:
            message["refusal"] = extended(message.get("refusal"), notice, "text")
            choice["finish_reason"] = (
                choice["finish_reason"] if choice.get("finish_reason") in _CUT else "stop"
            )

    def items(self, body: Object) -> list[Object]:
        message = _only_choice(body)["message"]
        return [
            {key: value for key, value in message.items() if value or key == "content"}
            | {"role": "assistant"}
        ]

    def results(self, calls: list[Unrun]) -> list[Object]:
        return [{"role": "tool", "tool_call_id": id, "content": text} for id, text, _ in calls]

    def streaming(self, body: Object) -> Object:
        return body | {"stream_options": mapping(body.get("stream_options")) | {"include_usage": True}}

    def relay(self, request: Object, screening: Screening) -> Relay:
        return ChatRelay(screening, wants_usage=bool(first(request.get("stream_options"), "include_usage")))


class ChatAssembly(Assembly):
    """Collects a completion's one message from its chunks."""

    def __init__(self) -> None:
        super().__init__()
        self._open("message", {"role": "assistant", "content": ""})
        #: The calls without their arguments, and the newest of them under each `index`.
        self.calls: list[Object] = []
        self._positions: dict[str, int] = {}
        self._reason: Json = None
        self._details: dict[str, Object] = {}
        self._logprobs: Object = {}

    def add(self, chunk: Object) -> None:
        self.head |= {
            key: chunk[key] for key in ("id", "model", "created", "usage", *_NOTES) if chunk.get(key)
        }
        for choice in listed(chunk.get("choices")):
            if first(choice, "index"):
                continue
            _flattened(delta := mapping(first(choice, "delta")))
            for key in (*_TEXTS, *_REASONING):
                self._extend("message", key, delta.get(key))
            for key in delta.keys() & _NOTES:
                self._add_note(self.parts["message"], key, delta[key])
            for key, tokens in mapping(first(choice, "logprobs")).items():
                self._add_note(self._logprobs, key, tokens)
            for fragment in listed(delta.get("reasoning_details")):
                self._add_detail(mapping(fragment))
            for fragment in listed(delta.get("tool_calls")):
                self._add_call(mapping(fragment))
            if legacy := delta.get("function_call"):
                self._add_call({"function": legacy})
            if not self.is_finished and (reason := first(choice, "finish_reason")):
                self._reason, self.is_finished = reason, True
                self.closed |= set() if reason in _CUT else set(self.parts)

    def _add_note(self, holder: Object, key: str, note: Json) -> None:
        self.size += len(as_text(note))
        if isinstance(note, list) and isinstance(holder.get(key), list):
            holder[key] += note
        elif note:
            holder[key] = note.copy() if isinstance(note, list) else note

    def _add_detail(self, fragment: Object) -> None:
        """A text of reasoning comes in fragments, and its signature after them."""
        place = as_text([fragment.get("type"), fragment.get("index"), fragment.get("data")])
        if place not in self._details:
            self._open(place, {})
            self._details[place] = self.parts[place]
        for key, value in fragment.items():
            if key in ("text", "summary"):
                self._extend(place, key, value)
            elif value or key not in self._details[place]:
                self._details[place][key] = value

    def _add_call(self, fragment: Object) -> None:
        index = as_text(fragment.get("index"))
        at = self._positions.get(index)
        # Some servers number no calls, or number them all 0.
        if at is None or fragment.get("id") not in (None, "", self.calls[at].get("id")):
            at = self._positions[index] = len(self.calls)
            self.calls.append({})
            self._open(at, {"arguments": ""})
        call, (callee, key) = self.calls[at], _callee(fragment)
        self._extend(at, "arguments", callee.get(key))
        for field, value in fragment.items():
            if isinstance(value, dict):
                value = {k: v for k, v in value.items() if v and k != key} | mapping(call.get(field))
            elif field == "index" or field in call or not value:
                continue
            self.size += len(as_text(value)) - len(as_text(call.get(field)))
            call[field] = value

    def response(self) -> Object:
        for at, call in enumerate(self.calls):
            callee, key = _callee(call)
            callee[key] = self._whole(at)["arguments"]
        message = self._whole("message") | {"tool_calls": list(self.calls)}
        if self._details:
            message["reasoning_details"] = list(map(self._whole, self._details))
        choice = {"message": message, "finish_reason": self._reason, "logprobs": self._logprobs or None}
        return self.head | {"choices": [choice]}


class ChatRelay(Relay):
    """Text and reasoning go out as they come, and calls once they are judged."""

    assembly: ChatAssembly

    def __init__(self, screening: Screening, *, wants_usage: bool) -> None:
        super().__init__(screening, ChatAssembly())
        self._wants_usage = wants_usage
        #: The chunk that has the `finish_reason`, and the pieces of each text that have gone out.
        self._last: Object = {}
        self._released: dict[str, list[str]] = {key: [] for key in (*_REASONING, *_TEXTS)}

    def read(self, event: Object) -> Iterator[Object]:
        choice = _only_choice(event)
        self.assembly.add(event)
        self._mask_notes(event)
        if not choice:
            if not event.get("usage"):
                yield event
            return
        choice.pop("message", None)
        delta = choice["delta"] = mapping(choice.get("delta"))
        fragments, reason = delta.pop("tool_calls", None), choice.get("finish_reason")
        if self.finished and (fragments or any(map(delta.get, _TEXTS))):
            raise broken("goes on after its end")
        self._mask_notes(delta)
        # Only the whole answer shows whether these may go out as they are.
        delta.pop("reasoning_details", None)
        if choice.get("logprobs"):
            choice["logprobs"] = None
        is_reasoned = bool(fragments or delta.get("content"))
        for key in self._released:
            text = self.screened(key, as_text(delta[key])) if delta.get(key) else ""
            text += self.rest(key) if reason or (is_reasoned and key in _REASONING) else ""
            if text or delta.get(key):
                delta[key] = "" if self.screening.whole else text
                self._released[key].append(delta[key])
        if reason and not self.finished:
            self._last, self.finished = event, True
        if delta or not reason:
            yield (
                event | {"choices": [choice | {"finish_reason": None}]} | ({"usage": None} if reason else {})
            )

    def _mask_notes(self, holder: Object) -> None:
        for key in holder.keys() & _NOTES:
            if self.screening.whole:
                del holder[key]
            elif holder[key]:
                holder[key] = self.masked(holder[key])

    def merged(self, streamed: Object | None, answer: Object, *, is_same: bool) -> Object:
        message = answer["choices"][0]["message"]
        for key, pieces in self._released.items():
            if released := "".join(pieces):
                message[key] = released if is_same else extended(released, message.get(key) or "", "text")
        if streamed and not is_same:
            answer["choices"][0]["logprobs"] = None
        return answer

    def ending(self, merged: Object) -> bytes:
        choice, usage = merged["choices"][0], merged.get("usage")
        message = choice["message"]
        head = {key: merged[key] for key in ("id", "model", "created") if key in merged}
        chunk = head | {"object": "chat.completion.chunk"} | self._last | {"usage": None}
        deltas: list[Json] = [] if self.has_begun else [{"role": "assistant"}]
        for key, pieces in self._released.items():
            if rest := (message.get(key) or "")[sum(map(len, pieces)) :]:
                deltas.append({key: rest})
        notes = _NOTES if self.screening.whole else ()
        deltas += [{key: message[key]} for key in ("reasoning_details", *notes) if message.get(key)]
        deltas += [
            {"tool_calls": [{"index": at, **call}]} for at, call in enumerate(message.get("tool_calls", []))
        ]
        last = mapping(first(self._last, "choices") and self._last["choices"][0])
        last |= {"logprobs": choice.get("logprobs")}
        choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
        choices.append(last | {"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]})
        events = [chunk | {"choices": [each]} for each in choices]
        events[-1] |= {key: merged[key] for key in notes if merged.get(key)}
        if usage and self._wants_usage:
            events.append(chunk | {"choices": [], "usage": usage})
        elif self._last.get("usage"):  # Some servers send it unasked.
            events[-1]["usage"] = usage
        return b"".join(map(self.frame, events)) + b"data: [DONE]\n\n"
