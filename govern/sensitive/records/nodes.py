"""What the readers of all layouts build records from, and the field names that they look for."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from ahocorasick_rs import AhoCorasick

from govern._util.values import Json, Path
from govern.policy.compiled import field_key
from govern.sensitive.folding import fold

#: The key of an XML element's own text. It adds nothing to a path.
TEXT = "#text"
#: Words that make a sentence of what could otherwise be a heading or a value.
SENTENCE_WORD = re.compile(r"\b(?:the|and|is|are|was|will|we|you|your|it|this|that|please|then|if)\b", re.I)

_NAME = re.compile(r"[*`_#@%\ufeff ]*+[^\W\d][\w .()/#%?'’&$€£*`-]{0,80}+(?<!\w\w\w\w\.):?\**")
_NUMBERED = re.compile(r" *+(\d{1,9})[\t→].*+\n *+(\d{1,9})[\t→]")
_LINE_NUMBER = re.compile(r"^ *+\d++[\t→]", re.M)
_DECORATION = re.compile(r"\x1b\[[\d;]*+m|^(?:> )++", re.M)
_REMARK = re.compile(r" \([^()]*\)$")


class Cell(str):
    """A value that was read from a text, with where and how that text spells it."""

    __slots__ = ("raw", "start", "value")
    raw: str
    start: int
    value: Json

    @property
    def end(self) -> int:
        return self.start + len(self.raw)


def cell(raw: str, start: int, value: Json = None) -> Cell:
    """The cell for a stretch of text, without the space around it. `value` is what escapes in it mean."""
    trimmed = raw.strip()
    if value is None:
        value = trimmed
    made = Cell(value)
    made.raw, made.value = trimmed, value
    made.start = start + (raw.index(trimmed[:1]) if trimmed is not raw else 0)
    return made


@dataclass(slots=True)
class Named:
    """A value with the keys that its layout gives it. In an object, they take the place of its own key."""

    #: None for a part of the layout itself, such as a column's type, which is the value of no field.
    keys: Path | None
    value: Json


class Parts(list[Json]):
    """The pieces of a record, or of several in a row, in the order in which they stand."""


class Segments(list[Json]):
    """An HL7 message."""


class Resource(list[Json]):
    """A FHIR resource, as its one item."""


class WithRecords(list[Json]):
    """A text, and the records in it."""


class Block(NamedTuple):
    """A stretch of text, and the records in it."""

    start: int
    end: int
    records: Json


def is_name(text: Json) -> bool:
    """Whether a text could be the name of a field."""
    return isinstance(text, str) and _NAME.fullmatch(text) is not None and text.count(" ") < 8


def heading(text: str) -> str:
    """The field that a heading names: `**DOB (d/m/y):**` is `DOB`."""
    return _REMARK.sub("", text.strip("*`:\ufeff ").rpartition(": ")[2]).rstrip(".")


def undecorated(text: str) -> str:
    """The text with spaces for its colour codes, the `>` of quoted lines and the numbers of its lines."""
    first = _NUMBERED.match(text)
    if first and int(first[1]) + 1 == int(first[2]):
        text = _LINE_NUMBER.sub(_spaces, text)
    return _DECORATION.sub(_spaces, text) if "\x1b" in text or "> " in text else text


def _spaces(match: re.Match[str]) -> str:
    return " " * len(match[0])


class Names:
    """The fields that a reader looks for, each by the last key of its path."""

    def __init__(self, fields: Iterable[str]) -> None:
        self._keys = {_last_key(field) for field in fields}
        # FHIR and HL7 hold fields without spelling out their names.
        cues = {*map(fold, self._keys), "resourcetype", "hl7orgfhir"} - {""}
        self._search = AhoCorasick(list(cues)).find_matches_as_indexes

    def __contains__(self, name: object) -> bool:
        return _last_key(heading(str(name))) in self._keys

    def occur_in(self, text: str) -> bool:
        return bool(self._search(fold(text)))


def _last_key(name: str) -> str:
    return field_key(name.rpartition(".")[2])


names_of = lru_cache(maxsize=64)(Names)
