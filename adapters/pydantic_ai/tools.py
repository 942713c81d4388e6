"""The tools' edge: a call is judged, and run with its values, inside every hook that could record it."""

import hashlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pydantic_ai import DeferredToolRequests, DeferredToolResults, RunContext, ToolApproved
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ModelRetry, ToolFailed
from pydantic_ai.messages import ModelMessage, ModelResponse, ToolCallPart, ToolReturn, ToolReturnPart
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset
from pydantic_core import to_json

from govern import NeedsApproval, Refused, ToolUse
from govern.wire.shapes import placeholders

from ..kit.modes import Mode
from ..kit.tools import FOR_MODEL, error_text, recorded, run_tool
from ..kit.turns import holding
from .arguments import Args, validated, with_edits
from .content import CONTENT
from .turn import CALLER, AgentTurn, Delegator

_UNNAMED = "pydantic-ai"
_PAUSES = ApprovalRequired, CallDeferred
#: In a response's `metadata`: its deferred calls as they were judged, where a hook had changed them.
_EDITS = "govern_edits"


@dataclass
class _Proposal:
    """A call between its validation and its execution."""

    id: str
    args: Args
    #: Whether it failed validation only for now, because a placeholder may stand for a number.
    is_postponed: bool = False


class Calls:
    """The calls of one agent run, by the model's ids."""

    def __init__(self, turn: AgentTurn, delegating: Collection[str], history: Sequence[ModelMessage]) -> None:
        self._turn, self._gov, self._actor, self._delegating = turn, turn.gov, turn.actor, delegating
        self._proposals: dict[str, _Proposal] = {}
        #: Admitted calls whose results come from outside the run.
        self._deferred: dict[str, ToolUse] = {}
        self._written: dict[str, ToolCallPart] = {}
        self.note(next((each for each in reversed(history) if isinstance(each, ModelResponse)), None))

    def note(self, response: ModelResponse | None) -> None:
        self._response = response
        self._written = {call.tool_call_id: call for call in response.tool_calls} if response else {}

    def propose(self, call: ToolCallPart) -> None:
        args = call.args_as_dict()
        self._proposals[call.tool_call_id] = _Proposal(self._id(call.tool_call_id, args), args)

    def postpone(self, call: ToolCallPart) -> bool:
        proposal = self._proposals[call.tool_call_id]
        proposal.is_postponed = bool(placeholders(call.args_as_json_str()))
        return proposal.is_postponed

    async def hand_out(self, call: ToolCallPart) -> None:
        """Judge a call that the application runs. The framework cannot pause it for an approval."""
        proposal = self._proposals[call.tool_call_id]
        try:
            self._deferred[call.tool_call_id] = await self._admit(call.tool_name, proposal)
        except Refused as refusal:
            raise _told(refusal) from None

    async def resume(self, results: DeferredToolResults) -> DeferredToolResults:
        """Pass on the answers to a pause, and judge the results that came with them."""
        for call_id, answer in results.approvals.items():
            by = results.answered_by.get(call_id)
            edited = answer.override_args if isinstance(answer, ToolApproved) else None
            id = self._id(call_id, edited)
            if id != self._id(call_id):
                await self._review(self._id(call_id), False, by)
            await self._review(id, answer is True or isinstance(answer, ToolApproved), by)
        judged = {call_id: await self._supplied(call_id, result) for call_id, result in results.calls.items()}
        return replace(results, calls=judged)

    async def settle(self, parts: Sequence[object]) -> None:
        """The same for what a handler answered inside the run, which no hook sees before the history."""
        for part in parts:
            if not isinstance(part, ToolReturnPart):
                continue
            use = self._deferred.pop(part.tool_call_id, None)
            if part.outcome == "denied":
                await self._review(self._id(part.tool_call_id), False, part.answered_by)
            elif use:
                await self._settle(use, part)

    async def _settle(self, use: ToolUse, part: ToolReturnPart) -> None:
        try:
            if part.outcome == "success":
                part.content = await self._turn.passed(use.finish, part.content)
            else:
                error = ToolFailed(part.model_response_str(wrap_if_error=False))
                part.content = str(await self._gov.offload(use.fail, error))
        except Refused as refusal:
            part.content, part.outcome = error_text(refusal), "failed"

    async def run(
        self, toolset: AbstractToolset[Any], args: Args, ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        name, call_id = tool.tool_def.name, ctx.tool_call_id or ""
        proposal = self._proposals.pop(call_id, None) or _Proposal(self._id(call_id), args)
        if ctx.tool_call_approved:
            await self._review(proposal.id, True, None)
        call = partial(toolset.call_tool, name, ctx=ctx, tool=tool)
        try:
            if name not in self._delegating:
                return await self._use(call, args, ctx, tool, proposal)
            # The tool only carries placeholders between two agents; the one that it runs is what is judged.
            args = await validated(args, ctx, tool) if proposal.is_postponed else args
            with self._turn.acting(proposal.id):
                return await self._turn.masked(await call(args))
        except FOR_MODEL as error:
            if isinstance(error, NeedsApproval) and error.decision.id == proposal.id and self._can_pause(ctx):
                why = {"run": self._actor.run, "event": proposal.id, "reason": error.decision.reason}
                raise ApprovalRequired({"govern": why}) from None
            raise _told(error) from None

    async def _use(
        self, call: Any, args: Args, ctx: RunContext[Any], tool: ToolsetTool[Any], proposal: _Proposal
    ) -> Any:
        written, proposal.args = proposal.args, with_edits(proposal.args, args, ctx, tool)
        use = await self._admit(tool.tool_def.name, proposal)

        async def invoke(restored: Args) -> Any:
            if not proposal.is_postponed and restored == proposal.args:
                return await call(args)
            # A hook may add an argument that the model is not shown, and that would not validate.
            shown = {*written, *tool.tool_def.parameters_json_schema.get("properties", ())}
            added = {name: args[name] for name in args if name in restored and name not in shown}
            raw = {name: value for name, value in restored.items() if name not in added}
            return await call(await validated(raw, ctx, tool) | added)

        try:
            with holding(CALLER, Delegator()):
                return await run_tool(Mode(self._gov), invoke, use, finish=self._finish, is_pause=_is_pause)
        except _PAUSES as pause:
            pause.metadata = await self._turn.masked(pause.metadata)
            if isinstance(pause, CallDeferred):
                self._deferred[ctx.tool_call_id or ""] = use
                if proposal.args != written and (response := self._response):
                    edit = {ctx.tool_call_id: await self._turn.masked(proposal.args)}
                    kept = response.metadata or {}
                    response.metadata = kept | {_EDITS: kept.get(_EDITS, {}) | edit}
            raise

    async def _supplied(self, call_id: str, result: Any) -> Any:
        if (call := self._written.get(call_id)) is None:
            return result  # The framework refuses it.
        edits = (self._response.metadata or {}).get(_EDITS, {}) if self._response else {}
        proposal = _Proposal(self._id(call_id), edits.get(call_id, call.args_as_dict()))
        try:
            use = await self._admit(call.tool_name, proposal)
            if use.has_run:
                return recorded(use)
            if isinstance(result, ModelRetry | ToolFailed):
                return await self._gov.offload(use.fail, result)
            return await self._gov.offload(self._finish, use, result)
        except FOR_MODEL as error:
            return _told(error)

    def _finish(self, use: ToolUse, result: Any) -> Any:
        result = CONTENT.as_one(result, use.finish)
        self._turn.note_judged(CONTENT.texts(result))
        if isinstance(result, ToolReturn) and result.metadata is not None:
            return replace(result, metadata=CONTENT.as_one(result.metadata, self._actor.mask))
        return result

    async def _admit(self, tool: str, proposal: _Proposal) -> ToolUse:
        return await self._actor.call_async(tool, proposal.args, id=proposal.id)

    async def _review(self, id: str, approved: bool, by: str | None) -> None:
        await self._actor.review_async(id, approved=approved, by=by or _UNNAMED)

    def _id(self, call_id: str, args: Args | None = None) -> str:
        """A call that an approver has edited is another event."""
        id, written = f"{self._turn.step}:{call_id}", self._written.get(call_id)
        if args is None or written is None or args == written.args_as_dict():
            return id
        return f"{id}:{hashlib.sha256(to_json(sorted(args.items()), fallback=repr)).hexdigest()[:8]}"

    def _can_pause(self, ctx: RunContext[Any]) -> bool:
        """A delegate's pause would end its delegator's run, unless the tool that runs it expects one."""
        return not self._turn.is_delegate or _names_a_pause(ctx.agent.output_type if ctx.agent else None)


@dataclass
class GovernedToolset(WrapperToolset[Any]):
    """Stands before a toolset, and judges each call and its outcome."""

    #: The framework builds its toolset before the run has begun.
    calls: Callable[[], Calls]

    async def call_tool(
        self, name: str, tool_args: Args, ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        return await self.calls().run(self.wrapped, tool_args, ctx, tool)


def _is_pause(error: Exception) -> bool:
    return isinstance(error, _PAUSES)


def _names_a_pause(output_type: object) -> bool:
    if isinstance(output_type, list | tuple):
        return any(map(_names_a_pause, output_type))
    return DeferredToolRequests in (output_type, *getattr(output_type, "__args__", ()))


def _told(error: Exception) -> ToolFailed:
    """Unlike `ModelRetry`, this does not use up the tool's retries."""
    return ToolFailed(error_text(error))
