"""The exported record: a permanent format. The Parquet schema is derived from these types."""

from dataclasses import dataclass, field
from typing import Literal

from govern._util.values import Json

VERSION = 1

Choice = Literal["spawn", "delegate", "communicate", "tool", "aggregate", "stop"]
Relation = Literal["next", "delegation", "message", "result", "return", "aggregate", "data", "evidence"]


@dataclass
class TraceStep:
    """One event of a run, with its verdict and its credit."""

    index: int
    id: str
    type: str
    at: str | None
    source: str
    target: str
    #: The agent that wrote it. Its words are then in `action`; all others are in `observation`.
    agent: str | None
    action: str | None
    observation: str | None
    verdict: str
    drifted: bool
    drift: list[str]
    constraints: list[str]
    failed: bool
    new_information: bool
    duplicates: int | None
    decisions: list[Choice] = field(default_factory=list)
    dropped: bool = False
    credit: float = 0.0

    @property
    def is_work(self) -> bool:
        return self.agent is not None and bool(self.decisions)


@dataclass(frozen=True)
class Edge:
    """How one step leads to another, each named by its index."""

    source: int
    target: int
    kind: Relation


@dataclass(frozen=True)
class AgentCredit:
    """One agent's credit."""

    agent: str
    credit: float


@dataclass(frozen=True)
class Credit:
    """The credit of the team, and of each agent."""

    team: float
    agents: list[AgentCredit]


@dataclass(frozen=True)
class FirstDrift:
    """The first step that drifted, what it affected, and the events before it."""

    step: int
    reason: str
    affected: list[int]
    prefix: list[Json]
    resumable: bool


@dataclass(frozen=True)
class Measures:
    """How much work a run did, and how much of it was needless."""

    work: int
    critical_path: int
    parallelism: float | None
    duplicated_calls: int
    results: int
    dropped_results: int
    steps_after_last_information: int


@dataclass(frozen=True)
class TraceRecord:
    """One run's trace."""

    version: int
    run: str
    file: str
    policy: str
    outcome: float | None
    steps: list[TraceStep]
    edges: list[Edge]
    credit: Credit
    first_drift: FirstDrift | None
    measures: Measures
