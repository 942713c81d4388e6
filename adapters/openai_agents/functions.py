"""The guards for function tools, which MCP tools and agents as tools are too."""

import copy
from contextvars import ContextVar
from typing import Any
from uuid import uuid4

from agents import (
    FunctionSpanData,
    FunctionTool,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolInputGuardrailData,
    get_current_span,
)
from agents.tool import (
    ToolOriginType,
    get_function_tool_origin,
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from govern import Actor, Denied

from ..kit.texts import arguments_text, as_text, record
from ..kit.tools import FOR_MODEL, ToolError, error_text
from ..kit.turns import holding
from .guards import EventArgs, Guard, Invoker, ToolGuard, outcome
from .turn import RunnerTurn, current, entrance

#: Stands for arguments that are no JSON object, which the SDK would otherwise put before a person.
MALFORMED = "malformed_arguments"

_GUARDRAIL = "govern_guard"
#: Inside a function tool, the id of its call and its name.
_running: ContextVar[tuple[str, str] | None] = ContextVar("govern_running", default=None)


class _FunctionGuard(ToolGuard):
    """Guards a tool whose input is a JSON object."""

    runs = "on_invoke_tool", Invoker

    def __init__(self, target: FunctionTool) -> None:
        super().__init__(target)
        # The SDK turns an exception into a result; this twin lets it through, to be logged as a failure.
        self.raising = copy.copy(target)
        self.raising.on_invoke_tool = self.originals["on_invoke_tool"]
        self.raising = set_function_tool_failure_error_function(copy.copy(self.raising), None)
        if target.output_json_schema:  # Only a guardrail may answer in another shape than the schema's.
            others = [each for each in target.tool_input_guardrails or () if each.name != _GUARDRAIL]
            target.tool_input_guardrails = [*others, ToolInputGuardrail(self.reject, _GUARDRAIL)]

    @property
    def name(self) -> str:
        return str(self.target.qualified_name)

    def calls(self, turn: RunnerTurn, call: str, request: Any) -> EventArgs:
        return {} if MALFORMED in request else {turn.event(call): request}

    async def asks_anyway(self, context: Any, request: Any, call: str) -> bool:
        # As the SDK does: a predicate is not trusted with arguments that validation would change.
        prepare = getattr(self.raising.on_invoke_tool, "prepare_arguments", None)
        if callable(self.originals["needs_approval"]) and prepare:
            prepared = prepare(as_text(request), self.target.name)
            if prepared is not None and not prepared.unchanged:
                return True
        return await super().asks_anyway(context, request, call)

    async def reject(self, data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
        turn = current.get()
        if turn and isinstance(denial := turn.judged.get(turn.event(data.context.tool_call_id)), Denied):
            return ToolGuardrailFunctionOutput.reject_content(error_text(denial))
        return ToolGuardrailFunctionOutput.allow()

    async def invoke(self, turn: RunnerTurn, context: ToolContext[Any], arguments: str) -> Any:
        call = context.tool_call_id
        if _running.get() == (turn.event(call), self.name):  # Its wrapper has been judged.
            return await self.raising.on_invoke_tool(context, arguments)
        args = record(arguments or "{}")
        if not isinstance(args, dict) or MALFORMED in args:
            return "The arguments have to be one JSON object."
        if call in turn.unasked and await self.asks_anyway(context, args, call):
            return "This tool needs an approval of its own. Call it again."
        try:
            return await self.perform(turn, context, args)
        except FOR_MODEL as error:
            return error_text(error)
        except Exception as error:
            told = await maybe_invoke_function_tool_failure_error_function(
                function_tool=self.target, context=context, error=error
            )
            if told is None:
                raise
            if span := get_current_span():
                span.set_error(
                    {"message": "Error running tool (non-fatal)", "data": {"tool_name": self.name}}
                )
            return await turn.actor.mask_async(told)

    async def perform(self, turn: RunnerTurn, context: ToolContext[Any], args: dict[str, Any]) -> Any:
        call = context.tool_call_id
        id = turn.event(call)
        if (outer := _running.get()) and outer[0] == id:  # Another tool has passed its own context on.
            call = uuid4().hex

        async def tool(restored: dict[str, Any]) -> Any:
            text = arguments_text(restored, self.target.params_json_schema)
            try:
                with holding(_running, (id, self.name)):
                    result = await self.raising.on_invoke_tool(context, text)
            finally:
                if (span := get_current_span()) and isinstance(span.span_data, FunctionSpanData):
                    span.span_data.output = None  # An MCP tool has put its raw result there.
            if id in turn.failed:
                turn.failed.remove(id)
                raise ToolError(_text(result))
            return result

        kept = await self.run(turn, call, args, tool)
        if isinstance(kept, str | dict | list):
            return kept
        # The SDK saves an object's `str`, which may show more than its fields.
        shown = await turn.actor.mask_async(str(kept))
        return kept if shown == str(kept) else shown


class _AgentGuard(_FunctionGuard):
    """A delegation. The runner that the tool starts takes it up, and returns the answer."""

    def judge(self, turn: RunnerTurn, id: str, args: dict[str, Any]) -> Actor:
        task = args["input"] if list(args) == ["input"] else args
        return turn.roster.delegate(turn.actor, _agent_behind(self.target) or self.name, task, id)

    async def perform(self, turn: RunnerTurn, context: ToolContext[Any], args: dict[str, Any]) -> Any:
        with holding(entrance, lambda *_: self.admitted(turn, turn.event(context.tool_call_id), args)):
            result = await self.raising.on_invoke_tool(context, as_text(args))
        return await turn.actor.mask_async(result)


def function_guard(tool: FunctionTool) -> Guard:
    return _AgentGuard(tool) if _agent_behind(tool) else _FunctionGuard(tool)


def _agent_behind(tool: FunctionTool) -> str | None:
    origin = get_function_tool_origin(tool)
    return origin.agent_name if origin and origin.type is ToolOriginType.AGENT_AS_TOOL else None


class ServerGuard(Guard):
    """The SDK shows a result's `isError` only to an MCP server's `custom_data_extractor`."""

    def __init__(self, target: Any) -> None:
        super().__init__(target)
        target.custom_data_extractor = getattr(target, "custom_data_extractor", None)
        self.hook("custom_data_extractor", self.extract)

    async def extract(self, turn: RunnerTurn, result: Any) -> Any:
        if result.is_error and (running := _running.get()):
            turn.failed.add(running[0])
        return await outcome(self.originals["custom_data_extractor"], result)


def _text(output: Any) -> str:
    parts = output if isinstance(output, list) else [output]
    return "\n".join(part["text"] for part in parts if "text" in part) or "The tool failed."
