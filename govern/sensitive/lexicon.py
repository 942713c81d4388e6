"""Search a text for a fixed set of values, all at once."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import islice

from ahocorasick_rs import AhoCorasick, Implementation

from govern._util.values import Path
from govern.sensitive.detect.folding import encodable
from govern.sensitive.figures import Figures
from govern.sensitive.folding import Folded, fold
from govern.sensitive.forms import (
    Form,
    Secret,
    Shape,
    amount_forms,
    days_of,
    digits_of,
    text_forms,
    whole_form,
)
from govern.sensitive.matching import LAST_FOUR_CUE, LOOK_BACK, confirm, is_cut
from govern.sensitive.telling import ALLOWED, Hit, exact_doubt, leads_to

_HEAD = 6  # The automaton holds this much of a key, and a dict the rest: that takes far less memory.
_LONG = 512  # Keys beyond this length are compared once for each text, not at each place.
# How many letters and digits may stand between a field's name and a short value.
_NEAR_NUMBER, _NEAR_SAME_CASE, _NEAR_ANY_CASE = 30, 14, 3
# Bounds on the work for one match, however many values are alike: the values with one key that are told
# apart (any of them masks the others), and the values that a text's end is compared with.
_SPELLINGS, _CANDIDATES = 8, 64
_FEW = 64  # Beyond this many short keys, the text is looked up among them, not they in the text.

_Table = dict[str, tuple[Form, ...]]


@lru_cache(maxsize=4096)
def _anchors(field: str) -> frozenset[str]:
    """How prose names a field: whole or by its last word, in the singular or the plural."""
    last = re.split(r"[\W_]+|(?<=[a-z])(?=[A-Z])", field)[-1]
    names = {fold(field), fold(last) if len(last) > 2 else ""} - {""}
    return frozenset(
        names | {name[:-1] if name.endswith("s") and len(name) > 4 else name + "s" for name in names}
    )


@lru_cache(maxsize=4096)
def _field_anchors(fields: tuple[str, ...]) -> frozenset[str]:
    return frozenset(anchor for field in fields for anchor in _anchors(field))


def _add(table: _Table, key: str, form: Form) -> None:
    if (held := table.get(key)) is None:
        table[key] = (form,)
        return
    room, secret = 1 if form.partial else _SPELLINGS, form.secret
    for old in held:
        if old[2:] == form[2:] and old.secret.label == secret.label and old.secret.name == secret.name:
            room -= 1
            if not room or old.secret.text == secret.text:
                return
    if len(held) < _CANDIDATES or all(old.secret.label != secret.label for old in held):
        table[key] = (*held, form)


def _automaton(keys: list[str]) -> AhoCorasick:
    return AhoCorasick(keys, store_patterns=False, implementation=Implementation.ContiguousNFA)


class Lexicon:
    """The forms of some values, indexed for one search."""

    def __init__(self, secrets: Iterable[Secret], public: Iterable[str]) -> None:
        self._figures = Figures()
        self._whole: _Table = {}
        #: Short forms for each set of fields; and by their key joined to a field's name.
        self._short: dict[tuple[str, ...], _Table] = {}
        self._before: _Table = {}
        #: Values that are all punctuation, which only a structure's key can point out.
        self._signs: dict[str, dict[str, list[Secret]]] = {}
        self._exact: _Table = {}
        #: Among many values almost any four digits are the last of one, so they are sought after a cue.
        self._last_four: _Table = {}
        for secret in secrets:
            for form in self._forms(secret):
                self._file(form)
        for key in public:
            if len(key) > 2:
                _add(self._whole, key, Form(key, ALLOWED))
        if len(self._last_four) <= _FEW:
            for key, forms in self._last_four.items():
                self._whole[key] = (*self._whole.get(key, ()), *forms)
            self._last_four = {}
        #: The short forms that each name of a field points to.
        self._after: dict[str, list[_Table]] = {}
        for fields, table in self._short.items():
            for anchor in _field_anchors(fields):
                self._after.setdefault(anchor, []).append(table)
        self._index()

    def _forms(self, secret: Secret) -> Iterable[Form]:
        if digits := digits_of(secret):
            self._figures.add_amount(secret, *digits)
            return amount_forms(secret, *digits)
        if days := days_of(secret):
            self._figures.add_days(secret, days)
            return [whole_form(secret)]
        return text_forms(secret)

    def _file(self, form: Form) -> None:
        key, fields = form.key, form.secret.fields
        if form.shape is Shape.EXACT:
            _add(self._exact, key, form)
        elif form.shape is Shape.LAST_FOUR:
            _add(self._last_four, key, form)
            _add(self._short.setdefault(fields, {}), key, form)
        elif not key:
            for anchor in _field_anchors(fields):
                self._signs.setdefault(anchor, {}).setdefault(form.secret.text, []).append(form.secret)
        elif form.short:
            _add(self._short.setdefault(fields, {}), key, form)
            for anchor in _field_anchors(fields):
                _add(self._before, key + anchor, form)
        else:
            _add(self._whole, key, form)

    def _index(self) -> None:
        #: For each head, the lengths of the keys that begin with it, the longest first.
        self._lengths: dict[str, tuple[int, ...]] = {}
        self._long: dict[str, list[str]] = {}
        self._longest = 0
        for table in (self._whole, self._after, self._before):
            for key in table:
                head, length = key[:_HEAD], min(len(key), _LONG)
                if length not in (known := self._lengths.get(head, ())):
                    self._lengths[head] = _with_length(known, length)
                if len(key) > _LONG:
                    self._long.setdefault(key[:_LONG], []).append(key)
            self._longest = max(self._longest, max(map(len, table), default=0))
        self._search = _automaton([*self._lengths]).find_matches_as_indexes
        self._search_exact = _automaton([*self._exact]).find_matches_as_indexes if self._exact else None

    @cached_property
    def _sorted(self) -> list[str]:
        return sorted([*self._whole, *self._after, *self._before])

    def has_field(self, key: str) -> bool:
        """Whether a key names the field of a value that counts only near that name."""
        anchors = _anchors(key)
        return not (self._after.keys().isdisjoint(anchors) and self._signs.keys().isdisjoint(anchors))

    def may_hold(self, text: str) -> bool:
        """False if `find` would give nothing for a text that stands under no such key."""
        return bool(
            self._search(fold(text))
            or (self._search_exact and self._search_exact(encodable(text)))
            or (self._last_four and LAST_FOUR_CUE.search(text))
            or (self._figures and self._figures.find(text))
        )

    def find(self, text: Folded, path: Path, shortest_cut: int | None) -> list[Hit]:
        """`path` holds the keys that the text stands under; `shortest_cut` is None if it may go on."""
        hits = self._figures.find(text.text) if self._figures else []
        anchors: set[tuple[str, int]] = set()
        if path and (self._after or self._signs):
            anchors = {(anchor, 0) for key in path for anchor in _anchors(key)}
        if not text.key:
            for anchor, _ in anchors:
                signs = self._signs.get(anchor, {}).get(text.text, ())
                hits += (Hit(0, len(text.text), secret) for secret in signs)
        if self._search_exact:
            for _, start, end in self._search_exact(encodable(text.text), overlapping=True):
                if text.is_edge(start) and text.is_edge(end):
                    for form in self._exact.get(written := text.text[start:end], ()):
                        hits.append(Hit(start, end, form.secret, form.partial, exact_doubt(form, written)))
        heads = sorted((start, -end) for _, start, end in self._search(text.key, overlapping=True))
        if heads or self._last_four:
            hits += self._matches(text, heads, anchors)
        for anchor, position in sorted(anchors):
            for table in self._after.get(anchor, ()):
                hits += self._near(table, text, position)
        if heads and shortest_cut is not None and heads[-1][0] > len(text.key) - self._longest:
            hits += self._cut_off(text, [at for at, end in heads if -end - at == _HEAD], shortest_cut)
        return hits

    def _matches(
        self, text: Folded, heads: list[tuple[int, int]], anchors: set[tuple[str, int]]
    ) -> Iterator[Hit]:
        """The hits of the keys that a text holds. The names of fields among them are added to `anchors`."""
        covered, lower = range(0), text.text.lower() if text.text.isascii() else None
        for key, start in self._occurrences(text.key, heads):
            end = start + len(key)
            for form in self._whole.get(key, ()):
                if form.shape is Shape.WORD and lower is not None and key not in lower:
                    continue  # Its letters only happen to run across several words.
                if form.partial and start in covered and end <= covered.stop and len(key) < len(covered):
                    continue
                if hit := confirm(form, text, start):
                    yield hit
                    if not form.partial:
                        covered = range(start, end)
                        if (
                            key.isalpha() and form.secret.fields in self._short
                        ):  # One item points to the next.
                            anchors.update((anchor, end) for anchor in _field_anchors(form.secret.fields))
            if key in self._after and all(text.is_edge(at, loose=True) for at in text.span(start, end)):
                anchors.add((key, end))
            for form in self._before.get(key, ()):
                hit = confirm(form, text, start, placed=True)
                if hit and _precedes_name(hit, text, start + len(form.key), end):
                    yield hit
        if self._last_four:
            for start in _after_cues(text):
                forms = self._last_four.get(text.key[start : start + 4], ())
                yield from filter(None, (confirm(form, text, start) for form in forms))

    def _occurrences(self, folded: str, heads: list[tuple[int, int]]) -> Iterator[tuple[str, int]]:
        """Each stretch that has the head and the length of a key."""
        begun: dict[str, int] = {}
        for start, end in heads:
            for length in self._lengths[folded[start:-end]]:
                if len(key := folded[start : start + length]) == length:
                    yield key, start
                    if length == _LONG and key in self._long:
                        begun.setdefault(key, start)
        for beginning, first in begun.items():
            for key in self._long[beginning]:
                start = folded.find(key, first)
                while start >= 0:
                    yield key, start
                    start = folded.find(key, start + len(key))

    @staticmethod
    def _near(shorts: _Table, text: Folded, position: int) -> Iterator[Hit]:
        window = text.key[position : position + _NEAR_NUMBER + 8]
        keys: Iterable[str] = shorts
        if len(shorts) > _FEW:
            keys = sorted(
                {window[at : at + n] for at in range(len(window)) for n in range(1, 9)} & shorts.keys()
            )
        for key in keys:
            distance = -1
            while 0 <= (distance := window.find(key, distance + 1)) <= _NEAR_NUMBER:
                if distance > _NEAR_SAME_CASE and not key[0].isdecimal():
                    break
                for form in shorts[key]:
                    hit = confirm(form, text, position + distance, placed=True)
                    is_near = hit and (distance <= _NEAR_ANY_CASE or _same_case(hit, text))
                    if hit and is_near and (not position or _follows_name(hit, text, position)):
                        yield hit

    def _continuations(self, tail: str) -> Iterator[str]:
        for index in range(bisect_right(self._sorted, tail), len(self._sorted)):
            if not self._sorted[index].startswith(tail):
                return
            yield self._sorted[index]

    def _cut_off(self, text: Folded, heads: list[int], shortest: int) -> Iterator[Hit]:
        labels = set()
        heads = heads[bisect_right(heads, len(text.key) - self._longest) :]
        heads = [at for at in heads if any(self._continuations(text.key[at : at + 64]))]
        del heads[_CANDIDATES:-_CANDIDATES]
        for position in heads:
            start, end = text.span(position, len(text.key))
            if len(text.text) - start < shortest or not text.is_edge(start, loose=True):
                continue
            written, rest = text.text[start:end], text.text[end:]
            for key in islice(self._continuations(text.key[position:]), _CANDIDATES):
                for form in self._whole.get(key, ()):
                    secret = form.secret
                    if form.shape is not Shape.WORDS or secret is ALLOWED or secret.label in labels:
                        continue
                    if is_cut(form, written, rest) and not days_of(secret):
                        labels.add(secret.label)
                        yield Hit(start, end, secret, partial=True)
            if labels:
                return

    def unfinished(self, text: Folded) -> int:
        """Where the earliest stretch starts that more text could turn into a hit."""
        figure = self._figures.unfinished(text.text) if self._figures else len(text.text)
        for position in range(max(0, len(text.key) - self._longest), len(text.key)):
            if (
                len(text.key) - position > _HEAD
                and text.key[position : position + _HEAD] not in self._lengths
            ):
                continue
            start = text.origins()[position]
            if text.is_edge(start, loose=True) and any(self._continuations(text.key[position:])):
                return min(start, figure)
        return figure


@lru_cache(maxsize=4096)
def _with_length(lengths: tuple[int, ...], length: int) -> tuple[int, ...]:
    return tuple(sorted((*lengths, length), reverse=True))


def _after_cues(text: Folded) -> Iterator[int]:
    """Each position in the key at which the last four digits of a number could be introduced, once."""
    position = 0
    for cue in LAST_FOUR_CUE.finditer(text.text):
        start = bisect_left(text.origins(), cue.end(), position)
        position = bisect_right(text.origins(), cue.end() + LOOK_BACK, position)
        yield from range(start, position)


def _same_case(hit: Hit, text: Folded) -> bool:
    return hit.secret.text[:1].isdecimal() or text.text[hit.start : hit.end] == hit.secret.text


def _follows_name(hit: Hit, text: Folded, name_end: int) -> bool:
    end = text.origin(name_end - 1) + 1
    start = max(0, end - LOOK_BACK)
    return leads_to(text.text[start : hit.start], end - start)


def _precedes_name(hit: Hit, text: Folded, name_start: int, name_end: int) -> bool:
    start, end = text.span(name_start, name_end)
    joined = re.fullmatch(r"""["'*”’]{0,3}[ -][*]{0,2}""", text.text[hit.end : start])
    return bool(joined) and text.is_edge(end) and _same_case(hit, text)
