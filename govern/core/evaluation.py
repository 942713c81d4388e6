"""One event under judgement: what the checks read, and where they put what they find."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from govern._util.values import Json
from govern.constraints import Approvers, Constraint
from govern.core.changes import Change, Grant, GrantKey, SlotName
from govern.core.state import State
from govern.decisions import Drift, Need, Verdict
from govern.events import Event
from govern.limits import Limits
from govern.policy.compiled import Policy
from govern.sensitive.masking import Masker
from govern.sensitive.owners import Owners


class Shared(Protocol):
    """The values that outlive a run: counters and memory labels."""

    def get(self, name: SlotName, /) -> Json:
        """A value; None if it was never written, `FORGOTTEN` if it went with its run."""

    def policies(self) -> tuple[Policy, ...]:
        """Every policy that a run of this store has had."""


FORGOTTEN = object()


class Write(NamedTuple):
    """A new value for a counter or a memory label that runs share."""

    name: SlotName | bytes
    value: Json
    #: Whether it holds content, and so has to be forgotten with the run that wrote it.
    erasable: bool = False


@dataclass(frozen=True)
class Finding:
    """One check's objection to an event, or its change to it."""

    verdict: Verdict
    drift: Drift | None
    #: Made of names alone, never of content, because it is logged in the clear.
    cause: str
    constraints: tuple[str, ...] = ()
    #: Completes the reason with words that came from an event. They are not logged in the clear.
    quote: str = ""
    priority: int = 0
    ends_run: bool = False
    #: Sentences on what was found and how to go on. They may hold values, so the clear log omits them.
    detail: str = ""
    approvers: Approvers | None = None


class Breach(NamedTuple):
    """How an action fails one requirement."""

    #: Stands between the tool's name and the rule's.
    verb: str
    detail: str = ""
    #: Whether it is denied whatever `otherwise` says, since the rule could not be applied.
    undecided: bool = False


@dataclass(slots=True)
class Evaluation:
    """An event, the state that it meets, and what the checks have found so far."""

    state: State
    #: That of the state.
    policy: Policy
    event: Event
    now: float
    shared: Shared
    limits: Limits
    masker: Masker
    #: Whose the values are, with those of this event.
    owners: Owners
    #: The time that all runs share. It is behind `now` in a run that has seen the clock step back.
    shared_now: float

    findings: list[Finding] = field(default_factory=list)
    needs: list[Need] = field(default_factory=list)
    briefing: list[Constraint] = field(default_factory=list)
    #: The grant that the event acts under, and the earlier events that justify it.
    grant: Grant | None = None
    evidence: list[str] = field(default_factory=list)
    applied: dict[str, list[str]] = field(default_factory=dict)
    #: What approvers wrote for the agent.
    note: str = ""
    #: A last sentence for the reason, whatever the verdict.
    remark: str = ""
    #: Whether the event holds content of a forgotten run, which this run must not keep in its place.
    holds_forgotten: bool = False
    #: What follows whatever the verdict, and what follows only if the event is admitted.
    lessons: list[Change] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)

    @property
    def grant_key(self) -> GrantKey | None:
        return self.grant.key if self.grant else None

    def deny(self, drift: Drift | None, cause: str, quote: str = "", detail: str = "") -> None:
        self.findings.append(Finding("deny", drift, cause, quote=quote, detail=detail))
