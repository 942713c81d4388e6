"""What a decision changes in a run. A run's state is the sum of these, so they are a stored format."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal

from govern.constraints import Approvers, Constraint
from govern.decisions import Decision
from govern.events import Event
from govern.scopes import Limit
from govern.sensitive.forms import Mention, Secret
from govern.sensitive.owners import Ownership

#: The event that made a grant, and its holder: one `start` can name several agents.
GrantKey = tuple[str, str]
#: Names a value that all runs share.
SlotName = tuple[str, ...]
Ending = Literal["returned", "revoked"]


@dataclass(frozen=True)
class Grant:
    """What one event added to the chain of limits above it. Authority is what the whole chain leaves."""

    event: str
    agent: str
    parent: GrantKey | None = None
    tools: list[str] | None = None
    args: dict[str, dict[str, Limit]] = field(default_factory=dict)
    budget: dict[str, Decimal] = field(default_factory=dict)
    expires: float | None = None

    @property
    def key(self) -> GrantKey:
        return self.event, self.agent


@dataclass(frozen=True)
class Ended:
    """A grant has ended, with all below it."""

    grant: GrantKey
    how: Ending


@dataclass(frozen=True)
class Constrained:
    """The run has one more constraint."""

    constraint: Constraint


@dataclass(frozen=True)
class Revoked:
    """An earlier event no longer counts."""

    event: str


@dataclass(frozen=True)
class Amended:
    """The constraints or revocations changed; `digest` covers all such changes so far."""

    digest: str


@dataclass(frozen=True)
class Applied:
    """The run has the policy with this digest from here on."""

    policy: str


@dataclass(frozen=True)
class Learned:
    """The run knows more protected values, or more public ones."""

    #: A mention has to come first: read back as a plain secret, it would lose its own fields.
    secrets: Sequence[Mention | Secret]
    public: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Owned:
    """Whose some values are."""

    values: list[Ownership]


@dataclass(frozen=True)
class Tainted:
    """An agent has read values of tainting labels."""

    agent: str
    labels: list[str]


@dataclass(slots=True)
class Called:
    """A call was admitted, and its costs are spent."""

    grant: GrantKey | None
    costs: dict[str, Decimal]
    #: What a failure gives back to the counters that runs share.
    refunds: list[tuple[SlotName, Decimal]]


@dataclass(frozen=True)
class Spent:
    """Something other than a call has cost a grant this much."""

    grant: GrantKey
    costs: dict[str, Decimal]


@dataclass(slots=True)
class Answered:
    """A call has a result."""

    failed: bool


@dataclass(frozen=True)
class Held:
    """An event waits for a person. An approval covers these grounds, at this revision, and no others."""

    fingerprint: str
    revision: str
    grounds: list[str]
    #: Who has to approve, for each rule that says so. The empty name stands for all the other grounds.
    approvers: dict[str, Approvers] = field(default_factory=dict)


@dataclass(frozen=True)
class Reviewed:
    """A person has answered a held event."""

    event: str
    approved: bool
    #: False for a yes after which others are still needed, so that the event goes on waiting.
    settles: bool = True


@dataclass(frozen=True)
class ReviewUsed:
    """An answer has served its one event."""

    fingerprint: str
    review: str


@dataclass(frozen=True)
class Stopped:
    """A broken constraint ended the run."""

    constraint: str
    #: False if the policy only observes: the run goes on, and this marks where it would have ended.
    enforced: bool = True


Change = (
    (Grant | Ended | Constrained | Revoked | Amended | Applied | Stopped)
    | (Learned | Owned | Tainted | Called | Spent | Answered)
    | (Held | Reviewed | ReviewUsed)
)
#: What each kind of change is called in the store. A class may be renamed; its tag and its fields never are.
TAGS: dict[type[Change], str] = {
    Grant: "Grant",
    Ended: "Ended",
    Constrained: "Constrained",
    Revoked: "Revoked",
    Amended: "Amended",
    Applied: "Applied",
    Stopped: "Stopped",
    Learned: "Learned",
    Owned: "Owned",
    Tainted: "Tainted",
    Called: "Called",
    Spent: "Spent",
    Answered: "Answered",
    Held: "Held",
    Reviewed: "Reviewed",
    ReviewUsed: "ReviewUsed",
}


@dataclass(slots=True)
class Step:
    """One event with its outcome: one entry of the log."""

    #: None if the event could not be judged: what it holds is then unknown, so it is not kept.
    event: Event | None
    decision: Decision
    at: float
    changes: list[Change] = field(default_factory=list)
    #: False for a repeat or an error, which does not decide what its id stands for.
    judged: bool = False
    #: The rules that applied to the event, each with the earlier events that it rested on.
    applied: dict[str, list[str]] = field(default_factory=dict)

    @property
    def ends_run(self) -> bool:
        """Whether a broken rule ends the run here, or would if the policy were enforced."""
        return any(type(change) is Stopped for change in self.changes)
