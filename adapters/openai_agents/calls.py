"""The two ends of a call of the runner: the request comes in, and the answer goes out."""

import inspect
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any
from uuid import uuid4

from agents import (
    Agent,
    ModelBehaviorError,
    RunConfig,
    RunContextWrapper,
    RunErrorHandlerResult,
    RunState,
    UserError,
)
from agents.memory import OpenAIConversationsSession, OpenAIResponsesCompactionSession
from agents.result import RunResultBase

from govern import Refused

from ..kit.modes import resolved
from ..kit.texts import as_text, record
from ..kit.turns import Roster, User
from . import items
from .hooks import Hooks
from .items import ITEMS, Item
from .models import Models
from .resuming import SERVER_HELD, reopened
from .turn import RunnerTurn, current, entrance

_COMPACTED = "The conversation above has been summarised."
_RECENT, _ALL = 256, 2**31 - 1


class RunnerCall:
    """One call of the runner, from the user's request to the final output."""

    def __init__(self, roster: Roster, agent: Agent[Any], options: Any) -> None:
        self._caller, self._gov, self._own = current.get(), roster.gov, dict(options)
        self._session, self._new_run = options.get("session"), uuid4().hex
        context = options.get("context")
        self._context = context if isinstance(context, RunContextWrapper) else RunContextWrapper(context)
        turn = self.turn = RunnerTurn(roster, agent)
        turn.is_server_held = any(map(options.get, SERVER_HELD))
        config = options.get("run_config") or {}
        self._models = Models(turn, config if isinstance(config, RunConfig) else RunConfig(**config))
        #: What the SDK's runner gets in place of the application's options.
        self.options: Any = self._own | {
            "run_config": self._models.config,
            "hooks": Hooks(turn, options.get("hooks")),
            "error_handlers": {
                **(options.get("error_handlers") or {}),
                "invalid_final_output": self._retyped,
            },
        }

    async def begin(self, given: Any) -> Any:
        """The input as the SDK may hold it."""
        if isinstance(self._session, OpenAIResponsesCompactionSession):
            _prepare_compaction(self._session)
        if isinstance(given, RunState):
            return await self._resume(given)
        saved = [] if self._session is None else await self._saved(_RECENT)
        history = items.listed(given)
        user = None if self._caller else self.turn.roster.user_in(self._context.context)
        masked = await self._gov.offload(self._enter, history, self._run_of([*saved, *history]), user)
        return masked[0]["content"] if isinstance(given, str) else masked

    async def _saved(self, limit: int) -> list[Item]:
        """With a limit of its own, since the session's window may be too short to hold a stamp."""
        return items.listed(await self._in_session("get_items", limit))

    async def _in_session(self, name: str, *args: Any) -> Any:
        method = getattr(self._session, name)
        takes_context = "wrapper" in inspect.signature(method).parameters  # To choose its store by.
        return await (method(*args, wrapper=self._context) if takes_context else method(*args))

    def _run_of(self, history: list[Item]) -> str | None:
        """None if the conversation has begun, but does not show in which run."""
        if stamp := items.last_stamp(history):
            return str(stamp["run"])
        if isinstance(self._session, OpenAIConversationsSession):
            return self._session.session_id
        if conversation := self._own.get("conversation_id"):  # The provider makes it, so it is never reused.
            return str(conversation)
        has_begun = self._own.get("previous_response_id") or any(
            item.get("type") == "compaction" for item in history
        )
        return None if has_begun else self._new_run

    def _enter(self, history: list[Item], run: str | None, user: User) -> list[Item]:
        turn, name = self.turn, self.turn.agent.name
        known = _after(history, lambda item: items.last_stamp([item]))
        # Only the words after the last reply are the request, or an old "yes" would confirm a new call.
        replied = max(known, _after(history, lambda item: item.get("role") == "assistant"))
        request = items.words(history[replied:], "user")
        if self._caller is None:
            turn.actor = self._gov.enter(name, request, run=run or self._chosen_run(), user=user)
        elif enter := entrance.get():
            turn.actor = enter(name, request)
        else:  # Such as an agent that a guardrail runs.
            turn.actor = turn.roster.delegate(self._caller.actor, name, request)
        if turn.actor.run == self._new_run and (earlier := items.words(history[:replied], "user")):
            self._gov.enter(name, earlier, run=run)  # A new run has not heard them, and they ground values.
        if others := history[known:replied] + [
            each for each in history[replied:] if each.get("role") != "user"
        ]:
            turn.actor.ask(self._models.name(), ITEMS.texts(others))  # To learn what to mask in them.
        masked = ITEMS.masked(history, turn.actor)
        return [old if items.is_signed(old) else new for old, new in zip(history, masked, strict=True)]

    def _chosen_run(self) -> str:
        with suppress(Refused):
            return self._gov.current.run.id
        raise UserError("This conversation does not show its run; call inside `with gov.run(id=…)`.")

    async def _resume(self, state: RunState[Any]) -> RunState[Any]:
        turn, gov = self.turn, self._gov
        state = await reopened(turn, state)
        if added := items.listed(state.pending_input):
            await gov.offload(gov.enter, turn.actor.name, items.words(added), run=turn.actor.run)
            masked: Any = await gov.offload(ITEMS.masked, added, turn.actor)
            state.clear_pending_input()
            state.add_input(masked)
        return state

    async def _retyped(self, failure: Any) -> Any:
        """A placeholder may stand for a number or a date, and fit the output's type only when restored."""
        turn = self.turn
        if turn.schema and isinstance(found := record(turn.said), dict):
            text = as_text(await turn.actor.reveal_async(found))
            with suppress(ModelBehaviorError):
                return RunErrorHandlerResult(turn.schema.validate_json(text), include_in_history=False)
        own = (self._own.get("error_handlers") or {}).get("invalid_final_output")
        return await resolved(own(failure)) if own else None

    async def end(self, result: RunResultBase) -> None:
        """Put into the result the answer as its recipient may have it."""
        await self.turn.pass_answers_on(result.context_wrapper)
        answer, result.final_output = result.final_output, None
        if answer is not None:
            result.final_output = await self.turn.actor.answer_async(answer)
        if self._session is not None and hasattr(self._session, "run_compaction"):
            await self._restamp()

    async def abandon(self) -> None:
        """A delegate that failed gives its grant back, and a request that got no reply keeps its run."""
        await self.turn.actor.close_async()
        if self._session is None or self.turn.actor.run != self._new_run:
            return
        saved = await self._saved(_RECENT)
        if saved and not items.last_stamp(saved) and (last := await self._in_session("pop_item")):
            await self._in_session("add_items", [items.stamped(last, self.turn.stamp())])

    async def _restamp(self) -> None:
        """A compaction drops the stamps, and whatever rules the history held."""
        saved, actor = await self._saved(_ALL), self.turn.actor
        if not saved or items.last_stamp(saved):
            return
        summary = items.words(saved, "assistant")
        whole = await actor.compact_async(summary)
        lost = whole.removeprefix(await actor.mask_async(summary)).strip()
        note = {"role": "system", "content": f"{_COMPACTED}\n\n{lost}".strip()}
        masked = await self._gov.offload(ITEMS.masked, saved, actor)
        if masked != saved:
            await self._in_session("clear_session")
            await self._in_session("add_items", masked)
        await self._in_session("add_items", [items.stamped(note, self.turn.stamp())])


def _after(history: list[Item], fits: Callable[[Item], object]) -> int:
    """The place after the last item that fits."""
    return max((at + 1 for at, item in enumerate(history) if fits(item)), default=0)


def _prepare_compaction(session: OpenAIResponsesCompactionSession) -> None:
    if session.compaction_mode != "input":
        raise UserError('Use compaction_mode="input": a stored response holds values in the clear.')
    api: Any = session.client.responses
    if getattr(api.compact, "func", None) is not _compact:
        api.compact = partial(_compact, api.compact)


async def _compact(compact: Callable[..., Awaitable[Any]], /, **request: Any) -> Any:
    """The one request in which the SDK would send `provider_data`, which the API does not know."""
    if isinstance(request.get("input"), list):
        request["input"] = list(map(items.unstamped, items.listed(request["input"])))
    return await compact(**request)
