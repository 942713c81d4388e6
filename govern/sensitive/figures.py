"""Find dates, ages and rounded amounts by reading a text's numbers: their spellings are too many to list."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime
from functools import cached_property
from itertools import islice
from typing import TypeVar

from govern.sensitive.dates import readings
from govern.sensitive.folding import LETTER
from govern.sensitive.forms import Secret
from govern.sensitive.telling import Doubt, Hit, is_pay
from govern.sensitive.words import month

K = TypeVar("K")

# With more values than this, almost any month, age or rounded amount is one of theirs by chance.
_CROWD = 24
_DIGITS = re.compile(r"\d+")
_IS_DIGIT = bytes(chr(code) in "0123456789" for code in range(256))
_SCALES = {
    **dict.fromkeys(("k", "thousand", "grand", "tsd", "mil", "mille", "тыс"), 10**3),
    **dict.fromkeys(("m", "mn", "million", "millions", "millionen", "millones", "mio", "млн"), 10**6),
    "万": 10**4,
    "lakh": 10**5,
    "bn": 10**9,
    "billion": 10**9,
}
_AMOUNT = re.compile(
    r"(?<![\w.,/:-])(\d{1,3}(?:[,.'\xa0\u202f]\d{3}){1,3}|\d{1,3}(?: \d{3}){1,3}|\d{1,10})(?:[.,](\d\d?))?"
    rf"(?: ?({'|'.join(_SCALES)}))?(?![A-Za-z\d]|[.,/:]\d)",
    re.I,
)
_PER_PERIOD = re.compile(
    r"\W{0,4}(?:(?:an?|per|each|im|pro|par|al|por) )?(?:mon|mo\b|mois|mes\b|year|yr|annu)", re.I
)
_ROUGHLY = re.compile(
    r"(?:\b(?:about|around|roughly|nearly|almost|approx\w*\.?|etwa|rund|ca\.|environ|unos) |~)\W?\Z", re.I
)
_BIRTH = re.compile(r"BIRTH|(?:^|_)DOB(?:_|$)|BORN|GEBURT|NAISSANCE|NACIMIENTO")
_AGE_BEFORE = re.compile(r"\b(?:aged?|alter|edad|âge|età|idade)\W{1,6}(?:(?:of|is|von|de) )?\Z", re.I)
_AGE_AFTER = re.compile(
    r"[ -]?(?:(?:year|yr)s?[ -](?:old|of age)|y[/.]?o\b|jährig|jahre alt|ans\b|años|[歳岁세])", re.I
)
_TOKEN = re.compile(rf"\d+|{LETTER}+")
#: The words that can stand between a number and what decides its reading.
_LINKS = re.compile(
    rf"st|nd|rd|th|er|го|of|the|del?|an?|per|each|im|pro|par|al|por|years?|yrs?|y|jahre|[ºª年月년월]|{'|'.join(_SCALES)}",
    re.I,
)


def _note(table: dict[K, tuple[Secret, ...]], key: K, secret: Secret) -> None:
    """One value of each field and label stands for the others."""
    held = table.get(key, ())
    if not any(old.label == secret.label and old.name == secret.name for old in held):
        table[key] = (*held, secret)


def _digit_runs(text: str) -> Iterator[tuple[int, int]]:
    if not text.isascii():
        yield from map(re.Match.span, _DIGITS.finditer(text))
        return
    kinds, end = text.encode().translate(_IS_DIGIT) + b"\0", 0  # Ten times as quick as the pattern.
    while (start := kinds.find(1, end)) >= 0:
        yield start, (end := kinds.find(0, start))


def _is_age(text: str, start: int, end: int) -> bool:
    return bool(_AGE_AFTER.match(text, end) or _AGE_BEFORE.search(text, max(0, start - 16), start))


class Figures:
    """The days and amounts among some values."""

    def __init__(self) -> None:
        self._days: dict[tuple[int, int, int | None], tuple[Secret, ...]] = {}
        #: The years of those days, by their four digits and by their last two.
        self._years: dict[int, set[int]] = {}
        self._ages: dict[int, tuple[Secret, ...]] = {}
        self._this_year = datetime.now(UTC).year
        #: Each amount, and whether it is one that was worked out for another period.
        self._amounts: list[tuple[float, bool, Secret]] = []

    def __bool__(self) -> bool:
        return bool(self._days or self._amounts)

    def add_days(self, secret: Secret, days: Iterable[date]) -> None:
        for day in sorted(days):
            _note(self._days, (day.year, day.month, day.day), secret)
            _note(self._days, (day.year, day.month, None), secret)
            for written in (day.year, day.year % 100):
                self._years.setdefault(written, set()).add(day.year)
            if _BIRTH.search(secret.name):
                # The birthday may be still to come, and the text may be last year's.
                for age in range(self._this_year - day.year - 2, self._this_year - day.year + 1):
                    _note(self._ages, age, secret)

    def add_amount(self, secret: Secret, whole: str, fraction: str) -> None:
        is_code = isinstance(secret.value, str) and secret.value.isdecimal() and len(whole) > 7
        if 4 <= len(whole) <= 10 and not is_code:
            amount = float(f"{whole}.{fraction}")
            self._amounts.append((amount, False, secret))
            if is_pay(secret.name):
                self._amounts.append((amount * 12 if "MONTH" in secret.name else amount / 12, True, secret))

    @cached_property
    def _sorted(self) -> list[tuple[float, bool, Secret]]:
        return sorted(self._amounts, key=lambda entry: entry[0])

    def find(self, text: str) -> list[Hit]:
        hits: list[Hit] = []
        for start, end in _digit_runs(text):
            if (length := end - start) > 10:
                continue
            if self._days:
                number = int(text[start:end])
                if number in self._years and length in (2, 4):
                    hits += self._dates(text, start, end, self._years[number])
                if length == 8:
                    hits += self._packed_dates(start, end, number)
                if number in self._ages and _is_age(text, start, end):
                    doubt = self._doubt(len(self._ages))
                    hits += (Hit(start, end, secret, True, doubt) for secret in self._ages[number])
            if self._amounts and (amount := _AMOUNT.match(text, start)):
                hits += self._rounded(amount)
        return hits

    def _doubt(self, count: int) -> Doubt:
        return Doubt.TOPIC if count > _CROWD else Doubt.NONE

    def _dates(self, text: str, start: int, end: int, years: set[int]) -> Iterator[Hit]:
        if (
            not (found := list(readings(text, start, end)))
            and end - start == 4
            and not text[start - 1 : start].isalpha()
        ):
            born = self._ages.get(self._this_year - int(text[start:end]) - 1, ())
            yield from (Hit(start, end, secret, True, Doubt.TOPIC) for secret in born)
        for reading in found:
            doubt = Doubt.NONE if reading.day else self._doubt(len(self._days) // 2)
            for year in years:
                for secret in self._days.get((year, reading.month, reading.day), ()):
                    yield Hit(
                        reading.start, reading.end, secret, not reading.day or ":" in secret.text, doubt
                    )

    def _packed_dates(self, start: int, end: int, number: int) -> Iterator[Hit]:
        head, tail = divmod(number, 10_000)
        first, second = divmod(head, 100)
        for day in ((head, *divmod(tail, 100)), (tail, first, second), (tail, second, first)):
            yield from (Hit(start, end, secret, ":" in secret.text) for secret in self._days.get(day, ()))

    def _rounded(self, match: re.Match[str]) -> Iterator[Hit]:
        whole, fraction = "".join(_DIGITS.findall(match[1])), match[2] or ""
        scale = _SCALES.get((match[3] or "").lower(), 1)
        amount, significant = float(f"{whole}.{fraction}") * scale, len((whole + fraction).strip("0"))
        # How far apart the amounts lie that can be written this way.
        step = scale / 10 ** len(fraction) if scale > 1 else 10 ** min(3, len(whole) - len(whole.rstrip("0")))
        if amount < 500 or step > amount / 5:
            return
        is_money = scale > 1 or whole != match[1] or match.string.endswith(tuple("$€£¥₹"), 0, match.start())
        first = bisect_left(self._sorted, amount - step / 2, key=lambda entry: entry[0])
        for value, is_derived, secret in islice(
            map(self._sorted.__getitem__, range(first, len(self._sorted))), _CROWD
        ):
            if value >= amount + step:
                return
            if is_derived:
                tells = significant >= 4 or _PER_PERIOD.match(match.string, match.end()) is not None
            elif step >= 100:
                is_estimate = _ROUGHLY.search(match.string, max(0, match.start() - 20), match.start())
                tells = significant >= 3 or (is_estimate is not None and value != amount)
            else:
                continue
            doubt = self._doubt(len(self._amounts)) if tells and is_money and significant > 1 else Doubt.TOPIC
            yield Hit(*match.span(), secret, True, doubt)

    def unfinished(self, text: str) -> int:
        """Where a date or an amount starts that more text could complete."""
        start = len(text)
        for token in reversed(list(_TOKEN.finditer(text, max(0, len(text) - 64)))):
            if token[0].isdecimal() or (self._days and month(token[0])):
                start = token.start()
            elif not _LINKS.fullmatch(token[0]):
                break
        return start
