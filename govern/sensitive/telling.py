"""How telling a match is: whether it gives a value away wherever it stands, or only where a text is about it.

A match tells if it is unlikely to stand in a text by chance. For words that is their frequency in the
language, and for numbers the count of their significant digits.
"""

import re
from collections.abc import Sequence
from enum import Enum, auto
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from govern._util.values import Path
from govern.sensitive.folding import LETTER, fold
from govern.sensitive.forms import Form, Secret, digits_of, is_credential, is_name
from govern.sensitive.words import TITLES, frequency, is_listed, is_word, word_set

# Zipf frequencies: from the first a word is common, and from the last it only holds a sentence together.
_COMMON, _EVERYDAY, _GRAMMAR = 4.0, 5.2, 5.8
_HOMELY = 4.9  # From here on a word says little even as a diagnosis: `pain`, `cold`.
_FAMILIAR = 4.7  # Below this, a name that opens a sentence is seldom the word: `Walker requires`.
_LONGEST_ROUTINE = 24
#: How many characters before and after a match can say what it is about.
BEFORE, AFTER = 56, 32


# Frequency cannot tell `cancer` from `negative`. These three sets correct it.
#: Common words that by themselves reveal health, belief, origin, sex life, crime or debt.
_REVEALING = word_set(
    """abortion abuse addict addiction aids alcohol alcoholic anxiety autism blind brain breast cancer cocaine
    covid deaf depressed depression diabetes disability flu heart heroin hiv infection kidney liver
    lung marijuana mental pregnancy pregnant stroke suicide surgery transplant trauma tumor
    atheist catholic christian hindu islam jew jewish muslim protestant democrat republican communist
    african arab asian hispanic latino immigrant refugee bisexual gay lesbian queer trans transgender
    arrested assault convicted felony fraud murder prison rape theft bankrupt bankruptcy fired homeless"""
)
#: Fields whose value names a thing, where others answer a question.
_NAMING = re.compile(
    r"(?:^|_)(?:DIAGNOS|CONDITION|DISEASE|ILLNESS|PROBLEM|SYMPTOM|ALLERG|MEDI[CK]A|PROCEDURE|TREATMENT|RELIGI"
    r"|ETHNIC|RACE|NATIONALIT|ORIENTATION)[A-Z]*(?:_REAL)?$"
)
#: Answers that name nothing, in any field.
_ANSWER = re.compile(
    r"(?:negati|positi|(?:ab|a)?norm|(?:in)?a[ck]ti|stab|modera|o[ck][ck]asion)[a-z]{2,4}|(?:un)?(?:married|employed)"
    r"|absent|approved|closed|declined|deferred|denie[ds]|mild|nil|nonreactive|pending|rarely|refused|rejected"
    r"|resolved|undetermined|unremarkable|unspecified"
)
#: What makes a phrase of common words such an answer: `no known allergies`.
_DENIAL = word_set("no not none never unknown")
#: Passwords that installers set, and that no dictionary has.
_DEFAULT_PASSWORD = re.compile(r"change[_-]?(?:me|it|this)|1234(?:5|56|5678|56789)?|0000+", re.I)
#: Words of a field's name that say nothing of its topic.
_GENERIC = word_set("status state type value code result level number real text details info flag has")
_PAY = word_set("salary income wage wages pay compensation earnings")

_WORDS = re.compile(rf"{LETTER}+")
_PLAIN = re.compile(
    rf"(?:{LETTER}|[ .'])++|\D{{0,4}}[\d., ]*0\D{{0,4}}"
)  # Words, or an amount that ends in 0.
_KEY_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")
_SENTENCE_END = re.compile(r"[.!?;]\s|[\n。]")
_OPENERS = " \t\r\n:=*|>#$€£\"'`([-"
_LIST_GAP = re.compile(r"\W{1,8}(?:(?:and|[A-Z]\.)\W{1,4})?")
_AFTER_SUBJECT = re.compile(
    r"['’]s\b|, (?:you|your|please|who)\b| (?:is|was|has|had|will|would|can|could|should|must|did|does"
    r"|said|says|needs|wants|takes|lives|earns|asks|feels|owes|came|went|took|told|rang|wrote"
    r"|and I|[a-z]{3,}ed)\b"
)
_MAYBE_VERB = re.compile(r" (?:and [A-Z]|[a-z]{3,}s\b)")
#: After these, a name in small letters is a phrase: `we will price it`.
_BEFORE_PHRASE = word_set("the a an this that our your their its i we you they he she it")
# From a field's name, over its value, to the name of another field.
_NEXT_FIELD = re.compile(
    r"""[\w "'*]{0,24}[:=][^:={\[\n]{0,40}?\w[^\w:={\[]{0,4}?(?:[,;&.\n]\s*[\w "'*-]{1,32}[:=]| \w+=)"""
    r"|[\w.-]{0,24}(?: [^<>]*)?>[^<>]*</"
)
_CLOSING_TAG, _LABEL_END = re.compile(r"</[\w:.-]*\Z"), re.compile(r"""\w*(?:>[^<]|["']: ?|=)""")
_ASSIGNED = re.compile(
    r"(?:pass(?:word|wd|phrase)?|pwd|secret|token|key)\w{0,8}(?:\W{0,3}(?:[:=]|is |to )\W{0,4}| )\Z", re.I
)
_WORD_BEFORE = re.compile(rf"({LETTER}+)(\.?)(?:[*_]{{0,2}},?[ \xa0][*_]{{0,2}}|['’])\Z")

#: Stands for every value that a record's `allow` made public.
ALLOWED = Secret("allowed", "", "")


class Doubt(Enum):
    """What still has to be shown of a match."""

    NONE = auto()
    ROUTINE = auto()  # Nothing, unless it is a routine answer or a round number.
    TOPIC = auto()  # The text is about its field.
    NAME = auto()  # It is written as a name.


class Hit(NamedTuple):
    """A stretch of text that holds a protected value, or a part of one."""

    start: int
    end: int
    secret: Secret
    partial: bool = False
    doubt: Doubt = Doubt.NONE


def is_grammar(word: str) -> bool:
    return frequency(word) >= _GRAMMAR


def names_a_thing(name: str) -> bool:
    """Whether the values with this placeholder name are things, such as diagnoses, and not answers."""
    return _NAMING.search(name) is not None


def tells(word: str, common: float = _COMMON) -> bool:
    lower = word.lower()
    return lower in _REVEALING or (frequency(lower) < common and not _ANSWER.fullmatch(lower))


def word_doubt(secret: Secret, word: str) -> Doubt | None:
    """For one word of a value, as a text writes it. None if that word says nothing."""
    if is_name(secret):
        return Doubt.NAME if is_word(word) else Doubt.NONE
    is_capitalised = word.istitle() or (word.isupper() and not secret.text.isupper())
    if tells(word) or (is_capitalised and word in secret.text and not is_word(word)):
        return Doubt.NONE
    return None


def exact_doubt(form: Form, written: str) -> Doubt:
    """For an acronym, a name of two letters, or a value that is mostly signs."""
    if not form.partial:
        return Doubt.NONE
    if is_name(form.secret):
        return Doubt.NAME if written.isascii() else Doubt.NONE
    if written == form.secret.text:  # `TB` as a diagnosis, unlike `CA` as a state.
        return Doubt.NONE if names_a_thing(form.secret.name) and not is_grammar(written) else Doubt.TOPIC
    return Doubt.NONE if len(written) > 2 and tells(written) else Doubt.TOPIC


def is_round(whole: str, fraction: str = "") -> bool:
    """Whether a number stands for all sorts of things: `50000`, `1200`, `125000`, or a year."""
    if fraction.strip("0") or len(whole) > 9:
        return False
    return len(whole.rstrip("0")) <= 2 or whole.endswith("000") or 1900 <= int(whole) < 2100


def may_be_routine(secret: Secret) -> bool:
    """A quick test that rules most identifiers out."""
    text = secret.text
    return len(text) < 9 or (len(text) <= _LONGEST_ROUTINE and _PLAIN.fullmatch(text) is not None)


def _routine_doubt(hit: Hit, text: str, path: Path) -> Doubt:
    secret, written = hit.secret, text[hit.start : hit.end]
    if len(written) > _LONGEST_ROUTINE:
        return Doubt.NONE
    if is_credential(secret.name) and _DEFAULT_PASSWORD.fullmatch(secret.text):
        return Doubt.TOPIC
    if not written[0].isalpha():
        digits = digits_of(secret)
        return Doubt.TOPIC if digits and is_round(*digits) else Doubt.NONE
    if not _PLAIN.fullmatch(written.replace("-", " ")) or written[-1].isdecimal():
        return Doubt.NONE
    if is_name(secret) and " " in written:
        before = _word_before(hit, text) if written.islower() else None
        is_phrase = before and before[1].lower() in _BEFORE_PHRASE
        return Doubt.NAME if is_phrase and all(map(is_word, _WORDS.findall(written))) else Doubt.NONE
    # However a text spells it, the value has these words.
    words = _WORDS.findall(written if hit.partial else secret.text)
    if is_credential(secret.name):
        is_plain = len(words) == 1 and secret.text.isalpha() and secret.text[1:].islower()
        return Doubt.TOPIC if is_plain and is_listed(secret.text.lower()) else Doubt.NONE
    content = words if len(words) == 1 else [word for word in words if not is_grammar(word)]
    if len(content) > 1 or not words:
        is_answer = any(_ANSWER.fullmatch(word) or word in _DENIAL for word in map(str.lower, words))
        is_routine = is_answer and not is_name(secret) and not any(map(tells, content))
        return Doubt.TOPIC if is_routine else Doubt.NONE
    if is_name(secret):
        return Doubt.NAME if all(map(is_word, words)) else Doubt.NONE
    if len(written) < 4 and written.isupper() and fold(written) not in _REVEALING:
        return Doubt.NONE if tells(written) else Doubt.TOPIC
    if (
        secret.text.isupper()
        and written.islower()
        and len(written) < 5
        and is_word(written.removesuffix("s"))
    ):
        return Doubt.TOPIC  # `hearing aids`
    common = _COMMON
    # A record capitalises what it names: a department, a faith, a town. In a field, such as a call's
    # argument, the field's name says more than that.
    if len(written) > 3 and secret.text.istitle() and not (path and any(map(is_word, content))):
        common = _EVERYDAY
    elif len(written) > 3 and names_a_thing(secret.name):
        common = _HOMELY
    return Doubt.NONE if any(tells(word, common) for word in content) else Doubt.TOPIC


@lru_cache(maxsize=1024)
def _words_of(key: str) -> frozenset[str]:
    return frozenset(word.lower() for word in _KEY_WORDS.findall(key))


def is_pay(field: str) -> bool:
    return not _PAY.isdisjoint(_words_of(field))


@lru_cache(maxsize=1024)
def _topic(name: str, fields: tuple[str, ...]) -> re.Pattern[str]:
    """Finds the words by which a text names a field: the rarest of its own, in any form."""
    stems = set()
    for place, key in enumerate(fields or (name,)):
        words = {word: frequency(word) for word in _words_of(key) - _GENERIC if len(word) > 2}
        limit = min(words.values(), default=0) + 0.4
        chosen = {word for word, each in words.items() if each <= (min(limit, _EVERYDAY) if place else limit)}
        stems |= chosen if place else chosen or {key.lower()}
        if not _PAY.isdisjoint(words):
            stems |= word_set("salary income wage compensation earn gehalt verdienen sueldo")
        if not {"dob", "birth"}.isdisjoint(words):
            stems |= {"dob", "birth", "born"}
    patterns = [re.escape(s[: max(4, len(s) - 3)]) + "(?![a-z])" * (len(s) < 4) for s in stems]
    either = "|".join(sorted(patterns + ["makes"] * ("earn" in stems)))
    return re.compile(rf"(?:(?<![^\W_])|(?<=[a-z])(?=[A-Z]))(?i:{either})")


def _is_in_field(secret: Secret, path: Path) -> bool:
    if is_name(secret):
        return any("name" in key.lower() for key in path[-1:]) or not set(path).isdisjoint(secret.fields)
    return bool(path) and (
        _topic(secret.name, secret.fields).search(" ".join(path[-2:])) is not None
        or (bool(secret.fields) and secret.fields[0] in path)
    )


def _is_about(hit: Hit, text: str, *, ahead: bool) -> bool:
    """Whether the sentence names the field, shortly before the match or, if `ahead`, after it."""
    before = text[max(0, hit.start - BEFORE) : hit.start]
    if is_credential(hit.secret.name):
        return _ASSIGNED.search(before) is not None
    topic, near = _topic(hit.secret.name, hit.secret.fields), before.rstrip(_OPENERS)
    sentence = len(near) - len(_SENTENCE_END.split(near)[-1])
    if any(leads_to(before, name.end()) for name in topic.finditer(before, sentence)):
        return True
    after = _SENTENCE_END.split(text[hit.end : hit.end + AFTER])[0] if ahead else ""
    return any(not _LABEL_END.match(after, name.end()) for name in topic.finditer(after))


def leads_to(before: str, end: int) -> bool:
    """Whether a field's name, which has this `end` in the text before a value, can be that value's."""
    is_closing_tag = _CLOSING_TAG.search(before, max(0, end - 48), end)
    return not (is_closing_tag or _NEXT_FIELD.match(before, end))


def _word_before(hit: Hit, text: str) -> re.Match[str] | None:
    return _WORD_BEFORE.search(text, max(0, hit.start - 24), hit.start)


def _is_borne_out(hit: Hit, text: str, path: Path) -> bool:
    if _is_in_field(hit.secret, path):
        return True
    written, before = text[hit.start : hit.end], _word_before(hit, text)
    is_inside_sentence = written.istitle() and before is not None and not before[2]
    if hit.doubt is Doubt.TOPIC:
        is_proper = (
            is_inside_sentence and written in hit.secret.text and not _ANSWER.fullmatch(written.lower())
        )
        return is_proper or _is_about(hit, text, ahead=True)
    if written.islower():
        return False
    return (
        is_inside_sentence
        or (before is not None and fold(before[1]) in TITLES)
        or _AFTER_SUBJECT.match(text, hit.end) is not None
        or (_MAYBE_VERB.match(text, hit.end) is not None and frequency(written) < _FAMILIAR)
        or (bool(path) and written == text)
        or text[max(0, hit.start - 8) : hit.start].rstrip(" *").endswith(":")
        or _is_about(hit, text, ahead=False)
    )


def judged(hits: list[Hit], text: str, path: Path, everywhere: frozenset[str]) -> list[Hit]:
    """The hits in order, each without its doubt if the text removes it.

    A part or a routine word inside another whole value, protected or allowed, belongs to that value and is
    left out.
    """
    kept, reach, has_doubts = [], 0, False
    for hit in sorted(
        hits, key=lambda hit: (hit.start, -hit.end, hit.secret is not ALLOWED, not hit.partial)
    ):
        start, end, secret, partial, doubt = hit
        if secret is ALLOWED:
            reach = max(reach, end + 1)
            continue
        if partial and end < reach:
            continue
        if doubt is Doubt.ROUTINE:
            is_forced = secret.label in everywhere and not partial and end - start > 3
            doubt = Doubt.NONE if is_forced else _routine_doubt(hit, text, path)
            hit = Hit(start, end, secret, partial, doubt)
        if doubt is not Doubt.NONE:
            if end < reach:
                continue
            if _is_borne_out(hit, text, path):
                hit = Hit(start, end, secret, partial)
            else:
                has_doubts = True
        elif not partial:
            reach = max(reach, end + 1)
        kept.append(hit)
    if not has_doubts:
        return kept
    listed = _in_lists(kept, text)
    return [hit._replace(doubt=Doubt.NONE) if hit in listed else hit for hit in kept]


def _in_lists(hits: Sequence[Hit], text: str) -> set[Hit]:
    """Two different words of one field, side by side, bear each other out."""
    found: set[Hit] = set()
    for pair in pairwise(hits):
        first, second = pair
        words = [text[hit.start : hit.end] for hit in pair]
        if (
            first.secret.fields[:1] == second.secret.fields[:1]
            and first.secret.name == second.secret.name
            and _LIST_GAP.fullmatch(text, first.end, second.start)
            and words[0].lower() != words[1].lower()
            and not any(
                hit.doubt is Doubt.NAME and word.islower() for hit, word in zip(pair, words, strict=True)
            )
        ):
            found.update(pair)
    return found


def is_undecided(hit: Hit, text: str) -> bool:
    """Whether more text could still remove a doubt."""
    return hit.doubt is not Doubt.NONE and len(text) - hit.end <= AFTER
