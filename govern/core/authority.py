"""Authority only narrows on its way down, and is spent against every grant above."""

from collections.abc import Iterator
from decimal import Decimal

from govern._util.patterns import fits, fits_any, overlap
from govern._util.values import dumps, exact, lookup, number
from govern.core import reasons
from govern.core.changes import Ended, Grant, Spent
from govern.core.evaluation import Evaluation, Finding
from govern.core.grants import Budget
from govern.core.handover import share
from govern.core.history import Action
from govern.core.state import State
from govern.events import USER, AgentEvent, Delegate, ModelRequest, ModelResponse, Start
from govern.policy.authorizer import RoleAction
from govern.policy.limits import widens, within
from govern.scopes import Limit
from govern.sensitive.masking import restore

_LAPSES = {"returned": "ended with its task", "revoked": "was revoked", "expired": "has expired"}


def start(evaluation: Evaluation, event: Start) -> None:
    if evaluation.state.start:
        evaluation.deny("authority", "This run has started already; send the user's words as a message.")
    for agent in dict.fromkeys(event.agent):
        if _has_role(evaluation, agent) and not evaluation.policy.may_start(agent):
            evaluation.deny(
                "authority", f"{agent} is a delegate; it can start a run only with root: true in its role."
            )
        evaluation.changes.append(_grant(evaluation, event, agent, None))


def refuse_after_stop(evaluation: Evaluation) -> None:
    rule = evaluation.state.stopped_by
    cause = f"This run was stopped by the rule {rule}." if rule else "This run has stopped."
    evaluation.findings.append(Finding("deny", "authority", cause, (rule,) if rule else (), ends_run=True))


def parties(evaluation: Evaluation, event: AgentEvent) -> None:
    if not evaluation.state.start:
        evaluation.deny("authority", "This run has not started; its first event has to be a start.")
    for agent in event.agent, vars(event).get("to", USER):
        if agent != USER:
            _has_role(evaluation, agent)


def _has_role(evaluation: Evaluation, agent: str) -> bool:
    if not (known := evaluation.policy.knows(agent)):
        evaluation.deny("authority", f"The policy has no role for {agent}.")
    return known


def hold(evaluation: Evaluation, event: AgentEvent) -> None:
    """Find the grant that an event acts under, and refuse the event unless it still holds."""
    grants = evaluation.state.grants
    if event.grant is None:
        evaluation.grant = grants.default(event.agent, evaluation.now)
    else:
        evaluation.grant = grants.all.get((event.grant, event.agent))
    if evaluation.grant is None:
        cause = (
            "holds no grant; another agent has to delegate to it"
            if event.grant is None
            else "has no such grant"
        )
        evaluation.deny("authority", f"{event.agent} {cause}.")
    elif lapse := grants.lapse(evaluation.grant, evaluation.now):
        evaluation.deny("authority", f"The grant of {event.agent} {_LAPSES[lapse]}.")


def delegate(evaluation: Evaluation, event: Delegate) -> None:
    chain = evaluation.state.grants.chain(evaluation.grant) if evaluation.grant else []
    if not _permits(evaluation.state, evaluation.grant, event.agent, "delegate", event.to):
        evaluation.deny("authority", f"The role of {event.agent} does not let it delegate to {event.to}.")
    if len(chain) > evaluation.limits.delegation_depth:
        evaluation.deny(
            "authority", f"Delegation is limited to a depth of {evaluation.limits.delegation_depth}."
        )
    grant = _grant(evaluation, event, event.to, evaluation.grant)
    for excess in dict.fromkeys(_excesses(evaluation, grant, chain)):
        evaluation.deny("authority", f"{event.agent} cannot pass on {excess}: that is more than it holds.")
    evaluation.changes.append(grant)
    if event.remote:
        evaluation.changes.append(Spent(grant.key, share(evaluation.state, grant)))


def _grant(evaluation: Evaluation, event: Start | Delegate, holder: str, parent: Grant | None) -> Grant:
    ends = (parent.expires if parent else None, event.ttl and evaluation.now + event.ttl)
    return Grant(
        event.id,
        holder,
        parent=parent.key if parent else None,
        tools=event.tools,
        args={
            tool: {name: _restored(evaluation, limit) for name, limit in limits.items()}
            for tool, limits in event.args.items()
        },
        budget={unit: Decimal(str(amount)) for unit, amount in event.budget.items()},
        expires=min((end for end in ends if end is not None), default=None),
    )


def _restored(evaluation: Evaluation, limit: Limit) -> Limit:
    """A delegator may know a value only by its placeholder, while calls are judged on the value."""
    fields = limit.model_dump(by_alias=True, exclude_defaults=True)
    return Limit.model_validate(restore(evaluation.masker.vault, fields))


def _excesses(evaluation: Evaluation, grant: Grant, chain: list[Grant]) -> Iterator[str]:
    for link in chain:
        for tool in grant.tools or ():
            if not (_permits(evaluation.state, link, link.agent, "grant", tool) and _names(link, tool)):
                yield f"the tool {tool}"
        for tool, limits in grant.args.items():
            for held in (held for pattern, held in link.args.items() if overlap(tool, pattern)):
                for name in sorted(limits.keys() & held.keys()):
                    if widens(limits[name], held[name], evaluation.state.cwd):
                        yield f"that limit on '{name}' of {tool}"
    if chain:
        for budget in evaluation.state.grants.budgets(evaluation.policy, chain[0]):
            if grant.budget.get(budget.unit, 0) > budget.cap:
                yield f"that budget in {budget.unit}"


def _permits(state: State, grant: Grant | None, agent: str, action: RoleAction, target: str) -> bool:
    """Whether an agent's role allows something, in every policy that binds its grant."""
    if not state.grants.earlier:
        return state.policy.permits(agent, action, target)
    return all(each.permits(agent, action, target) for each in state.grants.policies(state.policy, grant))


def _names(grant: Grant, tool: str) -> bool:
    return grant.tools is None or fits_any(tool, grant.tools)


def give_back(evaluation: Evaluation) -> str:
    """End a delegate's grant, and name who gets its answer."""
    # Not by its parent: an observed delegation can come from an agent that held no grant.
    if evaluation.grant is None or not isinstance(
        origin := evaluation.state.steps[evaluation.grant.event].event, Delegate
    ):
        return USER
    evaluation.changes.append(Ended(evaluation.grant.key, "returned"))
    return origin.agent


def _delegated(state: State, chain: list[Grant], tool: str) -> bool:
    for depth, link in enumerate(chain):
        if not _names(link, tool) or (depth and not _permits(state, link, link.agent, "grant", tool)):
            return False
    return True


def offers(state: State, agent: str, tool: str, now: float) -> bool:
    """Whether an agent's role and grant include a tool. Before the run starts, its role alone decides."""
    if state.stopped or not (state.policy.knows(agent) and state.policy.permits(agent, "call", tool)):
        return False
    if (grant := state.grants.default(agent, now)) is None:
        return state.start is None
    is_held = _permits(state, grant, agent, "call", tool) and not state.grants.lapse(grant, now)
    return is_held and _delegated(state, state.grants.chain(grant), tool)


def call(evaluation: Evaluation, action: Action) -> dict[str, Decimal]:
    """Check a call against its role and its whole chain of grants, and give its costs."""
    chain = evaluation.state.grants.chain(evaluation.grant) if evaluation.grant else []
    if not _permits(evaluation.state, evaluation.grant, action.agent, "call", action.tool):
        evaluation.deny("authority", f"The role of {action.agent} does not include {action.tool}.")
    elif not _delegated(evaluation.state, chain, action.tool):
        evaluation.deny("authority", f"{action.tool} was not delegated to {action.agent}.")
    for link, tool in [(each, key) for each in chain for key in each.args if fits(action.tool, key)]:
        for name, limit in link.args[tool].items():
            if not within(limit, value := lookup(action.args, name), action.cwd):
                cause = (
                    f"The argument '{name}' of {action.tool} is outside what was delegated to {action.agent}"
                )
                # Quoted as it was written: once restored, a short value could not be found again to mask it.
                written = evaluation.state.steps[link.event].event
                assert isinstance(written, Start | Delegate)
                found = reasons.shown(evaluation, value, [(name, value)]) if value is not None else "absent"
                quote = f"{dumps(written.args[tool][name]).decode()}."
                evaluation.deny("authority", cause, quote, f"{name} is {found}.")
    costs = _costs(evaluation, action, chain)
    if evaluation.grant is None:
        return costs
    for budget in evaluation.state.grants.budgets(evaluation.policy, evaluation.grant):
        cost = costs.get(budget.unit, Decimal(budget.unit == "calls"))
        if cost and exact.add(budget.spent, cost) > budget.cap:
            cause = f"{action.tool} would exceed the budget of {budget.agent} in {budget.unit}."
            evaluation.deny("authority", cause, detail=_shortfall(evaluation, action, budget, cost))
    return costs


def _shortfall(evaluation: Evaluation, action: Action, budget: Budget, cost: Decimal) -> str:
    paid = [
        (source, lookup(each.args, source))
        for each in (action, *(call.action for call in evaluation.state.calls.values()))
        if isinstance(source := evaluation.policy.tool(each.tool).cost.get(budget.unit), str)
    ]
    left = max(Decimal(), exact.subtract(budget.cap, budget.spent))
    return "It costs {}, and what is left is {}.".format(
        *(reasons.shown(evaluation, n, paid) for n in (cost, left))
    )


def ask_model(evaluation: Evaluation, event: ModelRequest) -> None:
    """A response's cost is known only afterwards, so a request is refused once a budget is used up."""
    grant = evaluation.grant or evaluation.state.grants.default(event.agent, evaluation.now)
    for budget in (
        evaluation.state.grants.budgets(evaluation.policy, grant)
        if grant
        else _role_budgets(evaluation, event.agent)
    ):
        if budget.unit == "tokens" and budget.spent >= budget.cap:
            evaluation.deny("authority", f"The budget of {budget.agent} in tokens is used up.")


def _role_budgets(evaluation: Evaluation, agent: str) -> list[Budget]:
    """With no grant there is no account to spend from, so a role that has a budget counts as spent."""
    return [Budget(agent, unit, Decimal(), Decimal()) for unit in evaluation.policy.role(agent).budget]


def pay_model(evaluation: Evaluation, event: ModelResponse) -> None:
    """The provider has charged for it, whatever becomes of the response."""
    if event.tokens and (
        grant := evaluation.grant or evaluation.state.grants.default(event.agent, evaluation.now)
    ):
        evaluation.lessons.append(Spent(grant.key, {"tokens": Decimal(event.tokens)}))


def _costs(evaluation: Evaluation, action: Action, chain: list[Grant]) -> dict[str, Decimal]:
    """A lower price would stretch a budget, so the highest of the policies that bind the chain counts."""
    costs: dict[str, Decimal] = {}
    policies = evaluation.state.grants.policies(evaluation.policy, chain[-1] if chain else None)
    for unit, source in [price for each in policies for price in each.tool(action.tool).cost.items()]:
        amount = number(lookup(action.args, source) if isinstance(source, str) else source)
        if amount is None or amount < 0:
            evaluation.deny(
                "authority", f"{action.tool} needs its cost '{source}' as a number that is not negative."
            )
        else:
            costs[unit] = max(amount, costs.get(unit, amount))
    return costs
