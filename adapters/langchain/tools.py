"""Tool calls and hand-off tools, in `create_agent` and in a `ToolNode`."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial, wraps
from typing import Any

from langchain_core.callbacks import AsyncCallbackManager, CallbackManager
from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand, is_invalid_resume
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import Runtime
from langgraph.types import Command

from govern import Actor, Denied, InputError, Refused, ToolUse

from ..kit.modes import SYNC, Mode, completed, resolved
from ..kit.texts import as_text
from ..kit.tools import FOR_MODEL, error_text, run_tool
from ..kit.turns import holding
from .messages import messages_in, stamped
from .pauses import settled
from .results import each_part, finished, hidden
from .roster import CallingAgent, GraphRoster, caller, last_words
from .store import GovernedStore
from .tracing import untraced

Handler = Callable[[ToolCallRequest], Any]
Verdict = ToolUse | Refused

#: The calls that share the running node, by their ids, each with its verdict unless it is a hand-off.
_batch: ContextVar[dict[str, Verdict | None] | None] = ContextVar("govern.langchain.batch", default=None)


async def call_tool(mode: Mode, roster: GraphRoster, request: ToolCallRequest, handler: Handler) -> Any:
    call = await mode.take(_ToolRun, mode, roster, request, handler)
    return await (call.hand_off() if request.tool_call["name"] in roster.handoffs else call.run())


class GovernedToolNode(ToolNode):
    """Its calls run side by side, but share one row of answers. So they are judged first, in order."""

    def __init__(self, roster: GraphRoster, tools: Sequence[Any], **options: Any) -> None:
        def wrap(request: ToolCallRequest, handler: Handler) -> Any:
            return completed(call_tool(SYNC, roster, request, handler))

        wrap_async = partial(call_tool, Mode(roster.gov), roster)
        super().__init__(tools, wrap_tool_call=wrap, awrap_tool_call=wrap_async, **options)
        self._roster, self._history = roster, options.get("messages_key", "messages")

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        with holding(_batch, completed(self._verdicts(SYNC, input, config))):
            return super().invoke(input, config, **kwargs)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        with holding(_batch, await self._verdicts(Mode(self._roster.gov), input, config)):
            return await super().ainvoke(input, config, **kwargs)

    async def _verdicts(self, mode: Mode, state: Any, config: RunnableConfig | None) -> Any:
        """Judge the node's calls. One that comes by `Send` has a task of its own, and is judged there."""
        roster, messages = self._roster, messages_in(state, self._history)
        if not messages and isinstance(state, list) and len(state) > 1:
            raise InputError("send a governed ToolNode its messages, or one call at a time")
        calls = next((each.tool_calls for each in reversed(messages) if isinstance(each, AIMessage)), [])
        actor = await mode.take(
            roster.holder, roster.entry(), _history_of(messages, calls[0]) if calls else []
        )
        return {
            id: None if call["name"] in roster.handoffs else await _judged(mode, actor, id, call)
            for id, call in {_id(config, call): call for call in calls}.items()
        }


class _ToolRun:
    """One call that a model has made."""

    def __init__(self, mode: Mode, roster: GraphRoster, request: ToolCallRequest, handler: Handler) -> None:
        self._mode, self._roster, self._request, self._handler = mode, roster, request, handler
        self._call = request.tool_call
        self._messages = _history_of(request.state, self._call)
        self._actor = roster.holder(roster.entry(request.state, request.runtime.context), self._messages)
        self._id, batch = _id(request.runtime.config, self._call), _batch.get() or {}
        self._verdict = batch.get(self._id)
        self._caller = CallingAgent(roster, self._actor, self._id, self._id not in batch or len(batch) == 1)
        self._tool: Any = None

    async def hand_off(self) -> Any:
        """Run a hand-off tool. It gets placeholders, so it can be traced as it is."""
        mode, actor, args = self._mode, self._actor, self._call["args"]

        def stamp(message: BaseMessage) -> BaseMessage:
            is_reply = isinstance(message, ToolMessage) and message.tool_call_id == self._call["id"]
            return stamped(message, heir.saved) if is_reply else message

        try:
            with holding(caller, self._caller), actor.acting():
                output = await resolved(self._handler(self._overridden(args, is_traced=True)))
            if not _goes_on(output):
                return await mode.take(hidden, actor, output)
            task = next(iter(args.values())) if len(args) == 1 else args or last_words(self._messages)
            send = partial(self._roster.hand_off, actor, self._roster.handoffs[self._call["name"]], task)
            heir = await (settled(mode, actor, self._id, send) if self._caller.may_pause else mode.take(send))
            return each_part(await mode.take(hidden, actor, output), stamp, lambda value: value)
        except Exception as error:  # noqa: BLE001
            return await self._failed(error)

    async def run(self) -> Any:
        verdict = self._verdict or await _judged(self._mode, self._actor, self._id, self._call)
        span = await resolved(self._span())
        try:
            output = await (self._failed(verdict) if isinstance(verdict, Refused) else self._output(verdict))
        except Exception as error:
            await resolved(span.on_tool_error(error))
            raise
        await resolved(span.on_tool_end(output))
        return output

    async def _output(self, use: ToolUse) -> Any:
        try:
            output = await run_tool(self._mode, self._invoke, use, finish=self._finish, is_pause=_is_pause)
        except Exception as error:  # noqa: BLE001
            return await self._failed(error)
        if isinstance(output, ParentCommand):
            raise output
        return self._reply(as_text(output)) if use.has_run else output

    async def _invoke(self, args: dict[str, Any]) -> Any:
        try:
            with holding(caller, self._caller), untraced():
                return await resolved(self._handler(self._overridden(args, is_traced=False)))
        except ParentCommand as command:  # It is the tool's result.
            return command
        except GraphInterrupt as pause:  # Its question is saved and streamed.
            for question in pause.args[0]:
                question.value = await self._mode.take(self._actor.mask, question.value)
            raise

    def _finish(self, use: ToolUse, output: Any) -> Any:
        if isinstance(output, ParentCommand):
            return ParentCommand(finished(self._actor, use, output.args[0]))
        return finished(self._actor, use, output, self._tool and self._tool.returned)

    async def _failed(self, error: Exception) -> ToolMessage:
        """End the grants that the tool gave, and tell the model or raise."""
        while self._caller.delegates and not _is_pause(error):
            await self._mode.take(self._caller.delegates.pop().close)
        if not isinstance(error, FOR_MODEL):
            raise error
        return self._reply(error_text(error), status="error")

    def _span(self) -> Any:
        """Stand in for the tool's own span, which would show its arguments and result in the clear."""
        config, tool, args = self._request.runtime.config, self._request.tool, self._call["args"]
        callbacks = (AsyncCallbackManager if self._mode.is_async else CallbackManager).configure(
            config.get("callbacks"),
            tool.callbacks if tool else None,
            inheritable_tags=config.get("tags"),
            local_tags=tool.tags if tool else None,
            inheritable_metadata=config.get("metadata"),
            local_metadata=tool.metadata if tool else None,
        )
        described = {"name": self._call["name"], "description": tool.description if tool else ""}
        return callbacks.on_tool_start(described, str(args), inputs=args, tool_call_id=self._call["id"])

    def _reply(self, text: str, **fields: Any) -> ToolMessage:
        return ToolMessage(text, name=self._call["name"], tool_call_id=self._call["id"], **fields)

    def _overridden(self, args: dict[str, Any], *, is_traced: bool) -> ToolCallRequest:
        request, actor = self._request, self._actor
        given = request.runtime
        changes: dict[str, Any] = {"stream_writer": lambda chunk: given.stream_writer(actor.mask(chunk))}
        if given.store is not None:
            changes["store"] = GovernedStore(self._roster.gov, given.store, actor, for_tool=not is_traced)
        # `get_store` and `get_stream_writer` read the runtime that stands in the config.
        settings = {
            key: value.override(**changes) if isinstance(value, Runtime) else value
            for key, value in given.config.get("configurable", {}).items()
        }
        config: RunnableConfig = {**given.config, "configurable": settings}
        if not is_traced:
            config["callbacks"] = []
        changes |= {"config": config, "mask": actor.mask}
        runtime = _MaskingRuntime(**vars(given) | changes)
        self._tool = request.tool and _Configured(request.tool, config)
        return replace(request, tool_call={**self._call, "args": args}, tool=self._tool, runtime=runtime)


@dataclass
class _MaskingRuntime(ToolRuntime[Any, Any]):
    """A tool's runtime that masks its progress reports."""

    mask: Any = field(default=None, repr=False)

    def emit_output_delta(self, delta: Any) -> None:
        super().emit_output_delta(self.mask(delta))


class _Configured:
    """A tool that runs under our config. `ToolNode` lets a wrapper change the tool, but not the config."""

    def __init__(self, tool: BaseTool, config: RunnableConfig) -> None:
        is_untraced = config.get("callbacks") == []
        self._tool = tool.model_copy(update={"callbacks": None, "verbose": False} if is_untraced else {})
        self._config = config
        #: What the tool's function gave, before LangChain made a message of it.
        self.returned: Any = None

        @wraps(tool._run)
        def run(*args: Any, **kwargs: Any) -> Any:
            return self._note(tool._run(*args, **kwargs))

        @wraps(tool._arun)
        async def run_async(*args: Any, **kwargs: Any) -> Any:
            return self._note(await tool._arun(*args, **kwargs))

        vars(self._tool).update(_run=run, _arun=run_async)

    def _note(self, value: Any) -> Any:
        has_artifact = self._tool.response_format == "content_and_artifact" and isinstance(value, tuple)
        self.returned = value[0] if has_artifact else value
        return value

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tool, name)

    def invoke(self, call: Any, _: object = None) -> Any:
        return self._tool.invoke(call, self._config)

    async def ainvoke(self, call: Any, _: object = None) -> Any:
        return await self._tool.ainvoke(call, self._config)


async def _judged(mode: Mode, actor: Actor, id: str, call: ToolCall) -> Verdict:
    try:
        return await settled(mode, actor, id, lambda each: actor.call(call["name"], call["args"], id=each))
    except Denied as denial:
        return denial


def _is_pause(error: Exception) -> bool:
    return isinstance(error, GraphBubbleUp) or is_invalid_resume(error)


def _id(config: RunnableConfig | None, call: ToolCall) -> str:
    """Models use an id again in later turns. A node's task is its own, and the same when it resumes."""
    for value in (config or {}).get("configurable", {}).values():
        if isinstance(value, Runtime) and value.execution_info:
            return f"{value.execution_info.task_id}/{call['id']}"
    raise InputError("a governed tool runs only in a node of a graph")


def _history_of(state: Any, call: ToolCall) -> list[BaseMessage]:
    """The messages up to the one that made the call, under whichever key the state has them."""
    fields = state if isinstance(state, dict) else getattr(state, "__dict__", {"messages": state})
    for key in fields:
        messages = messages_in(fields, key)
        for at in reversed(range(len(messages))):
            if any(each["id"] == call["id"] for each in getattr(messages[at], "tool_calls", ())):
                return messages[: at + 1]
    return messages_in(state)


def _goes_on(output: Any) -> bool:
    if isinstance(output, list):
        return any(map(_goes_on, output))
    return isinstance(output, Command) and bool(output.goto)
