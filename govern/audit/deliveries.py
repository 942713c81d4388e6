"""What each recipient would have got. An audit only observes, so its decisions carry the originals."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from govern._util.values import Json
from govern.audit.trace import Entry, Trace
from govern.core.changes import Learned
from govern.core.flow import readable_in
from govern.events import ToolResult
from govern.sensitive.forms import Secret
from govern.sensitive.masking import Masker
from govern.sensitive.vault import Vault


@dataclass(frozen=True)
class Delivered:
    """An event as its recipients would have got it under an enforced policy."""

    entry: Entry = field(repr=False)
    recipients: list[str]
    #: Denied or escalated, or the result of a call that was.
    is_held: bool
    content: Json = field(default=None, repr=False)
    masked: list[Secret] = field(default_factory=list, repr=False)

    @property
    def ends_run(self) -> bool:
        return self.entry.step.ends_run


def deliveries(trace: Trace) -> Iterator[Delivered]:
    """One for each entry, masked with only those values that the run had learned by then."""
    lessons = [
        [secret for change in entry.step.changes if isinstance(change, Learned) for secret in change.secrets]
        for entry in trace.entries
    ]
    last_lesson = max((place for place, lesson in enumerate(lessons) if lesson), default=0)
    vault, unlearned, held = Vault(b"", trace.state.policy.file.data), [], set()
    for place, entry in enumerate(trace.entries):
        event, decision = entry.event, entry.step.decision
        recipients = trace.ends(place)[1]
        unlearned += lessons[place]
        if decision.verdict in ("deny", "escalate") or (isinstance(event, ToolResult) and event.call in held):
            held.add(event.id)
            yield Delivered(entry, recipients, is_held=True)
        elif "flow" in decision.drift and recipients:
            vault, unlearned = trace.state.vault if place >= last_lesson else vault.learning(unlearned), []
            reader = readable_in(trace.state, event, trace.readers(place))
            delivery = Masker(vault).deliver(event.content, reader, trace.state.columns(event))
            yield Delivered(entry, recipients, False, delivery.content, delivery.masked)
        else:
            yield Delivered(entry, recipients, False, event.content)
