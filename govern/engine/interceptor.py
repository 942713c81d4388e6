"""The one path of every event: parse, detect, decide, store."""

import os
import threading
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import partial
from time import monotonic, time
from typing import TypeVar
from weakref import WeakSet, WeakValueDictionary

from govern._util.values import Json, plain
from govern.core.approvals import objection
from govern.core.decide import Outcome, decide, failure
from govern.core.evaluation import Shared
from govern.core.flow import wording
from govern.core.state import State
from govern.decisions import Decision, assembled
from govern.engine.inbox import Approval, Hold, approval_of, hold_of
from govern.engine.loading import detectors_of, load
from govern.engine.marks import Marks
from govern.engine.protocol import Engine, describe, unrecorded
from govern.engine.queries import Asker, Context, Query
from govern.engine.reporting import report_decision, report_error, report_notice
from govern.errors import GovernError, InputError, PolicyWarning, StoreError
from govern.events import Event, new_id
from govern.limits import Limits
from govern.policy import counters
from govern.policy.compiled import Policy
from govern.policy.loader import PolicySource
from govern.sensitive.detect import Detectors
from govern.sensitive.detection import Detections, detect_in
from govern.store.backend import Damaged
from govern.store.export import export
from govern.store.journal import Journal, Judge
from govern.store.store import Store

A = TypeVar("A")
#: A person's name and roles.
Approver = tuple[str, Sequence[str]]

_RUNS_KEPT, _IDLE_SECONDS, _TOUCH_SECONDS = 512, 600, 0.05

#: By this many seconds two readings, or two machines, may differ without it counting as a step.
_CLOCK_SLACK = 1.0


class Interceptor(Engine):
    """The engine that runs beside the store."""

    def __init__(
        self,
        policy: PolicySource | Policy | None,
        store: Store,
        limits: Limits,
        recognizers: Mapping[str, object],
    ) -> None:
        """Without a policy it serves only the runs that the store has, each under its own."""
        self.store, self.limits, self._recognizers = store, limits, dict(recognizers)
        self.clock: Callable[[], float] = time
        self.steady_clock: Callable[[], float] = monotonic
        #: Each is told the clear part of every entry, once it is stored.
        self.listeners: list[Callable[[dict[str, Json]], None]] = []
        self._detectors: dict[str, Detectors] = {}
        self.policy = (
            policy if policy is None or isinstance(policy, Policy) else load(policy, limits, recognizers)
        )
        self._forget_runs()
        _interceptors.add(self)
        self._warn_of_restarts()

    def reload(self, source: PolicySource | Policy) -> None:
        """New runs get the new policy. If it is refused, this raises and nothing changes."""
        self.policy = source if isinstance(source, Policy) else load(source, self.limits, self._recognizers)
        self._warn_of_restarts()

    def _warn_of_restarts(self) -> None:
        """Say so if an edit of the policy makes a count across runs begin again."""
        policy = self.policy
        if not (policy and any(rule.rate and rule.rate.across == "runs" for rule in policy.file.constraints)):
            return
        if self.store.folder and not self.store.folder.exists():
            return
        with suppress(StoreError):  # Decisions report a store that cannot be read.
            for sentence in counters.restarts(policy, self.store.policies()):
                warnings.warn(sentence, PolicyWarning, stacklevel=4)

    def detectors(self, policy: Policy) -> Detectors:
        if policy.digest not in self._detectors:
            self._detectors[policy.digest] = detectors_of(policy, self._recognizers)
        return self._detectors[policy.digest]

    def _forget_runs(self) -> None:
        self._lock = threading.Lock()
        self._in_use: WeakValueDictionary[str, Journal] = WeakValueDictionary()
        self._recent: OrderedDict[str, tuple[Journal, float]] = OrderedDict()

    def journal(self, run: str) -> Journal:
        """A run stays in memory while something refers to it, and for a while after its last use."""
        now = monotonic()
        if (recent := self._recent.get(run)) and now - recent[1] < _TOUCH_SECONDS:
            return recent[0]
        with self._lock:
            journal = self._in_use.get(run) or self._in_use.setdefault(
                run, Journal(self.store, run, lambda: self.policy)
            )
            self._recent[run] = journal, now
            self._recent.move_to_end(run)
            while (
                len(self._recent) > _RUNS_KEPT or now - next(iter(self._recent.values()))[1] > _IDLE_SECONDS
            ):
                self._recent.popitem(last=False)
            return journal

    def release(self, run: str) -> None:
        with self._lock:
            self._recent.pop(run, None)

    def admit(self, event: Event, now: float | None = None) -> Decision:
        journal = self.journal(event.run)
        try:
            policy = journal.state().policy
            detections = self._detect(policy, event)

            def judge(state: State, shared: Shared) -> Outcome:
                # Another process may have just started this run under another policy.
                found = detections if state.policy is policy else self._detect(state.policy, event)
                at, shared_at = self._times(journal, state) if now is None else (now, None)
                return decide(state, event, found, at, shared, self.limits, shared_at)

            decision = self._record(journal, judge, event, now)
        except StoreError as error:
            return unrecorded(event.run, event.id, error)
        except Exception as error:  # noqa: BLE001
            return self.refuse(event.run, event.id, describe(error), event, now)
        if event.type == "stop":
            self.release(event.run)
        return decision

    def _times(self, journal: Journal, state: State) -> tuple[float, float | None]:
        """A run's time, and the machine's if that has stepped back. The run's goes on, so grants end."""
        wall, steady = self.clock(), self.steady_clock()
        carried = max(state.clock, journal.epoch + steady)
        is_behind = carried - wall > _CLOCK_SLACK
        journal.epoch = (carried if is_behind else wall) - steady
        return (carried, wall) if is_behind else (wall, None)

    def _detect(self, policy: Policy, event: Event) -> Detections:
        detections: Detections = {}
        if policy.entities:
            for part in wording(event):
                try:
                    detections |= detect_in(self.detectors(policy), part)
                except GovernError as error:  # From a user's recognizer, whose words may hold the text.
                    raise RuntimeError from error
        return detections

    def refuse(
        self, run: str, event_id: str | None, cause: str, event: Event | None = None, now: float | None = None
    ) -> Decision:
        name, at = event_id or new_id(), self.clock() if now is None else now
        try:
            return self._record(
                self.journal(run), lambda state, _: failure(state, name, cause, at), event, at
            )
        except Exception as error:  # noqa: BLE001
            return unrecorded(run, name, error)

    def _record(self, journal: Journal, judge: Judge, event: Event | None, now: float | None) -> Decision:
        decision, body = journal.record(judge, event, self.clock() if now is None else now)
        report_decision(body)
        if event and event.type == "approve" and decision.admitted:
            report_notice(
                "answered",
                run=journal.run,
                held=body["evidence"],
                by=event.by,
                roles=event.roles,
                approved=event.approved,
            )
        for listener in self.listeners:
            with suppress(Exception):  # The decision is stored; an onlooker must not lose it.
                listener(body)
        # The state keeps its own, so that a caller who edits a decision cannot change what a repeat gets.
        fields = decision.__dict__.copy()
        fields["drift"], fields["constraints"] = decision.drift[:], decision.constraints[:]
        fields["needs"], fields["briefing"] = list(map(deepcopy, decision.needs)), decision.briefing[:]
        fields["content"] = plain(decision.content, 256)
        return assembled(fields)

    def ask(self, run: str, query: Query[A], *, current: bool, asker: Asker | None = None) -> A:
        journal = self.journal(run)
        with journal.lock:
            return query.answer(self._context(journal, current, asker))

    def unlocked(self, run: str) -> Callable[[Query[A]], A]:
        """Answer queries that read only the vault. That never changes, so they wait for no decision."""
        context = self._context(self.journal(run), current=False)
        return lambda query: query.answer(context)

    def _context(self, journal: Journal, current: bool, asker: Asker | None = None) -> Context:
        marks = Marks(self.store, journal.run)
        return Context(journal.state(current=current), self.clock, self.detectors, marks, asker)

    def claim(self, run: str, call: str, worker: str) -> bool:
        with self.store.editing("claim", run, call):
            if (holder := self.store.note("claim", run, call)) is None:
                self.store.put_note("claim", run, call, value=worker, run=run)
        return holder in (None, worker)

    def unclaim(self, run: str, call: str, worker: str | None) -> bool:
        with self.store.editing("claim", run, call):
            holder = self.store.note("claim", run, call)
            if is_freed := holder is not None and worker in (None, holder):
                self.store.put_note("claim", run, call, value=None, run=run)
        if is_freed and worker is None:
            report_notice("claim_released", run=run)
        return is_freed

    def waiting(
        self, run: str | None, *, reveal: bool = True, approver: Approver | None = None
    ) -> list[Approval]:
        """The held events; with an `approver`, only those that this person may answer."""
        self.store.open()
        found = []
        for name in self.store.waiting() if run is None else [run]:
            try:
                found += self._waiting_in(self.journal(name), reveal, approver)
            except Damaged as error:
                if run is not None:
                    raise
                report_error("damaged_run", run=name, reason=str(error))
        return sorted(found, key=lambda approval: approval.at)

    def _waiting_in(self, journal: Journal, reveal: bool, approver: Approver | None) -> list[Approval]:
        with journal.lock:
            state, now = journal.state(current=True), self.clock()
            if not (steps := state.waiting(now)):
                self.store.clear_waiting(journal.run, journal.seq)
            if approver:  # As for a refusal, which a person may still give after their own yes.
                objects = partial(
                    objection, state, now=now, by=approver[0], roles=approver[1], approved=False
                )
                steps = [step for step in steps if not objects(step.decision.id)]
            roles = approver[1] if approver else ()
            return [approval_of(state, step, now, reveal=reveal, roles=roles) for step in steps]

    def hold(self, run: str, event: str, agent: str) -> Hold | None:
        """How an agent's held event stands."""
        journal = self.journal(run)
        with journal.lock:
            return hold_of(journal.state(current=True), event, agent, self.clock())

    def review(self, answer: Event) -> Decision:
        self.store.open()
        if self.store.backend.run(answer.run) is None:
            raise InputError("the store has no such run")
        return self.admit(answer)

    def export(self) -> Iterator[str]:
        return export(self.store)

    def forget(self, run: str) -> None:
        self.store.forget(run)
        with suppress(Damaged):  # Its state is dropped all the same.
            self.journal(run).state(current=True)

    def close(self) -> None:
        self.store.close()


def local(engine: Engine) -> Interceptor:
    """For the sidecar and the commands, which run beside the store."""
    assert isinstance(engine, Interceptor)
    return engine


_interceptors: WeakSet[Interceptor] = WeakSet()


def _after_fork() -> None:
    # Threads that held a run's lock do not exist in the child.
    for interceptor in _interceptors:
        interceptor._forget_runs()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
