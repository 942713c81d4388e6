"""One scan for all the entities that a policy names."""

import difflib
import re
from collections.abc import Collection, Mapping
from functools import cache
from itertools import accumulate
from operator import itemgetter
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from govern.sensitive.detect.folding import SEPARATOR
from govern.sensitive.detect.model import ASSISTED, LABELS, EntityModel
from govern.sensitive.detect.own import OwnPattern, Recognizer, checked_spans
from govern.sensitive.detect.rules import Scanner, ValueRule

if TYPE_CHECKING:
    from govern.sensitive.detect.names import ProperNames

#: How Presidio names its entities. A name of the user's that does not fit spares the import of Presidio.
PRESIDIO_NAME = re.compile(
    r"[A-Z]{2}_\w+|(?:IP|MAC)_ADDRESS|ABA_ROUTING_NUMBER|CRYPTO|DATE_TIME|MEDICAL_LICENSE|UUID"
)


class Detection(NamedTuple):
    """A value that was found. In an encoded text, `value` is what the span decodes to."""

    start: int
    end: int
    entity: str
    value: str


@cache
def _native_rules() -> dict[str, list[ValueRule]]:
    """The entities that need no Presidio. A policy that detects nothing is spared their patterns too."""
    from govern.sensitive.detect import personal, prose, secrets

    return personal.RULES | prose.RULES | secrets.RULES | {entity: [] for entity in ASSISTED}


def entity_fault(entity: str, *, own: Collection[str], has_model: bool) -> str | None:
    """Why the entity cannot be detected, with the likely fix; None if it can."""
    if entity in own or entity in _native_rules():
        return None
    if entity in LABELS:
        return (
            None if has_model else f"{entity} needs a model; set `entity_model`, or use the pack deidentify."
        )
    from govern.sensitive.detect import presidio

    if entity in presidio.entities():
        return None
    known = {name.upper(): name for name in sorted({*own, *_native_rules(), *LABELS, *presidio.entities()})}
    longer = [name for name in known if entity.upper() in name.split("_")]
    if likely := difflib.get_close_matches(entity.upper(), known, n=1, cutoff=0.8) or longer:
        return f"Unknown entity {entity!r}; did you mean {known[min(likely, key=len)]!r}?"
    return f"Unknown entity {entity!r}; use one of Presidio's names, or give it a pattern or a recognizer."


class Detectors:
    """Finds the given entities. A user's pattern or recognizer under a built-in name adds to the built-in."""

    def __init__(
        self,
        entities: Collection[str],
        *,
        patterns: Mapping[str, str] = MappingProxyType({}),
        recognizers: Mapping[str, object] = MappingProxyType({}),
        model: str | None = None,
    ) -> None:
        self._entities = names = sorted(set(entities))
        own = {*patterns, *recognizers}
        for entity in names:
            if fault := entity_fault(entity, own=own, has_model=model is not None):
                raise ValueError(fault)
        self._scanner = Scanner([(entity, rule) for entity in names for rule in _built_in_rules(entity, own)])
        self._own: list[tuple[str, Recognizer]] = [
            *((entity, OwnPattern(entity, patterns[entity])) for entity in names if entity in patterns),
            *(
                (entity, _as_function(entity, recognizers[entity]))
                for entity in names
                if entity in recognizers
            ),
        ]
        self._proper_names = _proper_names(ASSISTED.keys() & names)
        modelled = [entity for entity in names if entity in LABELS or entity in ASSISTED]
        self._model = EntityModel(model, modelled) if model is not None and modelled else None

    def __bool__(self) -> bool:
        return bool(self._entities)

    def find(self, text: str) -> list[Detection]:
        """The detections in order. Those of one entity never overlap; those of different entities may."""
        found = self._scanner.find(text)
        if self._own or self._model or self._proper_names:
            found += self._find_in_values(text.split(SEPARATOR))
        return _merged(found, text) if found else []

    def _find_in_values(self, values: list[str]) -> list[tuple[int, int, str]]:
        """Run what knows no separator on each value of a column. A model gets them as one batch."""
        found = self._model.find_all(values) if self._model else [[] for _ in values]
        if self._proper_names:
            found = list(map(self._proper_names.find, values, found))
        for entity, recognizer in self._own:
            for spans, value in zip(found, values, strict=True):
                spans.extend((start, end, entity) for start, end in checked_spans(entity, recognizer, value))
        offsets = accumulate((len(value) + len(SEPARATOR) for value in values), initial=0)
        return [
            (offset + start, offset + end, entity)
            for offset, spans in zip(offsets, found, strict=False)
            for start, end, entity in spans
        ]

    def settled(self, text: str) -> int:
        """The offset before which no continuation changes a detection. `text` must not end inside a word."""
        patterns = [recognizer for _, recognizer in self._own if isinstance(recognizer, OwnPattern)]
        if self._model or len(patterns) < len(self._own):
            return 0
        offset = min([self._scanner.settled(text), *(pattern.settled(text) for pattern in patterns)])
        if self._proper_names:
            offset = min(offset, self._proper_names.settled(text))
        if 0 < offset < len(text):
            for start, end, *_ in reversed(self.find(text)):
                if start < offset < end:
                    offset = start
        return offset


def _proper_names(entities: set[str]) -> "ProperNames | None":
    if not entities:
        return None
    from govern.sensitive.detect.names import ProperNames

    return ProperNames(entities)


def _built_in_rules(entity: str, own: Collection[str]) -> list[ValueRule]:
    is_made_up = entity in own and not PRESIDIO_NAME.fullmatch(entity)
    if entity in _native_rules() or entity in LABELS or is_made_up:
        return _native_rules().get(entity, [])
    from govern.sensitive.detect import presidio

    return presidio.rules(entity) if entity in presidio.entities() else []


def _as_function(entity: str, recognizer: object) -> Recognizer:
    if callable(recognizer):
        return recognizer
    from govern.sensitive.detect import presidio

    return presidio.adapt(entity, recognizer)


def _merged(found: list[tuple[int, int, str]], text: str) -> list[Detection]:
    merged: list[Detection] = []
    for start, end, entity in sorted(found, key=itemgetter(2, 0)):
        if merged and merged[-1].entity == entity and start < merged[-1].end:
            start, end = merged[-1].start, max(end, merged.pop().end)
        merged.append(Detection(start, end, entity, text[start:end]))
    return sorted(merged)
