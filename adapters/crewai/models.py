"""What goes to a model, and what comes back."""

import copy
from contextlib import suppress
from typing import Any, Self

from crewai.agents.parser import AgentAction, OutputParserError, parse
from crewai.hooks.dispatch import HookAborted
from crewai.utilities.agent_utils import extract_tool_call_info, is_tool_call_list
from crewai.utilities.llm_utils import create_llm

from govern import Actor, InputError

from ..kit.mixins import mix_in
from ..kit.models import briefed, masking_errors, offer
from ..kit.modes import SYNC, Mode, completed, resolved
from ..kit.texts import Change, Walker, as_text, record
from ..kit.turns import holding
from .bus import HEARING, Hearing
from .mixins import LLMMixin
from .steps import async_mode, current

_MESSAGES = Walker(lambda messages, change: [_message(each, change) for each in messages])


def governed_llm(llm: Any) -> Any:
    """A copy, since the application may use its own elsewhere."""
    if llm is None or isinstance(llm, GovernedLLM):
        return llm
    return mix_in(GovernedLLM, copy.copy(create_llm(llm)))


class GovernedLLM(LLMMixin):
    """Mixed into an LLM, so that each request and response is judged."""

    def call(self, messages: Any, *args: Any, **kwargs: Any) -> Any:
        return completed(self._reply(SYNC, super().call, messages, args, kwargs))  # type: ignore[safe-super]

    async def acall(self, messages: Any, *args: Any, **kwargs: Any) -> Any:
        return await self._reply(async_mode(), super().acall, messages, args, kwargs)

    async def _reply(self, mode: Mode, call: Any, messages: Any, args: Any, kwargs: Any) -> Any:
        if (hearing := HEARING.get()) and hearing.llm is self:  # Some clients retry, with judged messages.
            return await resolved(call(messages, *args, **kwargs))
        attempt, heard = current(), None
        sent = await attempt.take_in(mode, self._request, attempt.actor, messages)
        hearing = Hearing(attempt, self)
        try:
            async with masking_errors(mode, attempt.actor, HookAborted):
                with holding(HEARING, hearing):
                    reply = await resolved(call(sent, *args, **kwargs))
            heard = await attempt.take_in(mode, self._response, attempt.actor, hearing, reply)
        finally:
            hearing.close(heard)
        return heard

    def summarize_messages(self, messages: list[Any], *args: Any, **kwargs: Any) -> None:
        super().summarize_messages(messages, *args, **kwargs)
        if messages and (summary := messages[-1])["role"] != "system":
            attempt = current()
            summary["content"] = attempt.take(attempt.actor.compact, summary["content"])

    def __copy__(self) -> Self:
        return mix_in(GovernedLLM, super().__copy__())

    def _request(self, actor: Actor, messages: Any) -> list[Any]:
        if any(getattr(self, name, None) for name in ("auto_chain", "previous_response_id")):
            raise InputError("a history that the provider holds cannot be governed: turn auto_chain off")
        hosted = [*(getattr(self, "builtin_tools", None) or ()), *self.additional_params.get("tools", ())]
        offer(actor, self.model, (t if isinstance(t, str) else str(t.get("type", "unknown")) for t in hosted))
        kept = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
        sent = list(kept)
        if sent and (briefing := actor.briefing()):
            sent[0] = sent[0] | {"content": briefed(sent[0]["content"], briefing)}
        sent = _MESSAGES.asked(sent, actor, self.model)
        # Feedback, knowledge and backstories enter the history in the clear.
        for message, masked in zip(kept, _MESSAGES.masked(kept, actor), strict=True):
            message.update(masked)
        return sent

    def _response(self, actor: Actor, hearing: Hearing, reply: Any) -> Any:
        hearing.finish_speech()
        if not (isinstance(reply, list) and is_tool_call_list(reply)):
            return actor.hear(self.model, [reply, *_action_input(reply)], tokens=hearing.tokens)[0]
        calls = [(call, *info) for call in reply if (info := extract_tool_call_info(call))]
        heard = actor.hear(self.model, [record(args) for *_, args in calls], tokens=hearing.tokens)
        return [_call(call, id, name, args) for (call, id, name, _), args in zip(calls, heard, strict=True)]


def _action_input(reply: object) -> list[Any]:
    """The arguments of a call that is written as text. Heard apart, they are judged as they were written."""
    with suppress(OutputParserError):
        if isinstance(reply, str) and isinstance(action := parse(reply), AgentAction):
            return [record(action.tool_input)]
    return []


def _call(original: Any, id: str, name: str, args: Any) -> Any:
    if function := getattr(original, "function_call", None):  # Gemini's part carries a signature.
        return original.model_copy(update={"function_call": function.model_copy(update={"args": args})})
    return {"id": id, "type": "function", "function": {"name": name, "arguments": as_text(args)}}


def _message(message: dict[str, Any], change: Change) -> dict[str, Any]:
    new, content = copy.copy(message), message.get("content")
    parts = content if isinstance(content, list) else []
    if message.get("files") or any(part.get("type") != "text" for part in parts):
        raise InputError("files and images cannot be checked, so they are not sent to a model")
    if content:
        new["content"] = [part | {"text": change(part["text"])} for part in parts] or change(content)
    if calls := message.get("tool_calls"):
        new["tool_calls"] = [
            call | {"function": call["function"] | {"arguments": change(call["function"]["arguments"])}}
            for call in calls
        ]
    return new
