"""A graph's edges: its input is masked before LangGraph saves or traces it, and its answer restored after."""

import json
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, convert_to_messages
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, GraphOutput

from govern import Actor, InputError

from ..kit.modes import SYNC, Mode, completed, each_of, resolved
from ..kit.turns import KEY, Stamp, User
from .messages import messages_in, saying, stamp_on
from .pauses import addressed, settled
from .roster import TURN, GraphRoster, GraphTurn, caller, current_turn
from .store import GovernedStore
from .tools import GovernedToolNode

_PAUSE = "__interrupt__"


class GovernedGraph(Runnable[Any, Any]):
    """Runs like the graph, and has its other methods, such as `get_state`."""

    def __init__(self, roster: GraphRoster, graph: Any, agent: str) -> None:
        _refuse_ungoverned_tools(graph)
        self._roster, self._graph, self._agent, self.name = roster, graph, agent, graph.name
        self._async = Mode(roster.gov)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._graph, name)

    # `Runnable` has its own of these, so `__getattr__` is not asked.
    get_graph: Any = property(attrgetter("_graph.get_graph"))
    get_input_schema: Any = property(attrgetter("_graph.get_input_schema"))
    get_output_schema: Any = property(attrgetter("_graph.get_output_schema"))
    get_input_jsonschema: Any = property(attrgetter("_graph.get_input_jsonschema"))
    get_output_jsonschema: Any = property(attrgetter("_graph.get_output_jsonschema"))

    def copy(self, update: dict[str, Any] | None = None) -> "GovernedGraph":
        return GovernedGraph(self._roster, self._graph.copy(update), self._agent)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        if current_turn():
            return self._graph.invoke(input, config, **kwargs)
        if kwargs.get("stream_mode", "values") != "values":
            return list(self.stream(input, config, **kwargs))
        call = completed(self._begin(SYNC, input, config, kwargs))
        return call.answered(call.graph.invoke(call.input, call.config, **kwargs))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        if current_turn():
            return await self._graph.ainvoke(input, config, **kwargs)
        if kwargs.get("stream_mode", "values") != "values":
            return [chunk async for chunk in self.astream(input, config, **kwargs)]
        call = await self._begin(self._async, input, config, kwargs)
        output = await call.graph.ainvoke(call.input, call.config, **kwargs)
        return await self._async.take(call.answered, output)

    def stream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Iterator[Any]:
        if current_turn():
            yield from self._graph.stream(input, config, **kwargs)
            return
        call = completed(self._begin(SYNC, input, config, kwargs))
        yield from map(call.shown, call.graph.stream(call.input, call.config, **kwargs))
        call.end_stream()

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Any]:
        if current_turn():
            async for chunk in self._graph.astream(input, config, **kwargs):
                yield chunk
            return
        call = await self._begin(self._async, input, config, kwargs)
        async for chunk in call.graph.astream(call.input, call.config, **kwargs):
            yield await self._async.take(call.shown, chunk)
        await self._async.take(call.end_stream)

    async def _begin(
        self, mode: Mode, input: Any, config: RunnableConfig | None, options: Any
    ) -> "_GraphCall":
        graph, stamp, context = self._graph, None, options.get("context")
        id = merge_configs(graph.config, config).get("configurable", {}).get("thread_id")
        if id is not None and isinstance(saver := graph.checkpointer, BaseCheckpointSaver):
            thread: RunnableConfig = {"configurable": {"thread_id": str(id), "checkpoint_ns": ""}}
            stamp = await _saved_stamp(mode, saver, thread)
            if isinstance(input, Command) and input.resume is not None:
                get_state = graph.aget_state if mode.is_async else graph.get_state
                state = await resolved(get_state(config or thread))
                input = replace(input, resume=addressed(input.resume, state.interrupts))
        if callable(self._roster.user) and isinstance(context, dict) and graph.context_schema:
            context = graph.context_schema(**context)  # As LangGraph gives it to a node.
        admit, calling = partial(self._admit, input, stamp, self._roster.user_in(context)), caller.get()
        if calling and calling.may_pause:
            entry, input = await settled(mode, calling.actor, calling.next_id(self._agent), admit)
        else:
            entry, input = await mode.take(admit, calling.next_id(self._agent) if calling else None)
        return _GraphCall(self._roster, graph, entry, input, config)

    def _admit(self, input: Any, stamp: Stamp | None, user: User, id: str | None) -> tuple[Actor, Any]:
        """The agent that takes an input, and the input as the graph may hold it."""
        roster, is_command = self._roster, isinstance(input, Command)
        messages, data = _split(given := input.update if is_command else input)
        # Text that answers the application's own `interrupt` is the user's word, as a request is.
        spoken = convert_to_messages([input.resume]) if is_command and isinstance(input.resume, str) else []
        if stamp and not (messages or data or spoken):
            entry = roster.restore(stamp, user)
        else:
            run = stamp["run"] if stamp else None
            entry, kept = roster.admit(self._agent, [*messages, *spoken], data, run, user, id)
            messages = kept[: len(messages)]
        given = entry.mask(data) | {"messages": messages} if messages else entry.mask(given)
        return entry, replace(input, update=given, resume=entry.mask(input.resume)) if is_command else given


class _GraphCall:
    """One invocation, from its admitted input to its answer."""

    def __init__(self, roster: GraphRoster, graph: Any, entry: Actor, input: Any, config: Any) -> None:
        self._roster, self.input, self._turn = roster, input, GraphTurn(entry, caller.get())
        self.config = merge_configs(
            config, {"configurable": {TURN: self._turn}, "metadata": {KEY: json.dumps(entry.saved)}}
        )
        store = graph.store and GovernedStore(roster.gov, graph.store, entry, for_tool=False)
        self.graph = graph.copy({"store": store}) if store else graph
        self._told: dict[str | None, Any] = {}
        self._newest: list[BaseMessage] = []
        self._is_paused = False

    def answered(self, output: Any) -> Any:
        if isinstance(output, GraphOutput):
            return output if output.interrupts else replace(output, value=self.answered(output.value))
        if isinstance(output, dict) and _PAUSE in output:
            return output
        messages = messages_in(output)
        if not isinstance(output, dict):
            return self._roster.holder(self._turn.entry, messages).answer(output)
        data = {key: value for key, value in output.items() if key != "messages" or not messages}
        last, data = self._roster.answer(self._turn.entry, messages, data)
        return output | data | ({"messages": [*messages[:-1], last]} if last else {})

    def shown(self, chunk: Any) -> Any:
        """A chunk of any stream mode, with each answer of this turn as the user may read it."""
        if isinstance(chunk, AIMessage):
            return self._message(chunk)
        if type(chunk) in (list, tuple):
            return type(chunk)(map(self.shown, chunk))
        if type(chunk) is not dict:
            return chunk
        self._is_paused |= _PAUSE in chunk or bool(chunk.get("interrupts"))
        shown = {key: self.shown(value) for key, value in chunk.items()}
        if (response := chunk.get("structured_response")) is not None and not self._turn.entry.origin:
            shown["structured_response"] = self._once(repr(response), self._turn.entry.answer, response)
        return shown

    def end_stream(self) -> None:
        """A delegate returns when its stream ends."""
        if self._turn.entry.origin and not self._is_paused:
            self._roster.answer(self._turn.entry, self._newest, None)

    def _message(self, message: AIMessage) -> AIMessage:
        if isinstance(message, AIMessageChunk) or message.tool_calls or message.id not in self._turn.written:
            return message
        self._newest = [message]
        if self._turn.entry.origin or "agent" not in (stamp := stamp_on(message)):
            return message
        return saying(message, self._once(message.id, self._roster.restore(stamp).answer, str(message.text)))

    def _once(self, key: str | None, answer: Callable[[Any], Any], value: Any) -> Any:
        if key not in self._told:
            self._told[key] = answer(value)
        return self._told[key]


def _split(input: Any) -> tuple[list[BaseMessage], Any]:
    if not isinstance(input, dict) or not input.get("messages"):
        return [], input
    given = input["messages"]
    data = {key: value for key, value in input.items() if key != "messages"}
    return convert_to_messages(given if isinstance(given, list) else [given]), data


async def _saved_stamp(mode: Mode, saver: Any, thread: RunnableConfig) -> Stamp | None:
    saved = [await resolved((saver.aget_tuple if mode.is_async else saver.get_tuple)(thread))]
    if saved[0] and KEY not in saved[0].metadata:  # `update_state` saves a checkpoint without one.
        saved = [each async for each in each_of((saver.alist if mode.is_async else saver.list)(thread))]
    return next((json.loads(each.metadata[KEY]) for each in saved if each and KEY in each.metadata), None)


def _refuse_ungoverned_tools(graph: Any) -> None:
    nodes = getattr(graph, "nodes", {})
    is_agent = "GovernMiddleware.before_agent" in nodes
    for name, node in nodes.items():
        if isinstance(node.bound, ToolNode) and not (is_agent or isinstance(node.bound, GovernedToolNode)):
            raise InputError(
                f"the tools in node {name!r} are not governed; "
                "give its agent the GovernMiddleware, or make the node with GovernMiddleware.tool_node(…)"
            )
        for subgraph in node.subgraphs:
            _refuse_ungoverned_tools(subgraph)
