"""Dates, street addresses and identifying codes in prose."""

import re

from govern.sensitive.dates import readings
from govern.sensitive.detect.context import in_longer_number
from govern.sensitive.detect.folding import Span, Visible
from govern.sensitive.detect.rules import ValueRule

_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    r"|Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)"
)
_DAY = r"(?:[12]\d|3[01]|0?[1-9])(?:st|nd|rd|th)?"
_WEEKDAY = r"(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?"
_YEAR = r"(?:(?:19|20)\d\d|['\x80]\d\d)"
_DATES = (
    rf"(?i:{_MONTH}\.? {_DAY},? {_YEAR})",
    rf"(?i:{_DAY}\.?(?: of | |-|/)?{_MONTH}\.?(?:,? |-|/)?{_YEAR}|{_DAY}[-/]{_MONTH}[-/]\d\d)",
    rf"{_MONTH}\.?(?: of|,)? {_YEAR}",
    rf"{_MONTH}\.? (?:the )?{_DAY}(?:-{_DAY})?",
    rf"{_DAY}(?: of)? {_MONTH}",
)
_NUMERIC_DATE = (
    r"(?:19|20)\d\d[-/.][01]?\d[-/.][0-3]?\d(?:T[\d:.]+(?:Z|[+-]\d\d:?\d\d)?)?"
    r"|[0-3]?\d[-/.][0-3]?\d[-/.](?:19|20)\d\d|[0-3]?\d/[0-3]?\d/\d\d|[0-3]\d-[0-3]\d-\d\d|[01]?\d/(?:19|20)\d\d"
)

_NAME = r"(?:[A-Z\xc0-\xde][A-Za-z\xaa\xc0-\xff'-]*\.?|\d+(?:st|nd|rd|th))"
_STREET = (
    r"(?:Street|Avenue|Road|Boulevard|Lane|Drive|Court|Place|Way|Terrace|Close|Crescent|Circle|Square|Parkway"
    r"|Highway|Trail|Gardens|Grove|Row|Plaza|Broadway|St|Ave|Rd|Blvd|Ln|Dr|Ct|Pl|Pkwy|Hwy|street|avenue|road)"
)
_UNIT = r"(?:Apt|Apartment|Suite|Ste|Unit|Flat|Floor)\.? #?\d*[A-Z\d]\b"
_ADDRESSES = (
    rf"(?:{_UNIT},? )?\d{{1,6}}[A-Za-z]? (?:{_NAME} ){{1,4}}{_STREET}\b(?: [NS][EW]\b)?"
    rf"(?:\.?,? (?:{_UNIT}|#\d+))?",
    r"P\.? ?O\.? Box \d+",
    rf"{_NAME}?(?:[sS]tra(?:\xdf|ss)e|str\.|weg|gasse|platz|allee|straat|laan|gatan) \d{{1,4}}[a-z]?\b"
    r"(?:, \d{4,5}\b)?",
    rf"\d{{1,4}},? (?i:rue|avenue|boulevard) (?:(?:de|du|des|la) )*{_NAME}(?: {_NAME})?",
    rf"(?:Calle|Avenida|Rua|Via|Piazza|ul\.) (?:(?:de|del|da|la) )*{_NAME}(?: {_NAME})?,? \d{{1,4}}\b",
    r"[A-Z]{1,2}\d[A-Z\d]? \d[ABD-HJLNP-UW-Z]{2}\b|[A-Z]\d[A-Z] \d[A-Z]\d\b",  # postcodes
)

_CODE = (
    r"(?:[A-Z]{2,3} |[A-Za-z]{0,12})(?:[/-][A-Za-z]{1,6}){0,2}[/:-]?\d[A-Za-z\d]*(?:[/:.-][A-Za-z\d]+)*"
    r"(?: \d{3,4}\b){0,3}"
)
_IDENTIFIED = (
    r"id|identifier|mrn|number|no|nr|nos|num|ref|reference|account|acct|policy|member|case|claim|docket|file"
    r"|record|chart|application|licen[cs]e|passport|plate|vin|serial|badge|employee|ticket|order|invoice"
    r"|booking|confirmation|insurance|plan|loan|medicare|medicaid|certificate|sort code|routing|pin"
    r"|ending(?: in| with)?"
)
_STANDARD = re.compile(
    r"(?:ISO|IEC|IEEE|RFC|CVE|CWE|ICD|CPT|NCT|PMID|PMC|SARS|COVID|UTF|SHA|FY|USD|EUR|GBP)(?![A-Z])"
)
_QUANTITY = re.compile(
    r"\d+(?:[.:]\d+|[a-z][A-Za-z]{0,3}(?:/\w+)?|-[a-z-]+)|(?:19|20)\d\d(?:[-/](?:19|20)?\d\d)?|\d\d?0{3,}"
)


def _date(folded: Visible, start: int, end: int) -> Span | None:
    text = folded.text[start:end]
    numbers = [int(number) for number in re.findall(r"\d+", text)]
    if text.replace("-", "").replace("/", "").replace(".", "").isdigit():
        is_joined = in_longer_number(folded, start, end) or folded.before(start).endswith(("/", "-"))
        if is_joined or not 1 <= min(numbers[:2]) <= 12:
            return None
    return start, end


def _foreign_date(folded: Visible, start: int, end: int) -> Span | None:
    written = folded.original[folded.unfold(start) : folded.unfold(end - 1) + 1]
    days = [each.day for each in readings(written, len(written) - 4, len(written)) if each.start == 0]
    return (start, end) if any(days) else None


def _whole(folded: Visible, start: int, end: int) -> Span | None:
    return start, end


def _labelled_code(folded: Visible, start: int, end: int) -> Span | None:
    """A code after a word that says what it identifies. It may be short, or all digits."""
    code = folded.text[start:end]
    least_digits = 2 if code.isupper() and len(code) > 6 else 3  # A number plate has few.
    if len(code) < 4 or sum(map(str.isdigit, code)) < least_digits:
        return None
    if _STANDARD.match(code) or re.fullmatch(_NUMERIC_DATE, code):
        return None
    is_quantity = _QUANTITY.fullmatch(code) or re.match(r"%|,\d{3}", folded.text[end : end + 4])
    is_last_digits = folded.before(start).endswith(("ending in ", "ending ", "#"))
    return None if is_quantity and not is_last_digits else (start, end)


def _bare_code(folded: Visible, start: int, end: int) -> Span | None:
    """Capitals with a long number are some thing's own code, unless they name a standard."""
    code = folded.text[start:end]
    return None if _STANDARD.match(code) or sum(map(str.isdigit, code)) < 5 else (start, end)


def _long_number(folded: Visible, start: int, end: int) -> Span | None:
    """People group the digits of an amount, and round it."""
    number = folded.text[start:end]
    is_amount = number.endswith("000") or folded.before(start).endswith(("$", "\x80", ","))
    return None if is_amount or len(number) < 8 or in_longer_number(folded, start, end) else (start, end)


RULES = {
    "CALENDAR_DATE": [
        ValueRule(rf"\b(?:{_WEEKDAY}\.?,? )?(?:{'|'.join(_DATES)}|{_NUMERIC_DATE})\b", _date),
        ValueRule(
            r"\b\d\d?(?:\.|er)? (?:de )?[A-Za-z\xaa\xc0-\xff]{3,12}\.? (?:del? )?(?:19|20)\d\d\b",
            _foreign_date,
        ),
    ],
    "STREET_ADDRESS": [
        ValueRule(rf"\b(?:{'|'.join(_ADDRESSES)})", _whole),
        ValueRule(
            r"(?:[a-z], [A-Z]{2},?|(?i:\bzip(?: ?code)?|\bpost(?:al)? ?code):?) (\d{5}(?:-\d{4})?)\b", _whole
        ),
    ],
    "ID_CODE": [
        ValueRule(
            rf"""(?:(?i:(?:\b|_)(?:{_IDENTIFIED}))[.:#*"' ]+(?:(?:is|was):? #?)?|#)({_CODE})""",
            _labelled_code,
            overlapping=True,
        ),
        ValueRule(r"\b(?:\d{1,4}[:-]?)?[A-Z]{1,6}(?:-[A-Z]{1,4})?-?\d[A-Z\d]*(?:-[A-Z\d]+)*\b", _bare_code),
        ValueRule(r"\b(?:\d{8,}|0\d{2,4}(?: \d{3,6}){1,2}|\d{3,}(?:-\d{2,}){2,})\b", _long_number),
    ],
}
