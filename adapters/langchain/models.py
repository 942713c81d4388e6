"""A chat model that LangChain sees only placeholders of, around one that gets what it may read."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Self, cast

from langchain_core.callbacks import BaseRunManager
from langchain_core.globals import get_llm_cache
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, SystemMessage
from langchain_core.messages.utils import message_chunk_to_message
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable, RunnableConfig, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase, RunnableParallel, RunnableSequence
from pydantic import Field

from govern import Actor, InputError, Refused

from ..kit.models import briefed, masking_errors, offer
from ..kit.modes import SYNC, Mode, completed, each_of, resolved
from ..kit.texts import as_text
from .messages import MESSAGES, SUMMARY, readable_by, saying, stamped
from .roster import GraphRoster, agent_name, current_turn
from .tracing import untraced

#: Tools that a provider defines and the application runs. They are judged when they are called.
_CLIENT_TOOLS = ("function", "custom", "object", "bash_", "text_editor_", "computer_2", "memory_")
_NAMES = ("model_name", "model", "model_id")
_SCHEMA_KEYS = {"name", "title", "toolSpec", "function_declarations", "cachePoint"}


def governed_model(roster: GraphRoster, model: Any, agent: Actor | str | None) -> Any:
    """Govern the chat models themselves, so that each is judged by its own name, and all else is masked."""
    found: list[BaseChatModel] = []

    def govern(each: BaseChatModel) -> BaseChatModel:
        found.append(each)
        return GovernedChatModel.around(roster, each, agent)

    governed = _each_model(model, govern)
    if not found:
        raise InputError(
            f"cannot tell which model a {type(model).__name__} calls; "
            "give a chat model, such as init_chat_model(NAME) with no configurable fields"
        )
    return governed


def _each_model(part: Any, change: Callable[[BaseChatModel], Runnable[Any, Any]]) -> Runnable[Any, Any]:
    """A copy of a runnable with a change made to each chat model in it."""
    visit, fields = partial(_each_model, change=change), dict[str, Any]()
    match part:
        case BaseChatModel():
            return change(part)
        case RunnableSequence():
            return RunnableSequence(*map(visit, part.steps), name=part.name)
        case RunnableBindingBase():
            fields = {"bound": visit(part.bound)}
        case RunnableWithFallbacks():
            fields = {"runnable": visit(part.runnable), "fallbacks": list(map(visit, part.fallbacks))}
        case RunnableParallel():
            fields = {"steps__": {key: visit(step) for key, step in part.steps__.items()}}
    return cast(Runnable[Any, Any], part.model_copy(update=fields) if fields else part)


class GovernedChatModel(BaseChatModel):
    """Stands before a chat model, and judges each request and response."""

    roster: Any = Field(exclude=True, repr=False)
    inner: Any = Field(exclude=True, repr=False)
    #: Who calls it: an `Actor`, an agent's name, or None for the agent in whose node it runs.
    agent: Any = Field(exclude=True, repr=False)
    model_name: str
    hosted: list[str] = []

    @classmethod
    def around(cls, roster: GraphRoster, model: BaseChatModel, agent: Actor | str | None) -> Self:
        if isinstance(model, cls):
            return model.model_copy(update={"agent": agent})
        names = {key: getattr(model, key, None) for key in _NAMES}
        callbacks = model.callbacks
        if callbacks or model.cache or get_llm_cache():
            model = model.model_copy(update={"callbacks": None, "cache": False})  # Both would keep values.
        return cls(
            roster=roster,
            inner=model,
            agent=agent,
            model_name=_name(names, type(model).__name__),
            callbacks=callbacks,
            profile=model.profile,
            cache=False,
        )

    @property
    def _llm_type(self) -> str:
        return "governed"

    # `with_fallbacks` reads these return types, and passes a call on to each model only for a `Runnable`.
    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Runnable[Any, AIMessage]:
        bound, name = self.inner.bind_tools(tools, **kwargs), _name(kwargs, self.model_name)
        return self.model_copy(update={"inner": bound, "hosted": _hosted(tools), "model_name": name})

    def with_structured_output(self, schema: Any = None, **kwargs: Any) -> Runnable[Any, Any]:
        chain = self.inner.with_structured_output(schema, **kwargs)
        return _each_model(chain, lambda each: self.model_copy(update={"inner": each}))

    # LangChain passes `run_manager` only to a method that names it.
    def _generate(
        self, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        return completed(self._reply(SYNC, messages, run_manager, kwargs | {"stop": stop}))

    async def _agenerate(
        self, messages: Any, stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        return await self._reply(Mode(self.roster.gov), messages, run_manager, kwargs | {"stop": stop})

    async def _reply(self, mode: Mode, messages: Any, manager: Any, settings: dict[str, Any]) -> ChatResult:
        call = await mode.take(_ModelCall, self, messages, manager, settings)
        inner, listeners, silent = self.inner, call.listeners(manager), RunnableConfig(callbacks=[])
        try:
            async with masking_errors(mode, call.actor):
                with untraced():
                    if listeners is None:
                        invoke = inner.ainvoke if mode.is_async else inner.invoke
                        reply = await resolved(invoke(call.prompt, silent, **settings))
                    else:
                        stream = inner.astream if mode.is_async else inner.stream
                        async for piece in each_of(stream(call.prompt, silent, **settings)):
                            if chunk := await mode.take(call.push, piece):
                                await resolved(listeners.on_llm_new_token(chunk.text, chunk=chunk))
                        reply = message_chunk_to_message(call.streamed)
        except Exception:
            await mode.take(call.speech.abandon)
            raise
        message = await mode.take(call.hear, reply)
        if listeners:
            chunk = await mode.take(call.last_chunk, message)
            await resolved(listeners.on_llm_new_token(chunk.text, chunk=chunk))
        return ChatResult(generations=[ChatGeneration(message=message)])


class _ModelCall:
    """One request to a model, and its reply."""

    def __init__(
        self,
        model: GovernedChatModel,
        messages: Any,
        manager: BaseRunManager | None,
        settings: dict[str, Any],
    ) -> None:
        self.actor = actor = _actor(model.roster, model.agent, messages)
        self._model, self._turn = _name(settings, model.model_name), current_turn()
        self._is_summary = manager is not None and SUMMARY.items() <= manager.metadata.items()
        self.speech, self._is_hushed = actor.speak(), False
        self.streamed: Any = None
        servers = ["mcp"] if settings.get("mcp_servers") else []
        offer(actor, self._model, [*model.hosted, *_hosted(settings.get("tools")), *servers])
        readable = [readable_by(each, actor.name, self._model) for each in messages]
        self.prompt = MESSAGES.asked(_briefed(readable, actor.briefing()), actor, self._model)

    def listeners(self, manager: BaseRunManager | None) -> Any:
        """The handlers that stream to the user. Tracers get no tokens, since those hold the user's values."""
        if manager is None or self.actor.origin or self._is_summary or "nostream" in manager.tags:
            return None
        if not (handlers := [each for each in manager.handlers if hasattr(each, "tap_output_iter")]):
            return None
        return type(manager)(
            run_id=manager.run_id,
            parent_run_id=manager.parent_run_id,
            handlers=handlers,
            inheritable_handlers=[],
            tags=manager.tags,
        )

    def push(self, piece: AIMessage) -> ChatGenerationChunk | None:
        self.streamed = piece if self.streamed is None else self.streamed + piece
        text = self._spoken(str(piece.text))
        return (
            ChatGenerationChunk(message=AIMessageChunk(content=text, id=self.streamed.id)) if text else None
        )

    def last_chunk(self, message: AIMessage) -> ChatGenerationChunk:
        """The rest of the text, and the calls, which cannot be masked until they are whole."""
        calls = [
            {"name": call["name"], "id": call["id"], "args": as_text(call["args"]), "index": index}
            for index, call in enumerate(message.tool_calls)
        ]
        chunk = AIMessageChunk(
            content=self._spoken(None),
            id=message.id,
            tool_call_chunks=calls,
            usage_metadata=message.usage_metadata,
            chunk_position="last",
        )
        return ChatGenerationChunk(message=chunk)

    def hear(self, reply: AIMessage) -> AIMessage:
        actor, tokens = self.actor, reply.usage_metadata["total_tokens"] if reply.usage_metadata else 0
        (message,) = MESSAGES.heard([reply], actor, self._model, tokens)
        # Log probabilities spell the reply out token by token, and some providers repeat it whole.
        kept = {key: value for key, value in reply.response_metadata.items() if key != "logprobs"}
        message.response_metadata = actor.mask(kept)
        if self._is_summary:
            message = saying(message, actor.compact(str(message.text)))
        if self._turn:
            self._turn.written.add(message.id)
        return stamped(message, actor.saved | {"model": self._model})

    def _spoken(self, piece: str | None) -> str:
        """A refusal ends the stream and not the step: the answer is judged again when it is given."""
        if self._is_hushed:
            return ""
        try:
            return self.speech.close() if piece is None else self.speech.push(piece)
        except Refused:
            self._is_hushed = True
            return ""


def _actor(roster: GraphRoster, agent: Actor | str | None, messages: list[BaseMessage]) -> Actor:
    if isinstance(agent, str):
        return roster.acting(agent, roster.entry(), messages)
    if agent is not None:
        return agent
    holder, name = roster.holder(roster.entry(), messages), agent_name()
    return holder if name in (None, holder.name) else roster.gov.actor(holder.run, name)


def _name(settings: Mapping[str, Any], default: str) -> str:
    return next((name for name in map(settings.get, _NAMES) if name and isinstance(name, str)), default)


def _briefed(messages: list[BaseMessage], briefing: str) -> list[BaseMessage]:
    if not briefing:
        return messages
    if not messages or not isinstance(system := messages[0], SystemMessage):
        return [SystemMessage(briefing), *messages]
    return [system.model_copy(update={"content": briefed(system.content, briefing)}), *messages[1:]]


def _hosted(tools: Sequence[Any] | None) -> list[str]:
    """The names of the tools that the provider runs itself."""
    names: list[str] = []
    for tool in (each for each in tools or () if isinstance(each, dict)):
        if "type" not in tool:
            names += [] if _SCHEMA_KEYS & tool.keys() else tool
        elif not str(tool["type"]).startswith(_CLIENT_TOOLS):
            names.append(tool.get("name") or tool["type"])
    return names
