"""The plugin: ADK's callbacks, each passed to the part that translates it."""

from typing import Any

from google.adk.agents import BaseAgent, InvocationContext, LlmAgent, RunConfig
from google.adk.agents.context import Context
from google.adk.apps.llm_event_summarizer import LlmEventSummarizer
from google.adk.events import Event
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.plugins import BasePlugin
from google.adk.telemetry import ContentCapturingMode, TelemetryConfig
from google.adk.tools.base_tool import BaseTool
from google.genai import types

from govern import Governor, InputError, Refused

from ..kit.texts import joined
from ..kit.tools import error_text
from ..kit.turns import Narrow, Roster, UserSource
from . import executors, models, sessions, tools
from .contents import CONFIRMATION, CONTENTS, CREDENTIAL, mask_event, parts_of, words
from .memory import GovernedMemory
from .turns import SessionTurn, find_turn, is_called_by_parent, turn_of

_QUESTION = "adk_request_input"
_OWN = CONFIRMATION, CREDENTIAL, _QUESTION


class GovernPlugin(BasePlugin):
    """Governs every agent of an app. It has to be the first plugin.

    `narrow` maps an agent's name to the `tools`, `args`, `budget` and `ttl` of each grant that it is handed.
    `user` is on whose behalf a run acts, or a function that reads that from the `InvocationContext`.
    """

    # A callback that returns a value keeps later plugins from running, so these change things in place.

    def __init__(self, gov: Governor, *, narrow: Narrow | None = None, user: UserSource = None) -> None:
        super().__init__("govern")
        self._gov, self._roster = gov, Roster(gov, narrow or {}, user)

    async def on_user_message_callback(
        self, *, invocation_context: InvocationContext, user_message: types.Content
    ) -> types.Content:
        """The message is the application's, so this returns a copy, and calls later plugins itself."""
        message = user_message.model_copy(deep=True)
        await self._open(invocation_context, message)
        if invocation_context.user_content is user_message:
            invocation_context.user_content = message
        for plugin in invocation_context.plugin_manager.plugins[1:]:
            other = await plugin.on_user_message_callback(
                invocation_context=invocation_context, user_message=message
            )
            if other is not None:
                return other
        return message

    async def before_run_callback(self, *, invocation_context: InvocationContext) -> None:
        turn = find_turn(invocation_context.session)
        if turn is None or turn.has_begun:  # It is resumed without a message.
            turn = await self._open(invocation_context, None)
        turn.has_begun = True

    async def after_run_callback(self, *, invocation_context: InvocationContext) -> None:
        await self._gov.offload(turn_of(invocation_context.session).close)

    async def before_agent_callback(
        self, *, agent: BaseAgent, callback_context: Context
    ) -> types.Content | None:
        turn, branch = turn_of(callback_context.session), callback_context.branch
        executors.guard(agent)
        try:
            turn.refusals.pop((agent.name, branch), None)
            await self._gov.offload(turn.begin, agent, branch, _task(agent, callback_context))
        except Refused as refusal:
            if not (isinstance(agent, LlmAgent) and is_called_by_parent(agent)) or agent.output_schema:
                raise  # A workflow must not go on without a step, and a refusal fits no schema.
            text = error_text(refusal)
            if agent.mode != "task":
                return types.ModelContent(text)
            turn.refusals[agent.name, branch] = text
        return None

    async def after_agent_callback(self, *, agent: BaseAgent, callback_context: Context) -> None:
        await self._gov.offload(turn_of(callback_context.session).end, agent.name, callback_context.branch)

    async def before_model_callback(
        self, *, callback_context: Context, llm_request: LlmRequest
    ) -> LlmResponse | None:
        turn = turn_of(callback_context.session)
        if refusal := turn.refusals.get((callback_context.agent_name, callback_context.branch)):
            # Only this call gives control back to a task's parent.
            finish = types.Part.from_function_call(name="finish_task", args={"result": refusal})
            return LlmResponse(content=types.ModelContent(finish))
        agent = callback_context.get_invocation_context().agent
        if not isinstance(agent, LlmAgent):
            await models.ask_model(callback_context, llm_request)
        elif (given := agent.canonical_before_model_callbacks)[-1:] != [models.ask_model]:
            agent.before_model_callback = _ending(given, models.ask_model)
        return None

    async def after_model_callback(self, *, callback_context: Context, llm_response: LlmResponse) -> None:
        turn = turn_of(callback_context.session)
        running = turn.agent_run(callback_context.agent_name, callback_context.branch)
        await self._gov.offload(models.hear, turn, running, llm_response)

    async def before_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: Context
    ) -> Any:
        turn_of(tool_context.session)
        agent = tool_context.get_invocation_context().agent
        if tool_context.node or not isinstance(agent, LlmAgent):  # A graph's tool has no agent's callbacks.
            return await tools.before_tool(tool, tool_args, tool_context)
        if (given := agent.canonical_before_tool_callbacks)[-1:] != [tools.before_tool]:
            agent.before_tool_callback = _ending(given, tools.before_tool)
        return None

    async def after_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: Context, result: dict[str, Any]
    ) -> Any:
        if tool_context in tools.judged:
            return None
        return await tools.ToolStep(tool, tool_args, tool_context).supplied(result)

    async def on_event_callback(self, *, invocation_context: InvocationContext, event: Event) -> None:
        await self._gov.offload(_note, turn_of(invocation_context.session), event)

    async def _open(self, context: InvocationContext, message: types.Content | None) -> SessionTurn:
        if context.plugin_manager.plugins[0] is not self:
            raise InputError("make GovernPlugin the first plugin: one before it can keep it from running")
        context.run_config = _without_content(context.run_config or RunConfig())
        if context.live_request_queue is not None or context.run_config.support_cfc:
            raise InputError("GovernPlugin refuses live mode: what is spoken there cannot be judged")
        turn = await self._gov.offload(self._greet, context, message)
        sessions.guard(context.session_service)
        if context.memory_service:
            context.memory_service = GovernedMemory(turn, context.memory_service)
        if config := context.events_compaction_config:
            if (inner := config.summarizer) is None:
                root = context.agent.root_agent if isinstance(context.agent, BaseAgent) else None
                if not isinstance(root, LlmAgent):
                    raise InputError("give the compaction a summarizer: the root agent has no model")
                inner = LlmEventSummarizer(root.canonical_model)
            summarizer = models.Summarizer(turn, inner)
            context.events_compaction_config = config.model_copy(update={"summarizer": summarizer})
        return turn

    def _greet(self, context: InvocationContext, message: types.Content | None) -> SessionTurn:
        turn = SessionTurn(self._roster, context, _request(message))
        if not turn.is_delegated:
            sessions.recall_state(turn.actor, context.session)
        if message:
            for part in parts_of(message):
                if (late := part.function_response) and late.name not in _OWN:
                    _take_late_result(turn, context, late)
            message.parts = CONTENTS.masked(message.parts, turn.actor)
        return turn


def _request(message: types.Content | None) -> object:
    """The user's own words. A tool's result may come in the same way, but must not ground a value."""
    own = [p for p in parts_of(message) if not p.function_response or p.function_response.name == _QUESTION]
    return joined(CONTENTS.texts(own))


def _task(agent: BaseAgent, context: Context) -> object:
    if is_called_by_parent(agent):
        for event in reversed(context.session.events):
            for call in event.get_function_calls():
                if call.name == agent.name:
                    return call.args
    return words(context.user_content)


def _take_late_result(turn: SessionTurn, context: InvocationContext, late: types.FunctionResponse) -> None:
    """The result of a long-running tool, which the application sends."""
    if (found := tools.find_call(context.session, late.id)) is None:
        raise InputError("the message answers a call that the session does not hold")
    id, event, call = found
    actor = turn.restore(event.author)
    use = actor.call(call.name or "", call.args or {}, id=id)
    if use.has_run:  # A call has one result. The run learns a further one's values as it does any input's.
        turn.learn(actor, turn.model, [late.response])
    else:
        use.finish(late.response)


def _note(turn: SessionTurn, event: Event) -> None:
    running = turn.agent_run(event.author, event.branch)
    if event.partial:
        if running.model == "unknown":  # No model wrote it, so it has not been through `hear`.
            models.speak(turn, running, event)
        event.output, event.actions.state_delta = None, {}
        return
    running.speech.close()
    # `mask` knows only the values that the run has seen. An agent that has handed on may ask no more.
    if not running.heir:
        # It may hold a graph's or a generator's output, or a result that a callback changed.
        results = [each.response for each in event.get_function_responses() if each.name not in _OWN]
        # A model that is made up would hold up a tainted agent.
        model = turn.model if running.model == "unknown" else running.model
        turn.learn(running.actor, model, filter(None, [event.output, *results]))
    mask_event(event, running.actor)
    if event.author != "user":
        running.said = words(event.content) or running.said
    unfinished = event.long_running_tool_ids or ()
    running.waits |= any(call.id in unfinished for call in event.get_function_calls())
    if (to := event.actions.transfer_to_agent) and to not in turn.heirs:  # A callback's or custom agent's.
        turn.transfer(running, to, event.actions.transfer_reason)


def _ending(callbacks: list[Any], last: object) -> list[Any]:
    return [*(callback for callback in callbacks if callback is not last), last]


def _without_content(config: RunConfig) -> RunConfig:
    """ADK traces a model's restored input and raw output before any callback can mask them."""
    off = {"capture_message_content": ContentCapturingMode.NO_CONTENT}
    telemetry = (config.telemetry or TelemetryConfig()).model_copy(update=off)
    if telemetry.should_add_content_to_legacy_spans or telemetry.content_capturing_mode_value:
        raise InputError(
            "ADK_TELEMETRY_IGNORE_RUN_CONFIG keeps content in traces; set "
            "ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS=false, and unset "
            "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
        )
    return config.model_copy(update={"telemetry": telemetry})
