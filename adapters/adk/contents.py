"""Where ADK's messages and events hold content, and how to put changed content back."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from typing import Any, TypeVar

from google.adk.events import Event
from google.adk.models.llm_response import LlmResponse
from google.genai import types
from pydantic import BaseModel

from govern import Actor

from ..kit.texts import Change, Walker, in_file

T = TypeVar("T")

CONFIRMATION, CREDENTIAL = "adk_request_confirmation", "adk_request_credential"

# Everything else in a part is content, so a field that a later version adds is judged too.
_SETTINGS = {
    types.Content: {"role"},
    types.Part: {"thought", "thought_signature", "media_resolution", "video_metadata"},
    types.FunctionCall: {"id", "name", "will_continue"},
    types.FunctionResponse: {"id", "name", "will_continue", "scheduling"},
    types.FunctionResponsePart: set[str](),
    types.ExecutableCode: {"id", "language"},
    types.CodeExecutionResult: {"id", "outcome"},
}
_BESIDE_CONTENT = (
    "error_message",
    "custom_metadata",
    "grounding_metadata",
    "citation_metadata",
    "input_transcription",
    "output_transcription",
)
_ACTIONS = ("transfer_reason", "agent_state", "set_model_response", "render_ui_widgets")

#: For a `Content`, or a list of them or of their parts.
CONTENTS = Walker(lambda node, change: _visit(node, change))


def _visit(node: Any, change: Change) -> Any:
    if node is None:
        return None
    if isinstance(node, list):
        return [_visit(item, change) for item in node]
    if isinstance(node, types.Blob | types.FunctionResponseBlob):
        return in_file(node, node.mime_type, change)
    settings = next((names for kind, names in _SETTINGS.items() if isinstance(node, kind)), None)
    if settings is None:
        return change(node)
    if _is_checked_elsewhere(node):
        return node
    fields = {
        name: _visit(value, change) for name, value in node if name not in settings and value is not None
    }
    return node.model_copy(update=fields)


def _is_checked_elsewhere(node: BaseModel) -> bool:
    """A provider checks signed thinking, and ADK its own exchanges, so one changed letter breaks them."""
    if isinstance(node, types.Part):
        return bool(node.thought and node.thought_signature)
    if isinstance(node, types.FunctionCall):
        return node.name in (CONFIRMATION, CREDENTIAL)
    return isinstance(node, types.FunctionResponse) and node.name == CREDENTIAL


def mask_response(response: LlmResponse, actor: Actor) -> None:
    """In place: a plugin that returns a copy keeps the plugins after it from running."""
    if response.content:
        response.content = CONTENTS.masked(response.content, actor)
    _mask_fields(response, _BESIDE_CONTENT, actor)
    if response.logprobs_result:  # Token by token, no value can be recognised.
        response.logprobs_result = None


def mask_event(event: Event, actor: Actor) -> None:
    mask_response(event, actor)
    _mask_fields(event, ["output"], actor)
    _mask_fields(event.actions, _ACTIONS, actor)


def _mask_fields(owner: BaseModel, names: Iterable[str], actor: Actor) -> None:
    for name in names:
        if value := getattr(owner, name):
            setattr(owner, name, actor.mask(value))


def unsigned(entry: T) -> T:
    """A copy of an event or a memory whose thinking can be masked, for where no provider checks it."""
    entry = deepcopy(entry)
    for part in parts_of(vars(entry)["content"]):
        part.thought_signature = None
    return entry


def parts_of(content: types.Content | None) -> Iterator[types.Part]:
    return iter(content.parts or () if content else ())


def words(content: types.Content | None) -> str:
    return "".join(part.text for part in parts_of(content) if part.text and not part.thought)


def tokens(response: LlmResponse) -> int:
    return response.usage_metadata.total_token_count or 0 if response.usage_metadata else 0
