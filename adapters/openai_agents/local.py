"""The guards for custom, shell and patch tools."""

import hashlib
import json
from collections.abc import Awaitable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from agents import ApplyPatchOperation, UserError
from agents.tool_context import ToolContext

from ..kit.tools import FOR_MODEL, error_text
from .guards import EventArgs, Hook, ToolGuard
from .turn import RunnerTurn, current

_OPERATION = ("type", "path", "diff", "move_to")


def parts_of(call: Mapping[str, Any]) -> list[object]:
    """What tells apart the events of one call, given its item."""
    if call.get("type") == "shell_call":
        return list(range(len(call["action"]["commands"]) or 1))
    if call.get("type") == "apply_patch_call":
        return [_digest(_operation(each)) for each in call.get("operations") or [call["operation"]]]
    return [""]


class CustomGuard(ToolGuard):
    """Guards a custom tool, whose input is free text."""

    runs = "on_invoke_tool", Hook

    def calls(self, turn: RunnerTurn, call: str, request: Any) -> EventArgs:
        return {turn.event(call): {"input": request}}

    async def invoke(self, turn: RunnerTurn, context: ToolContext[Any], text: str) -> Any:
        def tool(args: dict[str, Any]) -> Any:
            return self.originals["on_invoke_tool"](context, args["input"])

        return await _raising(self.run(turn, context.tool_call_id, text, tool))


class ShellGuard(ToolGuard):
    """Each command is a call of its own: joined, an open quote in one could hide the next."""

    def calls(self, turn: RunnerTurn, call: str, request: Any) -> EventArgs:
        return {turn.event(call, at): {"command": each} for at, each in enumerate(request.commands or [""])}

    async def invoke(self, turn: RunnerTurn, request: Any) -> Any:
        def tool(*calls: dict[str, Any]) -> Any:
            action = replace(request.data.action, commands=[args["command"] for args in calls])
            return self.originals["executor"](replace(request, data=replace(request.data, action=action)))

        return await _raising(self.run(turn, request.data.call_id, request.data.action, tool))


class LocalShellGuard(ToolGuard):
    """The SDK cannot pause this one, and lets its exceptions end the run."""

    def calls(self, turn: RunnerTurn, call: str, request: Any) -> EventArgs:
        return {turn.event(call): request.model_dump(exclude={"type"}, exclude_none=True)}

    async def invoke(self, turn: RunnerTurn, request: Any) -> Any:
        def tool(args: dict[str, Any]) -> Any:
            data = request.data.model_copy(update={"action": request.data.action.model_copy(update=args)})
            return self.originals["executor"](replace(request, data=data))

        try:
            return await self.run(turn, request.data.call_id, request.data.action, tool)
        except FOR_MODEL as error:
            return error_text(error)


class _Editor(Hook):
    """The hook for a patch tool's editor, which has a method for each operation."""

    def __getattr__(self, name: str) -> Any:
        if name == "original":  # While it is being copied.
            raise AttributeError(name)
        if name in ("create_file", "update_file", "delete_file") and (turn := current.get()):
            return partial(self.governed, turn)
        return getattr(self.original, name)


class PatchGuard(ToolGuard):
    """Each file's operation is a call of its own."""

    runs = "editor", _Editor

    def calls(self, turn: RunnerTurn, call: str, request: Any) -> EventArgs:
        args = _operation({name: getattr(request, name) for name in _OPERATION})
        return {turn.event(call, _digest(args)): args}

    async def invoke(self, turn: RunnerTurn, operation: ApplyPatchOperation) -> Any:
        def tool(args: dict[str, Any]) -> Any:
            return getattr(self.originals["editor"], operation.type)(replace(operation, **args))

        return await _raising(self.run(turn, operation.call_id or "", operation, tool))


async def _raising(run: Awaitable[Any]) -> Any:
    """For tools whose exceptions the SDK shows to the model."""
    try:
        return await run
    except FOR_MODEL as error:
        raise UserError(error_text(error)) from None


def _operation(given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: given[name] for name in _OPERATION if given.get(name) is not None}


def _digest(args: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(args).encode()).hexdigest()[:16]
