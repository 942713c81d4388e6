"""What goes to a model, and what comes back."""

import weakref
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, nullcontext
from typing import Any

from google.adk.agents import LlmAgent
from google.adk.agents.context import Context
from google.adk.apps.base_events_summarizer import BaseEventsSummarizer
from google.adk.events import Event
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai import types

from govern import Actor

from ..kit.mixins import mix_in
from ..kit.models import masking_errors, offer
from ..kit.modes import Mode
from .contents import CONTENTS, mask_event, mask_response, parts_of, tokens, unsigned, words
from .turns import AgentRun, SessionTurn, find_turn

#: Who asks, by the `id` of each request that lives. A model is told nothing of its caller.
_askers: dict[int, tuple[Mode, Actor]] = {}


async def ask_model(callback_context: Context, llm_request: LlmRequest) -> None:
    """An agent's last callback before its model: nothing is added after it, and nothing else sees values."""
    if turn := find_turn(callback_context.session):  # The agent may serve an ungoverned runner too.
        running = turn.agent_run(callback_context.agent_name, callback_context.branch)
        await turn.gov.offload(_ask, running, llm_request, callback_context.state.to_dict())
        turn.model = running.model
        if isinstance(agent := callback_context.get_invocation_context().agent, LlmAgent):
            mix_in(_MaskingErrors, agent.canonical_model)
            _askers[id(llm_request)] = Mode(turn.gov), running.actor
            weakref.finalize(llm_request, _askers.pop, id(llm_request), None)


class _MaskingErrors:
    """Mixed into an agent's model: ADK traces a provider's error before any callback gets it."""

    async def generate_content_async(
        self, llm_request: LlmRequest, *args: Any, **kwargs: Any
    ) -> AsyncGenerator[LlmResponse]:
        asker = _askers.get(id(llm_request))
        responses = super().generate_content_async(llm_request, *args, **kwargs)  # type: ignore[misc]
        async with masking_errors(*asker, keeps_type=True) if asker else nullcontext(), aclosing(responses):
            async for response in responses:
                yield response

    def __reduce__(self) -> tuple[Any, ...]:
        """An agent that has been run can still be pickled, to deploy it."""
        return object.__new__, (type(self).__bases__[-1],), self.__getstate__()


def _ask(running: AgentRun, request: LlmRequest, state: dict[str, Any]) -> None:
    actor, config = running.actor, request.config
    model = running.model = request.model or "unknown"
    offer(actor, model, _hosted(request))
    given: Any = config.system_instruction
    system = given if isinstance(given, types.Content) else types.UserContent(given or "")
    briefing: types.Content = types.UserContent(actor.briefing())
    if quoted := _quoted(state, [system, *request.contents]):
        actor.ask(model, quoted)
    system, briefing, *request.contents = CONTENTS.asked([system, briefing, *request.contents], actor, model)
    parts = [part for each in (system, briefing) for part in parts_of(each) if part.text != ""]
    if isinstance(given, str | None):
        config.system_instruction = "\n\n".join(part.text or "" for part in parts) or None
    else:
        config.system_instruction = types.Content(parts=parts)


def _quoted(state: dict[str, Any], contents: list[types.Content]) -> list[dict[str, Any]]:
    """An instruction's `{ssn}` drops the name that marks a value as protected, so the run is shown both."""
    text = "\n".join(held for held in CONTENTS.texts(contents) if isinstance(held, str))
    return [
        {key.rpartition(":")[2]: value}
        for key, value in state.items()
        if value and "govern:" not in key and str(value) in text
    ]


def _hosted(request: LlmRequest) -> Iterator[str]:
    for tool in request.config.tools or ():
        if isinstance(tool, types.Tool):
            # The application runs computer use, and each action of it is a call.
            local = ("function_declarations", "computer_use")
            yield from (name for name, value in tool if value is not None and name not in local)
        else:  # The provider's client would run it by itself.
            yield getattr(tool, "__name__", None) or getattr(tool, "name", None) or type(tool).__name__


def hear(turn: SessionTurn, running: AgentRun, response: LlmResponse) -> None:
    if response.partial:
        speak(turn, running, response)
        return
    running.speech.close()
    response.content = CONTENTS.heard(response.content, running.actor, running.model, tokens(response))
    mask_response(response, running.actor)
    running.said = words(response.content) or running.said


def speak(turn: SessionTurn, running: AgentRun, piece: LlmResponse) -> None:
    """Only text is streamed. Thoughts and calls are in the whole response, which follows."""
    text = running.speech.push(words(piece.content)) if turn.is_for_user else ""
    if piece.finish_reason:
        text += running.speech.close()
    piece.content = None
    mask_response(piece, running.actor)
    if text:
        piece.content = types.Content(role="model", parts=[types.Part(text=text)])


class Summarizer(BaseEventsSummarizer):
    """ADK does not say which model a summarizer uses, so it gets placeholders only."""

    def __init__(self, turn: SessionTurn, inner: BaseEventsSummarizer) -> None:
        self.turn = turn
        self.inner: BaseEventsSummarizer = inner.inner if isinstance(inner, Summarizer) else inner

    async def maybe_summarize_events(self, *, events: list[Event]) -> Event | None:
        hidden = await self.turn.gov.offload(lambda: list(map(self._hidden, events)))
        if summary := await self.inner.maybe_summarize_events(events=hidden):
            await self.turn.gov.offload(self._repair, summary)
        return summary

    def _hidden(self, event: Event) -> Event:
        mask_event(event := unsigned(event), self.turn.speaker.actor)
        return event

    def _repair(self, summary: Event) -> None:
        if compaction := summary.actions.compaction:
            actor = self.turn.speaker.actor
            [text] = actor.hear("summarizer", [words(compaction.compacted_content)], tokens=tokens(summary))
            part = types.Part(text=actor.compact(text))
            compaction.compacted_content = types.Content(role="model", parts=[part])
