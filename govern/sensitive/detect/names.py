"""Names of people and places in prose, with no model.

Each run of capitalised words is judged by its own words, by word lists, and by what stands around it.
"""

import re
from collections.abc import Collection

from govern.sensitive.detect import people, places
from govern.sensitive.detect.model import Labelled
from govern.sensitive.detect.runs import Word, WordRun, names_a_thing, runs
from govern.sensitive.detect.wordlists import key, lists

_PERSON, _PLACE = "PERSON_NAME", "PLACE_NAME"
_JUDGES = (
    (places.site, _PLACE),
    (places.located, _PLACE),
    (people.full_name, _PERSON),
    (people.introduced, _PERSON),
    (people.in_capitals, _PERSON),
    (places.town, _PLACE),
    (people.lone_name, _PERSON),
)
_SENTENCE_END = re.compile(r"\b[a-z]{3,}[.?!]\s")


class ProperNames:
    """Finds people, places or both."""

    def __init__(self, entities: Collection[str]) -> None:
        self._entities = entities

    def find(self, text: str, modelled: Labelled) -> Labelled:
        """Add what the rules find to what a model found, less its countries, diseases and the like."""
        kept = [span for span in modelled if span[2] not in self._entities or _identifies(text, *span[:2])]
        return kept + [span for span in _find(text) if span[2] in self._entities]

    def settled(self, text: str) -> int:
        """Nothing is judged by what follows the end of its sentence or line."""
        ends = [match.end() for match in _SENTENCE_END.finditer(text)]
        return max([text.rfind("\n") + 1, *ends[-1:]])


def _identifies(text: str, start: int, end: int) -> bool:
    name = key(text[start:end])
    is_placeholder = "_" in text[max(0, start - 1) : end + 1]
    is_thing = names_a_thing(name, text[end : end + 48])
    return len(name) > 2 and not (is_thing or is_placeholder or name in lists().countries)


def _find(text: str) -> Labelled:
    found: Labelled = []
    last = Word("", "", 0, 0)  # Of the run before.
    for run in runs(text):
        joint, end = text[last.end : run.words[0].start], run.words[-1].stem_end
        if found and found[-1][1:] == (last.end, _PLACE) and places.goes_on(last, joint, run):
            found[-1] = found[-1][0], end, _PLACE
        elif places.is_site_of(last, joint, run):
            found.append((last.start, end, _PLACE))
        else:
            found += _judge(run)
        last = run.words[-1]
    return found + [(*span, _PERSON) for span in people.in_small_letters(text)]


def _judge(run: WordRun) -> Labelled:
    if span := people.titled(run):
        return [(*span, _PERSON)]
    if names_a_thing(run.key, run.after):
        return []
    for judge, entity in _JUDGES:
        if span := judge(run):
            return [(*span, entity)]
    return []
