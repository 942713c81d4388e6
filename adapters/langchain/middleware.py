"""The one object that governs a team."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, NotRequired, TypeVar, cast

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain.agents.middleware.types import ExtendedModelResponse, PrivateStateAttr
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import Runnable
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.runtime import Runtime
from langgraph.types import Command, TracePolicy, omit_payload

from govern import Governor, InputError

from ..kit.modes import SYNC, Mode, completed
from ..kit.turns import KEY, Narrow, UserSource
from .graphs import GovernedGraph
from .messages import is_summary, saying, stamp_on, stamped
from .models import governed_model
from .pauses import settled
from .roster import GraphRoster, agent_name, caller, current_turn
from .tools import GovernedToolNode, call_tool

Model = TypeVar("Model", bound=Runnable[Any, Any])
Update = dict[str, Any] | None


class _StampedState(AgentState[Any]):
    """An agent's state, with the stamp of the agent that the invocation began with."""

    govern: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]


class GovernMiddleware(AgentMiddleware[Any, Any, Any]):
    """List it last in the `middleware` of each `create_agent`, whose `name` is the agent's in the policy."""

    state_schema = _StampedState
    # Its own spans would show the request before it is masked, and the answer once it is restored.
    trace_policy = TracePolicy(process_inputs=omit_payload, process_outputs=omit_payload)

    def __init__(
        self,
        gov: Governor,
        *,
        handoffs: Mapping[str, str] | None = None,
        narrow: Narrow | None = None,
        user: UserSource = None,
    ) -> None:
        """`handoffs` maps each tool that only calls an agent, or goes to one by `Command`, to that agent.

        `narrow` maps an agent to the `tools`, `args`, `budget` and `ttl` of the grants that it is given.
        `user` is on whose behalf a run acts, or a function that reads that from the invocation's `context`.
        """
        self._roster = GraphRoster(gov, dict(narrow or {}), user, dict(handoffs or {}))
        self._async = Mode(gov)

    @property
    def name(self) -> str:
        return "GovernMiddleware"

    def graph(self, graph: Runnable[Any, Any], *, agent: str | None = None) -> Any:
        """A compiled graph or agent whose input is masked before it is saved or traced.

        `agent` gets the request; by default it is the graph's name.
        """
        return GovernedGraph(self._roster, graph, agent or graph.get_name())

    def model(self, model: Model, *, agent: str | None = None) -> Model:
        """A chat model for a node of your own. Without `agent`, it acts for whoever holds the turn."""
        return cast(Model, governed_model(self._roster, model, agent))

    def tool_node(self, tools: Sequence[Any], **options: Any) -> ToolNode:
        """A `ToolNode` that judges each call as that of the agent whose model made it."""
        return GovernedToolNode(self._roster, tools, **options)

    def before_agent(self, state: Any, runtime: Runtime[Any]) -> Update:
        return completed(self._begin(SYNC, state, runtime))

    async def abefore_agent(self, state: Any, runtime: Runtime[Any]) -> Update:
        return await self._begin(self._async, state, runtime)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
        governed, summaries = self._governed(request)
        return _checked(handler(governed), summaries)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
        governed, summaries = await self._async.take(self._governed, request)
        return _checked(await handler(governed), summaries)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        return completed(call_tool(SYNC, self._roster, request, _last(handler)))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        return await call_tool(self._async, self._roster, request, _last(handler))

    def after_agent(self, state: Any, runtime: Runtime[Any]) -> Update:
        return None if current_turn() else self._answer(state, runtime)

    async def aafter_agent(self, state: Any, runtime: Runtime[Any]) -> Update:
        return None if current_turn() else await self._async.take(self._answer, state, runtime)

    async def _begin(self, mode: Mode, state: Any, runtime: Runtime[Any]) -> Update:
        if current_turn():
            return None
        given, run = state["messages"], state.get(KEY, {}).get("run")
        admit = partial(self._roster.admit, _agent(), given, None, run, self._roster.user_in(runtime.context))
        if (calling := caller.get()) and runtime.execution_info:
            actor, messages = await settled(mode, calling.actor, runtime.execution_info.task_id, admit)
        else:
            actor, messages = await mode.take(admit, None)
        changed = [new for old, new in zip(given, messages, strict=True) if new != old]
        return {KEY: actor.saved, "messages": changed}

    def _governed(self, request: ModelRequest[Any]) -> tuple[ModelRequest[Any], list[BaseMessage]]:
        """The request with a governed model, and the new summaries in it with their rules put back."""
        roster = self._roster
        actor = roster.acting(
            _agent(), roster.entry(request.state, request.runtime.context), request.state["messages"]
        )
        summaries = {
            each.id: stamped(saying(each, actor.compact(str(each.text))), {"run": actor.run})
            for each in request.messages
            if is_summary(each) and not stamp_on(each)
        }
        messages = [summaries.get(each.id, each) if is_summary(each) else each for each in request.messages]
        saved = {each.id for each in request.state["messages"]}
        return (
            request.override(model=governed_model(roster, request.model, actor), messages=messages),
            [each for each in summaries.values() if each.id in saved],
        )

    def _answer(self, state: Any, runtime: Runtime[Any]) -> Update:
        entry, response = self._roster.entry(state, runtime.context), state.get("structured_response")
        data = {} if response is None else {"structured_response": response}
        last, data = self._roster.answer(entry, state["messages"], data)
        return {**data, "messages": [last]} if last else data


def _agent() -> str:
    if (name := agent_name()) is None:
        raise InputError("give create_agent the agent's name in the policy, as name=…")
    return name


def _last(handler: Callable[[ToolCallRequest], Any]) -> Callable[[ToolCallRequest], Any]:
    """Between us and the tool, a middleware could read, change or repeat a call that has been judged."""
    if handler.__module__ != ToolNode.__module__:
        raise InputError("a later middleware wraps tool calls; list GovernMiddleware last")
    return handler


def _checked(
    response: ModelResponse[Any], summaries: list[BaseMessage]
) -> ModelResponse[Any] | ExtendedModelResponse[Any]:
    if any(isinstance(each, AIMessage) and not stamp_on(each) for each in response.result):
        raise InputError("a later middleware replaced the governed model; list GovernMiddleware last")
    return ExtendedModelResponse(response, Command(update={"messages": summaries})) if summaries else response
