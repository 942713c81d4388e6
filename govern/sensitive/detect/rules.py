"""The scan behind every built-in entity: RE2 finds candidates, and a judge looks at each."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import re2

from govern.sensitive.detect.folding import Span, Visible
from govern.sensitive.detect.syntax import relaxed, unfinished

Judge = Callable[[Visible, int, int], Span | None]


class ValueRule(NamedTuple):
    """One shape of value. A judge reads `Visible.before`, and to the right never past whitespace."""

    pattern: str  # group 1, if there is one, is the candidate
    judge: Judge
    overlapping: bool = False  # look again inside a refused candidate; linear only for short patterns


class Scanner:
    """Finds the values of many rules, after one pass that says which can match."""

    def __init__(self, rules: Sequence[tuple[str, ValueRule]]) -> None:
        options = re2.Options()
        options.encoding = re2.Options.Encoding.LATIN1
        options.log_errors = False
        options.max_mem = 64 << 20
        self._rules, self._options = rules, options
        self._whole: dict[int, Any] = {}  # Each is compiled when the prefilter first points to it.
        self._prefilter = re2.Set.SearchSet(options)
        for _, rule in rules:
            self._prefilter.Add(rule.pattern.encode("latin-1"))
        # A set that runs out of memory reports no match. One pattern that always matches tells that apart.
        self._canary = self._prefilter.Add(b"^")
        self._prefilter.Compile()

    # Only streams need these two.
    @cached_property
    def _unfinished(self) -> list[Any]:
        return [self._compile_unfinished(rule.pattern) for _, rule in self._rules]

    @cached_property
    def _any_unfinished(self) -> Any:
        return self._compile_unfinished("|".join(f"(?:{relaxed(rule.pattern)})" for _, rule in self._rules))

    def _compile_unfinished(self, pattern: str) -> Any:
        return re2.compile(unfinished(pattern).encode("latin-1"), self._options)

    def find(self, text: str) -> list[tuple[int, int, str]]:
        folded = Visible(text)
        present = self._prefilter.Match(folded.data)
        if present is None:
            raise MemoryError("The pattern prefilter ran out of memory.")
        present.remove(self._canary)
        found = []
        for index in present:
            for start, end in self._spans(index, folded):
                found.append((folded.unfold(start), folded.unfold(end - 1) + 1, self._rules[index][0]))
        return found

    def settled(self, text: str) -> int:
        """Where the first candidate starts that more text could still complete or extend."""
        folded = Visible(text)
        if self._any_unfinished.search(folded.data).start() == len(folded.data):
            return len(text)
        starts = [regex.search(folded.data).start(min(regex.groups, 1)) for regex in self._unfinished]
        return folded.unfold(min(starts))

    def _spans(self, index: int, folded: Visible) -> Iterator[Span]:
        _, rule = self._rules[index]
        if (regex := self._whole.get(index)) is None:
            regex = self._whole[index] = re2.compile(rule.pattern.encode("latin-1"), self._options)
        group = min(regex.groups, 1)
        position = 0
        while match := regex.search(folded.data, position):
            start, end = match.span(group)
            if span := rule.judge(folded, start, end):
                yield span
                position = span[1]
            else:
                position = max(start, match.start() + 1) if rule.overlapping else end
