"""A protected value, and the keys by which a folded text is searched for it and for its parts."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum, auto
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from govern._util.times import days_meant
from govern._util.values import Json, spelled
from govern.sensitive.folding import LETTER, fold, is_unspaced
from govern.sensitive.words import TITLES, stem

#: This much of the beginning or the end of an identifier is searched for.
MOST = 8
_SUFFIXES = frozenset("jr sr ii iii iv v md phd dds dvm rn esq inc ltd llc plc gmbh".split())  # noqa: SIM905
#: These say nothing on their own, however long they are.
_FILLERS = {"true", "false", "none", "null", "unknown", "redacted"}
_AMOUNT = re.compile(
    r"[-+(]?(?:[$€£¥₹] ?|[A-Z]{3} )?(?:([1-9]\d{0,2}(?:,\d{3}){1,9}|[1-9]\d{0,29}|0)(?:\.(\d{1,20}))?"
    r"|([1-9]\d{0,2}(?:[. \xa0\u202f]\d{3}){1,9}|[1-9]\d{0,29}|0),(\d\d?))\)?(?:\s?(?:[€%]|[A-Z]{3}))?"
)
_ISO_DAY, _YEAR = re.compile(r"\d{4}-\d\d-\d\d", re.A), re.compile(r"(?<!\d)[12]\d{3}(?!\d)")
_WORD, _LETTERS = re.compile(rf"(?:{LETTER}|\d)+"), re.compile(rf"{LETTER}+")
_NAME = re.compile(rf"(?:{LETTER}|[ ,.'’^-])+")
_PARTED = re.compile(r"[,;\n]|[.!?]\s")
_IDENTIFIER = re.compile(
    r"([^\d\s]{0,8} ?)(\d[\d\s().\u2010-\u2015/-]{5,40}\d)\s*(?:(?:x|ext\.?)\s*\d+)?", re.I
)
_CODE = re.compile(r"(?=(?:\D*\d){6})[A-Za-z\d -]{12,48}")
_CREDENTIAL = re.compile(r"(?:^|_)(?:PASS(?:WORD|WD|PHRASE)?|PWD|SECRET|TOKEN|KEY|CONNECTION)(?:_|$)")
_SUBCODE = re.compile(r"([A-Z]\d\d)\.[\dA-Z]{1,4}")  # ICD-10 gives the category before the point.
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "å": "aa", "ø": "oe"})
_LONGEST_PHRASE = 8  # The words of a longer text are not sought one by one.


@dataclass(frozen=True, slots=True, eq=False)
class Secret:
    """A protected value."""

    value: Json
    label: str
    #: What its placeholder is called.
    name: str
    #: The keys that it was found under.
    fields: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        return self.value if type(self.value) is str else spelled(self.value)

    def mention(self, value: Json, written: str, *, partial: bool) -> "Mention":
        return Mention(
            value, self.label, self.name, self.fields, whole=self, written=written, partial=partial
        )

    def _compared(self) -> tuple[object, ...]:
        # To Python 1, 1.0 and `True` are equal, but each is written in its own ways.
        return self.value, type(self.value), self.label, self.name, self.fields

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Secret) and self._compared() == other._compared())

    def __hash__(self) -> int:
        return hash((self.value, self.label, self.name, self.fields))


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Mention(Secret):
    """A protected value as one text wrote it: in another spelling, or only a part of it.

    It has a placeholder of its own, which restores `written` inside a text and `value` alone in a field.
    """

    whole: Secret
    written: str
    partial: bool
    #: How JSON text spelled it, if not in the shortest way: `Jos\u00e9`, or `12.50`.
    in_json: str = ""

    @property
    def text(self) -> str:
        return self.written

    def _compared(self) -> tuple[object, ...]:
        return self.value, type(self.value), self.whole, self.written, self.partial, self.in_json


def secret_from(fields: dict[str, Json]) -> Secret:
    """The reverse of `asdict`."""
    given: dict[str, Json] = fields | {"fields": tuple(fields["fields"])}
    if "whole" not in given:
        return Secret(**given)
    given["whole"] = secret_from(given["whole"])
    return Mention(**given)


class Shape(Enum):
    """What else has to be true of a text whose folded form fits."""

    __hash__ = object.__hash__  # `Enum` hashes in Python, and each form is hashed.

    WORDS = auto()
    NUMBER = auto()  # Its separators make it the same number.
    PRICE = auto()  # The same, after a currency sign.
    LAST_FOUR = auto()  # It follows a mask, or words such as "ending in".
    MOST = auto()  # It goes on, or back, through most of the value.
    WORD = auto()  # It is a word that tells, perhaps with a prefix or an ending.
    STEM = auto()  # The same, and it has an ending.
    EXACT = auto()  # The text has these very characters. Its key is not folded.


class Form(NamedTuple):
    """One spelling of a value, or of a part of it, as the key that is searched for."""

    key: str
    secret: Secret
    shape: Shape = Shape.WORDS
    partial: bool = False
    #: Offsets in `key` at which the value has a break; for a number, its decimal point.
    breaks: tuple[int, ...] = ()
    #: Whether it counts only near its field's name.
    short: bool = False


def identity(value: str) -> str:
    """What two values share if they are one value.

    Grouping does not change a long number, nor case an address. In an amount, a date, an IP address or a
    password every sign counts.
    """
    if len(key := fold(value)) >= 9 and key.isdecimal() and not re.search("[!-'*,.:-@[-`{-~]|^-", value):
        return key
    return value.casefold() if "@" in value and ":" not in value else value


def digits_of(secret: Secret) -> tuple[str, str] | None:
    """The digits before and after the decimal point, if the value is an amount."""
    value = secret.value
    amount = _AMOUNT.fullmatch(
        f"{Decimal(repr(value)):f}" if isinstance(value, float) else secret.text.strip()
    )
    return (fold(amount[1] or amount[3]), amount[2] or amount[4] or "") if amount else None


def days_of(secret: Secret) -> set[date]:
    """The days that a value can mean, if it is a date."""
    text = secret.text
    if len(text) == 10 and _ISO_DAY.fullmatch(text):
        try:
            return {date.fromisoformat(text)}
        except ValueError:
            return set()
    return days_meant(text) if len(text) < 64 and "@" not in text and _YEAR.search(text) else set()


@lru_cache(maxsize=1024)
def is_credential(name: str) -> bool:
    """Whether values with this placeholder name are passwords or keys, which have no parts."""
    return _CREDENTIAL.search(name) is not None


def is_name(secret: Secret) -> bool:
    return "NAME" in secret.name or "PERSON" in secret.name or "name" in "".join(secret.fields[1:]).lower()


def amount_forms(secret: Secret, whole: str, fraction: str) -> Iterator[Form]:
    exact, text = fraction.rstrip("0"), secret.text.strip()
    for cents in sorted({fraction, exact, exact.ljust(1, "0"), exact.ljust(2, "0")} - {""}):
        short = len(f"{whole}.{fraction}".rstrip(".")) < 4
        yield Form(whole + cents, secret, Shape.NUMBER, False, (len(whole),), short)
    for rounded in sorted({whole, str(int(whole) + (exact >= "5"))}):
        yield Form(rounded, secret, Shape.NUMBER, bool(exact), (), len(rounded) < 4)
        if fraction and len(rounded) == 3:
            yield Form(rounded, secret, Shape.PRICE, bool(exact))
    if text.isdecimal():
        yield from _identifiers(secret, text, fold(text))
    elif any(map(str.isalpha, text)):  # `USD 1200` and `1e-7`, but also a number plate.
        yield whole_form(secret)


def text_forms(secret: Secret) -> Iterator[Form]:
    """The forms of a value that is neither an amount nor a date."""
    text = secret.text.strip()
    yield (form := whole_form(secret))
    if len(form.key) < 3 and _is_literal(secret.text):
        yield Form(secret.text, secret, Shape.EXACT)
    elif len(text) == 2 and text.isalpha() and text.isupper():
        yield Form(text, secret, Shape.EXACT, partial=True)
    elif code := _SUBCODE.fullmatch(text):
        yield Form(code[1], secret, Shape.EXACT, partial=True)
    elif len(text) in (3, 4) and all(map(is_unspaced, text)) and is_name(secret):
        # A Chinese, Japanese or Korean name has no space after its family name.
        yield from (Form(part, secret, Shape.EXACT, True) for part in (text[:-2], text[-2:]) if len(part) > 1)
    if "@" in text and " " not in text:
        return
    yield from _identifiers(secret, text, form.key)
    if not form.key.isdecimal():
        yield from (_words(secret, name) for name in _other_orders(secret, text))
        yield from (_words(secret, item, partial=True) for item in items(text))
        if len(text) <= 96 and not is_credential(secret.name):
            yield from _single_words(secret, text)


def whole_form(secret: Secret) -> Form:
    return _words(secret, secret.text.strip())


def _words(secret: Secret, text: str, *, partial: bool = False) -> Form:
    key = fold(text)
    if len(key) >= 8:
        return Form(key, secret, Shape.WORDS, partial, (), key in _FILLERS)
    breaks = tuple(accumulate(len(fold(word)) for word in _WORD.findall(text)[:-1]))
    ideographs = 0 if text.isascii() else sum(map(is_unspaced, text))  # Each says as much as two letters.
    is_code = len(text) == 3 and text[0].isalpha()
    short = (len(text) + ideographs < 4 and not is_code) or len(key) + ideographs < 3 or key in _FILLERS
    return Form(key, secret, Shape.WORDS, partial, breaks, short)


def _is_literal(value: str) -> bool:
    """Rows of one or two signs are how Markdown draws lines, and how a source blanks a value out."""
    return 4 <= len(value) <= 512 and len(set(value)) > 2 and " " not in value and value.isprintable()


def long_number(text: str, key: str) -> str:
    """The digits of an identifier without its prefix or extension; empty if the text is none."""
    if not 7 <= len(text) < 64:
        return ""
    if (match := _IDENTIFIER.fullmatch(text)) and len(digits := fold(match[2])) >= 7:
        return digits
    return key if text[-4:].isdecimal() and sum(map(str.isdecimal, text)) >= 8 else ""


def _identifiers(secret: Secret, text: str, key: str) -> Iterator[Form]:
    """A long number without its prefix, extension or country code; most of it; and its last four digits."""
    if len(key) >= 12 and _CODE.fullmatch(text):
        yield Form(key[:MOST], secret, Shape.MOST, partial=True)
        yield Form(key[-MOST:], secret, Shape.MOST, partial=True)
    if not (digits := long_number(text, key)) or (len(text) < 8 and text.isdecimal()):
        return
    if digits != key:
        yield Form(digits, secret)
    if 11 <= len(digits) <= 13 and text.startswith(("+", "00", "1")):
        yield Form(digits[-10:], secret)
        yield Form(f"0{digits.lstrip('0')[2:]}", secret)
    if 10 <= len(digits) <= 13 and "PHONE" in secret.name:  # Without its area code.
        yield Form(digits[-7:], secret, partial=True)
    yield Form(digits[-4:], secret, Shape.LAST_FOUR, partial=True)


def name_words(secret: Secret, text: str) -> list[str]:
    """The words of what may be a person's name, first name first; else none."""
    if len(text) > 80 or not _NAME.fullmatch(text):
        return []
    family, comma, given = text.partition(",")
    ordered = f"{given} {family}" if comma and fold(given) not in _SUFFIXES else text
    words = [word for word in re.split(r"[,\s^]+", ordered) if _is_proper(fold(word))]
    is_capitalised = bool(words) and words[0][0].isupper() and words[-1][0].isupper()
    return words if 2 <= len(words) <= 4 and (is_capitalised or is_name(secret)) else []


def _is_proper(key: str) -> bool:
    return bool(key) and key not in TITLES and key not in _SUFFIXES


def _other_orders(secret: Secret, text: str) -> list[str]:
    if not (words := name_words(secret, text)):
        return []
    first, last = words[0], words[-1]
    orders = [words, [last, *words[:-1]], [*words[1:], first], [first, last], [last, first]]
    return [name for name in sorted(set(map(" ".join, orders))) if len(name) > 4 and fold(name) != fold(text)]


def items(text: str) -> list[str]:
    """The items of a list that is written as one string, or the sentences and lines of a longer text."""
    if not _PARTED.search(text):
        return []
    parts = [part.strip() for part in re.split(r"[,;\n](?!\d)", text)]
    if any(len(part.split(None, 4)) > 4 or len(part) > 48 for part in parts):
        parts = [part.strip() for part in re.split(r"(?<=[.!?;])\s|\n", text) if len(part.strip()) >= 16]
    return parts if len(parts) > 1 else []


def _single_words(secret: Secret, text: str) -> Iterator[Form]:
    """Each word of a name or a phrase, and its initials. Which words tell is judged once a text has one."""
    words, named = _WORD.findall(text), is_name(secret)
    if len(words) > _LONGEST_PHRASE or not (" " in text or _NAME.fullmatch(text)):
        return
    for word in words:
        key, lower = fold(word), word.lower()
        is_particle = named and word.islower() and not text.islower()
        if is_particle or not _is_proper(key) or not _LETTERS.match(word):
            continue
        if len(key) < 3:
            if named and len(word) == 2 and len(words) > 1:
                yield Form(word, secret, Shape.EXACT, partial=True)
        elif named or len(key) > 3 or not word.islower():
            yield Form(key, secret, Shape.WORD, partial=True)
            if (spelled_out := fold(lower.translate(_UMLAUTS))) != key:
                yield Form(spelled_out, secret, Shape.WORD, partial=True)
            if named and len(key) > 5 and (contracted := re.sub("(?<=[aou])e", "", key)) != key:
                yield Form(contracted, secret, Shape.WORD, partial=True)
            if named and stem(lower) != lower:
                yield Form(fold(stem(lower)), secret, Shape.STEM, partial=True)
    if not named:
        yield from (Form(each, secret, Shape.EXACT, partial=True) for each in _acronyms(words))


def _acronyms(words: list[str]) -> list[str]:
    """`Chronic kidney disease stage 3` gives `CKD`, `CKDS` and `CKDS3`."""
    if not words or not words[0][0].isalpha():
        return []
    initials = "".join(word[0] for word in words if word.lower() not in ("of", "and", "the", "with")).upper()
    lengths = range(min(3, len(initials)), len(initials) + 1)
    return [initials[:n] for n in lengths if n > 1 and initials[:n].isupper()]
