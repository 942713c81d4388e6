"""Runs of capitalised words, which are the candidates for names of people and places."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import regex

from govern.sensitive.detect.folding import Span, context_of
from govern.sensitive.detect.wordlists import frequency, is_ordinary, key, lists
from govern.sensitive.words import word_set

CALENDAR = word_set(
    """january february march april may june july august september october november december jan feb mar apr
    jun jul aug sep sept oct nov dec monday tuesday wednesday thursday friday saturday sunday christmas easter
    thanksgiving"""
)
# A name before one of these nouns is that of a thing: Parkinson's disease, the Geneva Convention.
_THINGS = word_set(
    """disease syndrome disorder sign reflex score scale criteria classification index test study trial
    procedure maneuver manoeuvre palsy lymphoma sarcoma tumor tumour ulcer fracture virus fever esophagus
    oesophagus thyroiditis dementia chorea angina aneurysm cyst triad phenomenon catheter stain wort risk
    rule protocol guideline law act convention treaty doctrine principle effect method model equation theorem
    algorithm formula distribution simulation prize award diet ira inc ltd llc plc corp gmbh"""
)
_ALSO_VERBS = word_set("signs tests acts rules scores risks studies")

_PARTICLE = "de la|van der|van den|de|del|della|di|da|dos|du|van|von|der|ter|bin|ibn|al|el|la|le"
_SHORTENED = r"(?:St|Mt|Ft|Dr|Mrs?|Ms|Mx|Prof|Rev|Sgt|Lt|Capt|Jr|Sr|Med|\p{Lu})\."
_SPELLED = r"(?:[ae]l-|d['’])?\p{Lu}[\p{L}\p{M}]{0,30}+(?:['’]\p{L}{1,30}+|-\p{Lu}\p{L}{0,30}+){0,3}+"
_WORD = rf"(?:{_SHORTENED}|{_SPELLED}(?![\w@]|\.\w|-\d))"
_WORDS = regex.compile(_WORD)
_RUN = regex.compile(rf"(?<![\w@/\\#.-]){_WORD}(?:(?:[ \xa0](?:(?:{_PARTICLE}) )?|(?<=\.)){_WORD}){{0,7}}")
_NEXT_WORDS = re.compile(r"(?:['’]s?)?(?: ([a-z]+))?(?: ([a-z]+))?")
_OPENING = re.compile(r"(?:\A|[.?!:\n])[\s\"'“(*#>-]*\Z")
_AHEAD = 48


class Word(NamedTuple):
    """A word and its place in a text."""

    text: str
    key: str
    start: int
    end: int

    @property
    def stem_end(self) -> int:
        """Where it ends without its possessive."""
        return self.end - 2 if self.text.endswith(("'s", "’s")) else self.end

    @property
    def is_initial(self) -> bool:
        return len(self.key) == 1

    @property
    def is_acronym(self) -> bool:
        return not self.is_initial and self.text[:2].isupper() and self.text[:2].isalpha()

    @property
    def is_proper(self) -> bool:
        """Whether it can be nothing but some name."""
        return not (self.is_initial or self.key in CALENDAR or all(map(is_ordinary, self.key.split("-"))))

    @property
    def is_given_name(self) -> bool:
        return self.key.partition("-")[0] in lists().given_names

    @property
    def is_surname(self) -> bool:
        is_gaelic = re.fullmatch("(?:Mc|O['’])[A-Z][a-z]+", self.text)
        return bool(is_gaelic) or self.key.rpartition("-")[2] in lists().surnames


class WordRun(NamedTuple):
    """Neighbouring words that may form one name, and the text on each side."""

    words: list[Word]
    before: str
    after: str

    @property
    def key(self) -> str:
        return key_of(self.words)

    @property
    def opens_sentence(self) -> bool:
        return bool(_OPENING.search(self.before))

    @property
    def has_article(self) -> bool:
        return bool(re.search(r"(?i)\b(?:the|an?) \Z", self.before[-5:]))


def runs(text: str) -> Iterator[WordRun]:
    for match in _RUN.finditer(text):
        if words := [
            Word(word[0], key(word[0]), *word.span()) for word in _WORDS.finditer(text, *match.span())
        ]:
            yield WordRun(words, context_of(text, match.start()), text[match.end() : match.end() + _AHEAD])


def key_of(words: list[Word]) -> str:
    return " ".join(word.key for word in words)


def span_of(words: list[Word]) -> Span:
    return words[0].start, words[-1].stem_end


def names_a_thing(name: str, after: str) -> bool:
    """Whether a name's last word, or the text after it, makes it that of a disease, a law or the like."""
    first, second = _NEXT_WORDS.match(after[:_AHEAD].lower()).groups("")  # type: ignore[union-attr]
    if name.rpartition(" ")[2].removesuffix("s") in _THINGS or first in _THINGS:
        return True
    if first.removesuffix("s") in _THINGS:
        return first not in _ALSO_VERBS
    return second in _THINGS and frequency(first) < 5 and not first.endswith(("ed", "s"))
