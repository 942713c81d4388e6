"""One judged run, whole and unmasked: what the analyses read."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from govern import events
from govern.core import recipients
from govern.core.changes import Learned, Step
from govern.core.history import Call, Result
from govern.core.state import State
from govern.events import USER, AgentEvent, Delegate, Event, MemoryWrite, Message, Return, ToolCall
from govern.sensitive.fields import secrets_in_fields
from govern.sensitive.forms import Secret
from govern.sensitive.masking import Delivery, Masker

#: What an agent says to someone, or leaves for them.
Statement = Message | Return | Delegate | MemoryWrite


@dataclass(frozen=True)
class Entry:
    """A judged event, and where its log has it."""

    event: Event
    step: Step
    #: The ids of the grant and the events that its decision rested on.
    grant: str | None
    evidence: list[str]
    file: str
    line: int
    own_id: str


@dataclass(frozen=True)
class Trace:
    """A run's entries, and the state that they led to."""

    entries: list[Entry]
    state: State
    #: The values in events that had to be skipped, and those that a store's own policy protected.
    unjudged: list[Secret] = field(default_factory=list)

    @cached_property
    def index(self) -> dict[str, int]:
        """The place of each event id."""
        return {entry.event.id: n for n, entry in enumerate(self.entries) if entry.step.judged}

    @cached_property
    def secrets(self) -> list[Secret]:
        """Each value that the run ever learned, and those under protected fields of arguments."""
        changes = (change for entry in self.entries for change in entry.step.changes)
        learned = [secret for change in changes if isinstance(change, Learned) for secret in change.secrets]
        calls = (entry.event for entry in self.entries if isinstance(entry.event, ToolCall))
        in_arguments = [
            secret for call in calls for secret in secrets_in_fields(self.state.policy, call.args)
        ]
        return learned + in_arguments + self.unjudged

    @cached_property
    def masker(self) -> Masker:
        return Masker(self.state.vault.learning(self.secrets))

    @cached_property
    def results(self) -> dict[int, Result]:
        return {self.index[act.id]: act for act in self.state.history.acts if isinstance(act, Result)}

    def call(self, place: int) -> Call | None:
        entry = self.entries[place]
        return self.state.calls.get(entry.event.id) if entry.step.judged else None

    def statements(self) -> Iterator[tuple[int, Statement]]:
        for place, entry in enumerate(self.entries):
            if isinstance(entry.event, Statement) and entry.event.agent != USER:
                yield place, entry.event

    def actor(self, place: int) -> str | None:
        event = self.entries[place].event
        return event.agent if isinstance(event, AgentEvent) and event.agent != USER else None

    def speaks(self, place: int) -> bool:
        """Whether an agent sent this event, and did not merely get it."""
        return self.ends(place)[0] == self.actor(place)

    @cached_property
    def hidden(self) -> list[Delivery]:
        """Each event's content as nobody in particular may read it."""
        contents = (
            e.event.record if isinstance(e.event, events.Protect) else e.event.content for e in self.entries
        )
        columns = (self.state.columns(entry.event) for entry in self.entries)
        return [
            self.masker.deliver(content, (), names) for content, names in zip(contents, columns, strict=True)
        ]

    def carried(self, place: int) -> list[Secret]:
        """The values of which an event holds all or a part, written out or as a placeholder."""
        delivery = self.hidden[place]
        return list(dict.fromkeys(map(self.masker.vault.whole, (*delivery.written, *delivery.withheld))))

    def ends(self, place: int) -> tuple[str, list[str]]:
        """Who sent an event, and who got it."""
        return recipients.ends(self.state, self.entries[place].event, self.entries[place].grant)

    def readers(self, place: int) -> list[str]:
        return recipients.readers(self.state, self.entries[place].event, self.entries[place].grant)
