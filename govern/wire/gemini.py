"""Google's Gemini API. It takes each key in camelCase or in snake_case, and a part's key is its type."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from functools import lru_cache
from http import HTTPStatus

from govern._util.values import Json
from govern.wire.assembly import Assembly
from govern.wire.codec import Codec, Gate, Part, SchemaPlace, Unrun, counted
from govern.wire.rejections import Rejection, broken, of_type, ungoverned
from govern.wire.relay import Relay, Screening
from govern.wire.shapes import Object, as_text, first, listed, loads, mapping

_PARTS = frozenset(
    {"text", "function_call", "function_response", "inline_data", "file_data"}
    | {"executable_code", "code_execution_result", "tool_call", "tool_response"}
    | {"thought", "thought_signature", "media_resolution", "media_processing", "audio_transcription"}
    | {f"{of}_metadata" for of in ("part", "video", "speech", "document", "spreadsheet", "audio", "image")}
)
#: The client runs these, so that each call comes back to be judged.
_UNHOSTED = ("function_declarations", "computer_use")
#: What a candidate says beside its content.
_NOTES = ("groundingMetadata", "citationMetadata", "urlContextMetadata", "finishMessage")


@lru_cache(maxsize=256)
def _snake(key: str) -> str:
    return re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", key)


def _key(holder: Object, name: str) -> str:
    """How an object spells a key."""
    keys = [key for key in holder if _snake(key) == _snake(name)]
    if len(keys) > 1:
        raise ungoverned(f"an object that has '{name}' in two spellings")
    return keys[0] if keys else name


def _get(holder: Json, name: str) -> Json:
    return holder.get(_key(holder, name)) if isinstance(holder, dict) else None


def _parts(content: Json) -> list[Object]:
    return list(map(mapping, listed(first(content, "parts"))))


def _unknown(part: Object) -> str | None:
    return next((key for key, value in part.items() if value is not None and _snake(key) not in _PARTS), None)


def _continues(earlier: Object, part: Object) -> bool:
    """Whether two parts are pieces of one text. A signature ends it."""
    is_text = "text" in earlier and "text" in part and not _get(earlier, "thoughtSignature")
    return is_text and bool(earlier.get("thought")) == bool(part.get("thought"))


def _candidate(body: Object) -> Object:
    candidates = listed(body.get("candidates"))
    if len(candidates) > 1 or not all(isinstance(each, dict) for each in candidates):
        raise broken("holds what was not asked for")
    return mapping(candidates[0]) if candidates else {}


class Gemini(Codec):
    """The codec of `:generateContent` and its stream."""

    provider = "gemini"
    field = "contents"
    usage = "usageMetadata"

    def history(self, body: Object) -> list[Object]:
        """Join what a client keeps of a stream chunk by chunk, and give each result its call's id."""
        items: list[Object] = []
        unanswered: defaultdict[str, deque[Json]] = defaultdict(deque)
        for item in super().history({self.field: listed(body.get(self.field))}):
            if item.get("role") != "model":
                items.append(item)
                for result in filter(None, (_get(part, "functionResponse") for part in _parts(item))):
                    calls = unanswered[as_text(first(result, "name"))]
                    if calls and (call := calls.popleft()) and not first(result, "id"):
                        result["id"] = call
                continue
            if not items or items[-1].get("role") != "model":
                items.append(item | {"parts": []})
                unanswered.clear()
            parts = items[-1]["parts"]
            for part in _parts(item):
                if call := _get(part, "functionCall"):
                    unanswered[as_text(first(call, "name"))].append(first(call, "id"))
                if parts and _continues(parts[-1], part):
                    parts[-1] |= part | {"text": as_text(parts[-1]["text"]) + as_text(part["text"])}
                else:
                    parts.append(part)
        return items

    def check(self, body: Object) -> list[str]:
        config = _get(body, "generationConfig")
        if _get(body, "cachedContent"):
            raise ungoverned("what 'cachedContent' keeps at the provider")
        if _get(config, "candidateCount") not in (None, 1):
            raise ungoverned("several candidates in one response")
        if "AUDIO" in as_text(_get(config, "responseModalities")).upper():
            raise ungoverned("a spoken answer")
        tools = map(mapping, listed(body.get("tools")))
        names = [_snake(key) for tool in tools for key, value in tool.items() if value is not None]
        return [name for name in names if name not in _UNHOSTED]

    def instructions(self, body: Object) -> str:
        return "\n".join(as_text(part.get("text")) for part in _parts(_get(body, "systemInstruction")))

    def parts(self, item: Object) -> Iterator[Part]:
        for part in _parts(item):
            if kind := _unknown(part):
                raise ungoverned(of_type("a part", kind))
            if call := mapping(_get(part, "functionCall")):
                id, tool = as_text(call.get("id")), as_text(call.get("name"))
                yield Part("call", as_text(call.get("args")), id, (call, "args"), tool)
            elif result := mapping(_get(part, "functionResponse")):
                response, is_open = result.get("response"), _get(result, "willContinue")
                has_failed = first(response, "error") is not None
                id, tool = ("", "") if is_open else (as_text(result.get("id")), as_text(result.get("name")))
                yield Part("error" if has_failed else "result", as_text(response), id, tool=tool)
            elif part.get("text") and not part.get("thought"):
                yield Part("said" if item.get("role") == "model" else "user", as_text(part["text"]))

    def schemas(self, body: Object) -> Iterator[SchemaPlace]:
        for tool in listed(body.get("tools")):
            for function in map(mapping, listed(_get(tool, "functionDeclarations"))):
                key = "parameters" if function.get("parameters") else _key(function, "parametersJsonSchema")
                yield as_text(function.get("name")), function, key
        config = mapping(_get(body, "generationConfig"))
        if _get(config, "responseMimeType") == "application/json":
            name = "responseSchema" if _get(config, "responseSchema") else "responseJsonSchema"
            yield None, config, _key(config, name)

    def tokens(self, usage: Object) -> int:
        parts = "promptTokenCount", "candidatesTokenCount", "thoughtsTokenCount", "toolUsePromptTokenCount"
        return counted(usage, "totalTokenCount") or counted(usage, *parts)

    def brief(self, body: Object, text: str) -> None:
        key = _key(body, "systemInstruction")
        body[key] = mapping(body.get(key)) | {"parts": [*_parts(body.get(key)), {"text": text}]}

    def message(self, text: str) -> Object:
        return {"role": "user", "parts": [{"text": text}]}

    def answer(self, body: Object, gate: Gate) -> None:
        candidate, kept = _candidate(body), []
        written, is_whole = as_text(candidate), candidate.get("finishReason") in (None, "STOP")
        for part in _parts(candidate.get("content")):
            if kind := _unknown(part):
                raise broken(f"holds {of_type('a part', kind)}, which govern cannot judge")
            if (call := _get(part, "functionCall")) is not None:
                is_torn = not is_whole or _get(call, "willContinue") or _get(call, "partialArgs")
                tool, arguments = call.get("name"), None if is_torn else call.get("args") or {}
                ruling = gate.call(tool, call.get("id"), arguments, as_text(tool))
                if ruling is None:
                    continue
                call |= {"id": ruling.id, "args": loads(ruling.arguments)}
            elif part.get("text") and not part.get("thought"):
                part["text"] = gate.text(as_text(part["text"]))
            else:
                part |= gate.data(part)
            kept.append(part)
        if candidate.get("content"):
            candidate["content"]["parts"] = _signed(kept, _parts(candidate["content"]))
        candidate |= {key: gate.data(candidate[key]) for key in _NOTES if candidate.get(key)}
        if "logprobsResult" in candidate and as_text(candidate) != written:  # They spell out the text.
            del candidate["logprobsResult"]

    def refuse(self, body: Object, notice: str, *, stands: bool, is_parsed: bool) -> None:
        candidate = _candidate(body)
        parts = candidate["content"]["parts"]
        if stands or not is_parsed:  # The SDK's chat forgets a turn whose answer has no parts.
            parts.append({"text": f"\n\n{notice}" if any(part.get("text") for part in parts) else notice})
        if stands and candidate.get("finishReason") in (None, "STOP"):
            candidate |= {"finishReason": "PROHIBITED_CONTENT", "finishMessage": notice}

    def items(self, body: Object) -> list[Object]:
        return [{"role": "model", "parts": _parts(_candidate(body).get("content"))}]

    def results(self, calls: list[Unrun]) -> list[Object]:
        results = [{"id": id, "name": tool, "response": {"error": text}} for id, text, tool in calls]
        return [{"role": "user", "parts": [{"functionResponse": result} for result in results]}]

    def relay(self, request: Object, screening: Screening) -> Relay:
        return GeminiRelay(screening)

    def error(self, rejection: Rejection) -> Object:
        return _error(rejection)


class GeminiCount(Gemini):
    """The codec of `:countTokens`."""

    def brief(self, body: Object, text: str) -> None:
        """A count of tokens takes no system text."""


def _signed(kept: list[Object], written: list[Object]) -> list[Object]:
    """Only the first of a turn's calls has a signature, and the provider wants that back with the first."""
    before, after = ([part for part in parts if _get(part, "functionCall")] for parts in (written, kept))
    if after and (signature := _get(before[0], "thoughtSignature")):
        after[0].setdefault("thoughtSignature", signature)
    return kept


def _error(rejection: Rejection) -> Object:
    error = rejection.body(anthropic=False)["error"]
    status = HTTPStatus(rejection.status)
    return {"error": error | {"code": status.value, "status": status.name, "reason": rejection.code}}


class GeminiAssembly(Assembly):
    """Collects the one candidate's parts, and joins the pieces of each text."""

    def __init__(self) -> None:
        super().__init__()
        self._candidate: Object = {}

    def add(self, chunk: Object) -> None:
        self.head |= {key: value for key, value in chunk.items() if key != "candidates"}
        self._candidate |= {key: value for key, value in _candidate(chunk).items() if key != "logprobsResult"}
        is_blocked = first(chunk.get("promptFeedback"), "blockReason")
        self.is_finished |= bool(self._candidate.get("finishReason") or is_blocked)

    def add_part(self, part: Object) -> int:
        """Add a part of the newest chunk, and give the place of the part that it is or continues."""
        at = len(self.parts) - 1
        if at < 0 or not _continues(self.parts[at], part):
            self._open(at + 1, dict(part))
            return at + 1
        self._extend(at, "text", part["text"])
        self.parts[at] |= {key: value for key, value in part.items() if key != "text"}
        return at

    def response(self) -> Object:
        content = {"role": "model", "parts": list(map(self._whole, self.parts))}
        return self.head | {"candidates": [self._candidate | {"content": content}]}


class GeminiRelay(Relay):
    """Each chunk is a small response. Texts go out as they come, up to the first part that is none."""

    assembly: GeminiAssembly
    beat = b"\n"  # The SDK takes a comment for the start of an error.

    def __init__(self, screening: Screening) -> None:
        super().__init__(screening, GeminiAssembly())
        #: How many parts have gone out, and whether the rest wait for the judgement.
        self._released, self._is_holding = 0, screening.whole

    def read(self, event: Object) -> Iterator[Object]:
        parts, pieces = _parts(_candidate(event).get("content")), []
        if self.finished and parts:
            raise broken("goes on after its end")
        self.assembly.add(event)
        self.finished = self.assembly.is_finished
        for part in parts:
            if (at := self.assembly.add_part(part)) == self._released:
                pieces += self._rest()
            self._is_holding |= "text" not in part or bool(_unknown(part) or _get(part, "functionCall"))
            if not self._is_holding:
                self._released, is_signed = at + 1, _get(part, "thoughtSignature")
                text = self.screened(at, as_text(part["text"])) + (self.rest(at) if is_signed else "")
                pieces += [part | {"text": text}] if text or is_signed else []
        if pieces := pieces + (self._rest() if self.finished else []):
            yield self._chunk(event, {"index": 0}, pieces)

    def _rest(self) -> list[Object]:
        if not (text := self.rest(at := self._released - 1)):
            return []
        return [{"text": text, "thought": True} if self.assembly.parts[at].get("thought") else {"text": text}]

    def _chunk(self, head: Object, candidate: Object, parts: list[Object]) -> Object:
        return head | {"candidates": [candidate | {"content": {"role": "model", "parts": parts}}]}

    def merged(self, streamed: Object | None, answer: Object, *, is_same: bool) -> Object:
        if streamed and not is_same:
            _candidate(answer)["content"]["parts"][:0] = _parts(_candidate(streamed)["content"])[
                : self._released
            ]
        return answer

    def ending(self, merged: Object) -> bytes:
        rest = _parts((candidate := _candidate(merged)).get("content"))[self._released :]
        return self.frame(self._chunk(merged, candidate, rest or [{"text": ""}]))

    def refusal(self, rejection: Rejection) -> bytes:
        return self.frame(_error(rejection))
