"""Presidio's recognizers, as judges of the candidates that RE2 finds."""

import logging
import time
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import cache

import regex
from presidio_analyzer import EntityRecognizer, Pattern, PatternRecognizer, pattern_recognizer
from presidio_analyzer import predefined_recognizers as predefined

from govern.sensitive.detect.context import ContextWords, in_longer_number, is_serial
from govern.sensitive.detect.folding import Span, Visible
from govern.sensitive.detect.rules import ValueRule
from govern.sensitive.detect.syntax import relaxed

_STRONG_SCORE = 0.5

# Some recognizers log the text that they fail on. The host's own use of Presidio keeps its logs.
_scanning = ContextVar("_scanning", default=False)
logging.getLogger("presidio-analyzer").addFilter(lambda _: not _scanning.get())


@cache
def _recognizers() -> dict[str, PatternRecognizer]:
    kinds = [kind for kind in vars(predefined).values() if isinstance(kind, type)]
    recognizers = [kind() for kind in kinds if issubclass(kind, PatternRecognizer)]  # type: ignore[call-arg]
    return {recognizer.supported_entities[0]: recognizer for recognizer in recognizers}


def entities() -> set[str]:
    return set(_recognizers())


def rules(entity: str) -> list[ValueRule]:
    recognizer = _recognizers()[entity]
    return [_rule(recognizer, pattern) for pattern in recognizer.patterns]  # type: ignore[has-type]


def _rule(recognizer: PatternRecognizer, pattern: Pattern) -> ValueRule:
    # `analyze` skips a pattern that times out, so its steps are taken here, on a short window.
    exact = regex.compile(pattern.regex, recognizer.global_regex_flags)
    context = ContextWords(recognizer.context or ())

    def judge(folded: Visible, start: int, end: int) -> Span | None:
        # Any long run of digits passes one checksum in ten, whatever the pattern's score.
        is_weak = pattern.score < _STRONG_SCORE or folded.text[start:end].isdigit()
        if is_weak and not context.precede(folded.original, folded.unfold(start)):
            return None
        if not is_weak and is_serial(folded, start):
            return None
        before = folded.before(start)
        match = exact.match(before + folded.text[start : end + 1], len(before))
        if not match or in_longer_number(folded, start, end := start + len(match[0])):
            return None
        token = _scanning.set(True)
        try:
            is_valid = recognizer.validate_result(match[0]) in (True, None)
            return (start, end) if is_valid and not recognizer.invalidate_result(match[0]) else None
        finally:
            _scanning.reset(token)

    # Whole words only, or parts of digests match. An IPv6 address may start or end with a colon.
    edge = "" if pattern.regex.startswith(r"(?<![\w:])") else r"\b"
    return ValueRule(f"(?i){edge}(?:{relaxed(pattern.regex)}){edge}", judge, overlapping=True)


def adapt(entity: str, recognizer: object) -> Callable[[str], Iterable[Span]]:
    """A user's Presidio recognizer as a function. It sees the whole text."""
    if not isinstance(recognizer, EntityRecognizer):
        raise ValueError(f"The recognizer for {entity!r} is neither a function nor a Presidio recognizer.")
    wanted = [entity] if entity in recognizer.supported_entities else recognizer.supported_entities
    context = ContextWords(recognizer.context) if recognizer.context else None

    def recognize(text: str) -> list[Span]:
        token, began = _scanning.set(True), time.process_time()
        try:
            results = recognizer.analyze(text, wanted, None)  # type: ignore[arg-type]
        finally:
            _scanning.reset(token)
        # Presidio skips a slow pattern and tells no caller; the time spent is the only sign.
        if time.process_time() - began >= pattern_recognizer.REGEX_TIMEOUT_SECONDS:
            raise TimeoutError(f"The recognizer for {entity!r} ran out of time.")
        return [
            (result.start, result.end)
            for result in results or ()
            if result.entity_type in wanted
            and (result.score >= _STRONG_SCORE or not context or context.precede(text, result.start))
        ]

    return recognize
