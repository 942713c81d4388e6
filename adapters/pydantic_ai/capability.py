"""The hooks of an agent run, from the user's request to the answer."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection
from copy import copy
from dataclasses import replace
from typing import Any, Self
from uuid import uuid4

from pydantic import ValidationError
from pydantic_ai import AgentRunResult, DeferredToolRequests, RunContext, ToolDefinition, UserPromptNode
from pydantic_ai import capabilities as hooks
from pydantic_ai import messages as m
from pydantic_ai.exceptions import ModelRetry, UserError
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.output import OutputContext
from pydantic_ai.toolsets import AbstractToolset

from govern import Actor, Denied, Governor

from ..kit.tools import error_text
from ..kit.turns import Narrow, Roster, Stamp, User, UserSource, newest_stamp
from .content import PARTS, fault_in, overwrite
from .model import GovernedModel
from .summaries import Summaries
from .tools import Calls, GovernedToolset
from .turn import CALLER, AgentTurn

Context = RunContext[Any]
#: The rest of the step that a hook wraps.
Handler = Callable[[Any], Awaitable[Any]]

_NOTHING = object()


class GovernCapability(hooks.AbstractCapability[Any]):
    """Governs each agent that has it, under the agent's `name`. One object serves a whole team.

    `narrow` maps an agent's name to the `tools`, `args`, `budget` and `ttl` of what it is handed.
    `delegating` names the tools that do nothing but run another agent. They are judged as that delegation,
    and not as a call too. `user` is on whose behalf a run acts, or a function that reads that from `deps`.
    """

    # Only the copy that `for_run` makes has these.
    _turn: AgentTurn
    _calls: Calls
    _summaries: Summaries
    _prompt: Any
    _has_asked = False

    def __init__(
        self,
        gov: Governor,
        *,
        narrow: Narrow | None = None,
        delegating: Collection[str] = (),
        user: UserSource = None,
    ) -> None:
        self.id = "govern"
        self._gov, self._roster = gov, Roster(gov, narrow or {}, user)
        self._delegating = frozenset([delegating] if isinstance(delegating, str) else delegating)
        #: An output as the framework holds it, and as the agent's own code may read it.
        self._output: tuple[Any, Any] = (_NOTHING, None)
        #: The answer that a stream's caller was given.
        self._told: Any = _NOTHING
        #: The live history. The context of the run's own hooks has only the one that it began with.
        self._messages: list[m.ModelMessage] = []

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> hooks.CapabilityOrdering:
        # Outside the spans, so that the answer is restored after they have recorded it.
        return hooks.CapabilityOrdering(position="outermost", wraps=[hooks.Instrumentation])

    def durable_unsupported_reason(self, spec: object) -> str:
        return "its model and tool wrappers would not run in the engine's workers"

    async def for_run(self, ctx: Context) -> Self:
        if ctx.realtime:  # Here, because WebRTC signaling runs no other hook.
            raise UserError("govern cannot check a realtime session. Use `run` or `run_stream`.")
        return copy(self)

    def get_instructions(self) -> Any:
        async def briefing() -> str | None:
            return await self._turn.actor.briefing_async() or None

        return briefing

    def get_wrapper_model(self, model: Model) -> Model:
        return GovernedModel(model, self._turn, self._summaries)

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return GovernedToolset(toolset, lambda: self._calls)

    async def wrap_run(self, ctx: Context, *, handler: hooks.WrapRunHandler) -> AgentRunResult[Any]:
        await self._begin(ctx)
        actor, is_paused = self._turn.actor, False
        try:
            result = await handler()
            is_paused = isinstance(result.output, DeferredToolRequests)
            if self._told is not _NOTHING:
                result.output = self._told
            elif not is_paused and result.output is not None:
                result.output = await self._turn.passed(actor.answer, self._unmasked(result.output))
            return result
        finally:
            if not is_paused:
                await actor.close_async()

    async def _begin(self, ctx: Context) -> None:
        if ctx.agent is None or not (name := ctx.agent.name):
            raise UserError("A governed agent needs a name, the one that the policy knows it by.")
        turn, stamp = AgentTurn(self._roster), newest_stamp(each.metadata for each in ctx.messages)
        user = None if CALLER.get() else self._roster.user_in(ctx.deps)

        def enter(request: object) -> Any:
            turn.actor = self._enter(name, request or "", stamp, user, ctx.messages)
            return turn.actor.request

        if ctx.prompt is None and (unheard := _unheard_prompts(ctx.messages)):
            overwrite(unheard, await self._gov.offload(PARTS.as_one, unheard, enter))
        else:
            self._prompt = await turn.passed(enter, ctx.prompt)
        turn.step = stamp["step"] if stamp else turn.step
        self._turn, self._summaries = turn, Summaries(turn, ctx.messages)
        self._calls = Calls(turn, self._delegating, ctx.messages)

    def _enter(
        self, name: str, request: object, stamp: Stamp | None, user: User, history: list[m.ModelMessage]
    ) -> Actor:
        roster = self._roster
        if caller := CALLER.get():
            id, caller.delegation = caller.delegation if request else None, None
            return roster.enter(name, request, id=id)
        if stamp is None:
            return roster.enter(name, request, run=uuid4().hex, user=user)
        if stamp["agent"] != name:  # The application has handed the history on.
            roster.hand_off(roster.restore(stamp | {"origin": None}, user), name, _last_text(history))
        actor = self._gov.enter(name, request, run=stamp["run"], user=user)
        if actor.origin is None or not roster.narrow.get(name):
            return actor
        actor.close()  # It was called by a decorated agent, so this is a new grant, which has to be narrowed.
        return roster.enter(name, request)

    async def after_run(self, ctx: Context, *, result: AgentRunResult[Any]) -> AgentRunResult[Any]:
        if added := result.new_messages():
            await self._calls.settle(added[-1].parts)
            await self._turn.scrub(added)  # A value may be learned after it was first written.
        if self._told is not _NOTHING and result.output == self._told:
            result.output = self._output[0]
            return result
        self._told = _NOTHING
        if not isinstance(result.output, DeferredToolRequests):
            result.output = await self._masked(self._unmasked(result.output))
        return result

    async def on_run_error(self, ctx: Context, *, error: BaseException) -> AgentRunResult[Any]:
        if isinstance(error, Exception):
            await self._turn.scrub(self._messages)
        raise error

    async def before_node_run(self, ctx: Context, *, node: hooks.AgentNode[Any]) -> hooks.AgentNode[Any]:
        if isinstance(node, UserPromptNode):
            if node.user_prompt is not None:
                node.user_prompt = self._prompt
            if node.deferred_tool_results is not None:
                node.deferred_tool_results = await self._calls.resume(node.deferred_tool_results)
        return node

    async def wrap_node_run(
        self, ctx: Context, *, node: hooks.AgentNode[Any], handler: hooks.WrapNodeRunHandler[Any]
    ) -> hooks.NodeResult[Any]:
        # Not around the whole run: that would include the body of the caller's `async with`.
        with self._turn.acting():
            return await handler(node)

    async def wrap_model_request(
        self, ctx: Context, *, request_context: ModelRequestContext, handler: hooks.WrapModelRequestHandler
    ) -> m.ModelResponse:
        self._messages = ctx.messages
        await self._calls.settle(ctx.messages[-1].parts)
        self._summaries.note(ctx.messages)
        try:
            with self._turn.acting():
                response = await handler(request_context)
        finally:
            await self._summaries.restore_rules(ctx.messages)  # A run that only compacts ends by raising.
        self._calls.note(response)
        return response

    async def prepare_model_request(
        self, ctx: Context, request_context: ModelRequestContext
    ) -> ModelRequestContext:
        await self._summaries.restore_rules(ctx.messages)
        # System text, queued messages and what hooks supply pass no model or tool before they are traced.
        turn, since = self._turn, -1 if self._has_asked else 0
        instructions = request_context.model_request_parameters.instruction_parts or ()
        added = [*ctx.messages[since:], *request_context.messages[since:], *instructions]
        await self._gov.offload(turn.learn, turn.actor, request_context.model.model_name, PARTS.texts(added))
        await turn.scrub(added)
        turn.mark(ctx.messages[-1])
        self._has_asked = True
        return request_context

    async def wrap_tool_validate(
        self, ctx: Context, *, call: m.ToolCallPart, tool_def: ToolDefinition, args: Any, handler: Handler
    ) -> Any:
        self._calls.propose(call)
        validated = await handler(args)
        if tool_def.kind == "external":
            await self._calls.hand_out(call)
        return validated

    async def on_tool_validate_error(
        self, ctx: Context, *, call: m.ToolCallPart, tool_def: ToolDefinition, args: Any, error: Exception
    ) -> Any:
        if tool_def.kind == "external" or not self._calls.postpone(call):
            raise error
        return replace(call, args=args).args_as_dict()

    async def wrap_output_validate(self, ctx: Context, *, output: Any, handler: Handler, **_: Any) -> Any:
        if ctx.partial_output:
            return await handler(output)
        revealed = await self._turn.actor.reveal_async(output)
        try:
            return await handler(revealed)
        except (ValidationError, ModelRetry) as error:
            if revealed == output:
                raise
            fault = fault_in(error)
        raise ModelRetry(await self._turn.masked(fault))

    async def wrap_output_process(
        self, ctx: Context, *, output_context: OutputContext, output: Any, handler: Handler
    ) -> Any:
        """Validators and output functions are the agent's own code. The spans around them are not."""
        turn = self._turn
        if ctx.partial_output:
            with turn.acting():
                return await handler(output)
        if output_context.mode == "text":
            output = await turn.passed(turn.actor.reveal, output)
        try:
            with turn.acting():
                output = await handler(await self._masked(output))
        except Denied as denial:  # An output function has handed off, and may not.
            raise ModelRetry(error_text(denial)) from None
        except ModelRetry as retry:
            retry.message = await turn.masked(retry.message)
            retry.args = (retry.message,)
            raise
        if not turn.was_streamed or turn.is_delegate:
            return output
        # `run_stream` gives its caller this, and not the run's result.
        self._told = await turn.passed(turn.actor.answer, self._unmasked(output))
        return self._told

    async def before_output_process(self, ctx: Context, *, output: Any, **_: Any) -> Any:
        return self._unmasked(output)

    async def after_output_process(self, ctx: Context, *, output: Any, **_: Any) -> Any:
        return output if ctx.partial_output else await self._masked(output)

    async def _masked(self, output: Any) -> Any:
        masked = await self._turn.masked(output)
        self._output = (masked, output)
        return masked

    def _unmasked(self, output: Any) -> Any:
        """The original has types, such as dates, that its masked copy has lost."""
        return self._output[1] if output is self._output[0] else output


def _unheard_prompts(messages: list[m.ModelMessage]) -> list[m.UserPromptPart]:
    """A chat front end sends the user's words as the end of the history."""
    parts = messages[-1].parts if messages and messages[-1].run_id is None else ()
    if newest_stamp(each.metadata for each in messages[-1:]) or any(
        isinstance(part, m.ToolReturnPart) for part in parts
    ):
        return []  # A tool's extra content is saved as a prompt too, and must not pass for the user's.
    return [part for part in parts if isinstance(part, m.UserPromptPart)]


def _last_text(messages: list[m.ModelMessage]) -> str:
    texts = (each.text for each in reversed(messages) if isinstance(each, m.ModelResponse))
    return next(filter(None, texts), "")
