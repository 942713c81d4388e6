"""Anthropic Messages."""

from collections.abc import Iterator
from contextlib import suppress

from govern._util.documents import parse_json
from govern._util.values import Json
from govern.errors import InputError
from govern.wire import sse
from govern.wire.assembly import Assembly
from govern.wire.codec import (
    Codec,
    Gate,
    Kind,
    Part,
    SchemaPlace,
    Unrun,
    blocks,
    counted,
    speaker,
    summary,
    words,
)
from govern.wire.rejections import Rejection, broken, of_type
from govern.wire.relay import Relay, Screening
from govern.wire.shapes import Object, as_text, first, listed, loads, mapping

_CONTENT = frozenset(
    {"text", "image", "document", "search_result", "tool_reference", "container_upload", "browser_state"}
)
_HOSTED = ("web_search", "web_fetch", "code_execution", "bash_code_execution", "text_editor_code_execution")
_BLOCKS = _CONTENT | {
    *("tool_use", "tool_result", "thinking", "redacted_thinking", "connector_text", "compaction"),
    *("server_tool_use", "mcp_tool_use", "mcp_tool_listing", "fallback", "tool_addition", "tool_removal"),
    *(f"{tool}_tool_result" for tool in (*_HOSTED, "advisor", "tool_search", "mcp")),
}
#: Tools that need no role to be offered. The client runs them, so that each call comes back as a `tool_use`
#: block; or they only search the request's own tools.
_UNHOSTED = (
    *("custom", "bash_2", "text_editor_2", "computer_2", "memory_2", "wait_2"),
    *("computer_toolset_2", "browser_toolset_2", "tool_search_tool_"),
)
#: For each kind of block that the provider may sign, the key of its text.
_SIGNED = {"thinking": "thinking", "compaction": "content", "connector_text": "text"}
#: After any other stop reason the model has not finished its turn.
_FINISHED = (None, "tool_use", "end_turn", "stop_sequence", "pause_turn", "compaction")
_TOKENS = ("input_tokens", "output_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
EVENTS = (
    *("message_start", "message_delta", "message_stop", "ping", "error"),
    *("content_block_start", "content_block_delta", "content_block_stop"),
)
#: For each kind of fragment, the field of its block that it adds to.
_FRAGMENTS = {
    **{key: key for key in ("text", "thinking", "signature", "content", "encrypted_content")},
    "partial_json": "input",
}


def _hosted(tools: list[Json]) -> list[str]:
    kinds = [(as_text(first(tool, "type") or "custom"), first(tool, "name")) for tool in tools]
    names = [as_text(name or kind) for kind, name in kinds if not kind.startswith(_UNHOSTED)]
    return ["mcp" if name == "mcp_toolset" else name for name in names]


def _added_tools(item: Object) -> list[Json]:
    content = listed(item.get("content"))
    changes = [each for block in content for each in listed(first(block, "tool_changes"))]
    return [tool for block in content + changes if (tool := first(first(block, "tool"), "definition"))]


def _thought(block: Json) -> str | None:
    """The text of a block that has to go back as it is."""
    key = _SIGNED.get(as_text(first(block, "type")))
    return as_text(block.get(key)) if key and block.get("signature") else None


class Messages(Codec):
    """The codec of `/messages`."""

    provider = "anthropic"
    system = "system"

    def check(self, body: Object) -> list[str]:
        names = _hosted(listed(body.get("tools")))
        return names + ["mcp"] * bool(body.get("mcp_servers")) + ["container"] * bool(body.get("container"))

    def hosted(self, item: Object) -> list[str]:
        return _hosted(_added_tools(item))

    def added_schemas(self, item: Object) -> Iterator[SchemaPlace]:
        return self.schemas({"tools": _added_tools(item)})

    def models(self, body: Object) -> list[Json]:
        advisors = [model for tool in listed(body.get("tools")) if (model := first(tool, "model"))]
        return [*(first(each, "model") for each in listed(body.get("fallbacks"))), *advisors]

    def stores(self, body: Object) -> bool:
        return bool(body.get("thread"))

    def previous(self, body: Object) -> str | None:
        return as_text(first(body.get("thread"), "previous_message_id")) or None

    def continuing(self, body: Object, response: str) -> None:
        body["thread"] = body["thread"] | {"previous_message_id": response}

    def parts(self, item: Object) -> Iterator[Part]:
        kind = speaker(item)
        for block in blocks(item.get("content"), _BLOCKS):
            if block["type"] == "text":
                yield Part(kind, as_text(block.get("text")))
            elif block["type"] == "tool_use":
                yield Part("call", as_text(block.get("input")), as_text(block.get("id")), (block, "input"))
            elif block["type"] == "tool_result":
                text, call = words(block.get("content"), _CONTENT), as_text(block.get("tool_use_id"))
                status = "failed" if block.get("is_error") else block.get("status") or "completed"
                # Any other status, such as `running`, does not end its call.
                kind_of_result: Kind = "error" if status == "failed" else "result"
                yield Part(kind_of_result, text, call if status in ("completed", "failed") else "")
            elif block["type"] == "compaction":
                yield summary(first(block, "encrypted_content", "signature", "content"))

    def thoughts(self, item: Object) -> list[str]:
        return list(filter(None, map(_thought, listed(item.get("content")))))

    def binds(self, body: Object, betas: str) -> bool:
        binding = first(body.get("thinking"), "block_binding")
        is_on = binding is not None or "thinking-binding" in betas
        return is_on and first(binding, "prefix_mismatch_behavior") != "drop_block"

    def schemas(self, body: Object) -> Iterator[SchemaPlace]:
        for tool in map(mapping, listed(body.get("tools"))):
            yield as_text(tool.get("name")), tool, "input_schema"
        if wanted := mapping(first(body.get("output_config"), "format") or body.get("output_format")):
            yield None, wanted, "schema"

    def brief(self, body: Object, text: str) -> None:
        body["system"] = [*blocks(body.get("system") or None, _CONTENT), {"type": "text", "text": text}]

    def answer(self, body: Object, gate: Gate) -> None:
        if not isinstance(content := body.get("content"), list):
            raise broken("holds no content")
        body["content"], reason, left_out = [], body.get("stop_reason"), body.get("incomplete_content")
        for index, block in enumerate(map(mapping, content)):
            if (kind := block.get("type")) == "tool_use":
                # The provider closes the JSON of a call that it cut short.
                is_followed = index < len(content) - 1 or left_out
                is_whole = reason in _FINISHED or (reason == "max_tokens" and is_followed)
                ruling = gate.call(
                    block.get("name"), block.get("id"), block.get("input") if is_whole else None
                )
                if ruling is None:
                    continue
                block |= {"id": ruling.id, "input": loads(ruling.arguments)}
            elif kind == "text":
                block["text"] = gate.text(as_text(block.get("text")))
                if block.get("citations"):
                    block["citations"] = gate.data(block["citations"])
            elif (thought := _thought(block)) is not None:
                gate.thought(thought)
            elif kind in _BLOCKS:
                block |= gate.data(block)
            else:
                raise broken(f"holds {of_type('a block', kind)}, which govern cannot judge")
            body["content"].append(block)
        if left_out:
            body["incomplete_content"] = gate.data(left_out)

    def refuse(self, body: Object, notice: str, *, stands: bool, is_parsed: bool) -> None:
        if not is_parsed:
            body["content"].append({"type": "text", "text": notice})
        if stands and body.get("stop_reason") in _FINISHED:
            body |= {"stop_reason": "refusal", "stop_details": {"type": "refusal", "explanation": notice}}

    def items(self, body: Object) -> list[Object]:
        return [{"role": "assistant", "content": body["content"]}]

    def results(self, calls: list[Unrun]) -> list[Object]:
        content = [
            {"type": "tool_result", "tool_use_id": id, "content": text, "is_error": True}
            for id, text, _ in calls
        ]
        return [{"role": "user", "content": content}]

    def relay(self, request: Object, screening: Screening) -> Relay:
        return MessagesRelay(screening)

    def tokens(self, usage: Object) -> int:
        """The totals leave out some iterations, such as a compaction or a model that declined."""
        each = [counted(mapping(iteration), *_TOKENS) for iteration in listed(usage.get("iterations"))]
        return max(counted(usage, *_TOKENS), sum(each))


def _delta(index: Json, **delta: Json) -> Object:
    return {"type": "content_block_delta", "index": index, "delta": delta}


class MessagesAssembly(Assembly):
    """Collects the blocks of a message from their events."""

    def add(self, chunk: Object) -> None:
        index, delta = first(chunk, "index"), mapping(chunk.get("delta"))
        match chunk.get("type"):
            case "message_start":
                self.head = dict(mapping(chunk.get("message")))
                self.parts = dict(enumerate(map(mapping, listed(self.head.get("content")))))
                self.closed = set(self.parts)
            case "content_block_start":
                self._open(index, dict(mapping(chunk.get("content_block"))))
            case "content_block_delta":
                for key, field in _FRAGMENTS.items():
                    self._extend(index, field, delta.get(key))
                if "citation" in delta and (block := self.parts.get(index)):
                    block["citations"] = [*listed(block.get("citations")), delta["citation"]]
            case "content_block_stop" if chunk.get("incomplete") and index in self.parts:
                # The block is no part of the answer, and the next one may have its index.
                self.head["incomplete_content"] = [self._whole(index)]
                del self.parts[index]
                self._fragments.pop(index, None)
            case "content_block_stop":
                self.closed.add(index)
            case "message_delta" | "message_stop" as kind:
                counts = {key: count for key, count in mapping(chunk.get("usage")).items() if count}
                self.head["usage"] = mapping(self.head.get("usage")) | counts
                self.head |= {key: delta[key] for key in ("stop_details", "container") if delta.get(key)}
                self.head["stop_reason"] = delta.get("stop_reason") or self.head.get("stop_reason")
                self.is_finished = kind == "message_stop" or bool(self.head["stop_reason"])

    def block(self, index: Json) -> Object:
        if isinstance((block := self._whole(index)).get("input"), str):
            with suppress(InputError):
                block["input"] = parse_json(block["input"])
        return block

    def response(self) -> Object:
        return self.head | {"role": "assistant", "content": list(map(self.block, self.parts))}


class MessagesRelay(Relay):
    """Text and thinking go out as they come, and any other block that is no call when it is whole."""

    assembly: MessagesAssembly
    beat = sse.frame({"type": "ping"}, "ping")

    def __init__(self, screening: Screening) -> None:
        super().__init__(screening, MessagesAssembly())
        #: The blocks that go out as they come, and whether the rest wait for the judgement.
        self._released: list[int] = []
        self._is_holding = screening.whole
        self._last: Object = {}

    def read(self, event: Object) -> Iterator[Object]:
        kind = as_text(event.get("type"))
        if "content_block" in event and kind != "content_block_start":
            raise broken("has its blocks out of order")
        if not isinstance(event.get("content_block", {}), dict):
            raise broken("holds a block in an unknown form")
        if kind.startswith("content_block_"):
            yield from self._block(kind.removeprefix("content_block_"), event)
            return
        if kind == "message_start" and (first(event.get("message"), "content") or self.assembly.parts):
            raise broken("has content before its first block")
        self.assembly.add(event)
        if kind not in ("message_delta", "message_stop"):
            yield event
            return
        for index in self._released:
            yield from self._flush(index)
        self._last, self.finished = event if kind == "message_delta" else self._last, kind == "message_stop"

    def _block(self, step: str, event: Object) -> Iterator[Object]:
        index, parts = event.get("index"), self.assembly.parts
        if type(index) is not int or (index in parts) == (step == "start") or index in self.assembly.closed:
            raise broken("has its blocks out of order")
        kind = as_text((event["content_block"] if step == "start" else parts[index]).get("type"))
        self.assembly.add(event)
        self._is_holding |= kind == "tool_use" or kind not in _BLOCKS
        if step == "start" and not self._is_holding:
            self._released.append(index)
        if kind == "text":
            holder = mapping(first(event, "content_block", "delta"))
            if holder.get("text"):
                holder["text"] = self.screened(index, as_text(holder["text"]))
            holder |= {key: self.masked(holder[key]) for key in ("citation", "citations") if holder.get(key)}
        if index not in self._released:
            return
        if kind in ("text", "thinking"):
            if step == "stop":
                yield from self._flush(index)
            yield event
        elif step == "stop" and index in parts:
            block = self.assembly.block(index)
            yield from _streamed(index, block if _thought(block) else self.masked(block))
        if index not in parts:
            self._released.remove(index)

    def _flush(self, index: int) -> Iterator[Object]:
        if text := self.rest(index):
            yield _delta(index, type="text_delta", text=text)

    def response(self) -> Object:
        if self.finished and any(index not in self.assembly.closed for index in self._unsent()):
            raise broken("was cut off")
        return super().response()

    def _unsent(self) -> list[int]:
        return [
            at for at in self._released if self.assembly.parts[at].get("type") not in ("text", "thinking")
        ]

    def merged(self, streamed: Object | None, answer: Object, *, is_same: bool) -> Object:
        if streamed and not is_same:
            answer["content"][:0] = streamed["content"][: len(self._released)]
            answer["id"] = streamed.get("id")  # A stream has one id.
        return answer

    def ending(self, merged: Object) -> bytes:
        stop = {key: merged[key] for key in ("stop_reason", "stop_details") if key in merged}
        events: list[Object] = []
        if not self.has_begun:
            begun: Object = merged | {"content": [], "stop_reason": None, "stop_details": None}
            events.append({"type": "message_start", "message": begun})
        for index, block in list(enumerate(merged["content"]))[len(self._released) :]:
            events += _streamed(index, block)
        last = {"type": "message_delta", "usage": mapping(merged.get("usage"))} | self._last
        events += [last | {"delta": mapping(last.get("delta")) | stop}, {"type": "message_stop"}]
        return b"".join(map(self.frame, events))

    def refusal(self, rejection: Rejection) -> bytes:
        return self.frame(rejection.body(anthropic=True))


def _streamed(index: int, block: Object) -> Iterator[Object]:
    """The events of a whole block."""
    keys = {"text": ["text"], "thinking": ["thinking", "signature"]}.get(block["type"], [])
    deltas = [{"type": f"{key}_delta", key: block[key]} for key in keys if key in block]
    empty: Object = dict.fromkeys(keys, "")
    if "input" in block:
        empty["input"] = {}
        deltas.append({"type": "input_json_delta", "partial_json": as_text(block["input"])})
    elif block["type"] == "compaction" and not block.get("signature"):
        empty = dict.fromkeys(block.keys() & {"content", "encrypted_content"})
        deltas.append({"type": "compaction_delta"} | {key: block[key] for key in empty})
    yield {"type": "content_block_start", "index": index, "content_block": block | empty}
    yield from (_delta(index, **delta) for delta in deltas)
    yield {"type": "content_block_stop", "index": index}
