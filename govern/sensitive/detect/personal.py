"""The commonest entities, whose Presidio patterns are too slow, narrow or greedy."""

import re
from collections.abc import Iterator

from govern.sensitive.detect import validity
from govern.sensitive.detect.context import ContextWords, in_longer_number, is_serial
from govern.sensitive.detect.folding import Span, Visible
from govern.sensitive.detect.rules import Judge, ValueRule

_SSN_WORDS = ContextWords(["social", "security", "ssn", "ssns", "ssid", "ss#"])
_ITIN_WORDS = ContextWords(["individual", "taxpayer", "itin", "tax", "payer", "taxid", "tin"])
_CARD_WORDS = ContextWords(
    [
        "credit",
        "card",
        "cc ",
        "visa",
        "mastercard",
        "amex",
        "discover",
        "jcb",
        "diners",
        "maestro",
        "instapayment",
    ]
)
_PHONE_WORDS = ContextWords(
    [
        "phone",
        "telephone",
        "cell",
        "cellphone",
        "mobile",
        "call",
        "tel",
        "fax",
        "sms",
        "whatsapp",
        "电话",
        "電話",
    ]
)

_GROUP = re.compile(r"[A-Za-z0-9]+")
_MAJOR_CARD = re.compile(r"(?:4\d|5[1-5]|2[2-7]|35|6[0245])\d{14}|3[47]\d{13}|3[068]\d{12}")
_LOGIN_BEFORE = re.compile(r"""://[^\s/?#@"',]*\Z|\b(?:ssh|scp|sftp) \Z""")
_LETTER = r"A-Za-z0-9\xaa\xc0-\xff"
_DOMAIN = rf"(?:[{_LETTER}][{_LETTER}-]*\.){{1,8}}(?:xn--[a-z0-9]+|[A-Za-z]{{2,}}|\xaa{{2,}})"
_URL_TAIL = r"""[^\s"'`<>()\[\]\x00\x80]*[\w/=#\xaa\xc0-\xff-]"""


def _readings(folded: Visible, start: int, end: int, shortest: int = 7) -> Iterator[tuple[str, int]]:
    """The letters and digits up to the end of each group: the last groups may belong to a neighbour."""
    compact = ""
    for group in _GROUP.finditer(folded.text, start, end):
        compact += group[0]
        if len(compact) >= shortest and not in_longer_number(folded, start, group.end()):
            yield compact, group.end()


def _ssn(folded: Visible, start: int, end: int) -> Span | None:
    value = folded.text[start:end]
    if in_longer_number(folded, start, end) or is_serial(folded, start):
        return None
    if value.isdigit() and not _SSN_WORDS.precede(folded.original, folded.unfold(start)):
        return None
    return (start, end) if validity.is_ssn(value) else None


def _itin(folded: Visible, start: int, end: int) -> Span | None:
    if in_longer_number(folded, start, end):
        return None
    if end - start == len("9xx-xx-xxxx"):
        return None if is_serial(folded, start) else (start, end)
    return (start, end) if _ITIN_WORDS.precede(folded.original, folded.unfold(start)) else None


def _card(folded: Visible, start: int, end: int) -> Span | None:
    for digits, stop in _readings(folded, start, end, shortest=13):
        if not validity.passes_luhn(digits) or is_serial(folded, start):
            continue
        if _MAJOR_CARD.fullmatch(digits) or _CARD_WORDS.precede(folded.original, folded.unfold(start)):
            return start, stop
    return None


def _iban(folded: Visible, start: int, end: int) -> Span | None:
    for compact, stop in _readings(folded, start, end, shortest=15):
        if validity.is_iban(compact.upper()):
            return start, stop
    return None


def _international_phone(folded: Visible, start: int, end: int) -> Span | None:
    if folded.before(start)[-1:].isdigit():  # a sum, or a time zone
        return None
    numbers = [(f"+{digits}", stop) for digits, stop in _readings(folded, start, end)]
    numbers = [(number, stop) for number, stop in numbers if validity.has_phone_length(number)]
    # One that is written like a phone number may lie in a range that is unassigned or newer than the library.
    is_grouped = bool(re.search(r"[ (-]", folded.text[start:end]))
    if len(numbers) > 1 or not is_grouped:
        valid = [(number, stop) for number, stop in numbers if validity.is_phone(number)]
        numbers = valid or (numbers if is_grouped else [])
    return (start, numbers[-1][1]) if numbers else None


def _north_american_phone(folded: Visible, start: int, end: int) -> Span | None:
    if in_longer_number(folded, start, end) or is_serial(folded, start):
        return None
    is_punctuated = not folded.text[start:end].replace(" ", "").isdigit()
    return (
        (start, end) if is_punctuated or _PHONE_WORDS.precede(folded.original, folded.unfold(start)) else None
    )


def _national_phone(folded: Visible, start: int, end: int) -> Span | None:
    if not _PHONE_WORDS.precede(folded.original, folded.unfold(start)) or is_serial(folded, start):
        return None
    if re.match(r"\d\d[.-]\d\d[.-]\d{4}\b", folded.text[start:end]):  # a date
        return None
    for digits, stop in reversed(list(_readings(folded, start, end, shortest=9))):
        if len(digits) <= 12 and any(validity.is_phone(digits, region) for region in validity.PHONE_REGIONS):
            return start, stop
    return None


def _email(folded: Visible, start: int, end: int) -> Span | None:
    local, _, domain = folded.text[start:end].partition("@")
    if (
        local == "git"
        or folded.text.startswith((":/", ":~"), end)
        or _LOGIN_BEFORE.search(folded.before(start))
    ):
        return None
    labels = domain.lower().split(".")
    while len(labels) > 1:  # a sentence may follow the address with no space
        if validity.is_top_level_domain(labels[-1]) or labels[-1].startswith(("xn--", "\xaa")):
            return start, start + len(local) + 1 + len(".".join(labels))
        labels.pop()
    return None


def _url(folded: Visible, start: int, end: int) -> Span | None:
    """Many file extensions are top-level domains too, so a bare host needs a classic one, or a path."""
    host, slash, _ = folded.text[start:end].lower().partition("/")
    if host.endswith(":") or host.startswith("www."):
        return start, end
    if folded.before(start).endswith(("@", "/")) or folded.text.startswith(("@", "(", "_"), end):
        return None
    domain = host.rpartition(".")[2]
    is_known = validity.is_top_level_domain(domain) if slash else domain in validity.CLASSIC_DOMAINS
    return (start, end) if is_known else None


def _number(shape: str, judge: Judge) -> ValueRule:
    """Underscores delimit a number too, as in file names and Markdown."""
    return ValueRule(rf"(?:\b|_)({shape})(?:\b|_)", judge, overlapping=True)


RULES = {
    "US_SSN": [_number(r"\d{3}[ .-]\d\d[ .-]\d{4}|\d{9}", _ssn)],
    "US_ITIN": [_number(r"9\d\d[ -]?(?:5\d|6[0-5]|7\d|8[0-8]|9[0-24-9])[ -]?\d{4}", _itin)],
    "CREDIT_CARD": [
        _number(
            r"[2-6]\d{3}(?:\d{9,15}|[ -]\d{6}[ -]\d{4,5}|(?:[ .-]\d{4}){2}[ .-]\d{1,4}(?:[ -]\d{3})?)", _card
        )
    ],
    "IBAN_CODE": [_number(r"[A-Za-z]{2}\d\d(?:[ -]?[A-Za-z0-9]{4}){2,7}(?:[ -]?[A-Za-z0-9]{1,3})?", _iban)],
    "PHONE_NUMBER": [
        ValueRule(r"(\+[1-9](?:[ .()-]{0,2}\d){6,15})(?:\b|_)", _international_phone),
        ValueRule(r"(\(\d{3}\)[ -]?\d{3}[ .-]?\d{4})(?:\b|_)", _north_american_phone),
        _number(r"(?:1[.-])?\d{3}[ .-]\d{3}[ .-]\d{4}", _north_american_phone),
        _number(r"0\d{1,4}(?:[ .-]?\d{2,8}){1,4}|1?[2-9]\d{9}|[6-9]\d{4} \d{5}", _national_phone),
        ValueRule(r"\(0\d{1,4}\)(?:[ .-]?\d{2,8}){1,4}\b", _national_phone),
    ],
    "EMAIL_ADDRESS": [ValueRule(rf"[{_LETTER}](?:[{_LETTER}_%+-]|[.'][{_LETTER}_])*\.?@{_DOMAIN}", _email)],
    "URL": [ValueRule(rf"(?i:https?|ftp)://{_URL_TAIL}|{_DOMAIN}(?:/{_URL_TAIL})?", _url)],
}
