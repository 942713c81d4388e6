"""Tool calls, and the transfers and agents that ADK passes off as tools."""

import copy
from typing import Any
from weakref import WeakSet

from google.adk.agents import LlmAgent
from google.adk.agents.context import Context
from google.adk.events import Event
from google.adk.sessions import Session
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.exit_loop_tool import exit_loop
from google.adk.tools.function_tool import FunctionTool
from google.adk.tools.transfer_to_agent_tool import transfer_to_agent
from google.genai import types

from govern import NeedsApproval, ToolUse

from ..kit.modes import Mode, resolved
from ..kit.tools import FOR_MODEL, ToolError, error_text, recorded, run_tool
from ..kit.turns import holding
from .contents import words
from .turns import AgentToolCall, called, calling, find_turn, is_called_by_parent, turn_of

_REJECTED = "This tool call is rejected."

#: The calls that have been judged. Any other was answered by a callback of the application's.
judged: WeakSet[Context] = WeakSet()


class _AwaitsUser(Exception):
    """Carries the notice of a tool that has asked for a confirmation or a credential, and will run again."""


async def before_tool(tool: BaseTool, args: dict[str, Any], tool_context: Context) -> Any:
    """An agent's last callback before a tool. It runs the tool itself, so nothing changes a judged call,
    and no value or raw exception reaches ADK.
    """
    return await ToolStep(tool, args, tool_context).response() if find_turn(tool_context.session) else None


def find_call(session: Session, id: str | None) -> tuple[str, Event, types.FunctionCall] | None:
    """The newest call with this id. Models reuse ids, so govern's own is qualified by the event's."""
    for event in reversed(session.events):
        for call in event.get_function_calls():
            if call.id == id:
                return f"{event.id}/{id}", event, call
    return None


class ToolStep:
    """One function call that ADK is about to run, from its admission to its response."""

    def __init__(self, tool: BaseTool, args: dict[str, Any], context: Context) -> None:
        turn = turn_of(context.session)
        self.turn, self.tool, self.args, self.context = turn, tool, args, context
        self.running = turn.agent_run(context.agent_name, context.branch)
        self.actor, self.offload = self.running.actor, turn.gov.offload
        found = find_call(context.session, context.function_call_id)
        self.id = found[0] if found else context.function_call_id
        self.is_refused = self.is_admitted = False
        judged.add(context)

    async def response(self) -> Any:
        """None leaves the call to ADK."""
        if self._only_steers():
            return None
        try:
            await self._review()
            if _function(self.tool) is transfer_to_agent:
                await self._transfer()
                return None
            if isinstance(self.tool, AgentTool):
                return await self._delegate(self.tool)
            return await self._call()
        except FOR_MODEL as error:
            if isinstance(error, NeedsApproval) and not self.is_admitted:
                self._pause(error)
            return self._error(error)

    async def supplied(self, result: Any) -> Any:
        """Judge a result that a callback gave in the tool's place."""
        try:
            use = await self.actor.call_async(self.tool.name, self.args, id=self.id)
            return recorded(use) if use.has_run else await self.offload(use.finish, result)
        except FOR_MODEL as error:
            return self._error(error)

    def _only_steers(self) -> bool:
        """Whether it only starts or ends an agent, which is judged as that, or stands for no tool."""
        tool = self.tool
        if isinstance(tool, AgentTool):
            return is_called_by_parent(tool.agent)
        if type(tool).__module__.startswith("google.adk.") and not isinstance(tool, FunctionTool):
            if tool.name == "finish_task":
                self.running.said, self.running.waits = self.args, False
            return tool.name in ("finish_task", "set_model_response") or type(tool) is BaseTool
        return _function(tool) is exit_loop

    async def _review(self) -> None:
        if (answer := self.context.tool_confirmation) is None:
            return
        for event in reversed(self.context.session.events):
            if asked := event.actions.requested_tool_confirmations.get(self.context.function_call_id or ""):
                if isinstance(asked.payload, dict) and (held := asked.payload.get("govern")):
                    self.is_refused = not answer.confirmed
                    by = self.context.user_id
                    await self.actor.review_async(held["event"], approved=answer.confirmed, by=by)
                return

    def _error(self, error: Exception) -> dict[str, str]:
        self.context.actions.transfer_to_agent = None
        response = {"error": error_text(error)}
        self.turn.note_judged([response])
        return response

    def _pause(self, held: NeedsApproval) -> None:
        # ADK resumes neither an `AgentTool`'s runner nor a call that it has resumed once.
        if not self.turn.is_delegated and self.context.tool_confirmation is None:
            payload = {"govern": {"run": self.actor.run, "event": held.decision.id}}
            self.context.request_confirmation(hint=held.decision.reason, payload=payload)
            self.context.actions.skip_summarization = True

    async def _transfer(self) -> None:
        to, reason = self.args.get("agent_name"), self.args.get("transfer_reason")
        if not isinstance(to, str):
            raise ToolError("agent_name has to name an agent.")
        if self.is_refused:
            raise ToolError(_REJECTED)
        await self.offload(self.turn.transfer, self.running, to, reason or self._last_words(), self.id)

    def _last_words(self) -> str:
        """From the session, because an approved transfer has to come again with the same task."""
        own = (event for event in reversed(self.context.session.events) if event.author == self.actor.name)
        return next(filter(None, (words(event.content) for event in own)), "")

    async def _delegate(self, tool: AgentTool) -> Any:
        if self.is_refused:
            raise ToolError(_REJECTED)
        task = self.args["request"] if list(self.args) == ["request"] else self.args
        helper = await self.offload(self.turn.roster.delegate, self.actor, tool.agent.name, task, self.id)
        delegation, tool, self.is_admitted = AgentToolCall(helper), copy.copy(tool), True
        tool.include_plugins = True  # Or its agent would act unseen.
        try:
            with holding(called, delegation):
                result = await tool.run_async(args=self.args, tool_context=self.context)
            last = delegation.turn.speaker.actor if delegation.turn else helper  # It may have transferred.
            return _as_response(await last.answer_async(result))
        except Exception as error:  # noqa: BLE001 - Its agent's steps have masked it.
            failure = error
        finally:
            await helper.close_async()
        return await self._recover(failure)

    async def _call(self) -> Any:
        use = await self.actor.call_async(self.tool.name, self.args, id=self.id)
        self.is_admitted = True
        try:
            with holding(called, None), holding(calling, self.running):
                mode = Mode(self.turn.gov)
                result = await run_tool(
                    mode, self._run, use, finish=self._finish, is_pause=lambda e: isinstance(e, _AwaitsUser)
                )
        except _AwaitsUser as pause:
            asked = self.context.actions.requested_tool_confirmations
            asked.update(await self.actor.mask_async(asked))
            return await self.actor.mask_async(pause.args[0])
        except Exception as error:  # noqa: BLE001
            return await self._recover(error)
        return _as_response(result)

    async def _run(self, args: dict[str, Any]) -> Any:
        context, actions = self.context, self.context.actions
        if self.is_refused:  # Even if someone else has approved it meanwhile.
            raise ToolError(_REJECTED)
        if await self.tool.check_require_confirmation(args, context) is True:
            if context.tool_confirmation is None:
                context.request_confirmation(hint=f"Please approve or reject the call of {self.tool.name}.")
                actions.skip_summarization = True
                raise _AwaitsUser(
                    {"error": "This tool call requires confirmation, please approve or reject."}
                )
            if not context.tool_confirmation.confirmed:
                raise ToolError(_REJECTED)
        result = await self.tool.run_async(args=args, tool_context=context)
        if actions.requested_tool_confirmations or actions.requested_auth_configs:
            raise _AwaitsUser(_as_response(result))
        return result

    def _finish(self, use: ToolUse, result: Any) -> Any:
        if self.tool.is_long_running and not result:
            return {}  # The application sends the result later.
        result = use.finish(result)
        self.turn.note_judged([result, {"result": result}])
        if to := self.context.actions.transfer_to_agent:
            self.turn.transfer(self.running, to, self.context.actions.transfer_reason)
        return result

    async def _recover(self, error: Exception) -> Any:
        """ADK calls its error callbacks only for a tool that it ran itself."""
        if isinstance(error, FOR_MODEL):
            raise error
        invocation = self.context.get_invocation_context()
        given: dict[str, Any] = {"tool": self.tool, "tool_context": self.context, "error": error}
        response: Any = await invocation.plugin_manager.run_on_tool_error_callback(
            tool_args=self.args, **given
        )
        agent = invocation.agent
        callbacks: list[Any] = agent.canonical_on_tool_error_callbacks if isinstance(agent, LlmAgent) else []
        for callback in callbacks:
            if response is None:
                response = await resolved(callback(args=self.args, **given))
        if response is None:
            raise error
        return response


def _function(tool: BaseTool) -> object:
    return tool.func if isinstance(tool, FunctionTool) else None


def _as_response(result: Any) -> Any:
    """On None, ADK would run the tool itself."""
    return {"result": None} if result is None else result
