"""A value that one run protects may stand in another, where nothing marks it. So reports wait for the last
run, and are then masked with the values of all.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache

from cryptography.fernet import Fernet

from govern._util.values import Json, spelled
from govern.audit.findings import RunReport, Skipped, WholeRun
from govern.audit.reports.writer import Spool
from govern.sensitive.content import rewrite
from govern.sensitive.forms import Secret
from govern.sensitive.masking import Delivery, Masker, apply
from govern.sensitive.vault import PLACEHOLDER

#: Memory must not grow with the log. Later values are masked only in the runs that protect them.
MOST_VALUES = 2000
#: Shorter values, such as amounts, stand in other runs' ids by chance.
_SHORTEST_IN_NAME = 8
_LONGEST_TEXT, _AROUND = 2000, 140
_NAMES = ("id", "agent", "to", "tool", "model", "call", "event", "cites", "grant", "tools", "cwd")
_SETTINGS = ("type", "ttl", "tokens", "budget", "verified", "partial", "approved", "remote")


class Reports(ExitStack):
    """Keeps reports on disk, encrypted, and gives them back masked and cut to a readable length."""

    def __init__(self) -> None:
        super().__init__()
        self._cipher, self._spool = Fernet(Fernet.generate_key()), Spool(self)
        self._secrets: dict[Secret, None] = {}
        self._masker = Masker.of(())
        self.name = lru_cache(256)(lambda text: self.hide(text, _SHORTEST_IN_NAME))

    def protect(self, secrets: Iterable[Secret]) -> None:
        for secret in secrets:
            if len(self._secrets) < MOST_VALUES:
                self._secrets[secret] = None

    def add(self, report: RunReport) -> None:
        self._spool.add(self._cipher.encrypt(pickle.dumps(report)).decode())

    def __iter__(self) -> Iterator[RunReport]:
        self._masker = Masker.of(self._secrets)
        for line in self._spool:
            report = pickle.loads(self._cipher.decrypt(line))  # Only this process has the key.
            yield _finished(report, lru_cache(256)(self.hide), self.name)

    def hide(self, text: str, shortest: int = 0) -> str:
        if not self._secrets:
            return text
        masked = {at for match in PLACEHOLDER.finditer(text) for at in range(*match.span())}
        hits = [
            hit
            for hit in self._masker.hits(text, None)
            if hit.end - hit.start >= shortest and not masked.issuperset(range(hit.start, hit.end))
        ]
        return apply(text, self._masker.edits(text, hits, (), Delivery())) if hits else text


def _hidden(value: Json, hide: Callable[[str], str]) -> Json:
    def visit(scalar: Json, _: object) -> Json:
        return scalar if (hidden := hide(text := spelled(scalar))) == text else hidden

    return rewrite(value, visit)


def _finished(run: RunReport, hide: Callable[[str], str], name: Callable[[str], str]) -> RunReport:
    """Texts are cut only now, since half a value would not be recognised."""
    for step in run.steps:
        step.id, step.file, step.source, step.target = map(
            name, (step.id, step.file, step.source, step.target)
        )
        step.text, step.reason = hide(step.text), hide(step.reason)
        step.risks = [risk.masked(name) for risk in step.risks]
    lowered = lru_cache(64)(str.lower)
    for step in run.steps:
        for n, each in enumerate(step.inputs):
            text, value = run.steps[each.step].text, hide(each.excerpt)
            at = max(0, lowered(text).find(value.lower()))
            start, end = max(0, at - _AROUND), at + min(len(value), _AROUND) + _AROUND
            excerpt = "…" * (start > 0) + " ".join(text[start:end].split()) + "…" * (end < len(text))
            step.inputs[n] = replace(each, argument=name(each.argument), excerpt=excerpt)
    if isinstance(run, WholeRun):
        for detail in run.details:
            for key in detail.event.keys() - _SETTINGS:
                detail.event[key] = _hidden(detail.event[key], name if key in _NAMES else hide)
    else:
        for step in run.steps:
            if len(step.text) > _LONGEST_TEXT:
                step.text = f"{step.text[: _LONGEST_TEXT * 3 // 4]} […] {step.text[-_LONGEST_TEXT // 4 :]}"
    run.id, run.file = name(run.id), name(run.file)
    run.gaps = [Skipped(name(gap.file), gap.line, hide(gap.cause)) for gap in run.gaps]
    run.defects = [replace(defect, reason=hide(defect.reason)) for defect in run.defects]
    if run.debate:
        run.debate = replace(run.debate, final={hide(stance): n for stance, n in run.debate.final.items()})
    return run
