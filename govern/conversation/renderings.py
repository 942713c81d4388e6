"""How each text of a history reaches a model, read from the run's own steps.

A resent text is not judged and logged again. It keeps its rendering, and with that the provider's prompt
cache, until the run learns a value that stands in it. Only what a provider signed is kept even then.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import dataclass, field
from itertools import islice
from weakref import WeakKeyDictionary

from govern._util.values import Json
from govern.conversation.driver import Driver, Fields
from govern.conversation.resent import ReadHistory, ResentItem
from govern.core.changes import Applied, Learned, Step
from govern.core.state import State
from govern.core.views import View
from govern.engine.marks import Marks
from govern.engine.queries import Context, Query
from govern.events import ModelRequest, ModelResponse
from govern.sensitive.descriptions import text_of
from govern.sensitive.forms import Secret
from govern.wire.items import UNKNOWN_MODEL
from govern.wire.shapes import Object


@dataclass
class MaskedItems:
    """Whole items of a history as a model was given them, so that a resent one is not even walked."""

    items: dict[ResentItem, Object] = field(default_factory=dict)
    #: The newest request's `tools` as JSON, and as the model was given them. None while nothing is kept.
    tools: tuple[bytes, Json] | None = None
    #: For the placeholders in them: whether their values are numbers.
    are_numbers: set[bool] = field(default_factory=set)
    #: The newest history, which can be found for as long as it is kept here.
    reading: ReadHistory | None = None


@dataclass
class _Dialogue:
    """What has passed between one agent and one model."""

    #: Each text, and what the model was given for it; and those that hold a value which was learned since.
    sent: dict[str, str] = field(default_factory=dict)
    stale: set[str] = field(default_factory=set)
    #: What the model wrote, and whether govern saw that for itself. An agent can report anything.
    said: dict[str, bool] = field(default_factory=dict)
    #: The values that `sent` has not been searched for.
    learned: list[Secret] = field(default_factory=list)
    masked: dict[Hashable, MaskedItems] = field(default_factory=dict)


class Renderings:
    """What one agent has exchanged with its models in one run."""

    def __init__(self, agent: str) -> None:
        self._agent, self._read = agent, 0
        self._dialogues: defaultdict[str, _Dialogue] = defaultdict(_Dialogue)
        #: For each text that the agent or its framework got: how the model wrote it.
        self.written: dict[str, str] = {}
        #: For each text that a framework got: how the agent may read it.
        self._heard: dict[str, str] = {}
        #: And how the model wrote it last, which `written` does not follow since a history must not change.
        self.newest: dict[str, str] = {}
        self._unheard: list[Step] = []
        self.newest_model = UNKNOWN_MODEL
        #: Each briefing, with how many history items came before it; None for the system text.
        self.briefings: list[tuple[int | None, str]] = []

    @classmethod
    def of(cls, state: State, agent: str, marks: Marks) -> "Renderings":
        """The renderings up to the run's newest step. The caller holds the run's lock."""
        agents = _known.setdefault(state, {})
        self = agents.get(agent) or agents.setdefault(agent, cls(agent))
        if unread := len(state.steps) - self._read:
            for step in reversed(list(islice(reversed(state.steps.values()), unread))):
                self._add(step, marks)
            self._read += unread
        return self

    @property
    def is_begun(self) -> bool:
        return any(dialogue.sent for dialogue in self._dialogues.values())

    def _add(self, step: Step, marks: Marks) -> None:
        for change in step.changes:
            if isinstance(change, Learned):
                for each in self._dialogues.values():
                    each.learned += change.secrets
            elif isinstance(change, Applied):  # Another policy may mask other values.
                for each in self._dialogues.values():
                    each.stale.update(each.sent)
                    each.masked.clear()
        event, content = step.event, step.decision.content
        if not isinstance(event, ModelRequest | ModelResponse):
            return
        if event.agent != self._agent or not step.decision.admitted:
            return
        if isinstance(event, ModelResponse):
            if event.text:
                dialogue, self.newest_model = self._dialogues[event.model], event.model
                dialogue.said[event.text] = dialogue.said.get(event.text) or marks.made(event.id)
                if content != event.text and content not in dialogue.sent:
                    self.written.setdefault(content, event.text)
                self._unheard.append(step)
            elif isinstance(event.data, list) and marks.made(event.id):
                for written, given in zip(event.data, content, strict=True):
                    if given != written and given not in self._dialogues[event.model].sent:
                        self.written.setdefault(given, written)
        elif isinstance(event.data, list) and not event.tool:
            dialogue, texts = self._dialogues[event.model], list(map(text_of, event.data))
            dialogue.sent.update(zip(texts, map(text_of, content), strict=True))
            dialogue.stale.difference_update(texts)
            if texts and event.id.startswith("briefed") and marks.made(event.id):
                position = event.id.split("-")[1]
                self.briefings.append((int(position) if position.isdecimal() else None, texts[0]))

    def heard(self, state: State) -> dict[str, str]:
        """For each text of a model, as a framework keeps it: how the agent may read it."""
        nobody = View.of(state)
        for step in self._unheard:
            assert isinstance(step.event, ModelResponse)
            self._heard[kept := nobody.show(step.event.text)] = step.decision.content
            self.newest[kept] = step.event.text
            if kept != step.event.text:
                self.written.setdefault(kept, step.event.text)
        self._unheard = []
        return self._heard

    def lookup(
        self, state: State, model: str, texts: Iterable[str], signed: Collection[str]
    ) -> list[str | None]:
        """The rendering of each text; None for one that has to be judged."""
        dialogue = self._dialogue(state, model)
        view = View.of(state, self._agent, f"model:{model}")

        def rendering(text: str) -> str | None:
            if text in dialogue.sent:
                return None if text in dialogue.stale and text not in signed else dialogue.sent[text]
            if text in signed and dialogue.said.get(text):
                return text
            if text in dialogue.said and view.show(text) == text:
                return dialogue.sent.setdefault(text, text)
            return None

        return list(map(rendering, texts))

    def masked_items(self, state: State, model: str, settings: Hashable) -> MaskedItems:
        """The items that were masked under some settings. None is kept once a text has to be masked anew."""
        masked = self._dialogue(state, model).masked
        return masked.get(settings) or masked.setdefault(settings, MaskedItems())

    def _dialogue(self, state: State, model: str) -> _Dialogue:
        if (dialogue := self._dialogues[model]).learned:
            self._find_stale(dialogue, View.of(state, self._agent, f"model:{model}"))
        return dialogue

    def _find_stale(self, dialogue: _Dialogue, view: View) -> None:
        learned, dialogue.learned = [s for s in dialogue.learned if s.label not in view.readable], []
        if not (learned and dialogue.sent):
            return
        # One search for the new values alone clears most histories.
        if view.knowing_only(learned).withholds("\n\n".join(["history", *dialogue.sent.values()])):
            dialogue.stale.update(text for text, sent in dialogue.sent.items() if view.withholds(sent))
            for masked in dialogue.masked.values():
                masked.items, masked.tools = {}, None


_known: WeakKeyDictionary[State, dict[str, Renderings]] = WeakKeyDictionary()


@dataclass
class Rendered(Query[list[str | None]], name="rendered"):
    """What a model was given for each text of an agent's; null for one that has to be judged."""

    agent: str
    model: str
    texts: list[str]
    #: Those that the provider has signed, and that it would refuse in another form.
    signed: list[str] = field(default_factory=list)

    def answer(self, context: Context) -> list[str | None]:
        known = Renderings.of(context.state, self.agent, context.marks)
        return known.lookup(context.state, self.model, self.texts, set(self.signed))


@dataclass
class Written(Query[list[str]], name="written"):
    """Each text that a framework kept, as its model wrote it. Any other text stays as it is."""

    agent: str
    texts: list[str]

    def answer(self, context: Context) -> list[str]:
        known = Renderings.of(context.state, self.agent, context.marks)
        known.heard(context.state)
        return [known.written.get(text, text) for text in self.texts]


@dataclass
class Heard(Query[tuple[str | None, str]], name="heard"):
    """A text that a framework kept, as the agent was given it, or null; and the agent's newest model."""

    agent: str
    text: str

    def answer(self, context: Context) -> tuple[str | None, str]:
        known = Renderings.of(context.state, self.agent, context.marks)
        return known.heard(context.state).get(self.text), known.newest_model


@dataclass
class LastWritten(Query[list[str | None]], name="last_written"):
    """Each text that a framework kept, as the agent's model wrote it last; null if no model wrote it."""

    agent: str
    texts: list[str]

    def answer(self, context: Context) -> list[str | None]:
        known = Renderings.of(context.state, self.agent, context.marks)
        known.heard(context.state)
        return list(map(known.newest.get, self.texts))


def render(
    driver: Driver,
    event: Fields,
    texts: Iterable[str],
    itemise: Callable[[list[str]], list[Json]],
    signed: Iterable[str] = (),
) -> dict[str, str]:
    """Admit a `model_request` with those texts that are new, and give the rendering of every one."""
    unique, judged = list(dict.fromkeys(texts)), dict[str, str]()
    query = Rendered(event["agent"], event["model"], unique, list(signed))
    for is_first in (True, False):
        found = dict(zip(unique, driver.ask(query), strict=True))
        new = [text for text, rendering in found.items() if rendering is None and text not in judged]
        if not (new or is_first):
            break
        data = itemise(new)
        decision = driver.require({**event, "id": event.get("id") if is_first else None, "data": data})
        judged.update(zip(map(text_of, data), map(text_of, decision.content), strict=True))
        # A value that was masked just now may be new to the run, and stand in an earlier text too.
        if decision.verdict != "rewrite":
            break
    return {text: rendering for text, rendering in found.items() if rendering is not None} | judged
