"""Find the texts in which a value stands as whole tokens."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, cached_property
from typing import Generic, TypeVar

from govern._util.values import Json, Path, keys, leaves, spelled
from govern.sensitive.dates import readings
from govern.sensitive.folding import MARKS, UNSPACED, fold
from govern.sensitive.words import ENDING, PREFIX, stem

T = TypeVar("T")

_LETTER = rf"(?:[^\W{UNSPACED}]+|[{MARKS}])"
_POINT = r"(?:\d{1,3}(?:,\d{3}){1,9}|\d{1,3}(?:'\d{3}){1,9}(?=\.)|\d{1,2}(?:,\d\d){1,9},\d{3})(?:\.\d{1,20})?"
_COMMA = r"\d{1,3}(?:[.'\xa0\u202f ]\d{3}){1,9},\d\d?|\d{1,30},\d\d?"
#: Thousands with no decimals after them. `1.250` is that only before a currency, as `1.250 €`.
_GROUPED = (
    r"\d{1,3}(?:(?:[.'\xa0\u202f]\d{3}){2,9}|['\xa0\u202f]\d{3}|(?:[. ]\d{3}){1,9}(?=\s?(?:€|eur|kr\b|zł)))"
)
#: An amount whose signs are no breaks between numbers. `101,102` may be a list, and `7,50,3` a row.
_WHOLE_AMOUNT = rf"(?<![\w.,@])(?:(?:(?<=[$€£¥₹])|(?!\d{{3}})){_POINT}|{_COMMA}|{_GROUPED})(?![.,@-]?\w)"
_AMOUNT = re.compile(
    rf"(?<![\w.,@-])(-?)(?:({_GROUPED})|({_POINT}|\d{{1,30}}\.\d{{1,20}})|({_COMMA}))(?![.,@-]?\w)", re.I
)
_ROWS = re.compile(r"^[^\n ,]*,[^\n ,]*\n\d+,\d+\r?$", re.M)
_YEAR = re.compile(r"(?<!\d)[12]\d{3}(?!\d)")
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_GAP = "\0"  # Stands between tokens, so that a search for a phrase finds whole tokens only.


@cache
def _token(*, amounts: bool) -> re.Pattern[str]:
    """Slow to compile, so that waits for its first use."""
    word = rf"{_LETTER}++(?:[.@-]{_LETTER}++)*|\S"
    return re.compile(rf"(?=\d){_WHOLE_AMOUNT}|{word}" if amounts else word)


def tokens(text: str) -> list[str]:
    if text.isascii() and text.isidentifier():
        return [text.lower()]
    text = unicodedata.normalize("NFC", text).casefold().replace(_GAP, " ")
    return _token(amounts=not ("\n" in text and _ROWS.search(text))).findall(text)


def _phrase(words: list[str]) -> str:
    return f"{_GAP}{_GAP.join(words)}{_GAP}"


def texts(value: Json) -> Iterator[tuple[Path, str]]:
    """Each scalar and key as text, with the keys above it; an amount also as its plain number."""
    yield from keys(value)
    for path, leaf in leaves(value):
        yield path, (text := spelled(leaf))
        if text.isalnum():  # Most are one word or number, and the pattern is slow.
            continue
        for sign, grouped, point, comma in _AMOUNT.findall(text):
            digits = re.sub("[,']", "", point) or re.sub(r"[^\d,]", "", grouped or comma).replace(",", ".")
            yield path, f"{Decimal(sign + digits).normalize():f}"


def _days(text: str) -> Iterator[str]:
    """Each date that has one meaning, as `2026-03-14`."""
    for year in _YEAR.finditer(text):
        found = readings(text, *year.span())
        days = {f"{year[0]}-{each.month:02}-{each.day:02}" for each in found if each.day and each.month <= 12}
        if len(days) == 1:
            yield from days


@dataclass(eq=False)
class _Source(Generic[T]):
    owner: T
    texts: list[str]
    phrases: str
    asked: Json

    @cached_property
    def _asked(self) -> tuple[str, set[str]]:
        given = [text for _, text in texts(self.asked)]
        return "".join(_phrase(tokens(text)) for text in given), set(map(fold, given))

    @cached_property
    def days(self) -> set[str]:
        return {day for text in self.texts for day in _days(text)}

    def is_echo(self, phrase: str) -> bool:
        phrases, folded = self._asked
        return phrase in phrases or fold(phrase) in folded


class Phrases(Generic[T]):
    """An index of texts by their tokens."""

    def __init__(self) -> None:
        self._sources: list[_Source[T]] = []
        self._with_token: defaultdict[str, list[_Source[T]]] = defaultdict(list)

    def add(self, owner: T, held: Iterable[str], asked: Json = None) -> None:
        """What stands in `asked` too is only an echo, and does not count."""
        given = list(dict.fromkeys(held))
        split = [tokens(text) for text in given]
        self._sources.append(source := _Source(owner, given, "".join(map(_phrase, split)), asked))
        for token in {token for words in split for token in words}:
            self._with_token[token].append(source)

    def holders(self, text: str) -> Iterator[T]:
        """Those that hold the text as it is, oldest first."""
        phrase = _phrase(words := tokens(text))
        candidates = min((self._with_token.get(word, []) for word in words), key=len, default=[])
        return (each.owner for each in candidates if phrase in each.phrases and not each.is_echo(phrase))

    def holders_in_any_form(self, text: str) -> Iterator[T]:
        """Then those that spell out the same date, or add to a name what grammar does."""
        yield from self.holders(text)
        phrase = _phrase(words := tokens(text))
        if _ISO_DAY.fullmatch(text):
            found = (each for each in self._sources if text in each.days)
        elif 0 < len(words) <= 4 and len(text) > 3 and not text.islower() and "".join(words).isalpha():
            inflected = re.compile(_phrase([rf"(?:{PREFIX})?(?:{_inflected(word)})" for word in words]))
            found = (each for each in self._sources if inflected.search(each.phrases))
        else:
            return
        yield from (each.owner for each in found if not each.is_echo(phrase))


def _inflected(word: str) -> str:
    return rf"{word}|(?:{word}|{stem(word)})(?:{ENDING})"
