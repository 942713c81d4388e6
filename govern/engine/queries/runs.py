"""Queries about where a run stands: its start, its grants, its calls and what it holds."""

from dataclasses import dataclass
from itertools import islice

from govern._util.values import Json
from govern.constraints import Constraint
from govern.core import approvals, authority, handover
from govern.core.state import OF_THIS_RUN
from govern.core.views import View
from govern.decisions import Decision
from govern.engine.inbox import Approval, approval_of
from govern.engine.queries import Context, Query
from govern.events import Event, Narrowing, ToolCall, ToolResult

#: How far back a call that a model proposed is looked for.
_NEWEST_CALLS = 256


@dataclass(frozen=True)
class Terms:
    """How a run began."""

    enforced: bool
    #: The id of its start, if it has one; and the agents that this names.
    start: str | None
    roots: list[str]
    #: Who acts if nobody is named.
    agent: str | None


@dataclass
class Opening(Query[Terms], name="opening"):
    """How the run began. An agent learns only of its own part in that."""

    def answer(self, context: Context) -> Terms:
        start, enforced = context.state.start, context.state.policy.enforced
        roots = list(start.agent) if start else []
        if asker := context.asker:
            own = [asker.name] if asker.name in roots else []
            return Terms(enforced, context.hidden(start.id) if start else None, own, asker.name)
        return Terms(enforced, start.id if start else None, roots, roots[0] if len(roots) == 1 else None)


@dataclass
class IsNarrowed(Query[bool], name="is_narrowed", for_agents=False):
    """Whether the start narrows its grant by just these `tools`, `args`, `budget` or `ttl`."""

    narrowing: dict[str, Json]

    def answer(self, context: Context) -> bool:
        wanted, start = Narrowing.model_validate(self.narrowing), context.state.start
        return all(getattr(start, name, None) == getattr(wanted, name) for name in self.narrowing)


@dataclass
class HasRule(Query[bool], name="has_rule", for_agents=False):
    """Whether an event has added this constraint."""

    constraint: Constraint

    def answer(self, context: Context) -> bool:
        renamed = self.constraint.model_copy(update={"id": self.constraint.id + OF_THIS_RUN})
        return any(rule.constraint in (self.constraint, renamed) for rule in context.state.rules)


@dataclass
class IsOver(Query[bool], name="is_over", for_agents=False):
    """Whether the run is open, with no event that waits for a person or to be sent again."""

    def answer(self, context: Context) -> bool:
        state = context.state
        approved = any(review.approved for reviews in state.reviews.values() for review in reviews)
        return bool(state.start) and not (state.stopped or approved or state.waiting(context.clock()))


@dataclass
class Briefing(Query[list[str]], name="briefing"):
    """The text of each constraint that binds an agent."""

    agent: str

    def answer(self, context: Context) -> list[str]:
        state = context.state
        view = View.of(state, self.agent).unlogged()
        return [view.mask(each.text) for each in state.binding(self.agent, context.clock())]


@dataclass(frozen=True)
class Link:
    """One grant in a chain of them."""

    agent: str
    grant: str
    returned: bool


@dataclass
class Chain(Query[list[Link]], name="chain"):
    """A grant, by default the agent's newest, and all above it."""

    agent: str
    grant: str | None = None

    def answer(self, context: Context) -> list[Link]:
        grants, agent, grant = context.state.grants, self.agent, self.grant
        held = grants.default(agent, context.clock()) if grant is None else grants.all.get((grant, agent))
        if held is None:
            return []
        shown = context.hidden if context.asker else str  # A model can put a value in an id.
        return [
            Link(shown(each.agent), shown(each.event), grants.ended.get(each.key) == "returned")
            for each in grants.chain(held)
        ]


@dataclass
class IsHeld(Query[bool], name="is_held"):
    """Whether an event waits for a person. An agent learns that only of its own."""

    event: str

    def answer(self, context: Context) -> bool:
        return self.event in context.state.held and context.is_askers(self.event)


@dataclass
class Escalation(Query[Decision | None], name="escalation"):
    """The newest decision on an event, if that held it. An agent gets only its own."""

    event: str

    def answer(self, context: Context) -> Decision | None:
        decision = step.decision if (step := context.state.steps.get(self.event)) else None
        if decision is None or decision.admitted or decision.verdict != "escalate":
            return None
        return decision.model_copy(update={"needs": []}) if context.is_askers(self.event) else None


@dataclass
class HeldEvent(Query[Approval | None], name="held_event", for_agents=False):
    """An event as a person is shown it, if it waits for one."""

    event: str

    def answer(self, context: Context) -> Approval | None:
        state = context.state
        return (
            approval_of(state, state.steps[self.event], context.clock()) if self.event in state.held else None
        )


@dataclass
class NeedsVerified(Query[bool]):
    """Whether only a verified person can approve a held event."""

    event: str

    def answer(self, context: Context) -> bool:
        standing = approvals.standing(context.state, self.event, context.clock())
        return standing is not None and standing.needs_verified


@dataclass(frozen=True)
class Earlier:
    """A call that the run has seen before."""

    args: Json
    grant: str | None
    #: The fields of its result, if it has one: `result` or `error`, masked for everyone.
    outcome: dict[str, Json] | None


@dataclass
class EarlierCall(Query[Earlier | None], name="earlier_call"):
    """The call with this id, if it was this same call."""

    id: str
    agent: str
    tool: str
    args: Json

    def answer(self, context: Context) -> Earlier | None:
        state = context.state
        event = step.event if (step := state.steps.get(self.id)) else None
        if not isinstance(event, ToolCall) or (event.agent, event.tool) != (self.agent, self.tool):
            return None
        args = event.args
        context.note_guess(self.args)
        if args != self.args:
            if context.hidden(args) != context.hidden(self.args):
                return None
            if context.asker and not context.asker.believed:  # The host may have sent the call in its name.
                args = context.view(self.agent).mask(args)
        call = state.calls.get(self.id)
        result = state.steps[call.results[-1].id].event if call and call.answered else None
        if not isinstance(result, ToolResult):
            return Earlier(args, event.grant, None)
        kind = "result" if result.error is None else "error"
        return Earlier(args, event.grant, {kind: context.hidden(result.content)})


@dataclass
class IsUser(Query[bool], name="is_user", for_agents=False):
    """Whether the run acts for the user with this id."""

    id: str

    def answer(self, context: Context) -> bool:
        return context.state.user is not None and context.state.user.id == self.id


@dataclass
class Citations(Query[list[str]], name="citations"):
    """The events that an agent's citations mean: a tool's name stands for its newest result to that agent.

    With `tool`, there are none unless a `justified` rule can apply to that tool.
    """

    agent: str
    cites: list[str]
    tool: str | None = None

    def answer(self, context: Context) -> list[str]:
        state = context.state
        if self.tool is not None:
            rules = state.in_force(state.policy.tool(self.tool).rules, context.clock())
            if not any(rule.constraint.justified for rule in rules):
                return []
        newest = {
            call.action.tool: call.results[-1].id
            for call in state.calls.values()
            if call.action.agent == self.agent and call.results and state.stands(call.results[-1])
        }
        return [name if name in state.steps else newest.get(name, name) for name in self.cites]


@dataclass
class OpenCall(Query[Event | None]):
    """The event of an admitted call that has no result yet."""

    id: str

    def answer(self, context: Context) -> Event | None:
        call = context.state.calls.get(self.id)
        return context.state.steps[self.id].event if call and not call.results else None


@dataclass
class Proposed(Query[list[tuple[str, Json]]]):
    """The id and the real arguments of each call of a tool that an agent's model made and nobody answered."""

    agent: str
    tool: str

    def answer(self, context: Context) -> list[tuple[str, Json]]:
        state = context.state
        return [
            (call.id, call.action.args)
            for call in islice(reversed(state.calls.values()), _NEWEST_CALLS)
            if not call.results and (call.action.agent, call.action.tool) == (self.agent, self.tool)
            if context.marks.of(f"proposed-{call.id}") in state.steps
        ]


@dataclass
class CallerOf(Query[str | None]):
    """The agent that made an admitted call."""

    id: str

    def answer(self, context: Context) -> str | None:
        call = context.state.calls.get(self.id)
        return call.action.agent if call else None


@dataclass
class Offered(Query[list[str]], name="offered", for_agents=False):
    """Those of some tools that an agent's role and grant include."""

    agent: str
    tools: list[str]

    def answer(self, context: Context) -> list[str]:
        state, now = context.state, context.clock()
        if not state.policy.enforced:
            return self.tools
        return [tool for tool in self.tools if authority.offers(state, self.agent, tool, now)]


@dataclass
class Lapse(Query[str | None]):
    """Why a grant no longer holds, where that is enforced."""

    grant: str
    agent: str

    def answer(self, context: Context) -> str | None:
        state = context.state
        grant = state.grants.all.get((self.grant, self.agent))
        cause = state.grants.lapse(grant, context.clock()) if grant else "revoked"
        return cause if state.policy.enforced or cause == "returned" else None


Authority = handover.Authority


@dataclass
class Handover(Query[Authority]):
    """A grant with all above it, for a holder whose actions another store judges."""

    grant: str
    agent: str

    def answer(self, context: Context) -> Authority:
        return handover.authority(
            context.state, context.state.grants.all[self.grant, self.agent], context.clock()
        )
