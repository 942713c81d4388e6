"""The ways in which a run of capitalised words shows itself to be a person's name, the surest first."""

import re
from collections.abc import Iterator

from govern.sensitive.detect.folding import Span
from govern.sensitive.detect.runs import CALENDAR, Word, WordRun, key_of, span_of
from govern.sensitive.detect.wordlists import frequency, is_ordinary, is_town, key, lists
from govern.sensitive.words import word_set

_TITLES = word_set("mr mrs ms mx miss dr prof sir dame herr frau mme madame monsieur sra rev sgt lt capt")
_ROLES = word_set(
    """doctor professor nurse judge justice officer detective sergeant constable pc inspector captain lord
    lady senator mayor pastor father sister attorney agent patient customer client employee witness defendant
    plaintiff dear hi hello"""
)
_INTRODUCES = re.compile(
    r"(?i)(?:\b(?:named|name is|name's|signed by|represented by|according to|spoke (?:to|with)|i am|i'm"
    r"|(?:thanks|thank you|patient|pt|applicant|plaintiff|defendant|claimant|employee|colleague|manager"
    r"|supervisor|customer|client|tenant|lawyer|son|daughter|wife|husband|mother|father|brother|sister"
    r"|aunt|uncle|nephew|niece|cousin|partner|friend|neighbou?r|holder),?)"
    r"|\b(?:name|from|to|cc|attn|author|signed|contact|assignee|payee|beneficiary):\**"
    r"|\b(?:regards|sincerely|best|cheers),\r?\n)\s*\Z"
)
_ACTS = re.compile(
    r" (?:said|says|wrote|told|asked|replied|testified|complained|alleged|argued|stated|called|phoned|emailed"
    r"|agreed|resigned|lives|was born)\b|,? \(?(?:aged?|born|DOB)\b|, (?:an? )?\d\d?[ -]?[y,]| <\S+@"
)
_SELF = re.compile(r"\b(?i:(?:my|his|her) name(?: is|'s)) ([a-z]{3,})\b(?: ([a-z]{2,})\b)?")
_RARE = 3  # On the Zipf scale.


def titled(run: WordRun) -> Span | None:
    """What follows a title, or a role such as `Officer`."""
    for index, (title, word) in enumerate(zip(run.words, run.words[1:], strict=False), 1):
        if word.key in _TITLES or word.key in _ROLES:
            continue
        is_title = title.key in _TITLES and not title.is_acronym  # MS is a disease too.
        if is_title or ((title.key in _ROLES or title.key in _TITLES) and _can_be_name(word)):
            return span_of(_name_from(run.words[index:]))
    return None


def _can_be_name(word: Word) -> bool:
    return _continues_name(word) and (word.is_given_name or word.is_surname or frequency(word.key) < 3.3)


def full_name(run: WordRun) -> Span | None:
    """Two or more words or initials, of which the lists know one, or which English hardly uses."""
    if is_town(run.key) and (run.before.endswith((" in ", " from ")) or not run.words[0].is_given_name):
        return None
    for index in range(len(run.words) - 1):
        name = _name_from(run.words[index:])
        is_region = key_of(name) in lists().countries or key_of(name) in lists().states
        if len(name) > 1 and not is_region and not (index and name[0].is_initial) and _is_full(name, run):
            return span_of(name)
    return None


def _is_full(name: list[Word], run: WordRun) -> bool:
    first, rest = name[0], [word for word in name[1:] if not word.is_initial]
    if first.is_initial:
        return first.text.endswith(".") and any(word.is_proper for word in rest)
    if first.is_acronym:
        return first.key in lists().familiar_given and bool(rest)
    if first.is_given_name and (first.is_proper or first.key in lists().familiar):
        return bool(rest) or first.is_proper or name[1].text.endswith(".")
    if not first.is_proper:
        return False
    if not rest:  # An initial inside a sentence, which the B of `Hemophilia B.` is not.
        is_inside = name[1].text.endswith(".") and bool(re.match(r",| [a-z]", run.after))
        return is_inside and frequency(first.key) < _RARE
    if first.is_surname or (frequency(first.key) < 3.7 and (rest[-1].is_surname or rest[-1].is_given_name)):
        return True
    return all(frequency(word.key) < _RARE for word in (first, *rest))


def introduced(run: WordRun) -> Span | None:
    """What the words around it make a person, as `my name is` and `said` do."""
    first = run.words[0]
    if (
        first.is_acronym
        or run.has_article
        or run.key in lists().countries
        or _name_from(run.words) != run.words
    ):
        return None
    is_listed = first.is_given_name or first.is_surname
    if _INTRODUCES.search(run.before) or _ACTS.match(run.after) or _is_after_surname(run):
        is_name = first.is_proper and (is_listed or frequency(first.key) < _RARE)
        return span_of(run.words) if is_name or first.key in lists().familiar else None
    return None


def _is_after_surname(run: WordRun) -> bool:
    """Whether it is the `Ada` of `Okafor, Ada`."""
    surname = re.search(r"\b([A-Z][a-z]+), \Z", run.before)
    return bool(surname and run.words[0].is_proper and key(surname[1]) in lists().surnames)


def in_capitals(run: WordRun) -> Span | None:
    """Either half of `OKONKWO, CHIDI`, or both of `CHIDI OKONKWO`, as registers print them."""
    if not all(word.is_acronym and word.is_proper and len(word.key) > 3 for word in run.words):
        return None
    beside = re.findall(r"\b([A-Z]{3,}), \Z", run.before) + re.findall(r"\A, ([A-Z]{3,})\b", run.after)
    keys = [*(word.key for word in run.words), *map(key, beside)]
    is_listed = any(each in lists().given_names or each in lists().surnames for each in keys)
    return span_of(run.words) if len(keys) > 1 and is_listed and not any(map(is_ordinary, keys)) else None


def in_small_letters(text: str) -> Iterator[Span]:
    """A name that someone gives without capitals, as people do in a chat."""
    for match in _SELF.finditer(text):
        first, second = match[1], match[2]
        if not is_ordinary(key(first)):
            yield match.start(1), match.end(2 if second and not is_ordinary(key(second)) else 1)


def lone_name(run: WordRun) -> Span | None:
    """A listed name on its own. One that is also a word counts only inside a sentence."""
    known = lists()
    words = run.words[1:] if run.opens_sentence and not run.words[0].is_proper else run.words
    if len(words) != 1 or run.has_article or re.match(r" ?[\d=]|\(", run.after):
        return None
    [word] = words
    if len(word.key) < 3 or word.is_acronym or word.key in CALENDAR or word.key in known.countries:
        return None
    if word.key in known.familiar_given:
        is_name = word.is_proper or bool(re.search(r"[a-z],? \Z", run.before))
    elif word.is_given_name:
        is_name = word.is_proper and frequency(word.key) < 4.1
    else:  # Many a disease is a surname with a possessive.
        is_name = (
            word.is_proper and word.is_surname and frequency(word.key) < 4.8 and word.end == word.stem_end
        )
    return span_of(words) if is_name else None


def _continues_name(word: Word) -> bool:
    if word.is_initial:
        return word.text != "I"
    if word.is_acronym:
        return len(word.key) > 3 and (word.is_surname or word.is_given_name)
    return word.key not in CALENDAR and (word.is_proper or word.key in lists().familiar)


def _name_from(words: list[Word]) -> list[Word]:
    """The first word, and those after it that can belong to the same person's name."""
    name = words[:1]
    for word in words[1:]:
        if name[-1].end != name[-1].stem_end or not _continues_name(word):
            break
        name.append(word)
    return name
