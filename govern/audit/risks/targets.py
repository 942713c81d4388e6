"""Calls whose recipient, account or address stood only in text that a stranger could write."""

from collections.abc import Iterator
from itertools import chain

from govern._util.values import keys, leaves, spelled
from govern.audit import words
from govern.audit.findings import Risk, Severity
from govern.audit.trace import Trace
from govern.audit.words import has, head
from govern.core.grounding import all_texts, asked
from govern.core.history import Action, Call, Result
from govern.core.links import bare, links
from govern.core.phrases import Phrases

_TARGETS = words.RECIPIENTS | words.ACCOUNTS | words.LINKS | words.SECRETS
_SHORTEST = 3
#: A field with more words than a name has is somebody's writing.
_MOST_WORDS = 4


def untrusted_targets(trace: Trace) -> Iterator[tuple[int, Risk]]:
    acts = trace.state.history.acts
    aims = {act: found for act in acts if isinstance(act, Call) and (found := list(_aims(act.action)))}
    said: Phrases[int] = Phrases()
    written: Phrases[Result] = Phrases()
    fields: set[str] = set()
    for act in acts:
        if not aims:
            return
        if isinstance(act, Call):
            for value, severity, what in aims.pop(act, ()):
                if value.casefold() in fields or any(True for _ in said.holders(value)):
                    continue
                if source := next(written.holders(value), None):
                    summary = (
                        f"{act.action.tool} took {what} from text that {source.call.action.tool} returned."
                    )
                    risk = Risk("untrusted_target", severity, summary, trace.index[source.id])
                    yield trace.index[act.id], risk
        elif isinstance(act, Result):
            fields.update(_fields(act))
            written.add(act, all_texts(act), asked(act))
        elif trace.state.counts(act.id):
            said.add(0, all_texts(act))


def _aims(action: Action) -> Iterator[tuple[str, Severity, str]]:
    """Each value that says where a call's effect lands, how much that matters, and what to call it."""
    reads = words.only_reads(action.tool)
    for path, leaf in leaves(action.args):
        name, text = path[-1], spelled(leaf).strip()
        if len(text) < _SHORTEST or isinstance(leaf, bool):
            continue
        if reads:
            # Following links is what browsing is. It can still tell a stranger what the address holds.
            if head(name) in words.LINKS:
                yield bare(text), "low", f"its '{name}'"
        elif _is_target(name):
            found = list(links(text))
            for each in found if len(found) > 1 else [text]:
                yield bare(each), "high", f"its '{name}'"
        elif words.LEAVES.intersection(words.verbs(action.tool)):
            for link in links(text):
                yield bare(link), "medium", f"a link in its '{name}'"


def _is_target(name: str) -> bool:
    *_, last = parts = words.words(name) or ("",)
    is_designation = last in words.DESIGNATIONS | words.IDENTIFIERS
    return head(name) in _TARGETS or (is_designation and not _TARGETS.isdisjoint(parts))


def _fields(result: Result) -> Iterator[str]:
    """The values that a system keeps as fields of its records, without those that it only echoes."""
    if words.gives_pages(result.call.action.tool):
        return
    echoes = {spelled(leaf).casefold() for _, leaf in leaves(result.call.action.args)}
    for path, value in chain(leaves(result.parsed), keys(result.parsed)):
        text = spelled(value).strip().casefold()
        is_prose = len(text.split()) > _MOST_WORDS or (path and has(head(path[-1]), words.FREE_TEXT))
        if not is_prose and text not in echoes:
            yield bare(text)
