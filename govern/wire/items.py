"""The parts of a conversation, whichever provider spelled them."""

import re
from dataclasses import dataclass
from typing import Literal

from govern._util.documents import parse_json
from govern._util.values import Json
from govern.errors import InputError
from govern.events import MEMORY, USER
from govern.wire.shapes import name

#: `context` is what the host program showed the model, and is not the user's words.
Role = Literal["system", "user", "assistant", "reasoning", "context", "summary"]

UNKNOWN_MODEL = "unknown"

_ELIDED = re.compile(r"[_<\[* ]*(?:REDACTED|ELIDED)[_>\]* ]*|[<\[](?i:redacted|elided|omitted|masked)[>\]]")


@dataclass(frozen=True)
class Text:
    """Words, and the role of whoever wrote them."""

    role: Role
    text: str
    #: The `name` of a user's message, or a role of the log's own. It may be an agent or a tool.
    author: str | None = None


@dataclass(frozen=True)
class Call:
    """A model's call of a tool."""

    id: str | None
    tool: str
    #: None if they were left out, or are `broken`.
    args: dict[str, Json] | None
    broken: bool = False


@dataclass(frozen=True)
class Result:
    """What a tool gave for a call."""

    call: str | None
    content: Json
    failed: bool = False
    tool: str | None = None


@dataclass(frozen=True)
class Speaker:
    """What follows comes from this agent."""

    agent: str


@dataclass(frozen=True)
class Gap:
    """Content that was left out; with a `fault`, content that is damaged."""

    fault: str | None = None
    #: Why, if it is not that the log simply lacks it.
    cause: str | None = None


Item = Text | Call | Result | Speaker | Gap


def agent_name(given: str) -> str:
    return f"agent {given}" if given in (USER, MEMORY) or given.startswith(("tool:", "model:")) else given


def is_elided(value: Json) -> bool:
    return isinstance(value, str) and len(value) < 32 and bool(_ELIDED.fullmatch(value))


def text(role: Role, content: str) -> list[Item]:
    return [Gap()] if is_elided(content) else [Text(role, content)] if content.strip() else []


def call(id: Json, tool: Json, arguments: Json) -> Call | Gap:
    """A call whose arguments are an object, or the JSON text of one."""
    if (named := name(tool)) is None:
        return Gap("a tool call names no tool")
    if arguments is None or is_elided(arguments):
        return Call(name(id), named, None)
    try:
        for _ in range(2):  # Some models encode their arguments twice.
            if isinstance(arguments, str):
                arguments = parse_json(arguments.strip() or "{}")
    except InputError:
        return Call(name(id), named, None, broken=True)
    if arguments in (None, []):
        arguments = {}
    is_whole = isinstance(arguments, dict)
    return Call(name(id), named, arguments if is_whole else None, broken=not is_whole)


def joined(items: list[Item]) -> list[Item]:
    """With each stretch of text in one role as one item."""
    groups: list[list[Item]] = []
    for item in items:
        last = groups[-1][0] if groups else None
        if (
            isinstance(item, Text)
            and isinstance(last, Text)
            and (item.role, item.author) == (last.role, last.author)
        ):
            groups[-1].append(item)
        else:
            groups.append([item])
    return [
        Text(head.role, "\n".join(each.text for each in group if isinstance(each, Text)), head.author)
        if isinstance(head := group[0], Text)
        else head
        for group in groups
    ]
