"""The one function through which every event passes."""

from dataclasses import dataclass, field

from govern import events
from govern._util.values import Json
from govern.core import accountability, amendments, approvals, authority, flow, memory, moves, repeats, rules
from govern.core.changes import Amended, Called, Step
from govern.core.evaluation import Evaluation, Finding, Shared, Write
from govern.core.state import State
from govern.decisions import Decision, assembled
from govern.events import USER, AgentEvent, Event
from govern.limits import Limits
from govern.sensitive.detection import Detections
from govern.sensitive.masking import Masker, restore
from govern.sensitive.vault import Vault

_STRICTNESS = {"allow": 0, "rewrite": 1, "escalate": 2, "deny": 3}
_PASSING = ("allow", "rewrite")
_UNDER_A_GRANT = ("tool_call", "delegate", "return")


@dataclass(slots=True)
class Outcome:
    """A judged event, as the store needs it."""

    step: Step
    #: Every value known once the step is applied.
    vault: Vault
    #: The reason without any words that came from an event.
    cause: str
    grant: str | None = None
    evidence: list[str] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)


def decide(
    state: State,
    event: Event,
    detections: Detections,
    now: float,
    shared: Shared,
    limits: Limits,
    shared_now: float | None = None,
) -> Outcome:
    """Judge an event. Nothing changes until the step is stored and applied."""
    now = max(now, state.clock)
    evaluation = Evaluation(
        state, state.policy, event, now, shared, limits, Masker(state.vault), state.owners, shared_now or now
    )
    entry = memory.entry_of(evaluation, event) if event.type == "memory_read" else None
    if entry:
        memory.learn(evaluation, entry)
    first = state.steps.get(event.id)
    if first and not repeats.is_pending(evaluation, first):
        repeats.check(evaluation, first)
        if not evaluation.findings:
            step = Step(event, first.decision.model_copy(update={"repeat": True}), evaluation.now)
            return Outcome(step, state.vault, "This repeats an earlier event, and gets its decision.")
        flow.learn(evaluation, detections)
        evaluation.changes.clear()
        return _conclude(evaluation, event.content, judged=False)
    flow.learn(evaluation, detections)
    if state.stopped:
        authority.refuse_after_stop(evaluation)
    if event.type != "tool_result" and isinstance(event, AgentEvent):
        authority.parties(evaluation, event)
        if event.grant is not None or event.type in _UNDER_A_GRANT:
            authority.hold(evaluation, event)
        memory.freshness(evaluation, event)
        accountability.citations(evaluation, event)
    content = _check(evaluation, entry)
    approvals.settle(evaluation)
    return _conclude(evaluation, content, judged=True)


def failure(state: State, event_id: str, cause: str, now: float) -> Outcome:
    """The denial of an event that could not be judged. It holds in every mode, and its id stays free."""
    now, cause = max(now, state.clock), Masker(state.vault).hide(cause)
    decision = Decision(id=event_id, verdict="deny", reason=cause, revision=state.revision(now))
    return Outcome(Step(None, decision, now), state.vault, cause)


def _check(evaluation: Evaluation, memory_entry: dict[str, Json] | None) -> Json:
    """Run the checks of one type of event, and give its content as the recipient would get it."""
    match event := evaluation.event:
        case events.ToolCall():
            action = evaluation.state.action(
                event.agent, event.tool, restore(evaluation.masker.vault, event.args)
            )
            costs = authority.call(evaluation, action)
            evaluation.changes.append(
                Called(evaluation.grant_key, costs, rules.on_call(evaluation, event, action))
            )
            if event.model:
                flow.hosted(evaluation, event.agent, event.model, event.tool)
            return flow.carry(evaluation, event.args, [f"tool:{event.tool}"]).content
        case events.ToolResult():
            call = accountability.answer(evaluation, event)
            return call and flow.carry(evaluation, event.content, [call.action.agent]).content
        case events.Message():
            if event.agent != USER:
                rules.on_message(evaluation, event)
            return flow.carry(evaluation, event.content, [event.to]).content
        case events.Delegate():
            authority.delegate(evaluation, event)
            evaluation.briefing = evaluation.state.binding(event.to, evaluation.now)
            return flow.carry(evaluation, event.content, [event.to]).content
        case events.Return():
            rules.on_message(evaluation, event)
            return flow.carry(evaluation, event.content, [authority.give_back(evaluation)]).content
        case events.ModelRequest():
            authority.ask_model(evaluation, event)
            reader = f"tool:{event.tool}" if event.tool else f"model:{event.model}"
            return flow.carry(evaluation, event.content, [reader], through=[event.agent]).content
        case events.ModelResponse():
            authority.pay_model(evaluation, event)
            if event.addressee and not event.aside:
                rules.on_message(evaluation, event)
            return flow.carry(evaluation, event.content, [event.agent]).content
        case events.MemoryWrite():
            return memory.write(evaluation, event)
        case events.MemoryRead():
            return memory.read(evaluation, event, memory_entry)
        case events.Compact():
            evaluation.briefing = evaluation.state.binding(event.agent, evaluation.now)
            return memory.repair(evaluation, event)
        case events.Start():
            authority.start(evaluation, event)
            amendments.constrain(evaluation, event.constraints)
            return flow.carry(evaluation, event.content, event.agent).content
        case events.Constrain():
            amendments.constrain(evaluation, [event.constraint])
        case events.Revoke():
            amendments.revoke(evaluation, event)
        case events.Approve():
            approvals.review(evaluation, event)
        case events.Apply():
            moves.move(evaluation, event)
    return None


def _conclude(evaluation: Evaluation, content: Json, *, judged: bool) -> Outcome:
    event, enforced, original = evaluation.event, evaluation.policy.enforced, evaluation.event.content
    fields: dict[str, Json] = {
        "id": event.id,
        "verdict": "allow",
        "content": None,
        "drift": [],
        "constraints": [],
        "reason": "",
        "needs": [],
        "briefing": [],
        "revision": "",
        "enforced": enforced,
        "repeat": False,
        "note": evaluation.note,
    }
    cause = ""
    if evaluation.findings:
        cause = _summarize(evaluation, fields)
    elif content != original:
        fields["verdict"] = "rewrite"
        fields["reason"] = cause = "Placeholders were resolved for the recipient."
    if evaluation.remark:
        fields["reason"] = _continued(fields["reason"], evaluation.masker.hide(evaluation.remark))
    admitted = not enforced or fields["verdict"] in _PASSING
    if admitted:
        fields["content"] = content if enforced else original
    if admitted and evaluation.briefing:
        briefed = vars(event).get("to") or vars(event)["agent"]
        fields["briefing"] = [
            flow.told(evaluation.policy, evaluation.masker.vault, briefed, each.text)
            for each in evaluation.briefing
        ]
    changes, amended = evaluation.lessons + evaluation.changes if admitted else evaluation.lessons, None
    for change in changes:
        if type(change) is Amended:
            amended = change.digest
    fields["revision"] = evaluation.state.revision(evaluation.now, amended)
    step = Step(event, assembled(fields), evaluation.now, changes, judged, evaluation.applied)
    if evaluation.holds_forgotten:  # Its labels went with its run, so no export could mask it.
        blank = {"text": "", "data": None}
        step = Step(event.model_copy(update=blank), step.decision, evaluation.now, changes)
    grant, evidence = (
        evaluation.grant.event if evaluation.grant else None,
        list(dict.fromkeys(evaluation.evidence)),
    )
    return Outcome(
        step, evaluation.masker.vault, cause, grant, evidence, evaluation.writes if admitted else []
    )


def _summarize(evaluation: Evaluation, fields: dict[str, Json]) -> str:
    """Put the findings into a decision's fields, the strictest first, and give the cause for the log."""
    findings = sorted(
        evaluation.findings, key=lambda f: (-_STRICTNESS[f.verdict], not f.ends_run, -f.priority)
    )
    cause, fields["reason"] = _explain(evaluation, findings[0])
    fields["verdict"] = findings[0].verdict
    fields["drift"] = list(dict.fromkeys(finding.drift for finding in findings if finding.drift))
    fields["constraints"] = list(dict.fromkeys(name for each in findings for name in each.constraints))
    if fields["verdict"] not in _PASSING:
        fields["needs"] = evaluation.needs
    return cause


def _explain(evaluation: Evaluation, finding: Finding) -> tuple[str, str]:
    """A finding as it is logged in the clear, and as it is told."""
    prefix = "Held for approval: " if finding.verdict == "escalate" else ""
    cause = evaluation.masker.hide(prefix + finding.cause)
    reason = cause
    if finding.quote:
        reason = f"{cause}: {evaluation.masker.hide(finding.quote)}"
        from_policy = any(rule.constraint.text == finding.quote for rule in evaluation.policy.rules)
        cause = reason if from_policy else f"{cause}."
    return cause, _continued(reason, evaluation.masker.hide(finding.detail))


def _continued(text: str, more: str) -> str:
    if not (text and more):
        return text or more
    return f"{text.rstrip()}{'' if text.rstrip().endswith(('.', '!', '?')) else '.'} {more}"
