"""The user's own patterns and recognizers."""

import operator
from collections.abc import Callable, Iterable, Iterator

import re2

from govern.sensitive.detect.folding import Span, encodable
from govern.sensitive.detect.syntax import atoms, unfinished

Recognizer = Callable[[str], Iterable[tuple[int, int]]]


class OwnPattern:
    """A recognizer made from a regex in the policy."""

    def __init__(self, entity: str, pattern: str) -> None:
        options = re2.Options()
        options.log_errors = False
        try:
            self._whole = re2.compile(pattern, options)
        except re2.error as error:
            raise ValueError(f"The pattern for {entity!r} is not a valid RE2 regular expression.") from error
        spaces = [*filter(str.isspace, map(chr, range(0x3001)))]
        try:
            stays_in_word = r"\Q" not in pattern and not any(
                re2.fullmatch(atom, space, options) for atom in set(atoms(pattern)) for space in spaces
            )
            self._unfinished = re2.compile(unfinished(pattern), options) if stays_in_word else None
        except re2.error:  # too large once rewritten; holding the whole stream is always safe
            self._unfinished = None

    def __call__(self, text: str) -> Iterator[Span]:
        for match in self._whole.finditer(encodable(text)):
            start, end = match.span(min(self._whole.groups, 1))
            if start < 0:  # the match took a branch without the group
                start, end = match.span()
            if start < end:
                yield start, end

    def settled(self, text: str) -> int:
        if self._unfinished is None:
            return 0
        match = self._unfinished.search(encodable(text))
        return int(match.start()) if match else len(text)


def checked_spans(entity: str, recognizer: Recognizer, text: str) -> Iterator[Span]:
    for span in recognizer(text):
        start, end = map(operator.index, span)
        if not 0 <= start < end <= len(text):
            raise ValueError(
                f"The recognizer for {entity!r} returned a span that is empty or outside the text."
            )
        yield start, end
