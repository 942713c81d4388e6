"""OpenAI Responses."""

from collections.abc import Iterator

from govern.events import new_id
from govern.wire.codec import (
    Codec,
    Gate,
    Part,
    SchemaPlace,
    Unrun,
    extended,
    extensions,
    speaker,
    summary,
    words,
)
from govern.wire.rejections import broken, invalid, of_type, ungoverned
from govern.wire.relay import Relay, Screening
from govern.wire.responses_items import (
    ASIDES,
    CALLS,
    INERT,
    PARTS,
    CallForm,
    form_of,
    hosted_tools,
    is_known,
    kind_of,
    refusal_item,
    result_part,
    rewrite_part,
    texts_of,
    tool_name,
    tools_of,
)
from govern.wire.responses_stream import ResponsesRelay
from govern.wire.shapes import Object, as_text, first, listed, loads, mapping


class Responses(Codec):
    """The codec of `/responses`."""

    field = "input"
    system = "instructions"

    def history(self, body: Object) -> list[Object]:
        if isinstance(given := body.get("input"), str | None):
            body["input"] = [] if given is None else [{"role": "user", "content": given}]
        return super().history(body)

    def check(self, body: Object) -> list[str]:
        for key in ("conversation", "prompt", "background"):
            if body.get(key):
                raise ungoverned(f"what '{key}' keeps at the provider")
        if not isinstance(body.get("instructions"), str | None):
            raise invalid("'instructions' has to be text.")
        return hosted_tools(body) + extensions(body)

    def hosted(self, item: Object) -> list[str]:
        return [] if kind_of(item) == "mcp_list_tools" else hosted_tools(item)

    def reference(self, item: Object) -> str | None:
        is_reference = item.get("type") == "item_reference" or not first(item, "type", "role")
        return as_text(item.get("id")) if is_reference else None

    def referable(self, body: Object) -> dict[str, Object]:
        return {item["id"]: item for item in body["output"] if isinstance(item.get("id"), str)}

    def stores(self, body: Object) -> bool:
        return body.get("store") is not False

    def previous(self, body: Object) -> str | None:
        return as_text(body.get("previous_response_id")) or None

    def continuing(self, body: Object, response: str) -> None:
        body["previous_response_id"] = response

    def parts(self, item: Object) -> Iterator[Part]:
        if not is_known(item):
            raise ungoverned(of_type("an item", item.get("type")))
        if (kind := kind_of(item)) == "message":
            yield Part(speaker(item), words(item.get("content"), PARTS))
        elif form := form_of(item):
            yield Part("call", as_text(item.get(form.key)), as_text(item.get(form.id)), (item, form.key))
        elif kind == "compaction":
            yield summary(item.get("encrypted_content"))
        elif kind in INERT or kind in CALLS:
            yield Part("said", "")
        elif kind not in ASIDES:
            yield result_part(item)

    def thoughts(self, item: Object) -> list[str]:
        if kind_of(item) != "reasoning" or not item.get("encrypted_content"):
            return []
        return [
            as_text(first(part, "text")) for part in listed(item.get("summary")) + listed(item.get("content"))
        ]

    def schemas(self, body: Object) -> Iterator[SchemaPlace]:
        yield from self.added_schemas(body)
        wanted = mapping(first(body.get("text"), "format"))
        if wanted.get("type") in ("json_schema", "json_object"):
            yield None, wanted, "schema"

    def added_schemas(self, item: Object) -> Iterator[SchemaPlace]:
        if kind_of(item) != "mcp_list_tools":
            for called, tool in tools_of(item):
                yield as_text(called), tool, "parameters"

    def brief(self, body: Object, text: str) -> None:
        head = mapping(next(iter(body["input"]), None))
        is_system = kind_of(head) == "message" and head.get("role") in ("system", "developer")
        if is_system and not (body.get("instructions") or self.previous(body)):
            body["input"][0] = head | {"content": extended(head.get("content"), text, "input_text")}
        else:
            body["instructions"] = extended(body.get("instructions"), text, "input_text")

    def answer(self, body: Object, gate: Gate) -> None:
        if not isinstance(output := body.get("output"), list):
            raise broken("holds no output")
        body.pop("output_text", None)  # A copy that some servers add; the SDKs derive their own.
        body["output"] = []
        for item in map(mapping, output):
            if not is_known(item):
                raise broken(f"holds {of_type('an item', item.get('type'))}, which govern cannot judge")
            if kind_of(item) == "message":
                for part, key in texts_of(item.get("content")):
                    rewrite_part(part, key, gate.text(as_text(part[key])), gate.data)
            elif thoughts := self.thoughts(item):
                for thought in thoughts:
                    gate.thought(thought)
            elif not (form := form_of(item)):
                item |= gate.data(item)
            elif not self._admits(item, form, body, gate):
                continue
            body["output"].append(item)

    def _admits(self, item: Object, form: CallForm, body: Object, gate: Gate) -> bool:
        arguments, status = item.get(form.key), item.get("status")
        stop = first(body.get("incomplete_details"), "reason")
        if (status != "completed" and (status or stop)) or stop not in (None, "max_output_tokens"):
            arguments = None
        elif (form.key, arguments, status) == ("arguments", "", "completed"):
            arguments = "{}"
        tool = form.tool or tool_name(item.get("namespace"), item)
        if ruling := gate.call(
            tool, item.get(form.id), arguments, kind_of(item), freeform=form.key == "input"
        ):
            item[form.id] = ruling.id
            item[form.key] = loads(ruling.arguments) if form.tool else ruling.arguments
        return ruling is not None

    def refuse(self, body: Object, notice: str, *, stands: bool, is_parsed: bool) -> None:
        # Each in an item of its own: some clients drop a whole message that has a refusal in it.
        parts: list[Object] = (
            [] if is_parsed else [{"type": "output_text", "text": notice, "annotations": []}]
        )
        parts += [{"type": "refusal", "refusal": notice}] if stands else []
        message = {"type": "message", "role": "assistant", "status": "completed"}
        body["output"] += [message | {"id": f"msg_{new_id()[2:]}", "content": [part]} for part in parts]

    def items(self, body: Object) -> list[Object]:
        output = [
            {"role": "assistant"} | item if kind_of(item) == "message" else item for item in body["output"]
        ]
        if all(item.get("encrypted_content") for item in output if kind_of(item) == "reasoning"):
            return output
        # Unless the provider has stored it, such reasoning cannot go back, nor can the ids that refer to it.
        return [
            {k: v for k, v in item.items() if k != "id"} for item in output if kind_of(item) != "reasoning"
        ]

    def results(self, calls: list[Unrun]) -> list[Object]:
        return [refusal_item(*call) for call in calls]

    def relay(self, request: Object, screening: Screening) -> Relay:
        return ResponsesRelay(screening)


class Compaction(Responses):
    """A request for a shorter history. The calls in its answer are past ones."""

    def stores(self, body: Object) -> bool:
        return False

    def brief(self, body: Object, text: str) -> None:
        """Keep it out of the messages, which come back."""
        body["instructions"] = extended(body.get("instructions"), text, "input_text")

    def answer(self, body: Object, gate: Gate) -> None:
        body["output"] = gate.data(body["output"])
