"""Text as one byte per visible character, so that ASCII patterns see through look-alikes."""

import re
import unicodedata
from bisect import bisect_right
from functools import lru_cache

from govern.sensitive.folding import is_unspaced

Span = tuple[int, int]

CONTEXT_WIDTH = 60
#: Stands between values that are scanned together. No pattern and no context reaches across it.
SEPARATOR = "\n\x00\x00\x00\x00\n"
LETTER = "\xaa"  # stands for a letter beyond Latin-1
BREAK = "\x80"  # stands for whatever ends a value: CJK text, symbols, lone surrogates

_NON_ASCII = re.compile(r"[^\x00-\x7f][^\x00-\x7f]*")  # a leading class scans faster than `+`
_EM_DASH_IN_NUMBER = re.compile(r"—(?<=\d—)(?=\d)")
_SURROGATE = re.compile(r"[\ud800-\udfff]")


@lru_cache(maxsize=16384)
def _fold(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Cf" or character == "\u034f" or "\ufe00" <= character <= "\ufe0f":
        return ""
    if category == "Nd":
        return str(unicodedata.digit(character))
    if character.isspace():
        return " "
    if character in "‐‑‒–−":
        return "-"
    plain = unicodedata.normalize("NFKC", character)
    # A footnote mark such as ² is no digit of the number before it.
    if len(plain) == 1 and plain.isascii() and category != "No":
        return plain
    if category[0] in "LM" and not is_unspaced(plain[0]):
        return character if "\xc0" <= character <= "\xff" else LETTER
    return BREAK


class Visible:
    """A folded text, and the way back to the original's offsets."""

    __slots__ = ("_dropped", "data", "original", "text")

    def __init__(self, original: str) -> None:
        self.original = self.text = original
        self._dropped: list[int] = []
        if not original.isascii():
            self.text = _NON_ASCII.sub(self._fold_run, _EM_DASH_IN_NUMBER.sub("-", original))
        self.data = self.text.encode("latin-1")

    def _fold_run(self, run: re.Match[str]) -> str:
        characters = list(map(_fold, run[0]))
        if "" in characters:
            for offset, character in enumerate(characters, run.start()):
                if not character:
                    self._dropped.append(offset - len(self._dropped))
        return "".join(characters)

    def unfold(self, offset: int) -> int:
        return offset + bisect_right(self._dropped, offset)

    def before(self, offset: int, width: int = CONTEXT_WIDTH) -> str:
        return context_of(self.text, offset, width)


def context_of(text: str, offset: int, width: int = CONTEXT_WIDTH) -> str:
    """The text just before an offset, within the same value."""
    return text[max(0, offset - width) : offset].rpartition(SEPARATOR)[2]


def encodable(text: str) -> str:
    """The text without lone surrogates, which RE2 and spaCy refuse. Offsets stay the same."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)
