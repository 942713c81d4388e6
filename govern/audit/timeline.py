"""A stored run as the audit report describes it, with the decisions that were really made."""

from collections.abc import Iterator
from copy import copy
from dataclasses import asdict, dataclass, replace
from functools import cached_property

from govern._util.times import rfc3339
from govern._util.values import Json, leaves, spelled
from govern.audit import plain
from govern.audit.auditor import sentences
from govern.audit.card import Wait, card, holds_of, reason_parts, rules_of
from govern.audit.describe import describe
from govern.audit.findings import RunReport
from govern.audit.privacy import Reports
from govern.audit.reports.html import step_fields
from govern.audit.sources import Sources
from govern.audit.trace import Entry, Trace
from govern.core.history import History
from govern.core.state import State
from govern.engine.held import Person, ticket
from govern.engine.interceptor import Interceptor
from govern.events import Approve, Start, ToolCall
from govern.store import entries
from govern.store.journal import placeholder_salt
from govern.store.store import Store

MOST_ENTRIES, MOST_BYTES = 5000, 32 * 1024 * 1024
_SHORTEST, _SOURCES_KEPT = 3, 3
_TOO_LONG = "This run is too long to draw here. For its timeline, use govern audit --store."


class NoTimeline(Exception):
    """Its message says why, to the person who asked."""


@dataclass(frozen=True)
class Timeline:
    """A run, as one person may see it."""

    run: str
    trace: Trace
    #: The ids of the held events that this person could answer.
    theirs: set[str]
    #: How many events were denied without being judged. The log keeps nothing of them.
    unjudged: int = 0
    is_drawn: bool = True

    @cached_property
    def report(self) -> RunReport:
        """Without `inputs`, of which the page shows more than a report does."""
        trace = self.trace
        report = describe(trace, self.run, "", 0, assessable=True)
        for step, entry in zip(report.steps, trace.entries, strict=True):
            step.at, step.inputs = rfc3339(entry.step.at), []
            step.text = plain.lines(trace.hidden[step.index].content or step.text)
            if entry.step.decision.enforced:
                step.leaked = []  # It was masked or refused, so it reached nobody.
        if trace.state.policy.enforced:  # A drift that was stopped affected nothing.
            report.defects = [
                replace(d, related=[]) if d.kind == "first_drift" else d for d in report.defects
            ]
        with Reports() as reports:
            reports.add(report)
            return next(iter(reports))


def timeline_for(interceptor: Interceptor, run: str, person: Person) -> Timeline:
    """Raises `NoTimeline`, also if nothing in the run was ever this person's to answer."""
    read = timeline(interceptor.store, run, person) or _from_state(interceptor, run, person)
    if not (person.is_host or read.theirs):
        raise NoTimeline("Nothing in this run is yours to answer.")
    return read


def _from_state(interceptor: Interceptor, run: str, person: Person) -> Timeline:
    """Enough of a long run for its cards: a shallow copy of the state that decisions use."""
    journal, now = interceptor.journal(run), interceptor.clock()
    with journal.lock:
        state = copy(live := journal.state(current=True))
        vars(state).update(
            {name: copy(part) for name, part in vars(live).items() if isinstance(part, dict | set)}
        )
        state.history = History()
        state.history.acts = live.history.acts[:]
    steps = [Entry(step.event, step, None, [], "", 0, id) for id, step in state.steps.items() if step.event]
    theirs = {event for event in state.held if person.sees(state, event, now)}
    theirs |= {e.event.event for e in steps if isinstance(e.event, Approve) and e.event.by == person.name}
    return Timeline(run, Trace(steps, state), theirs, is_drawn=False)


def timeline(store: Store, run: str, person: Person | None = None) -> Timeline | None:
    """With a state of its own, so that no decision waits while someone looks. None for a long run."""
    keys, record = store.open(), store.backend.run(run)
    if record is None or (key := store.unwrap(run, record)) is None:
        raise NoTimeline("This run was forgotten." if record else "The store has no such run.")
    if store.backend.entries(run, MOST_ENTRIES):
        return None
    state = State(store.policy(record.policy), placeholder_salt(key))
    found, theirs, size, unjudged = [], set(), 0, 0
    for row, body in entries.chained(store.backend, run):
        if (size := size + len(row.sealed)) > MOST_BYTES:
            return None
        state.apply(step := entries.read_step(row, key, keys), store.policy)
        if step.event is None:
            unjudged += 1
        elif not (step.decision.repeat and step.decision.admitted):
            found.append(Entry(step.event, step, body["grant"], body["evidence"], "", 0, body["id"]))
            if person and step.event.id in state.held and person.sees(state, step.event.id, step.at):
                theirs.add(step.event.id)
    return Timeline(run, Trace(found, state), theirs, unjudged)


def user_of(store: Store, run: str) -> str:
    """The id of a run's user, or "". It is not masked."""
    if key := store.run_key(run):
        for row, body in entries.chained(store.backend, run):
            if body["type"] == "start" and body["verdict"] != "deny":
                start = entries.read_step(row, key, store.open()).event
                return start.user.id if isinstance(start, Start) and start.verified and start.user else ""
    return ""


def for_page(interceptor: Interceptor, run: str, event: str | None, person: Person) -> dict[str, Json]:
    """A run's timeline, and the card of one event; without an event, that of the oldest one that waits."""
    read, now = timeline_for(interceptor, run, person), interceptor.clock()
    trace, holds = read.trace, holds_of(read.trace, now)
    theirs = [
        hold
        for hold in holds
        if person.is_host or any(trace.entries[n].event.id in read.theirs for n in hold.sendings)
    ]
    if event is None:
        places, found = [], [hold for hold in theirs if hold.status == "waiting"][:1]
    else:
        name = trace.masker.hide(event)
        places = [n for n, entry in enumerate(trace.entries) if trace.masker.hide(entry.own_id) == name]
        found = [hold for hold in theirs if set(hold.sendings).intersection(places)]
    page: dict[str, Json] = {
        "timeline": _drawn(read, holds, theirs) if read.is_drawn else {"note": _TOO_LONG},
        "card": None,
        "step": places[-1] if places else None,
    }
    if found:
        hold = found[-1]
        page["card"] = card(trace, holds, hold, person, now) | {
            "ticket": ticket(interceptor.store, run, hold.held)
        }
        page["step"] = hold.sendings[-1]
    return page


def _drawn(read: Timeline, holds: list[Wait], theirs: list[Wait]) -> dict[str, Json]:
    trace, hide = read.trace, read.trace.masker.hide
    report, sources = read.report, Sources(trace)
    steps = [step_fields(step, report) for step in report.steps]
    for place, (step, entry) in enumerate(zip(steps, trace.entries, strict=True)):
        if isinstance(event := entry.event, ToolCall):
            sources.read_to(place)
            step["inputs"] = list(_inputs(sources, trace.hidden[place].content))
        elif isinstance(event, Approve):
            answer = "approves" if event.approved else "refuses"
            words = f"{answer} the held event" if entry.step.decision.admitted else "tries to answer"
            step["words"], step["text"] = f"{hide(event.by)} {words}", hide(event.note)
        elif event.type == "stop":
            step["words"], step["text"] = "the run ends", ""
    for hold in holds:
        for place in hold.sendings:
            steps[place] |= {"verdict": hold.status, "has_card": hold in theirs}
            steps[place]["reason"] = " ".join(reason_parts(trace, place)).strip()
    rules = sentences(trace.state.policy) | {name: rule.text for name, rule in rules_of(trace).items()}
    return asdict(replace(report, steps=[])) | {
        "steps": steps,
        "rules": {hide(name): hide(text) for name, text in rules.items()},
        "user": trace.state.user and hide(trace.state.user.id),
        "enforced": trace.state.policy.enforced,
        "unjudged": read.unjudged,
    }


def _inputs(sources: Sources, args: dict[str, Json]) -> Iterator[Json]:
    """Flags and very short values stand in many texts by chance."""
    for name, value in args.items():
        texts = dict.fromkeys(spelled(leaf) for _, leaf in leaves(value) if not isinstance(leaf, bool))
        parts = (part for text in texts if len(text) >= _SHORTEST for part in sources.of(text, _SOURCES_KEPT))
        found = {
            each: text
            for text, holders in parts
            if len(text) >= _SHORTEST
            for each in holders
            if each.trust != "agent"
        }
        for source in sorted(found, key=lambda each: each.trust == "trusted")[: 2 * _SOURCES_KEPT]:
            yield sources.cited(source.step, found[source]) | {
                "argument": name,
                "trusted": source.trust == "trusted",
            }
