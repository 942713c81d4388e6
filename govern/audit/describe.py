"""A judged run as a report: everything that leaves here is masked with that run's values."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from govern import events
from govern._util.times import rfc3339
from govern._util.values import Json
from govern.audit.defects import defects_of
from govern.audit.defects.debates import debate_of
from govern.audit.dependencies import dependencies
from govern.audit.failures import looks_failed
from govern.audit.findings import Debate, Detail, Input, RunReport, StepReport, WholeRun
from govern.audit.risks import rank
from govern.audit.trace import Trace
from govern.core.flow import readable_in
from govern.core.loops import Loops
from govern.sensitive.owners import Personal
from govern.store.export import shown


def describe(
    trace: Trace, run: str, file: str, line: int, *, assessable: bool, ranked: bool = False
) -> RunReport:
    hide: Callable[[str], str] = cache(trace.masker.hide)
    steps = [_step(trace, place, hide) for place in range(len(trace.entries))]
    for place, argument, value, source, trusted in dependencies(trace):
        steps[place].inputs.append(Input(hide(argument), source, trusted, hide(value)))
    if ranked:
        rank(trace, steps)
    defects = [
        replace(defect, reason=hide(defect.reason))
        for defect in defects_of(trace, steps, assessable=assessable)
    ]
    if debate := debate_of(trace):
        debate = Debate(debate.vote_changes, debate.consensus, {hide(k): n for k, n in debate.final.items()})
    carried = {secret for place in range(len(steps)) for secret in trace.carried(place)}
    labels = {trace.masker.vault.placeholder(secret): hide(secret.label) for secret in carried}
    return RunReport(hide(run), file, line, assessable, steps, defects, debate, dict(sorted(labels.items())))


def in_whole(report: RunReport, trace: Trace) -> WholeRun:
    loops, details = trace.state.history.view("loops", Loops), []
    for place, entry in enumerate(trace.entries):
        fields, call = (
            shown(entry.step, trace.state.policy, trace.masker, (), trace.state.columns(entry.event)),
            trace.call(place),
        )
        earlier = call and loops.duplicated_by(call)
        details.append(
            Detail(
                event={name: value for name, value in fields.items() if name not in ("run", "at")},
                grant=trace.index.get(entry.grant or ""),
                informs=call is not None and loops.informs(call),
                duplicates=trace.index[earlier.id] if earlier else None,
            )
        )
    return WholeRun(**vars(report), details=details)


def _step(trace: Trace, place: int, hide: Callable[[str], str]) -> StepReport:
    entry, masker, policy = trace.entries[place], trace.masker, trace.state.policy
    event, decision = entry.event, entry.step.decision
    source, targets = trace.ends(place)
    delivery = trace.hidden[place]
    content = delivery.content
    if event.from_host and not isinstance(event, events.Start | events.Message):
        content = {
            k: v for k, v in shown(entry.step, policy, masker).items() if k not in ("type", "run", "id", "at")
        }
    values = {
        secret: masker.vault.placeholder(masker.vault.whole(secret))
        for secret in (*delivery.written, *delivery.withheld)
    }
    leaked = []
    if "flow" in decision.drift and (readers := trace.readers(place)):
        readable = readable_in(trace.state, event, readers)
        unread = [each for each in delivery.written if each.label not in readable]
        if isinstance(readable, Personal):  # Which of those are the user's own depends on where they stand.
            unread = masker.deliver(event.content, readable, trace.state.columns(event)).masked
        leaked = [values[each] for each in unread if each.label in decision.constraints]
    result = trace.results.get(place)
    return StepReport(
        index=place,
        id=hide(entry.own_id),
        type=event.type,
        source=hide(source),
        target=hide(targets[0]) if targets else "",
        text=_text(content),
        file=entry.file,
        line=entry.line,
        at=rfc3339(event.at.timestamp()) if event.at else None,
        call=trace.index[result.call.id] if result else None,
        failed=result is not None and looks_failed(result),
        verdict=decision.verdict if decision.drift or decision.verdict != "rewrite" else "allow",
        drift=decision.drift,
        severity="high" if decision.verdict in ("deny", "escalate") else "medium" if decision.drift else None,
        constraints=[hide(name) for name in decision.constraints],
        reason=hide(_observed(decision.reason)) if decision.drift or decision.verdict == "deny" else "",
        needs=[hide(need.tool) for need in decision.needs],
        evidence=[trace.index[name] for name in entry.evidence if name in trace.index and not result],
        values=list(dict.fromkeys(values.values())),
        leaked=list(dict.fromkeys(leaked)),
    )


def _observed(reason: str) -> str:
    return reason.removeprefix("Held for approval: ")


def _text(content: Json) -> str:
    return (
        content
        if isinstance(content, str)
        else ""
        if content is None
        else json.dumps(content, ensure_ascii=False)
    )
