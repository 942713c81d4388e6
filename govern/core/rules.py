"""Judge an action by the constraints in force: settle what needs history, then ask Cedar."""

import re
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from govern._util.patterns import regex
from govern._util.values import lookup, prose
from govern.constraints import ACCOUNTABILITY, Constraint, Rate
from govern.core import accountability, grounding, progress, rates, reasons, subjects
from govern.core.changes import SlotName, Stopped
from govern.core.evaluation import Breach, Evaluation, Finding
from govern.core.evidence import Lookups
from govern.core.history import Act, Action, Call, HistoryView
from govern.core.links import links
from govern.core.past import RunPast
from govern.decisions import Drift
from govern.events import AgentEvent
from govern.policy import authorizer, cedar
from govern.policy.compiled import Rule
from govern.policy.limits import within
from govern.sensitive.masking import restore

_SENTENCE_END = re.compile(r"(?<=[.!?])(?=\s)|(?<=\n)")
_NOT_REQUESTED = Breach("was not asked for by the user, against", "Do this only once the user asks for it.")
_NOT_CONFIRMED = Breach(
    "lacks the user's confirmation for", "Tell the user what you are about to do, and wait for their yes."
)
_NOT_JUSTIFIED = Breach(
    "has to give a reason and cite an event for", "Send it again with 'reason' and 'cites'."
)


class _Plan(NamedTuple):
    clauses: authorizer.Clauses
    settled_here: list[cedar.Clause]
    #: The shared counters to which a failed call is given back.
    refundable: list[tuple[Constraint, Rate]]
    #: The rules with lookups or expressions.
    looking: list[Constraint]
    applied: dict[str, list[str]]


@lru_cache(maxsize=1024)
def _plan(*rules: Rule) -> _Plan:
    clauses = [clause for rule in rules for clause in rule.clauses]
    return _Plan(
        authorizer.Clauses(clauses),
        [each for each in clauses if each.compares is None and each.requirement not in ("never", "cedar")],
        [
            (rule.constraint, rate)
            for rule in rules
            if (rate := rule.constraint.rate) and rate.across == "runs" and rate.failures == "free"
        ],
        [rule.constraint for rule in rules if rule.constraint.lookups or rule.constraint.check],
        {rule.constraint.id: [] for rule in rules},
    )


def on_call(evaluation: Evaluation, event: AgentEvent, action: Action) -> list[tuple[SlotName, Decimal]]:
    """Judge a call, and give what its failure would return to shared counters."""
    spec = evaluation.policy.tool(action.tool)
    lasting, added = (
        evaluation.state.lasting(spec.rules, evaluation.now),
        evaluation.state.added(evaluation.now),
    )
    rules = [
        rule
        for rule in lasting
        if not rule.is_selective or action.within(rule.constraint, RunPast(evaluation))
    ]
    if added:
        rules += [
            rule
            for rule in added
            if not rule.constraint.says and action.within(rule.constraint, RunPast(evaluation))
        ]
    plan = _plan(*rules)
    _judge(evaluation, event, action, plan, spec.action, spec.params)
    return [
        (rates.slot(constraint.id, rate, action), rates.amount(rate, action) or Decimal())
        for constraint, rate in plan.refundable
    ]


def on_message(evaluation: Evaluation, event: AgentEvent) -> None:
    if rules := evaluation.state.message_rules(event.agent, evaluation.now):
        text = prose(restore(evaluation.masker.vault, event.content))
        action = Action(event.agent, "", "write", {}, evaluation.state.cwd)
        rules = [
            rule
            for rule in rules
            if _says(rule.constraint, text) and action.within(rule.constraint, RunPast(evaluation))
        ]
        _judge(
            evaluation,
            event,
            action,
            _plan(*rules),
            "say",
            {},
        )


def _says(constraint: Constraint, text: str) -> bool:
    fits = regex(constraint.says or "")
    if not (constraint.unless and fits(text)):
        return fits(text)
    left_out = regex(constraint.unless)
    return fits("".join("\n" if left_out(each) else each for each in _SENTENCE_END.split(text)))


def _judge(
    evaluation: Evaluation,
    event: AgentEvent,
    action: Action,
    plan: _Plan,
    kind: str,
    params: dict[str, object],
) -> None:
    if not plan.clauses.all:
        return
    lookups = {each.id: Lookups(evaluation, each, action) for each in plan.looking}
    evaluation.applied, breaches, met = plan.applied, {}, []
    for clause in plan.settled_here:
        known, name = len(evaluation.evidence), clause.constraint.id
        if breach := _breach(evaluation, event, action, clause, lookups.get(name)):
            breaches[clause] = breach
        else:
            met.append(clause.name)
        if grounds := evaluation.evidence[known:]:
            evaluation.applied = evaluation.applied | {name: [*evaluation.applied[name], *grounds]}
    user = evaluation.state.user if plan.clauses.conditions else None
    person = user and {"id": user.id, "roles": user.roles}
    request = authorizer.Request(
        action.agent, kind, action.tool, action.effect, action.args, params, met, person
    )
    for clause, error in authorizer.broken(plan.clauses, request):
        if error:
            breach = Breach("cannot be checked against", f"Here {error}.", undecided=True)
        else:
            breach = breaches.get(clause) or _plain_breach(evaluation, action, clause)
        _report(evaluation, action, clause, breach)
        if clause.requirement in ("evidence", "given"):
            needs = lookups[clause.constraint.id].needs({clause.constraint.id})
            evaluation.needs += (need for need in needs if need not in evaluation.needs)


def _report(evaluation: Evaluation, action: Action, clause: cedar.Clause, breach: Breach) -> None:
    constraint, state = clause.constraint, evaluation.state
    otherwise = "deny" if breach.undecided else constraint.otherwise
    is_accountability = clause.requirement in ACCOUNTABILITY
    drift: Drift = "flow" if clause.requirement == "one_subject" else "authority"
    cause = f"{action.tool or 'This message'} {breach.verb} the rule {constraint.id}"
    if ends_run := otherwise == "stop" and bool(state.start) and not state.stopped:
        cause += ", which ends the run"
        evaluation.lessons.append(Stopped(constraint.id, evaluation.policy.enforced))
    if state.unverified and is_accountability:
        cause += " (what the agent itself reported does not count without serve --trust-history)"
    finding = Finding(
        "escalate" if otherwise == "escalate" else "deny",
        constraint.drift or ("accountability" if is_accountability else drift),
        cause,
        (constraint.id,),
        constraint.text,
        constraint.priority,
        ends_run,
        breach.detail,
        constraint.approval,
    )
    evaluation.findings.append(finding)


def _plain_breach(evaluation: Evaluation, action: Action, clause: cedar.Clause) -> Breach:
    """How an action fails a requirement that Cedar tests by itself."""
    if (name := clause.argument) and clause.constraint.args:
        value = lookup(action.args, name)
        verb = f"lacks '{name}' for" if value is None else f"has '{name}' outside the limit of"
        return Breach(verb, reasons.outside(evaluation, name, clause.constraint.args[name], value))
    return Breach("falls under" if clause.requirement == "never" else "does not meet")


def _breach(
    evaluation: Evaluation, event: AgentEvent, action: Action, clause: cedar.Clause, lookups: Lookups | None
) -> Breach | None:
    """How an action fails a requirement that Cedar cannot test by itself; None if it meets it."""
    constraint = clause.constraint
    match clause.requirement:
        case "args" if constraint.args and (name := clause.argument):
            fits = within(constraint.args[name], lookup(action.args, name), action.cwd)
            return None if fits else _plain_breach(evaluation, action, clause)
        case "rate" if constraint.rate:
            return rates.breach(evaluation, constraint, constraint.rate, action)
        case "pin" if constraint.pin:
            pins = evaluation.state.history.view(("pin", constraint.id), lambda: _Pins(constraint))
            return pins.breach(action)
        case "progress" if constraint.progress:
            verb = progress.fault(evaluation.state, constraint, constraint.progress, action)
            return Breach(verb, "Try something else, or tell the user what is in the way.") if verb else None
        case "grounded" if constraint.grounded:
            origins, name = grounding.origins(evaluation, constraint.grounded, action)
            evaluation.evidence += origins
            return _ungrounded(f"'{name}'") if name else None
        case "grounded_links" if constraint.grounded_links:
            origins, name = grounding.origins(evaluation, constraint.grounded_links, action, parts=links)
            evaluation.evidence += origins
            return _ungrounded(f"a link or address in '{name}'") if name else None
        case "requested" if constraint.requested:
            evaluation.evidence += (words := accountability.request(evaluation, constraint.requested))
            return None if words else _NOT_REQUESTED
        case "evidence" | "given" if lookups:
            return _lacking(evaluation, lookups, named=clause.requirement == "given")
        case "check" if constraint.check and lookups:
            # A lookup that is missing is a denial already, and the check has nothing to read.
            return lookups.expressions.check(constraint.check) if lookups.are_given else None
        case "confirmed" if constraint.confirmed:
            evaluation.evidence += (words := accountability.confirmation(evaluation, constraint.confirmed))
            return None if words else _NOT_CONFIRMED
        case "one_subject":
            return subjects.one_subject(evaluation)
        case "justified":
            return None if accountability.justified(event) else _NOT_JUSTIFIED
    raise AssertionError(clause.name)


def _ungrounded(what: str) -> Breach:
    verb = f"has {what} from neither the user nor a trusted result, against"
    return Breach(verb, "Look the value up, or ask the user for it.")


def _lacking(evaluation: Evaluation, lookups: Lookups, *, named: bool) -> Breach | None:
    """The breach of `given`, or else of `evidence`. The agent can fetch a lookup, so nobody is asked."""
    names = [name for name in lookups.constraint.lookups if bool(name) is named]
    evaluation.evidence += [result.id for name in names for result in lookups.found.get(name, ())]
    if all(name in lookups.found for name in names):
        return None
    if undecided := next(iter(lookups.undecided.values()), None):
        return undecided
    advice = " ".join(dict.fromkeys(map(lookups.advice, lookups.missing)))
    return Breach("lacks fitting, current evidence for", advice, undecided=named)


class _Pins(HistoryView):
    def __init__(self, constraint: Constraint) -> None:
        self.scope, self.names = constraint, constraint.pin or []
        self.first: dict[str, str] = {}

    def _given(self, action: Action) -> list[tuple[str, str]]:
        pairs = zip(self.names, action.values(self.names), strict=True)
        return [(name, value) for name, value in pairs if value is not None]

    def add(self, act: Act) -> None:
        if isinstance(act, Call) and act.action.within(self.scope):
            self.first = dict(self._given(act.action)) | self.first

    def breach(self, action: Action) -> Breach | None:
        for name, value in self._given(action):
            if self.first.get(name, value) != value:
                verb = f"has another '{name}' than earlier calls, against"
                return Breach(verb, f"Keep to the {name} of the first call, or start a new run.")
        return None
