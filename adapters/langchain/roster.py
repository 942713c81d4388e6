"""Who acts in a graph: how an agent enters, hands off and answers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.runnables import ensure_config

from govern import Actor, InputError

from ..kit.texts import joined
from ..kit.turns import KEY, Roster, User, newest_stamp
from .messages import MESSAGES, is_answer, is_summary, saying, stamp_on, stamped

#: LangGraph saves no setting whose name begins like this.
TURN = "__govern"


@dataclass
class CallingAgent:
    """The agent whose tool is running."""

    roster: Roster
    actor: Actor
    id: str
    #: Calls that share a node share its answers too, so none of them can pause once it runs.
    may_pause: bool
    delegates: list[Actor] = field(default_factory=list)
    entrances: Counter[str] = field(default_factory=Counter)

    def next_id(self, agent: str) -> str:
        """An id for a delegation, the same when the tool runs again after a pause."""
        self.entrances[agent] += 1
        return f"{self.id}/{agent}/{self.entrances[agent]}"


caller: ContextVar[CallingAgent | None] = ContextVar("govern.langchain.caller", default=None)


@dataclass
class GraphTurn:
    """One invocation of a governed graph."""

    entry: Actor
    caller: CallingAgent | None
    #: The agents that took over with no message to say from whom.
    heirs: dict[str, Actor] = field(default_factory=dict)
    #: The ids of the messages that models wrote in it.
    written: set[str | None] = field(default_factory=set)


def current_turn() -> GraphTurn | None:
    """A sub-agent inherits its caller's settings, but is no part of that turn."""
    turn: GraphTurn | None = ensure_config().get("configurable", {}).get(TURN)
    return turn if turn and turn.caller is caller.get() else None


def agent_name() -> str | None:
    """The `name` given to the `create_agent` that is running."""
    return ensure_config().get("metadata", {}).get("lc_agent_name")


@dataclass(frozen=True)
class GraphRoster(Roster):
    """A roster that also knows a graph's handoff tools."""

    #: Each tool that only hands off, and the agent that it hands to.
    handoffs: Mapping[str, str]

    def user_in(self, context: object) -> User:
        return None if caller.get() else super().user_in(context)

    def entry(self, state: Any = None, context: object = None) -> Actor:
        """The agent that this invocation began with."""
        if turn := current_turn():
            return turn.entry
        if isinstance(state, Mapping) and state.get(KEY):
            return self.restore(state[KEY], self.user_in(context))
        if calling := caller.get():
            return calling.actor
        raise InputError("this step is in no governed graph; wrap the graph in GovernMiddleware.graph(…)")

    def holder(self, entry: Actor, messages: Sequence[BaseMessage]) -> Actor:
        """The agent that spoke last, or was handed the conversation."""
        for stamp in map(stamp_on, reversed(messages)):
            if "agent" in stamp and (stamp["run"], stamp["origin"]) == (entry.run, entry.origin):
                return self.restore(stamp)
        return entry

    def acting(self, agent: str, entry: Actor, messages: Sequence[BaseMessage]) -> Actor:
        """An agent whose model is called. If an edge led here from another's, that is a hand-off."""
        if (holder := self.holder(entry, messages)).name == agent:
            return holder
        turn = current_turn()
        heirs = turn.heirs if turn and holder is entry else {}
        if agent not in heirs:
            heirs[agent] = self.hand_off(holder, agent, last_words(messages))
        return heirs[agent]

    def admit(
        self, agent: str, messages: list[BaseMessage], data: Any, run: str | None, user: User, id: str | None
    ) -> tuple[Actor, list[BaseMessage]]:
        """Admit a graph's input, and give its messages as the graph may hold them."""
        calling = caller.get()
        run = run or (newest_stamp(each.response_metadata for each in messages) or {}).get("run")
        said = _task(messages) if calling else _users_words(messages, is_new=run is None)
        if run and not (calling or said or data):
            actor = self.gov.actor(run, agent, user=user)
        else:
            roster = calling.roster if calling and calling.roster.narrow.get(agent) else self
            request = {**data, "messages": joined(said)} if data and said else data or joined(said)
            actor = roster.enter(agent, request, run=run or uuid4().hex, id=id, user=user)
        if calling:
            calling.delegates.append(actor)
        masked = MESSAGES.masked(messages, actor)
        return actor, [each if stamp_on(each) else stamped(each, {"run": actor.run}) for each in masked]

    def answer(
        self, entry: Actor, messages: Sequence[BaseMessage], data: Any
    ) -> tuple[BaseMessage | None, Any]:
        """A graph's last message, if that is an answer, and its other output, as its caller may have them."""
        last = messages[-1] if messages and is_answer(messages[-1]) else None
        text, speaker = str(last.text) if last else "", self.holder(entry, messages)
        if data:
            text, data = speaker.answer([text, data])
        elif text or speaker.origin:
            text = speaker.answer(text)
        return last and saying(last, text), data


def last_words(messages: Sequence[BaseMessage]) -> str:
    spoken = (each.text for each in reversed(messages) if isinstance(each, AIMessage | HumanMessage))
    return str(next(filter(None, spoken), ""))


def _users_words(messages: Sequence[BaseMessage], *, is_new: bool) -> list[Any]:
    """In a conversation under way only what stands at its end: code may have written the earlier ones."""
    new: list[BaseMessage] = []
    for message in reversed(messages):
        if not is_new and (stamp_on(message) or message.type in ("ai", "tool")):
            break
        if isinstance(message, HumanMessage) and not is_summary(message):
            new.insert(0, message)
    return MESSAGES.texts(new)


def _task(messages: Sequence[BaseMessage]) -> list[Any]:
    new = [message for message in messages if not stamp_on(message)]
    return MESSAGES.texts(new) or [last_words(messages) or "Carry on."]
