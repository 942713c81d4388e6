"""Read the date that a text writes around a year, in any usual order and language."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from govern.sensitive.folding import LETTER
from govern.sensitive.words import month

_SIGN = r"\\?[-/.\u2010-\u2015]"
_BREAK = rf"(?: ?{_SIGN} ?| )"
_GAP = r"[\W_]{0,4}(?:(?:of|the|del?)\b[\W_]{1,4})?"
_DAY = r"(?<!\d)(?P<day>\d\d?)(?:st|nd|rd|th|er|[ºª]|-го)?"
_MONTH = rf"(?P<month>{LETTER}{{3,12}}?)"
_OPENING = r"(?<!\w)(?<!\d[./-])"
_PAIR = r"{0}(?P<day>\d\d?){1}(?P<month>\d\d?){1}\Z"


def _patterns(*sources: str) -> list[re.Pattern[str]]:
    return [re.compile(source, re.I) for source in sources]


# What can stand before a year, and after it. The first that names a month decides.
_BEFORE = _patterns(
    _PAIR.format(r"(?<!\d)", _BREAK),
    rf"{_DAY}{_GAP}{_MONTH}{_GAP}\Z",
    rf"(?<!{LETTER}){_MONTH}{_GAP}{_DAY}{_GAP}\Z",
    rf"(?<!{LETTER}){_MONTH}{_GAP}\Z",
    rf"{_OPENING}(?P<month>\d\d?)/\Z",
)
_AFTER = _patterns(
    rf"{_BREAK}(?P<month>\d\d?){_BREAK}(?P<day>\d\d?)(?!\d)",
    r" ?[年년] ?(?P<month>\d\d?) ?[月월](?: ?(?P<day>\d\d?) ?[日일])?",
    rf"{_GAP}{_MONTH}{_GAP}{_DAY}(?!\d)",
    r", (?P<month>\d\d?), (?P<day>\d\d?)(?=[,)])",  # As Python prints a date.
    r"-(?P<month>\d\d)(?![\w-])",
)
_BEFORE_SHORT_YEAR = _patterns(_PAIR.format(_OPENING, _SIGN), rf"{_DAY}[ -]?{_MONTH}[ -]?\Z")
_LOOK_BACK = 32


class Reading(NamedTuple):
    """A stretch of text around a year, and the month and day that it can mean."""

    start: int
    end: int
    month: int
    #: None if the text names only the month.
    day: int | None


def readings(text: str, start: int, end: int) -> Iterator[Reading]:
    """What the text can mean around the year in a span, which has two digits or four."""
    is_short = end - start == 2
    is_terse = is_short or text[start - 1 : start].isalpha()  # As in `28JUL57`, and in many a code.
    before = (
        pattern.search(text, max(0, start - _LOOK_BACK), start)
        for pattern in (_BEFORE_SHORT_YEAR if is_short else _BEFORE)
    )
    after = (pattern.match(text, end) for pattern in (() if is_short else _AFTER))
    for matches in (before, after):
        for match in filter(None, matches):
            name, day = match["month"], match.groupdict().get("day")
            if number := int(name) if name.isdecimal() else month(name, english=is_terse):
                span = min(start, match.start()), max(end, match.end())
                yield Reading(*span, number, int(day) if day else None)
                if day and name.isdecimal() and matches is before:
                    yield Reading(*span, int(day), number)
                break
