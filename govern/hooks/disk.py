"""What a hook sees on the agent's machine, and the policy cannot."""

import os
from typing import NamedTuple, Self

from govern._util.folders import repository
from govern._util.values import Json
from govern.policy.calls import footprint
from govern.policy.model import Tool
from govern.wire.shapes import as_text, first, name

_SHELL = Tool(shell="command")


class Disk(NamedTuple):
    """The facts about the agent's files that one hook needs."""

    #: The root of the repository that the agent works in.
    root: str | None
    #: The files that a command would make from their templates, but which are there already.
    overwrites: list[str]

    @classmethod
    def seen_by(cls, hook: dict[str, Json]) -> Self:
        cwd, command = name(hook.get("cwd")), as_text(first(hook.get("tool_input"), "command"))
        is_copy = hook["hook_event_name"].startswith("Pre") and ".env" in command and "cp " in command
        touched = footprint(_SHELL, {"command": command}, cwd).touched if is_copy else []
        seeded = (touch.path for touch in touched if touch.manner == "seeded")
        return cls(repository(cwd), sorted(set(filter(os.path.lexists, seeded))))

    @classmethod
    def of(cls, fields: dict[str, Json]) -> Self:
        paths = fields.get("overwrites")
        return cls(name(fields.get("root")), list(map(as_text, paths)) if isinstance(paths, list) else [])
