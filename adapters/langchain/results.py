"""What a tool returns, as govern judges it and as the graph keeps it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage
from langgraph.prebuilt.tool_node import msg_content_output
from langgraph.types import Command, Send

from govern import Actor, ToolUse

from ..kit.texts import as_text, record
from .messages import MESSAGES


def finished(actor: Actor, use: ToolUse, output: Any, returned: Any = None) -> Any:
    """Judge a message, a `Command` or a list of them, and give it masked. The tool itself `returned`."""
    is_text = isinstance(output, ToolMessage) and isinstance(output.content, str)
    if isinstance(output, ToolMessage) and output.status == "error":
        use.fail(RuntimeError(as_text(_content(output))))
    elif is_text and not _is_json(returned) and not _holds_messages(returned):
        # LangChain has made text of an object, and that text may have lost the names of its fields.
        if output.artifact is None:
            kept = use.finish(returned)
        else:
            kept = use.finish({"content": returned, "attached": [output.artifact]})["content"]
        output = output.model_copy(update={"content": _written(kept)})
    elif is_text and output.artifact is None:
        kept = use.finish(content := _content(output))
        return output if kept == content else output.model_copy(update={"content": as_text(kept)})
    else:
        use.finish(_result(output))
    return hidden(actor, output)


def _written(value: Any) -> Any:
    """An object's text, as LangChain makes it. To LangChain, a row of texts is a list of them."""
    is_row = isinstance(value, Sequence) and all(isinstance(each, str) for each in value)
    return msg_content_output(list(value) if is_row and not isinstance(value, str) else value)


def _is_json(value: Any) -> bool:
    if type(value) in (dict, list):
        return all(map(_is_json, value.values() if type(value) is dict else value))
    return isinstance(value, str | int | float | None)


def hidden(actor: Actor, output: Any) -> Any:
    def message(original: BaseMessage) -> BaseMessage:
        (copy,) = MESSAGES.masked([original], actor)
        if isinstance(copy, ToolMessage):
            copy.artifact = actor.mask(copy.artifact)
        return copy

    return each_part(output, message, actor.mask)


def each_part(output: Any, message: Callable[[BaseMessage], Any], other: Callable[[Any], Any]) -> Any:
    """A copy of an output, with one function applied to its messages and one to its other values."""

    def visit(value: Any) -> Any:
        if isinstance(value, BaseMessage):
            return message(value)
        if isinstance(value, Command):
            goto = value.goto if isinstance(value.goto, str) else visit(value.goto)
            return replace(value, update=visit(value.update), goto=goto)
        if isinstance(value, Send):
            return Send(value.node, visit(value.arg))
        if not _holds_messages(value):
            return other(value) if value else value
        if isinstance(value, dict):
            parts = {key: item for key, item in value.items() if not _holds_messages(item)}
            rest = other(parts) if parts else {}
            return {key: visit(item) for key, item in value.items() if key not in parts} | rest
        return type(value)(map(visit, value))

    return visit(output)


def _holds_messages(value: Any) -> bool:
    if isinstance(value, dict):
        return any(map(_holds_messages, value.values()))
    if type(value) in (list, tuple):
        return any(map(_holds_messages, value))
    return isinstance(value, BaseMessage | Command | Send)


def _result(output: Any) -> Any:
    """The content, whose fields stay where rules look for them, and all that comes with it."""
    messages: list[BaseMessage] = []
    others: list[Any] = []

    def note(value: Any) -> Any:
        others.append(value)
        return value

    each_part(output, messages.append, note)
    # A `Command` may carry the whole history along. That is not this tool's word, and must ground nothing.
    start = max((at + 1 for at, each in enumerate(messages) if each.type == "ai"), default=0)
    contents = [_content(each) for each in messages[start:]]
    replies = (each for each in messages[start:] if isinstance(each, ToolMessage))
    others += [each.artifact for each in replies if each.artifact is not None]
    content = contents[0] if len(contents) == 1 else contents
    if not others:
        return content
    fields = content if isinstance(content, dict) and "attached" not in content else {"content": content}
    return fields | {"attached": others}


def _content(message: BaseMessage) -> Any:
    """LangChain has made text of the tool's record, but rules name its fields."""
    parts = MESSAGES.texts([message])
    if len(parts) != 1:
        return parts
    found = record(parts[0], (dict, list))
    return found if as_text(found) == parts[0] else parts[0]
