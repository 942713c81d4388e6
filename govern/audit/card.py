"""A held event, as a person needs to see it before answering."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import cast

from govern._util.values import Json, canonical, lookup
from govern.audit import plain
from govern.audit.sources import Sources
from govern.audit.trace import Trace
from govern.constraints import Constraint
from govern.core import reasons
from govern.core.approvals import standing
from govern.core.changes import Held, Reviewed, ReviewUsed
from govern.core.evaluation import Evaluation, Shared
from govern.core.views import View
from govern.engine.held import Person
from govern.events import USER, Approve, ToolCall
from govern.limits import Limits
from govern.policy.limits import within
from govern.store.export import shown

_MOST_SOURCES, _MOST_TRACED, _LONGEST_REQUEST = 100, 500, 600
_ENVELOPE = (
    "type",
    "run",
    "id",
    "at",
    "agent",
    "to",
    "reason",
    "cites",
    "revision",
    "grant",
    "model",
    "tokens",
    "addressee",
)
_INDEX = re.compile(r"\[\d+\]")


@dataclass(eq=False)
class Wait:
    """One wait for an answer. Its numbers are places in the trace."""

    held: Held
    #: An agent may send the event many times while it waits.
    sendings: list[int] = field(default_factory=list)
    answers: list[tuple[int, Approve]] = field(default_factory=list)
    #: `waiting`, `approved`, `refused`, or `lapsed` if no answer can be used any more.
    status: str = "lapsed"
    #: The step at which the agent came back for the answer.
    resumed: int | None = None


def holds_of(trace: Trace, now: float) -> list[Wait]:
    holds: list[Wait] = []
    unanswered: dict[bytes, Wait] = {}
    by_event: dict[str, Wait] = {}
    for place, entry in enumerate(trace.entries if trace.state.policy.enforced else []):
        for change in entry.step.changes:
            if isinstance(change, Held):
                if (key := canonical(change)) not in unanswered:
                    holds.append(unanswered.setdefault(key, Wait(change)))
                by_event[entry.event.id] = unanswered[key]
                unanswered[key].sendings.append(place)
            elif isinstance(change, Reviewed) and (hold := by_event.get(change.event)):
                assert isinstance(entry.event, Approve)
                hold.answers.append((place, entry.event))
                by_event[entry.event.id] = hold
                if change.settles:
                    hold.status = "approved" if change.approved else "refused"
                    unanswered.pop(canonical(hold.held), None)
            elif isinstance(change, ReviewUsed) and (hold := by_event.get(change.review)):
                hold.resumed = place
    for step in trace.state.waiting(now):
        by_event[step.decision.id].status = "waiting"
    return holds


def rules_of(trace: Trace) -> dict[str, Constraint]:
    return {rule.constraint.id: rule.constraint for rule in (*trace.state.policy.rules, *trace.state.rules)}


def card(trace: Trace, holds: list[Wait], hold: Wait, person: Person, now: float) -> dict[str, Json]:
    """Only while the event waits does it show the values that this person may read."""
    state, hide, place = trace.state, trace.masker.hide, hold.sendings[0]
    entry, newest = trace.entries[place], trace.entries[hold.sendings[-1]].event.id
    waits, rules = hold.status == "waiting", rules_of(trace)
    holding = [rules[name] for name in entry.step.decision.constraints if name in rules]
    readable = View.of_approver(state, person.roles).readable if waits else ()
    event = shown(entry.step, state.policy, trace.masker, readable)
    (sources := Sources(trace)).read_to(place)
    answers = standing(state, newest, now) if waits else None
    later = (each for each in holds if each.held.fingerprint == hold.held.fingerprint and each is not hold)
    return {
        "event": hide(entry.own_id),
        "names": [hide(trace.entries[each].own_id) for each in hold.sendings],
        "step": hold.sendings[-1],
        "at": entry.step.at,
        **{name: event.get(name) for name in ("type", "agent", "tool")},
        "to": event.get("to") or event.get("addressee"),
        "user": state.user and hide(state.user.model_dump(include={"id", "roles"})),
        "requests": list(_requests(trace, place)),
        "stated": event.get("reason"),
        "rules": [{"id": hide(each.id), "text": hide(each.text)} for each in holding],
        **_arguments(trace, sources, place, event, holding),
        "needs": [hide(need.tool) for need in entry.step.decision.needs],
        "evidence": [sources.cited(trace.index[name]) for name in entry.evidence if name in trace.index],
        "refusals": list(_refusals(trace, holds, hold)),
        "status": hold.status,
        "answers": [_answer(trace, *each) for each in hold.answers],
        "needed": hide(answers.needed) if answers else [],
        "cannot_approve": waits and hide(person.objection(state, newest, now, approved=True)),
        "cannot_refuse": waits and hide(person.objection(state, newest, now)),
        "resumed": hold.resumed,
        "is_void": state.stopped or hold.held.revision != state.revision(max(now, state.clock)),
        "again": next(
            (hide(trace.entries[h.sendings[0]].own_id) for h in later if h.status == "waiting"), None
        ),
    }


def _requests(trace: Trace, end: int) -> Iterator[Json]:
    """What the user asked first and last. A system prompt comes as their words too, just before those."""
    spoken = {place for place in range(end) if trace.ends(place)[0] == USER and trace.hidden[place].content}
    turns = sorted(place for place in spoken if place + 1 not in spoken)
    for place in dict.fromkeys(turns[:1] + turns[-1:]):
        text = plain.lines(trace.hidden[place].content)
        yield {
            "text": text[:_LONGEST_REQUEST] + "…" * (len(text) > _LONGEST_REQUEST),
            "verified": trace.state.counts(trace.entries[place].event.id),
        }


def _answer(trace: Trace, place: int, answer: Approve) -> dict[str, Json]:
    words = {name: trace.masker.hide(getattr(answer, name)) for name in ("by", "roles", "note")}
    return words | {"approved": answer.approved, "at": trace.entries[place].step.at}


def _refusals(trace: Trace, holds: list[Wait], hold: Wait) -> Iterator[Json]:
    """Earlier refusals of the same tool too, since an agent may change a cent and ask again."""

    def kind(each: Wait) -> tuple[str, str | None]:
        event = trace.entries[each.sendings[0]].event
        return event.type, getattr(event, "tool", None)

    for other in holds:
        if (
            other.status == "refused"
            and other.answers[-1][0] < hold.sendings[0]
            and kind(other) == kind(hold)
        ):
            is_same = other.held.fingerprint == hold.held.fingerprint
            yield _answer(trace, *other.answers[-1]) | {"step": other.sendings[-1], "same": is_same}


def _arguments(
    trace: Trace, sources: Sources, place: int, event: Json, holding: list[Constraint]
) -> dict[str, Json]:
    """Each value with its sources, those that broke a rule first; and what is left to say of the reason."""
    entry = trace.entries[place]
    cause, detail = reason_parts(trace, place)
    faults = _faults(trace, place, holding)
    for name in faults:
        if not faults[name] and re.search(rf"\bargs\.{re.escape(name)}\b", detail):
            faults[name] = detail
            break

    def fault_of(name: str) -> str | None:
        dotted = _INDEX.sub("", name)
        return next((each for each in faults if dotted == each or dotted.startswith(f"{each}.")), None)

    masked = dict(plain.rows(_content(shown(entry.step, trace.state.policy, trace.masker))))
    given = sorted(plain.rows(_content(event)), key=lambda row: fault_of(row[0]) is None)
    given[:0] = [(name, ...) for name in faults if not any(fault_of(each) == name for each, _ in given)]
    rows: list[Json] = []
    compared = set()
    for name, value in given:
        fault, sought = fault_of(name), masked.get(name)
        is_traced = len(rows) < _MOST_TRACED and sought not in (None, "", [], {}) and type(sought) is not bool
        found = sources.of(sought, _MOST_SOURCES) if is_traced else []
        rows.append(
            {
                "name": name,
                "value": None if value is ... else plain.written(value),
                "untraced": len(rows) >= _MOST_TRACED,
                "marked": fault is not None,
                "comparison": faults[fault] if fault and fault not in compared else "",
                "parts": [
                    {
                        "text": text,
                        "sources": [
                            sources.cited(each.step, text) | {"trust": each.trust} for each in holders
                        ],
                    }
                    for text, holders in found
                ],
            }
        )
        compared.add(fault)
    return {"cause": cause, "detail": "" if detail in faults.values() else detail, "arguments": rows}


def reason_parts(trace: Trace, place: int) -> tuple[str, str]:
    """A hold's reason before and after its rule's sentence. That, and who is needed, are shown elsewhere."""
    decision, hide = trace.entries[place].step.decision, trace.masker.hide
    reason = hide(decision.reason).removeprefix("Held for approval: ").partition(" Still needed: ")[0]
    rule = rules_of(trace).get(next(iter(decision.constraints), ""))
    cause, quote, detail = reason.partition(f": {hide(rule.text)}") if rule else (reason, "", "")
    return cause + "." * bool(quote), detail.lstrip(". ")


def _faults(trace: Trace, place: int, holding: list[Constraint]) -> dict[str, str]:
    """The arguments that the rules object to, each with its comparison if it has one."""
    event, step, state = trace.entries[place].event, trace.entries[place].step, trace.state
    if not isinstance(event, ToolCall):
        return {}
    args, faults = trace.masker.restore(event.args), {}
    unread = cast(Shared, None)  # Wording a limit reads nothing that runs share.
    evaluation = Evaluation(
        state, state.policy, event, step.at, unread, Limits(), trace.masker, state.owners, step.at
    )
    for rule in holding:
        for name, limit in (rule.args or {}).items():
            if not within(limit, value := lookup(args, name), state.cwd):
                faults[name] = reasons.outside(evaluation, name, limit, value)
        # A reason tells only of the first rule.
        told = step.decision.reason if rule is holding[0] else rule.check or ""
        named = re.findall(r"\bargs\.([\w.]*\w)", told) + re.findall(r"'([\w.]+)'", told)
        named += [rule.rate.sum] if rule.rate and rule.rate.sum else []
        named += (rule.when or {}) if rule.never else []
        faults |= {name: "" for name in named if name not in faults and lookup(args, name) is not None}
    return {trace.masker.hide(name): trace.masker.hide(words) for name, words in faults.items()}


def _content(event: Json) -> Json:
    if event["type"] == "tool_call":
        return event.get("args", {})
    return {name: value for name, value in event.items() if name not in _ENVELOPE}
