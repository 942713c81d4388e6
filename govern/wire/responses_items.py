"""The kinds of item and tool in OpenAI's Responses, and what each is to govern."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from govern._util.values import Json
from govern.wire.codec import (
    Kind,
    Part,
    words,
)
from govern.wire.rejections import of_type, ungoverned
from govern.wire.shapes import Object, as_text, first, listed, mapping


class CallForm(NamedTuple):
    """A kind of call that the client runs."""

    #: The key of its arguments, and the name of its tool if the item gives none.
    key: str
    tool: str | None = None
    id: str = "call_id"


PARTS = frozenset(
    {"text", "input_text", "output_text", "refusal", "input_image", "input_file", "input_audio"}
)
CALLS = {
    "function_call": CallForm("arguments"),
    "custom_tool_call": CallForm("input"),
    "shell_call": CallForm("action", "shell"),
    "local_shell_call": CallForm("action", "local_shell"),
    "apply_patch_call": CallForm("operation", "apply_patch"),
    "mcp_approval_request": CallForm("arguments", id="id"),
}
_HOSTED = ("web_search", "file_search", "code_interpreter", "image_generation", "mcp")
#: The model's items that ask for no action.
INERT = frozenset(
    {"reasoning", "compaction", "mcp_list_tools", "program", "clock_call", "tool_search_call"}
    | {f"{tool}_call" for tool in _HOSTED}
)
#: Items that are no turn of anyone's.
ASIDES = frozenset(
    {"tool_search_output", "additional_tools", "configuration_update", "compaction_trigger", "program_output"}
    | {"mcp_approval_response", "clock_call_output", "current_time_reminder", "reasoning_deadline"}
)
#: Tools that need no role to be offered: each call is judged, or they only tell of the time or of tools.
_UNHOSTED = ("function", "custom", "shell", "local_shell", "apply_patch", "tool_search", "clock")
#: For each kind of part in a model's message, the key of its text.
TEXTS = {"output_text": "text", "refusal": "refusal"}


def kind_of(item: Json) -> str:
    return as_text(mapping(item).get("type") or "message")


def form_of(item: Json) -> CallForm | None:
    """None for an item that is no call for the client to run."""
    return None if _is_in_container(item) else CALLS.get(kind_of(item))


def _is_in_container(item: Json) -> bool:
    return as_text(first(first(item, "environment"), "type")).startswith("container")


def is_known(item: Json) -> bool:
    kind = kind_of(item)
    return kind == "message" or kind in INERT or kind in ASIDES or kind.removesuffix("_output") in CALLS


def tool_name(namespace: Json, tool: Object) -> Json:
    """A tool's name in a policy. Codex puts each MCP server in a namespace, and its hooks join the two."""
    own, space = tool.get("name"), as_text(namespace).removesuffix("__")
    return f"{space}__{own}" if own and space.startswith("mcp") else own


def tools_of(holder: Object, namespace: Json = None) -> Iterator[tuple[Json, Object]]:
    """Each tool with its name, those inside a namespace too."""
    for tool in map(mapping, listed(holder.get("tools"))):
        if tool.get("type") == "namespace":
            yield from tools_of(tool, tool.get("name"))
        else:
            yield tool_name(namespace, tool), tool


def hosted_tools(holder: Object) -> list[str]:
    names = []
    for _, tool in tools_of(holder):
        if (kind := as_text(tool.get("type") or "function")) in _UNHOSTED and not _is_in_container(tool):
            continue
        known = (each for each in (*_HOSTED, "shell", "programmatic_tool_calling") if kind.startswith(each))
        if (hosted := next(known, None)) is None:
            raise ungoverned(of_type("a tool", kind))
        names.append(hosted)
    return names


def result_part(item: Object) -> Part:
    call, output = as_text(first(item, "call_id", "id")), item.get("output")
    if kind_of(item) == "shell_call_output":
        text = "\n".join(as_text(first(each, key)) for each in listed(output) for key in ("stdout", "stderr"))
        has_failed = any(first(first(each, "outcome"), "exit_code") != 0 for each in listed(output))
        return Part("error" if has_failed else "result", text.strip(), call)
    kind: Kind = "error" if item.get("status") in ("failed", "incomplete") else "result"
    return Part(kind, words(output, PARTS), "" if item.get("status") == "in_progress" else call)


def refusal_item(call: str, text: str, kind: str) -> Object:
    if kind == "mcp_approval_request":
        return {
            "type": "mcp_approval_response",
            "approval_request_id": call,
            "approve": False,
            "reason": text,
        }
    item: Object = {"type": f"{kind}_output", "call_id": call, "output": text}
    if kind == "shell_call":
        item["output"] = [{"stdout": "", "stderr": text, "outcome": {"type": "exit", "exit_code": 1}}]
    return item | {"status": "failed"} if kind == "apply_patch_call" else item


def rewrite_part(part: Object, key: str, text: str, mask: Callable[[Json], Json]) -> None:
    """Give a part of a message its masked text, and mask what else could spell that out."""
    if part.get("logprobs") and text != part[key]:
        part["logprobs"] = []
    if part.get("annotations"):
        part["annotations"] = mask(part["annotations"])
    part[key] = text


def texts_of(content: Json) -> Iterator[tuple[Object, str]]:
    for part in map(mapping, listed(content)):
        if (key := TEXTS.get(as_text(part.get("type")))) and part.get(key):
            yield part, key
