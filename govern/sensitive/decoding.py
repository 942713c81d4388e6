"""Other readings of a text: escapes resolved, digits for number words, base64 and hex decoded."""

import binascii
import html
import re
import string
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

import re2

Span = tuple[int, int]

_LAYERS = 3  # How many encodings, one inside another, are seen through.
_SHORT = 64
_UNITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
_TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen".split()  # noqa: SIM905
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_VALUES = {word: n for n, word in enumerate(_UNITS + _TEENS)} | {w: 10 * n for n, w in enumerate(_TENS, 2)}
NUMBER_WORD = f"(?:{'|'.join(sorted([*_VALUES, 'oh'], key=len, reverse=True))})"
_NUMBER_RUN = re.compile(
    rf"(?a)\b(?:{NUMBER_WORD}|\d++)(?:\W{{1,4}}(?:(?:dash|dot) )?(?:{NUMBER_WORD}|\d++)\b)++", re.I
)
_SPOKEN = re.compile(rf"(?a)(?:{'|'.join(_TENS)})[- ](?:{'|'.join(_UNITS[1:])})\b|[a-z]+", re.I)

_ESCAPE_SOURCE = (
    r"\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}|\\u[[:xdigit:]]{4}|\\x[[:xdigit:]]{2}"
    r"""|\\[nrtbf"'/\\]|%[c-fC-F][[:xdigit:]](?:%[89abAB][[:xdigit:]]){1,3}|%[0-7][[:xdigit:]]"""
    "|&(?:#[0-9]{1,7}|#[xX][[:xdigit:]]{1,6}|[a-zA-Z]{2,8});|[\U000e0020-\U000e007e]"
    "|</?(?:b|i|u|em|strong|span|code|mark|br|wbr) ?/?>"
).replace("[[:xdigit:]]", "[0-9a-fA-F]")
_ESCAPE = re.compile(_ESCAPE_SOURCE)
_BASE64 = re.compile(
    r"(?a)(?<![\w+/-])(?=[\w+/-]{6})(?=.[a-z_/+-]*+[A-Z0-9])(?:[\w+/-]{60,}+\r?\n)*+[\w+/-]*+={0,2}"
)
_BASE64_KINDS = "".join(
    "A"
    if char in string.ascii_uppercase + string.digits
    else "a"
    if char in string.ascii_lowercase + "_+/-"
    else " "
    for char in map(chr, range(256))
).encode()
_INNER_CAPITAL = re.compile(
    f"A(?:{'|'.join(f'(?<=[Aa]{{{before}}}A)(?=[Aa]{{{5 - before}}})' for before in range(1, 6))})".encode()
)
#: Numbers and ids such as `order_1042`, to which text hardly ever encodes.
_NUMBERED = re.compile(r"(?:[A-Z]?[a-z]*[_-]?)\d[\d+/-]+")
_PATH_MARK = re.compile("[/_-]")
_HEX = re.compile(
    r"(?:[0-9a-fA-F]{2}){4,}+[0-9a-fA-F]?|(?a:\b)[0-9a-fA-F]{2}(?:[ :-][0-9a-fA-F]{2}(?a:\b)){3,}+"
)
_READABLE = re.compile(
    rb"(?:[\t\n\r -~]|[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}){3,}+"
)
_URL_SAFE = bytes.maketrans(b"-_", b"+/")


class Decoding(NamedTuple):
    """One reading, and the span of the original that each of its spans came from."""

    text: str
    source: Callable[[int, int], Span] = lambda start, end: (start, end)
    #: False for a decoded blob, which stands for its whole span and says nothing about the text's end.
    inline: bool = True


def _replaced(view: Decoding, replacements: Iterable[tuple[int, int, str]]) -> Decoding | None:
    pieces, starts, spans = [], [], []
    position = length = 0
    for start, end, text in replacements:
        pieces += [view.text[position:start], text]
        starts.append(length := length + start - position)
        spans.append((length := length + len(text), start, end))
        position = end
    if not spans:
        return None

    def back(index: int) -> Span:
        if (found := bisect_right(starts, index)) == 0:
            return index, index + 1
        stop, start, end = spans[found - 1]
        return (start, end) if index < stop else (end + index - stop, end + index - stop + 1)

    text = "".join(pieces) + view.text[position:]
    return Decoding(text, lambda start, end: view.source(back(start)[0], back(end - 1)[1]), view.inline)


def _unescape(code: str) -> str:
    match code[0]:
        case "%":
            return unquote(code)
        case "&":
            return html.unescape(code)
        case "<":
            return "\u200b"
        case "\\" if code[1] != "/":
            return (
                code.encode()
                .decode("unicode_escape")
                .encode("utf-16", "surrogatepass")
                .decode("utf-16", "replace")
            )
        case "\\":
            return "/"
    return chr(ord(code) - 0xE0000)


def _escapes(view: Decoding) -> Iterator[Decoding]:
    found = (
        (m.start(), m.end(), text) for m in _ESCAPE.finditer(view.text) if (text := _unescape(m[0])) != m[0]
    )
    if decoded := _replaced(view, found):
        yield decoded


def _number_words(view: Decoding) -> Iterator[Decoding]:
    def digits(words: str) -> str:
        parts = re.split("[- ]", words.lower())
        return "-" if parts[0] in ("dash", "dot") else str(sum(_VALUES.get(part, 0) for part in parts))

    runs = _NUMBER_RUN.finditer(view.text)
    found = ((*m.span(), digits(m[0])) for run in runs for m in _SPOKEN.finditer(view.text, *run.span()))
    if decoded := _replaced(view, found):
        yield decoded


def _readable(data: bytes, view: Decoding, start: int, end: int) -> Iterator[Decoding]:
    """The stretches of text in decoded bytes. Random bytes hold many short ones, which are left out."""
    shortest = min(12, 0.7 * len(data))
    for run in _READABLE.finditer(data):
        if len(run[0]) >= shortest:
            first = start + (end - start) * run.start() // len(data)
            last = start - (start - end) * run.end() // len(data)
            yield _blob(run[0].decode(errors="replace"), view.source(first, last))


def _blob(text: str, span: Span) -> Decoding:
    return Decoding(text, lambda start, end: span, inline=False)


def _base64_tokens(text: str) -> Iterator[re.Match[str]]:
    """Tried only where six characters have a capital or digit after the first: a scan of prose is slow."""
    kinds, position = text.encode("ascii", "replace").translate(_BASE64_KINDS), 0
    while inner := _INNER_CAPITAL.search(kinds, position):
        if match := _BASE64.match(text, kinds.rfind(b" ", 0, inner.start()) + 1):
            yield match
        position = match.end() if match else inner.end()


def _base64(view: Decoding) -> Iterator[Decoding]:
    for match in _base64_tokens(view.text):
        token = match[0].rstrip("=\r\n")
        if _NUMBERED.fullmatch(token):
            continue
        # The encoding may begin anywhere in the token, as in a URL's path.
        marks = _PATH_MARK.finditer(token, 3) if len(token) < 128 else ()
        for offset in (*range(4 if len(token) >= 12 else 1), *map(re.Match.end, marks)):
            digits = token[offset:].encode().translate(_URL_SAFE, b"\r\n")
            if len(digits) < 6:
                break
            data = binascii.a2b_base64(digits[: len(digits) - (len(digits) % 4 == 1)] + b"==")
            if _READABLE.search(data):
                start = match.start()
                yield from _readable(data, view, start + offset, start + len(match[0].rstrip()))


def _hex(view: Decoding) -> Iterator[Decoding]:
    for match in _HEX.finditer(view.text):
        digits = match[0] if match[0].isalnum() else re.sub("[ :-]", "", match[0])
        for offset in range(1 + len(digits) % 2):
            data = bytes.fromhex(digits[offset : offset + len(digits) // 2 * 2])
            yield from _readable(data, view, match.start() + offset, match.end())


# One RE2 pass says which decoders can find anything; ordinary prose needs none.
_DECODERS = [
    (_ESCAPE_SOURCE, _escapes),
    (
        rf"(?i)\b{NUMBER_WORD}\W{{1,4}}(?:dash |dot )?(?:{NUMBER_WORD}\b|\d)"
        rf"|\d\W{{1,4}}(?:dash |dot )?{NUMBER_WORD}\b",
        _number_words,
    ),
    ("|".join(rf"[\w+/-]{{{before}}}[A-Z0-9][\w+/-]{{{5 - before}}}" for before in range(1, 6)), _base64),
    (r"[[:xdigit:]]{8}|[[:xdigit:]]{2}(?:[ :-][[:xdigit:]]{2}){3}", _hex),
]
_GATE = re2.Set.SearchSet()
for _pattern, _ in _DECODERS:
    _GATE.Add(_pattern)
_GATE.Add("")  # Always matches: RE2 reports running out of memory as no match at all.
_GATE.Compile()


def views(text: str) -> Sequence[Decoding]:
    """The text itself, then each other reading of it."""
    return _short_views(text) if len(text) < _SHORT else _latest_views(text)


def _views(text: str) -> Sequence[Decoding]:
    found = [Decoding(text)]
    _decode(found[0], _LAYERS, found)
    return found


_short_views = lru_cache(maxsize=2048)(_views)  # Keys and ids come again and again.
# The detectors and then the masker read the same text, with only short ones in between.
_latest_views = lru_cache(maxsize=1)(_views)


def _decode(view: Decoding, layers: int, found: list[Decoding]) -> None:
    matched = _GATE.Match(view.text.encode(errors="replace"))
    for index in sorted(matched)[:-1] if matched else range(len(_DECODERS)):
        decoder = _DECODERS[index][1]
        for decoded in decoder(view):
            found.append(decoded)
            if layers > 1 and decoder is not _number_words:
                _decode(decoded, layers - 1, found)
