"""Every earlier step that holds a value, so that a trusted one cannot hide an untrusted one."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Literal, NamedTuple

from govern import events
from govern._util.values import Json, spelled
from govern.audit import plain
from govern.audit.dependencies import add_unechoed
from govern.audit.trace import Statement, Trace
from govern.core.grounding import all_texts, trusted_texts
from govern.core.history import Result, Words
from govern.core.phrases import Phrases, texts, tokens

#: An agent's words are no origin: it may have made the value up.
Trust = Literal["untrusted", "trusted", "agent"]

_MOST_PARTS = 64
_IDENTIFIER = re.compile(r"(?=.{5}).*[@._]|(?=..).*\d")


class Holder(NamedTuple):
    """The step in which a value stood, and how far it can be trusted."""

    step: int
    trust: Trust


class Sources:
    """Searches masked content only, so that a match cannot give a protected value away."""

    def __init__(self, trace: Trace) -> None:
        self._trace, self._read = trace, 0
        self._phrases: dict[Trust, Phrases[int]] = {
            "untrusted": Phrases(),
            "trusted": Phrases(),
            "agent": Phrases(),
        }
        #: The place of the host's record of the user, and its text.
        self._user = -1, ""
        self._lines: dict[int, str] = {}
        acts = trace.state.history.acts
        self._words = {trace.index[act.id]: act for act in acts if isinstance(act, Words) and act.spoken}

    def read_to(self, end: int) -> None:
        """Take in the steps before a place."""
        for place in range(self._read, end):
            self._add(place)
        self._read = end

    def _add(self, place: int) -> None:
        trace, state = self._trace, self._trace.state
        entry, content = trace.entries[place], trace.hidden[place].content
        if not entry.step.decision.admitted:
            return
        if isinstance(entry.event, events.Start) and state.user and entry.event is state.start:
            user = trace.masker.hide(state.user.model_dump())
            self._phrases["trusted"].add(place, (text for _, text in texts(user)))
            self._user = place, plain.lines({"user": user})
        if act := trace.results.get(place) or self._words.get(place):
            # What was revoked, or only reported by an agent, must not look trusted.
            counts = state.stands(act) if isinstance(act, Result) else state.counts(act.id)
            asked = trace.hidden[trace.index[act.call.id]].content if isinstance(act, Result) else None
            act = replace(act, content=content)
            trusted = trusted_texts(state.policy, act) if counts else []
            add_unechoed(self._phrases["trusted"], place, trusted, asked)
            add_unechoed(self._phrases["untrusted"], place, Counter(all_texts(act)) - Counter(trusted), asked)
        elif isinstance(entry.event, Statement | events.MemoryRead | events.Compact):
            trust: Trust = "untrusted" if isinstance(entry.event, events.MemoryRead) else "agent"
            self._phrases[trust].add(place, (text for _, text in texts(content)))

    def of(self, value: Json, most: int) -> list[tuple[str, list[Holder]]]:
        """A scalar with its sources, `most` of each kind. A text is seldom copied whole, so one that has no
        origin is followed by the addresses, ids and amounts in it.
        """
        whole = self._holders(text := spelled(value), most)
        if any(source.trust != "agent" for source in whole) or len(words := tokens(text)) < 2:
            return [(text, whole)]
        parts = islice(dict.fromkeys(filter(_IDENTIFIER.match, words)), _MOST_PARTS)
        return [(text, whole), *((part, self._holders(part, most)) for part in parts)]

    def cited(self, place: int, value: str = "") -> dict[str, Json]:
        """A step, with the words around a value in it."""
        if place not in self._lines:
            self._lines[place] = plain.lines(self._trace.hidden[place].content)
        sender = self._trace.masker.hide(self._trace.ends(place)[0])
        excerpt = plain.excerpt(self._lines[place], value)
        if value and not excerpt[1] and place == self._user[0]:
            excerpt = plain.excerpt(self._user[1], value)
        return {"step": place, "from": sender, "excerpt": excerpt}

    def _holders(self, text: str, most: int) -> list[Holder]:
        # An amount is looked for as a plain number too.
        forms = [form for _, form in texts(text)] if len(tokens(text)) == 1 else [text]

        def places(phrases: Phrases[int]) -> Iterator[int]:
            return (place for form in forms for place in islice(phrases.holders_in_any_form(form), most))

        return [
            Holder(place, trust)
            for trust, phrases in self._phrases.items()
            for place in sorted(set(places(phrases)))
        ]
