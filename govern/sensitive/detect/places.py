"""The ways in which a run of capitalised words shows itself to be a place, the surest first."""

import re

from govern.sensitive.detect.folding import Span
from govern.sensitive.detect.runs import CALENDAR, Word, WordRun, key_of, names_a_thing, span_of
from govern.sensitive.detect.wordlists import frequency, is_ordinary, is_town, key, lists
from govern.sensitive.words import word_set

# Nouns that make a place of any name before them; and those that do so only beside a proper name.
_SITES = word_set(
    """hospital hosp clinic infirmary hospice university college school academy prison jail church county
    parish township village street avenue road boulevard lane airport"""
)
_WEAK_SITES = word_set(
    """center centre ctr health healthcare medical med general memorial institute home house park lake valley
    heights hills beach bay island city district province square station campus st ave rd"""
)
_LOCATES = re.compile(
    r"(?i)\b(?:at|near|visited|(?:admitted|transferred|referred|moved|moving|relocated|travell?ed|flew) to"
    r"|(?:live[sd]?|living|reside[sd]?|residing|born|based|located|detained|arrested|died) in"
    r"|(?:discharged|transferred|moved) from|(?:town|city|village|district|province|resident) of)"
    r" (?:the |our )?\Z"
)
_STATE_CODE = re.compile(
    r", (?:A[BKLRZ]|BC|C[AOT]|D\.?C\.?|DE|FL|GA|HI|I[ADLN]|K[SY]|LA|M[ADEINOST]|N[CDEHJMVY]|O[HKNR]|PA|QC|RI"
    r"|S[CD]|T[NX]|UT|V[AT]|W[AIVY])(?![\w:-])"
)
_NEXT_NAME = re.compile(r", ([A-Z][a-z]+(?: [A-Z][a-z]+)?)\b")


def site(run: WordRun) -> Span | None:
    """A hospital, a school, a street or the like."""
    words = _without_opener(run)
    if len(words) < 2:
        return None
    first, last = words[0], words[-1]
    if len(words) == 2 and first.key in lists().familiar_given and last.key in lists().familiar:
        return None  # Lois Lane
    is_named = any(word.is_proper and word.key not in _WEAK_SITES for word in words)
    is_site = any(word.key in _SITES for word in words[1:]) or (is_named and last.key in _WEAK_SITES)
    return (first.start, last.end) if is_site or first.key in ("st", "saint", "mt", "mount", "fort") else None


def located(run: WordRun) -> Span | None:
    """What the words before it make a place, as `lives in` does."""
    first, last = run.words[0], run.words[-1]
    if not _LOCATES.search(run.before) or re.match(r" ?\d|:", run.after):
        return None
    if len(run.key) < 4 or run.key in CALENDAR or run.key in lists().countries:
        return None
    if run.before.endswith(("visited ", "referred to ")) and first.is_given_name:
        return None
    is_name = any(word.is_proper for word in run.words) or is_town(run.key)
    return (first.start, last.end) if is_name or (first != last and last.key in _WEAK_SITES) else None


def town(run: WordRun) -> Span | None:
    """A town from the lists, alone or at the start of a longer name; or a rare word after `in`."""
    if not (words := _without_opener(run)) or (first := words[0]).is_acronym:
        return None
    following = _NEXT_NAME.match(run.after)
    has_state = bool(_STATE_CODE.match(run.after) or (following and key(following[1]) in lists().states))
    is_inside = run.before.endswith(" in ") or run.words[0].key == "in"
    for length in range(min(len(words), 3), 0, -1):
        if is_town(name := key_of(words[:length])) and name not in CALENDAR and len(name) > 2:
            is_person = first.key in lists().familiar_given and not (is_inside or run.has_article)
            is_firm = first.key in lists().familiar and len(words) > length  # Johnson Controls
            is_meant = has_state or (is_inside and len(words) == 1 and frequency(name) < 5.3)
            if length > 1 or is_meant or (first.is_proper and not is_person and not is_firm):
                return span_of(words[:length])
    is_rare = len(words) == 1 and first.text.istitle() and frequency(first.key) < 2.6
    return span_of(words) if first.is_proper and is_inside and (is_rare or has_state) else None


def is_site_of(noun: Word, joint: str, run: WordRun) -> bool:
    """Whether a noun and the run after it are one place, as in `University of Leeds`."""
    return noun.key in _SITES and joint in (" of ", " of the ") and any(word.is_proper for word in run.words)


def goes_on(last: Word, joint: str, run: WordRun) -> bool:
    """Whether a run is the rest of the place before it: its town, its state, or what it is `of`."""
    is_place = is_town(run.key) and run.key not in CALENDAR and not names_a_thing(run.key, run.after)
    if joint == ", ":
        return is_place or bool(_STATE_CODE.fullmatch(joint + run.words[0].text))
    is_site = last.key in _SITES or last.key in _WEAK_SITES
    if joint in (" and ", " & "):
        return not is_site and run.words[-1].key in _SITES
    return is_site and (joint == " of " or (joint == " in " and is_place))


def _without_opener(run: WordRun) -> list[Word]:
    """The run without a first word that is no part of a name, such as `The` or `Your`."""
    word = run.words[0].key
    is_opener = (
        frequency(word) >= (5.3 if run.opens_sentence else 6.1) and word != "new" and is_ordinary(word)
    )
    return run.words[1:] if is_opener else run.words
