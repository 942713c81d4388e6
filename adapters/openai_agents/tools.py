"""Which guard each kind of tool gets, and the guard for a hand-off."""

import threading
from collections.abc import Callable
from typing import Any, NoReturn

import agents
from agents import Agent, Handoff, RunContextWrapper, Tool, UserError

from govern import Refused

from ..kit.texts import record
from ..kit.tools import error_text
from .functions import ServerGuard, function_guard
from .guards import Guard, Hook, outcome
from .local import CustomGuard, LocalShellGuard, PatchGuard, ShellGuard
from .turn import RunnerTurn

_HOSTED = {
    agents.WebSearchTool: "web_search",
    agents.FileSearchTool: "file_search",
    agents.CodeInterpreterTool: "code_interpreter",
    agents.ImageGenerationTool: "image_generation",
    agents.HostedMCPTool: "mcp",
    agents.ToolSearchTool: "tool_search",
    agents.ProgrammaticToolCallingTool: "programmatic_tool_calling",
}
_GUARD = "govern_guard"
_installing = threading.Lock()


def hosted_name(tool: Tool) -> str | None:
    """The policy's name for a tool that the provider runs."""
    if isinstance(tool, agents.ShellTool) and tool.executor is None:
        return "hosted_shell"
    return next((name for kind, name in _HOSTED.items() if isinstance(tool, kind)), None)


def guard(target: Tool | Handoff[Any, Any]) -> None:
    if not isinstance(target, Handoff) and hosted_name(target):
        return
    kind = next((each for base, each in _GUARDS.items() if isinstance(target, base)), None)
    if kind is None:
        raise UserError(f"govern cannot judge a {type(target).__name__}, so it does not let it be offered.")
    _install(kind, target)


def guard_servers(agent: Agent[Any]) -> None:
    for server in agent.mcp_servers:
        _install(ServerGuard, server)


def _install(kind: Callable[[Any], Guard], target: Any) -> None:
    with _installing:
        earlier: Guard | None = vars(target).get(_GUARD)
        if earlier is None or not earlier.covers(target):
            setattr(target, _GUARD, kind(target))


def is_guarded(tool: Tool) -> bool:
    return _GUARD in vars(tool)


def has_own_approval(tool: Tool) -> bool:
    setting = getattr(tool, "needs_approval", False)
    return bool(setting.original if isinstance(setting, Hook) else setting)


class _HandOffGuard(Guard):
    """Judges a hand-off before it happens, and tells the model of a refusal."""

    def __init__(self, target: Handoff[Any, Any]) -> None:
        super().__init__(target)
        self.hook("on_invoke_handoff", self.invoke)
        target.failure_error_function = target.failure_error_function or _raise
        self.hook("failure_error_function", self.explain)

    async def invoke(self, turn: RunnerTurn, context: RunContextWrapper[Any], arguments: str) -> Any:
        giver = turn.actor.name
        await turn.hand_off(self.target.agent_name, record(arguments or "{}"))
        try:
            return await self.originals["on_invoke_handoff"](context, arguments)
        except Exception:
            await turn.hand_off(giver)
            raise

    async def explain(self, _: RunnerTurn, context: RunContextWrapper[Any], error: Exception) -> Any:
        if isinstance(error, Refused):
            return error_text(error)
        return await outcome(self.originals["failure_error_function"], context, error)


_GUARDS: dict[type, Callable[[Any], Guard]] = {
    agents.FunctionTool: function_guard,
    agents.CustomTool: CustomGuard,
    agents.ShellTool: ShellGuard,
    agents.LocalShellTool: LocalShellGuard,
    agents.ApplyPatchTool: PatchGuard,
    Handoff: _HandOffGuard,
}


def _raise(_: RunContextWrapper[Any], error: Exception) -> NoReturn:
    raise error
