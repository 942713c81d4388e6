"""Why an event was decided as it was, with every protected value masked."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from govern._util.times import rfc3339
from govern._util.values import Json, plain
from govern.core import recipients
from govern.core.changes import Grant, Step
from govern.core.state import State
from govern.core.views import View
from govern.errors import InputError
from govern.events import USER, Approve, Delegate, ToolCall
from govern.policy.compiled import Policy
from govern.store.catalog import replayed
from govern.store.store import Store

_VERDICTS = {"allow": "allowed", "rewrite": "rewritten", "escalate": "held for approval", "deny": "denied"}
_LONGEST = 300
_END_OF_TIME = 253402214400


@dataclass(frozen=True)
class Happening:
    """An event in one sentence."""

    id: str
    at: str
    what: str


@dataclass(frozen=True)
class RuleApplied:
    """A rule or a label. `met` is False if it was broken, even if a person then approved the event."""

    id: str
    text: str
    met: bool
    evidence: list[Happening]


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """The newest decision on one event. `str()` gives it in plain words."""

    run: str
    event: Happening
    verdict: str
    enforced: bool
    reason: str
    #: The digest of the policy that decided.
    policy: str
    rules: list[RuleApplied]
    #: The other events that it rested on.
    evidence: list[Happening]
    #: The chain of grants, from the user's down to the one that it acted under.
    grants: list[Happening]
    approvals: list[Happening]
    #: The decisions on it before this one.
    earlier: list[Happening]

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def lines(self) -> Iterator[str]:
        outcome = _VERDICTS[self.verdict]
        if not self.enforced and self.verdict != "allow":
            outcome = f"let through by a policy that only observes, and would have been {outcome}"
        yield f"At {self.event.at}, {self.event.what}."
        yield f"It was {outcome}. {self.reason}".rstrip()
        yield from ("", "Rules:" if self.rules else "No rule applied.")
        for rule in self.rules:
            yield f"  {'met' if rule.met else 'not met'}: {rule.id}. {rule.text}"
            yield from (f"    evidence: {_line(each)}" for each in rule.evidence)
        for heading, events in (
            ("It also rested on:", self.evidence),
            ("Grants:", self.grants),
            ("Approvals:", self.approvals),
            ("Before:", self.earlier),
        ):
            if events:
                yield from ("", heading, *(f"  {_line(each)}" for each in events))


def _line(each: Happening) -> str:
    return f"{each.what} ({', '.join(filter(None, (each.id, each.at)))})"


def explain(store: Store, run: str, event: str) -> Explanation:
    """Explain an event, by its id or by the masked one that the log shows."""
    found: list[tuple[Step, dict[str, Json], Policy]] = []
    answers: list[Step] = []
    for state, step, body in replayed(store, run):
        if event in (step.decision.id, body["id"]):
            found.append((step, body, state.policy))
        if isinstance(step.event, Approve) and step.judged:
            answers.append(step)
    if not found:
        raise InputError("this run has no such event; govern export lists their ids")
    # A repeat gets the first decision again, and says nothing of its own.
    *before, (step, body, policy) = [each for each in found if not each[0].decision.repeat] or found
    words = _Narrator(state)
    hide, decision = words.hide, step.decision
    approvals = [
        each
        for each in answers
        if vars(each.event)["event"] == decision.id or each.decision.id in body["evidence"]
    ]
    texts = {name: _readers(name, label.readers) for name, label in policy.file.data.items()}
    texts |= {rule.constraint.id: rule.constraint.text for rule in (*state.rules, *policy.rules)}
    # An approval takes the broken rules out of a decision; the event that was held still has them.
    held = (state.steps.get(vars(each.event)["event"]) for each in approvals)
    approved = [each for each in (*(old for old, _, _ in before), *held) if each and approvals]
    broken = {name for each in (step, *approved) for name in each.decision.constraints}
    told = {hide(name) for names in step.applied.values() for name in names}
    told |= {hide(each.decision.id) for each in approvals}
    grant = state.grants.all.get((body["grant"], getattr(step.event, "agent", ""))) if body["grant"] else None
    return Explanation(
        run=run,
        event=words.event(step),
        verdict=decision.verdict,
        enforced=decision.enforced,
        reason=hide(decision.reason).removeprefix("Held for approval: "),
        policy=policy.digest,
        rules=[
            RuleApplied(
                hide(name),
                hide(texts.get(name, "")),
                name not in broken,
                [words.named(each) for each in dict.fromkeys(step.applied.get(name, ()))],
            )
            for name in dict.fromkeys([*decision.constraints, *step.applied])
        ],
        evidence=[words.named(name) for name in body["evidence"] if hide(name) not in told],
        grants=[words.grant(each) for each in reversed(state.grants.chain(grant))] if grant else [],
        approvals=list(map(words.answer, approvals)),
        earlier=[words.of(old, f"it was {_VERDICTS[old.decision.verdict]}") for old, _, _ in before],
    )


def _readers(label: str, readers: list[str] | None) -> str:
    return (
        f"Only {', '.join(readers)} may read {label} data." if readers else f"Nobody may read {label} data."
    )


class _Narrator:
    """Says what events did."""

    def __init__(self, state: State) -> None:
        self._state, self._masker = state, View.of_onlooker(state).masker
        self.hide: Callable[[Json], Json] = self._masker.hide

    def of(self, step: Step, what: str) -> Happening:
        return Happening(self.hide(step.decision.id), rfc3339(step.at), self.hide(what))

    def _shown(self, content: Json, columns: Json = ()) -> str:
        text = json.dumps(self._masker.deliver(content, (), columns).content, ensure_ascii=False)
        return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…"

    def named(self, event: str) -> Happening:
        step = self._state.steps.get(event)
        return self.event(step) if step else Happening(self.hide(event), "", "an event of another run")

    def event(self, step: Step) -> Happening:
        if (event := step.event) is None:
            return self.of(step, "an event came that could not be judged")
        sender, to = recipients.ends(self._state, event)
        content = self._shown(event.content, self._state.columns(event))
        if isinstance(event, ToolCall):
            return self.of(step, f"{sender} called {event.tool} with {content}")
        if not sender:
            return self.of(step, f"the host sent an event of the type {event.type}")
        kind = event.type.replace("_", " ")
        return self.of(
            step, f"{sender} sent {' and '.join(to)} the {kind.replace('delegate', 'task')} {content}"
        )

    def grant(self, grant: Grant) -> Happening:
        step = self._state.steps[grant.event]
        event = vars(step.event)
        limits = [
            "the tools of its role"
            if grant.tools is None
            else f"the tools {', '.join(grant.tools) or '(none)'}",
            # As they were written: once restored, a short value could not be masked.
            event["args"] and f"the limits {self._shown(plain(_limits(event['args'])))}",
            *(f"at most {amount} {unit}" for unit, amount in grant.budget.items()),
            grant.expires and f"until {rfc3339(min(grant.expires, _END_OF_TIME))}",
        ]
        giver = step.event.agent if isinstance(step.event, Delegate) else USER
        return self.of(step, f"{giver} gave {grant.agent} {'; '.join(str(each) for each in limits if each)}")

    def answer(self, step: Step) -> Happening:
        event = step.event
        assert isinstance(event, Approve)
        roles = f" ({', '.join(event.roles)})" if event.roles else ""
        what = f"{event.by}{roles} {'approved' if event.approved else 'refused'}"
        what += f", and wrote {self._shown(event.note)}" if event.note else ""
        if step.decision.verdict == "deny":
            what += f", which did not count: {step.decision.reason.rstrip('.')}"
        return self.of(step, what)


def _limits(args: Json) -> Json:
    return {
        tool: {name: limit.model_dump(by_alias=True, exclude_defaults=True) for name, limit in limits.items()}
        for tool, limits in args.items()
    }
