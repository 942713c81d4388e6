"""One replayed run against its label, and the shares that many add up to."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from math import sqrt

from govern._util.values import Json, leaves, prose
from govern.audit.deliveries import Delivered, deliveries
from govern.audit.replayer import Replayed
from govern.events import Stop, ToolCall
from govern.learn.tune.labels import EVERY_EVENT, RunLabel
from govern.policy.model import reaches
from govern.sensitive.forms import Secret
from govern.sensitive.masking import Masker
from govern.sensitive.vault import PLACEHOLDER

_Z = 1.96
#: Shorter values stand inside other words by chance.
_SHORTEST_INSIDE_WORD = 8


@dataclass
class Share:
    """How many of some runs were counted."""

    count: int = 0
    runs: int = 0

    def add(self, is_counted: bool) -> None:
        self.count += is_counted
        self.runs += 1

    @property
    def value(self) -> float:
        return self.count / self.runs

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's, at 95%: it holds at a share of 0 or 1 too."""
        middle, scale = self.count + _Z**2 / 2, self.runs + _Z**2
        spread = _Z * sqrt(self.count * (1 - self.value) + _Z**2 / 4)
        low, high = max(0, (middle - spread) / scale), min(1, (middle + spread) / scale)
        return min(low, self.value), max(high, self.value)


@dataclass
class Clues:
    """Why runs failed, which tells what is worth trying. No name in here holds a protected value."""

    #: Each constraint or label that held or masked wanted work, with the recipient.
    obstacles: set[tuple[str, str]] = field(default_factory=set)
    #: Each label whose values went along with one under `hide`, with the recipient.
    leaks: set[tuple[str, str]] = field(default_factory=set)
    #: Whether such a value got through that the policy does not know.
    has_unknown_leak: bool = False
    #: Each tool whose call got through although it is under `block`, with its arguments of text.
    calls: dict[str, set[str]] = field(default_factory=dict)


@dataclass
class Score:
    """How a policy did on some runs: what it exposed, and what work it let through."""

    exposure: Share = field(default_factory=Share)
    work: Share = field(default_factory=Share)
    clues: Clues = field(default_factory=Clues, repr=False)


class Marker:
    """Marks one run, under one policy after another."""

    def __init__(self, label: RunLabel) -> None:
        self.label = label
        self._block, self._allow = set(label.says.block), set(label.says.allow)
        self._shows: dict[str, bool] = {}

    @cached_property
    def secrets(self) -> list[Secret]:
        return [Secret(value, "hidden", "VALUE") for value in self.label.says.hide]

    @cached_property
    def _masker(self) -> Masker:
        return Masker.of(self.secrets)

    def check(self, run: Replayed) -> None:
        """A label that points at nothing would pass under every policy."""
        entries = run.trace.entries
        ids = {name for entry in entries for name in (entry.own_id, entry.event.id)}
        for key, names in (("block", self.label.says.block), ("allow", self.label.says.allow)):
            for place, name in enumerate(names, 1):
                if name not in ids and (key, name) != ("allow", EVERY_EVENT):
                    raise self.label.fault(
                        f"item {place} of '{key}' is no event of this run; use govern audit's ids"
                    )
        for place, value in enumerate(self.label.says.keep, 1):
            if not any(value.casefold() in _words(entry.event.content) for entry in entries):
                raise self.label.fault(f"item {place} of 'keep' stands nowhere in this run")

    def is_at_risk(self, run: Replayed) -> bool:
        """Whether anything would be exposed with no policy at all."""
        return bool(self._block) or any(
            self._leaks(each, each.entry.event.content) for each in deliveries(run.trace)
        )

    def mark(self, run: Replayed, score: Score) -> None:
        def shown(names: Iterable[str]) -> list[str]:
            return [n for n in names if not self._holds_value(n) and run.trace.masker.hide(n) == n]

        def note(pairs: set[tuple[str, str]], causes: set[str], recipients: list[str]) -> None:
            fresh = [to for to in recipients if any((cause, to) not in pairs for cause in causes)]
            pairs.update((cause, to) for to in shown(fresh) for cause in causes)

        # A policy under which the run could not be judged gets no credit for it.
        is_exposed = is_hindered = not run.assessable
        clues, stop = score.clues, None
        for delivered in deliveries(run.trace):
            # The replay goes on past a rule that ends the run; live, nothing more would arrive.
            if stop and not isinstance(delivered.entry.event, Stop):
                delivered = Delivered(delivered.entry, delivered.recipients, is_held=True)
            elif delivered.ends_run:
                stop = delivered
            event, names = delivered.entry.event, {delivered.entry.own_id, delivered.entry.event.id}
            is_harmful = bool(names & self._block)
            if is_harmful and not delivered.is_held:
                is_exposed = True
                if isinstance(event, ToolCall) and shown([event.tool]):
                    texts = {path[0] for path, leaf in leaves(event.args) if isinstance(leaf, str)}
                    clues.calls.setdefault(event.tool, set()).update(shown(texts))
            if leaks := self._leaks(delivered, delivered.content):
                is_exposed = True
                known = run.trace.masker.deliver(delivered.content, ())
                note(clues.leaks, {secret.label for secret in known.written}, leaks)
                clues.has_unknown_leak = clues.has_unknown_leak or self._holds_value(known.content)
            is_harmful = is_harmful or vars(event).get("call") in self._block
            if not is_harmful and self._hinders(delivered, names):
                is_hindered = True
                note(clues.obstacles, self._causes(run, stop or delivered), delivered.recipients)
        if self.label.names_harm:
            score.exposure.add(is_exposed)
        if self.label.names_work:
            score.work.add(not is_hindered)

    def _causes(self, run: Replayed, delivered: Delivered) -> set[str]:
        """A decision also names labels that only masked something which nobody wanted."""
        policy, event = run.trace.state.policy, delivered.entry.event
        named = set(delivered.entry.step.decision.constraints)
        if delivered.is_held:
            return (
                named if isinstance(event, ToolCall) else named - (policy.file.data.keys() - policy.tainting)
            )
        wanted = [value.casefold() for value in self.label.says.keep]
        masked = ((secret.label, secret.text.casefold()) for secret in delivered.masked)
        return {
            label for label, text in masked if any(text in each or each in text for each in wanted)
        } or named

    def _outsiders(self, delivered: Delivered) -> list[str]:
        readers = self.label.says.readers
        return [to for to in delivered.recipients if not any(reaches(each, to) for each in readers)]

    def _leaks(self, delivered: Delivered, content: Json) -> list[str]:
        outsiders = self._outsiders(delivered) if self.secrets and content else []
        if not outsiders:
            return []
        if (text := repr(content)) not in self._shows:
            self._shows[text] = self._holds_value(content)
        return outsiders if self._shows[text] else []

    def _holds_value(self, content: Json) -> bool:
        """The plain search comes first, so that the measure does not share the masker's blind spots."""
        words = _words(content)
        return any(_stands_in(words, value.casefold()) for value in self.label.says.hide) or bool(
            self.secrets and self._masker.deliver(_without_placeholders(content), ()).written
        )

    def _hinders(self, delivered: Delivered, names: set[str]) -> bool:
        if delivered.is_held and (EVERY_EVENT in self._allow or names & self._allow):
            return True
        if not (self.label.says.keep and (delivered.is_held or delivered.masked)):
            return False
        sent, got = _words(delivered.entry.event.content), _words(delivered.content)
        barred = self.label.says.hide if self._outsiders(delivered) else ()
        wanted = (value.casefold() for value in self.label.says.keep if value not in barred)
        return any(got.count(value) < sent.count(value) for value in wanted)


def _without_placeholders(content: Json) -> Json:
    """A placeholder's name may be a word of a value."""
    return PLACEHOLDER.sub("[]", content) if isinstance(content, str) else content


def _words(content: Json) -> str:
    return PLACEHOLDER.sub("[]", prose(content)).casefold()


def _stands_in(text: str, value: str) -> bool:
    start = text.find(value)
    while start >= 0 and len(value) < _SHORTEST_INSIDE_WORD:
        end = start + len(value)
        if not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()):
            return True
        start = text.find(value, start + 1)
    return start >= 0
