"""The constraint state of one run."""

import hashlib
from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Self

from govern._util.patterns import fits_any
from govern._util.values import Json, canonical
from govern.constraints import Constraint
from govern.core import changes
from govern.core.changes import Change, Held, Step
from govern.core.grants import Grants
from govern.core.history import Action, Call, History, Result, Words
from govern.events import (
    USER,
    Approve,
    Event,
    Start,
    ToolCall,
    ToolResult,
    User,
)
from govern.policy.compiled import Policy, Rule
from govern.sensitive.masking import restore
from govern.sensitive.owners import Owners
from govern.sensitive.vault import Vault

_ONE_CALL = {"calls": Decimal(1)}
#: Ends the id of a run's own rule, once its policy has one of that name too.
OF_THIS_RUN = "-of-this-run"


@dataclass(frozen=True)
class Review:
    """A person's answer to a held event, until it is used."""

    id: str
    held: Held
    answer: Approve
    at: float

    @property
    def approved(self) -> bool:
        return self.answer.approved


def _binds(rule: Rule, agent: str) -> bool:
    return fits_any(agent, rule.constraint.agent or ["*"])


@lru_cache(maxsize=1024)
def _revision(policy: str, amendments: str, expired: int) -> str:
    return hashlib.sha256(f"{policy} {amendments} {expired}".encode()).hexdigest()[:16]


class State:
    """Only `apply` changes it, and only with a step that is already stored."""

    def __init__(self, policy: Policy, salt: bytes) -> None:
        self.policy = policy
        #: For the rules with a `ttl` that came with a later policy, the run's age at the time.
        self._entered: dict[str, float] = {}
        self._lifetimes = policy.lifetimes
        self.began: float | None = None
        self.clock = float("-inf")
        self.start: Start | None = None
        self.stopped = False
        #: The constraint that ended the run, if the host did not.
        self.stopped_by: str | None = None
        self.steps: dict[str, Step] = {}

        self.vault = Vault(salt, policy.file.data)
        #: The text of each value in the vault, for a test that needs no search.
        self.protected: set[str] = set()
        self.public: set[str] = set()
        self.owners = Owners()
        self.taint: dict[str, frozenset[str]] = {}

        self.grants = Grants()
        self.revoked: set[str] = set()
        self.unverified: set[str] = set()
        #: The constraints that events added, each with when it ends.
        self.rules: dict[Rule, float] = {}
        self.amendments = ""
        self._expiries: list[float] = []

        self.history = History()
        self.calls: dict[str, Call] = {}
        #: The calls that were denied, each with how many acts came before it.
        self.denied: list[tuple[int, ToolCall]] = []
        self.last_words: Words | None = None
        self._user_was_asked = False
        self._last_action: Action | None = None

        self.held: dict[str, Held] = {}
        #: The newest held event of each kind: a caller that keeps trying fills nobody's inbox.
        self.inbox: dict[str, str] = {}
        self.reviews: defaultdict[str, list[Review]] = defaultdict(list)

    @property
    def cwd(self) -> str | None:
        return self.start.cwd if self.start else None

    @property
    def user(self) -> User | None:
        """On whose behalf the run acts. A start that an agent could have made up names nobody."""
        return self.start.user if self.start and self.start.verified else None

    def in_force(self, rules: list[Rule], now: float) -> list[Rule]:
        return self.lasting(rules, now) + self.added(now)

    def lasting(self, rules: list[Rule], now: float) -> list[Rule]:
        """Those of some policy rules that have not expired."""
        if not self._lifetimes:
            return rules
        age = self._age(now)
        return [rule for rule in rules if age < self._lifetime(rule.constraint)]

    def _lifetime(self, rule: Constraint) -> float:
        return self._entered.get(rule.id, 0) + (rule.ttl or float("inf"))

    def added(self, now: float) -> list[Rule]:
        """The run's own rules that have not expired."""
        return [rule for rule, end in self.rules.items() if now < end] if self.rules else []

    def binding(self, agent: str, now: float) -> list[Constraint]:
        return [rule.constraint for rule in self.in_force(self.policy.rules, now) if _binds(rule, agent)]

    def message_rules(self, agent: str, now: float) -> list[Rule]:
        rules = self.in_force(self.policy.message_rules, now)
        return [rule for rule in rules if rule.constraint.says and _binds(rule, agent)]

    def revision(self, now: float, amendments: str | None = None) -> str:
        expired = bisect_right(self._lifetimes, self._age(now)) + bisect_right(self._expiries, now)
        return _revision(self.policy.digest, amendments or self.amendments, expired)

    def waiting(self, now: float) -> list[Step]:
        """The held events that an approval could still let through."""
        revision = None if self.stopped or not self.policy.enforced else self.revision(max(now, self.clock))
        return [self.steps[event] for event in self.inbox.values() if self.held[event].revision == revision]

    def counts(self, event: str) -> bool:
        """Whether an event can ground, confirm or prove anything."""
        return event not in self.revoked and event not in self.unverified

    def stands(self, result: Result) -> bool:
        return not result.failed and self.counts(result.id) and self.counts(result.call.id)

    def action(self, agent: str, tool: str, args: dict[str, Json]) -> Action:
        # A call is judged, then recorded. One action serves both, so that its command is parsed once.
        spec, last = self.policy.tool(tool), self._last_action
        action = Action(
            agent, tool, spec.effect, args, self.cwd, spec.settings, self.start.root if self.start else None
        )
        if not spec.settings.shell:
            return action
        if last is None or last != action or canonical(last.args) != canonical(args):
            self._last_action = last = action
        return last

    def columns(self, event: Event) -> Sequence[str]:
        """What the policy calls the cells of a result that is bare rows."""
        call = self.steps.get(event.call) if event.type == "tool_result" else None
        if call is None or not isinstance(call.event, ToolCall):
            return ()
        return self.policy.tool(call.event.tool).settings.columns or ()

    def _age(self, now: float) -> float:
        return 0 if self.began is None else now - self.began

    def under(self, policy: Policy, now: float) -> Self:
        """A copy with another policy's rules. It shares all else, so it must not be changed."""
        moved, before = copy(self), self.policy.file.constraints
        moved.policy, moved.vault, moved._last_action = policy, self.vault.under(policy.file.data), None
        passing = [rule for rule in policy.file.constraints if rule.ttl]
        moved._entered = {
            rule.id: self._entered.get(rule.id, 0) if rule in before else self._age(now) for rule in passing
        }
        moved._lifetimes = sorted(map(moved._lifetime, passing))
        taken = {rule.id for rule in policy.file.constraints}
        moved.rules = {}
        for rule, end in self.rules.items():
            own = rule.constraint
            if own.id in taken:  # Both go on binding, and each needs a name of its own.
                own = own.model_copy(update={"id": f"{own.id}{OF_THIS_RUN}"})
            moved.rules[Rule.of(own, policy.file)] = end
        return moved

    def _move(self, policy: Policy, now: float) -> None:
        if self.policy.enforced:
            self.grants.bind(self.policy)
        vars(self).update(vars(self.under(policy, now)))
        for call in self.calls.values():
            call.action = self.action(call.action.agent, call.action.tool, call.action.args)
        self.history.forget_views()

    def apply(self, step: Step, policies: Callable[[str], Policy] | None = None) -> None:
        """`policies` gives a policy by its digest, for a run that was moved to another."""
        if (event := step.event) is None:
            return
        self.clock = step.at
        if self.began is None:
            self.began = step.at
        if step.judged:
            self.steps[event.id] = step
            self._release(event.id)
        for change in step.changes:
            if type(change) is changes.Applied:
                assert policies
                self._move(policies(change.policy), step.at)
            else:
                self._change(change, event, step.at)
        if step.judged and step.decision.admitted:
            self._happened(event)
        elif step.judged and step.decision.verdict == "deny" and isinstance(event, ToolCall):
            self.denied.append((len(self.history.acts), event))

    def _change(self, change: Change, event: Event, at: float) -> None:
        match change:
            case changes.Called():
                assert isinstance(event, ToolCall)
                action = self.action(event.agent, event.tool, restore(self.vault, event.args))
                call = self.calls[event.id] = Call(event.id, action, change, at, len(self.history.acts))
                self.history.acts.append(call)
                self.grants.spend(change.grant, _ONE_CALL | change.costs)
            case changes.Answered():
                assert isinstance(event, ToolResult)
                call, content = self.calls[event.call], restore(self.vault, event.content)
                call.results.append(Result(event.id, call, content, change.failed, event.partial, at))
                self.history.acts.append(call.results[-1])
            case changes.Spent():
                self.grants.spend(change.grant, change.costs)
            case changes.Learned():
                self.vault = self.vault.learning(change.secrets, change.public)
                self.protected.update(secret.text for secret in change.secrets)
                self.public.update(change.public)
            case changes.Owned():
                self.owners.add(change.values)
            case changes.Tainted():
                self.taint[change.agent] = self.taint.get(change.agent, frozenset()).union(change.labels)
            case changes.Grant():
                self.grants.add(change)
            case changes.Ended():
                self.grants.end(change.grant, change.how)
            case changes.Constrained():
                end = at + (change.constraint.ttl or float("inf"))
                self.rules[Rule.of(change.constraint, self.policy.file)] = end
                insort(self._expiries, end)
            case changes.Revoked():
                self.revoked.add(change.event)
            case changes.Amended():
                self.amendments = change.digest
            case changes.Held():
                self.held[event.id], self.inbox[change.fingerprint] = change, event.id
            case changes.Reviewed():
                assert isinstance(event, Approve)
                held = self.held[change.event]
                self.reviews[held.fingerprint].append(Review(event.id, held, event, at))
                if change.settles:
                    del self.held[change.event]
                    self.inbox.pop(held.fingerprint, None)
            case changes.ReviewUsed():
                reviews = self.reviews[change.fingerprint]
                reviews[:] = [review for review in reviews if review.id != change.review]
            case changes.Stopped(enforced=True):
                self.stopped, self.stopped_by = True, change.constraint

    def _release(self, event: str) -> None:
        if (held := self.held.pop(event, None)) and self.inbox.get(held.fingerprint) == event:
            del self.inbox[held.fingerprint]

    def _happened(self, event: Event) -> None:
        if not event.__dict__.get("verified", True) and event.type != "approve":
            self.unverified.add(event.id)
        if event.type == "stop":
            self.stopped = True
        if event.type == "start":
            self.start = self.start or event
            if event.user and self.start is event:
                self.history.acts.append(Words(event.id, event.user.model_dump(), False, spoken=False))
        if event.type == "start" or (event.type == "message" and event.agent == USER):
            self.last_words = Words(event.id, restore(self.vault, event.content), self._user_was_asked)
            self.history.acts.append(self.last_words)
            self._user_was_asked = False
        elif event.type == "message" or (event.type == "model_response" and not event.aside):
            self._user_was_asked |= event.addressee == USER and bool(event.content)
