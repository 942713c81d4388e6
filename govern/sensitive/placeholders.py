"""What a placeholder looks like, also once a model has respelled it."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from govern._util.values import Json
from govern.policy.compiled import Policy
from govern.sensitive.folding import fold
from govern.sensitive.forms import Secret, days_of, digits_of, items, long_number, name_words
from govern.sensitive.words import is_listed

PLACEHOLDER = re.compile(r"\[[A-Z][A-Z0-9_]{0,63}_[a-z]{6,24}\]")
_LETTERS = re.compile(r"_([A-Za-z]{6,24})(?![A-Za-z])(\\*\])?")
_IN_WORDS, _BREAK = re.compile(r"\[ ?([\w :-]{8,96}?) ?\]"), re.compile("_?[ :-]+_?")
_LOOKALIKE = re.compile(
    r"(\[|(?<![\w\\]))([A-Z][A-Z0-9_\\]{0,96})_([a-z]{1,24}|(?=\d*[a-z])[a-z\d]{6,24})(?!\w)(\\*\])?"
)


@lru_cache(maxsize=1024)
def placeholder_name(field_name: str) -> str:
    """`dateOfBirth` gives `DATE_OF_BIRTH`. Long numbers are left out, as a key can be an identifier."""
    words = re.findall(r"[A-Z]+\d?(?![a-z\d])|[A-Z]?[a-z]+(?:\d(?!\d))?", field_name)
    return "_".join(words).upper()[:48] or "VALUE"


class Candidate(NamedTuple):
    """A stretch of text that may be a placeholder."""

    start: int
    end: int
    #: How govern spells it.
    placeholder: str


def candidates(text: str, names: tuple[str, ...]) -> Iterator[Candidate]:
    """Each stretch that may be a placeholder of some names: in any case, bare, or with Markdown's escapes."""
    for tail in _LETTERS.finditer(text):
        at = tail.start()
        before = text[max(0, at - 128) : at].replace("\\", "").upper()
        if not before.endswith(names):
            continue
        for name in names:
            if before.endswith(name) and (head := _head(name).search(text, max(0, at - 128), at)):
                yield Candidate(*_span(head, tail), f"[{name}_{tail[1].lower()}]")


def _span(head: re.Match[str], tail: re.Match[str]) -> tuple[int, int]:
    """A placeholder with those brackets and backslashes that are its own."""
    text = head.string
    if head[1] and tail[2]:
        # Markdown escapes more than the first bracket. A lone backslash is that of `C:\[NAME_…]`.
        is_escaped = "\\" in text[head.start(2) : tail.end()]
        return head.start() if is_escaped else head.start(2) - 1, tail.end()
    if (head.start(), tail.end()) == (0, len(text)):  # It has lost one bracket.
        return 0, len(text)
    return head.start(2), tail.end(1)


@lru_cache(maxsize=1024)
def _head(name: str) -> re.Pattern[str]:
    escaped = re.escape(name).replace("_", r"\\*_")
    return re.compile(rf"(\\?\[)?({escaped})\\*\Z", re.I)


def lookalikes(text: str, names: tuple[str, ...]) -> Iterator[Candidate]:
    """Each stretch that claims to be a placeholder of some names. `PASSWORD_length` in code does not."""
    for match in _LOOKALIKE.finditer(text):
        name, letters = match[2].replace("\\", ""), match[3]
        if name in names and (
            (match[1] and match[4]) or (len(letters) >= 6 and letters.isalpha() and not is_listed(letters))
        ):
            yield Candidate(*match.span(), f"[{name}_{letters}]")


def broken_up(text: str) -> Iterator[tuple[str, str]]:
    """Each bracket with spaces or hyphens between its words, and the placeholder that it would be without."""
    for match in _IN_WORDS.finditer(text):
        if _BREAK.search(match[0]):
            name, _, letters = _BREAK.sub("_", match[1]).rpartition("_")
            yield match[0], f"[{name.upper()}_{letters.lower()}]"


def of_any_run(text: str, policy: Policy) -> Iterator[str]:
    """The placeholders in a text that some run under a policy could have issued."""
    if found := PLACEHOLDER.findall(text):
        fields = (field for each in policy.fields.values() for _, field, _ in each)
        names = set(map(placeholder_name, (*fields, *policy.entities)))
        for placeholder in found:
            name, _, letters = placeholder[1:-1].rpartition("_")
            if name in names and not is_listed(letters):
                yield placeholder


def format_1_parts(secret: Secret) -> Iterator[Json]:
    """The parts of a value for which format 1 issued placeholders without storing them."""
    text = secret.text.strip()
    if digits := digits_of(secret):
        yield from (int(digits[0]), int(digits[0]) + 1)
    yield from (day.isoformat() for day in days_of(secret))
    if number := long_number(text, fold(text)):
        yield number[-4:]
    if words := name_words(secret, text):
        yield from (words[-1], " ".join(words[1:]))
    yield from items(text)
