"""Give content to a reader: mask what it may not see, restore the placeholders that it may."""

import functools
import json
import os
import re
from bisect import bisect_right
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from govern._util.values import Json, Path, dumps, plain, spelled
from govern.policy.compiled import Policy
from govern.sensitive.content import rewrite
from govern.sensitive.decoding import Span, views
from govern.sensitive.detection import Detections, key_of
from govern.sensitive.escapes import exact_token
from govern.sensitive.folding import fold, joins_a_word
from govern.sensitive.forms import Mention, Secret, identity
from govern.sensitive.owners import OwnText, Personal
from govern.sensitive.placeholders import placeholder_name
from govern.sensitive.records import cells, has_layout, pieces
from govern.sensitive.telling import Hit
from govern.sensitive.vault import SHORT, Vault

# How much of a value has to stand at the end of a text to count. A field is seldom cut off, and is often
# one ordinary word, so it takes more.
_CUT_IN_TEXT, _CUT_IN_FIELD = 8, 12
_KEPT = 512  # How many texts are remembered.
_AROUND = 32  # How much text beside a placeholder can make its value part of another word.
_COLUMN = 256  # From this many values on, a cell that is one of them is not searched for others.
_AFTER_QUOTED_KEY = re.compile(r"""(\\*["']) ?: ?(\1)?\Z""")
# The commas of `Okafor, Ines` and `52,417` part no cells.
_PROSE = re.compile(r"(?:[\w.@/()$+-]|,? (?! )|(?<=\d),(?=\d{3}))*+")
_BARE_SCALAR = re.compile(r"(?:-?(?:0|[1-9]\d{0,99})(?:\.\d+)?|[tT]rue|[fF]alse)(?![\w.]|,\d)", re.A)


class Edit(NamedTuple):
    """What replaces one stretch of a text."""

    start: int
    end: int
    text: str
    #: What a field that holds nothing else becomes.
    value: Json


def apply(text: str, edits: list[Edit], start: int = 0, end: int | None = None) -> str:
    pieces = []
    for edit in edits:
        if start <= edit.start and (end is None or edit.end <= end):
            pieces += [text[start : edit.start], edit.text]
            start = edit.end
    return "".join(pieces) + text[start:end]


@dataclass
class Delivery:
    """Content as one reader gets it, and the values that it held."""

    content: Json = None
    #: The secrets that the sender wrote out, and of those the ones that were masked.
    written: list[Secret] = field(default_factory=list)
    masked: list[Secret] = field(default_factory=list)
    #: The secrets whose placeholders were restored, and those whose placeholders stayed.
    restored: list[Secret] = field(default_factory=list)
    withheld: list[Secret] = field(default_factory=list)
    #: Those of the withheld that the reader may not read. The others only share a placeholder with one.
    refused: list[Secret] = field(default_factory=list)
    #: The parts and other spellings behind its placeholders, which a step has to store.
    mentions: list[Mention] = field(default_factory=list)


def restore(vault: Vault, content: Json) -> Json:
    """Content with every placeholder of this run put back, as constraints see it."""
    return Masker(vault).restore(content) if vault and _has_placeholder(vault, content) else content


def _has_placeholder(vault: Vault, content: Json) -> bool:
    # Text that is itself JSON may spell a placeholder with escapes.
    text = content if isinstance(content, str) else dumps(content).decode()
    return "\\u" in text or bool(vault.placeholders(text))


class Masker:
    """Masks with a run's vault, and with what the detectors saw in one event."""

    def __init__(self, vault: Vault) -> None:
        self.vault = vault
        self._detected: dict[tuple[str, str], list[Hit]] = {}
        self._own: OwnText | None = None
        # Rows repeat their cells, and runs their prompts: the texts in which that vault found nothing.
        self._searched = vault
        self._untouched: set[tuple[str, Path | None]] = set()

    @classmethod
    def of(cls, secrets: Iterable[Secret]) -> Self:
        """For values outside any run. Its placeholders restore nowhere else."""
        return cls(Vault(os.urandom(32)).learning(secrets))

    def _reads(self, readable: Container[str], text: str, hit: Hit) -> bool:
        """Whether a reader may have what a text holds at a hit. Every entrance's answer comes from here."""
        if hit.secret.label in readable:
            return True
        if type(readable) is not Personal:
            return False
        if self._own is None or self._own.reader is not readable:
            self._own = OwnText(readable, self.vault)
        return self._own.covers(text, hit)

    def learn(self, policy: Policy, detections: Detections, public: Container[str]) -> list[Secret]:
        """Take in what was detected. Another spelling of a known value is that value, not a new one."""
        fresh: dict[tuple[str, str], Secret] = {}
        self._untouched.clear()
        for place, found in detections.items():
            hits = self._detected[place] = []
            for start, end, entity, value in found:
                if fold(value) in public:
                    continue
                for label in policy.entities[entity]:
                    if not self.vault.protects(label, value):
                        continue
                    if known := self.vault.spelled_as(value):
                        key = value, label
                        fresh[key] = _under(label, known)
                    elif (key := (identity(value), label)) not in fresh:
                        fresh[key] = self._as_secret(value, entity, label)
                    hits.append(Hit(start, end, fresh[key]))
        new = self.vault.unknown(fresh.values())
        self.vault = self.vault.learning(new)
        return new

    def _as_secret(self, value: str, entity: str, label: str) -> Secret:
        recognised, key = self.vault.recognised, (value, entity, label)
        if (secret := recognised.get(key)) is None:
            found = [hit.secret for hit in self.vault.find(value, (), None)]
            known = [each for each in found if identity(each.text) == identity(value)]
            secret = _under(label, known) if known else Secret(value, label, placeholder_name(entity))
            if len(recognised) >= _KEPT:
                recognised.clear()
            if len(value) <= SHORT:
                recognised[key] = secret
        return secret

    def hits(self, text: str, path: Path | None, *, finished: bool = True) -> list[Hit]:
        """Every protected value in one string, the leftmost and longest first."""
        return self._ordered(text, path, self._known(text, path, finished) + self._in_cells(text, path))

    def _in_cells(self, text: str, path: Path | None, columns: Sequence[str] = ()) -> list[Hit]:
        """The values that count only because a table or another layout puts them under their field."""
        if not (columns or has_layout(text)):
            return []
        return [
            hit._replace(start=start + hit.start, end=start + hit.end)
            for start, end, inner in cells(text, self.vault.fields, columns)
            if end - start <= SHORT
            for hit in self._known(text[start:end], (*(path or ()), *inner), finished=True)
        ]

    def _ordered(self, text: str, path: Path | None, found: list[Hit]) -> list[Hit]:
        if self._detected:
            found += [hit for hit in self._detected.get((text, key_of(path)), ()) if hit not in found[:8]]
        if found and (placeholders := self.vault.placeholders(text)):  # A value may be a word of one's name.
            spans = [(start, end) for start, end, _ in placeholders]
            found = [kept for hit in found if (kept := _clear_of(spans, hit))]

        def rank(hit: Hit) -> tuple[int, int, bool, bool]:
            # Of values in one place, the one that restores exactly this text wins; else the first learned.
            return hit.start, -hit.end, hit.partial, not text.startswith(hit.secret.text, hit.start)

        return sorted(found, key=rank) if len(found) > 1 else found

    def _in_column(self, scalar: Json, path: Path, readable: Container[str], delivery: Delivery) -> Json:
        """What a cell becomes that is a known value under its own key; None if it has to be searched.

        What else it holds cannot matter if it is masked whole, or if the reader may read everything.
        """
        known = self.vault.spelled_as(scalar) if type(scalar) is str and len(scalar) <= SHORT else ()
        if not known or path[-1] not in known[0].fields or type(known[0].value) is not str or "[" in scalar:
            return None
        unread = [each for each in known if not self._reads(readable, scalar, Hit(0, len(scalar), each))]
        if not unread and not all(label in readable for label in self.vault.labels):
            return None
        delivery.written += known
        delivery.masked += unread
        return self.vault.placeholder(unread[0]) if unread else scalar

    def _known(self, text: str, path: Path | None, finished: bool) -> list[Hit]:
        if self.vault.is_clean(text, path):
            return []
        shortest_cut = _CUT_IN_TEXT if path is None else _CUT_IN_FIELD
        return [
            Hit(*view.source(start, end), secret, partial)
            for view in views(text)
            for start, end, secret, partial, _ in self.vault.find(
                view.text, path or (), shortest_cut if finished and view.inline else None
            )
        ]

    def edits(
        self,
        text: str,
        hits: list[Hit],
        readable: Container[str],
        delivery: Delivery,
        since: int = 0,
        scalar: Json = None,
    ) -> list[Edit]:
        """The masks and restorations for a text from an offset on, each noted in the delivery.

        `scalar` is the field's value that the text spells, if it spells one.
        """
        unread, position = [], since
        for hit in hits:
            delivery.written.append(hit.secret)
            if not self._reads(readable, text, hit):
                delivery.masked.append(hit.secret)
                if hit.end > position:
                    unread.append(
                        hit if hit.start >= position else hit._replace(start=position, partial=True)
                    )
                    position = hit.end
        masks = [self._mask(text, hit, delivery, scalar) for hit in _by_cell(text, unread)]
        if not (restorations := list(self._restorations(text, since, readable, delivery))):
            return masks
        # A mask goes before a placeholder that it covers, which `apply` then passes over.
        return sorted(masks + restorations, key=lambda edit: (edit.start, -edit.end))

    def _mask(self, text: str, hit: Hit, delivery: Delivery, scalar: Json) -> Edit:
        """Put in a placeholder that restores exactly what stands there, with its type if it fills a field."""
        start, end, secret, partial, _ = hit
        written, quote, value = text[start:end], "", None
        if scalar is not None and len(written) == len(text):
            value = scalar
        elif ":" in text[max(0, start - 8) : start] and (
            key := _AFTER_QUOTED_KEY.search(text, max(0, start - 12), start)
        ):
            if key[2]:
                value = written if text.startswith(key[1], end) else None
            elif (bare := _BARE_SCALAR.match(text, start)) and bare.end() == end:
                # A bare number after a quoted key gets quotes, so that a record inside prose still parses.
                quote, value = key[1], json.loads(written.lower())
        placeholder = self.vault.placeholder(secret)
        holder = self.vault.secret(placeholder) or secret
        if holder.text != written or (value is not None and repr(value) != repr(holder.value)):
            if value is None:
                is_number = not (partial or isinstance(secret.value, str) or written == text)
                value = secret.value if is_number else written
            delivery.mentions.append(mention := secret.mention(value, written, partial=partial))
            placeholder = self.vault.placeholder(mention)
        return Edit(start, end, masked := f"{quote}{placeholder}{quote}", masked)

    def _restorations(
        self, text: str, since: int, readable: Container[str], delivery: Delivery
    ) -> Iterator[Edit]:
        verdicts: dict[Secret, bool] = {}
        for start, end, secret in self.vault.placeholders(text):
            if start < since:
                continue
            if isinstance(secret, Mention):
                delivery.mentions.append(secret)
            if self._is_disguised(secret, text, start, end):
                delivery.withheld.append(secret)
                delivery.refused.append(secret)
                continue
            if secret not in verdicts:
                inside = self._inside(secret)
                unread = [hit.secret for hit in inside if not self._reads(readable, secret.text, hit)]
                verdicts[secret] = not unread
                delivery.refused += unread
                found = dict.fromkeys(hit.secret for hit in inside)
                (delivery.withheld if unread else delivery.restored).extend(found)
            if verdicts[secret]:
                yield _restoration(text, start, end, secret)

    def _inside(self, secret: Secret) -> list[Hit]:
        """One value can have several labels, or hold another value: a reader needs them all."""
        whole = self.vault.whole(secret)
        itself = Hit(0, len(secret.text), secret, isinstance(secret, Mention) and secret.partial)
        others = self._known(secret.text, secret.fields[:1], finished=False)
        others += (itself._replace(secret=each) for each in self.vault.spelled_as(whole.text))
        return [itself, *(hit for hit in others if hit.secret != whole)]

    def _is_disguised(self, secret: Secret, text: str, start: int, end: int) -> bool:
        """Restored inside a longer word, a value could come back later and not be recognised."""
        if not (joins_a_word(text[start - 1 : start]) or joins_a_word(text[end : end + 1])):
            return False
        whole = self.vault.whole(secret)
        before, after = text[max(0, start - _AROUND) : start], text[end : end + _AROUND]
        found = self._known(before + secret.text + after, secret.fields[:1], finished=False)
        is_found = any(hit.start <= len(before) + 1 < hit.end + 1 for hit in found)
        # An encoded value, or the rest of one that another overlaps, was never a word of its own.
        return not is_found and (secret is whole or bool(self._known(secret.text, secret.fields[:1], False)))

    def deliver(self, content: Json, readable: Container[str], columns: Sequence[str] = ()) -> Delivery:
        """`columns` name the cells of content that is bare rows."""
        delivery, has_columns = Delivery(), len(self.vault) >= _COLUMN
        is_clean, detected = self.vault.is_clean, {text for text, _ in self._detected}
        if self._searched is not self.vault or len(self._untouched) > _KEPT:
            self._searched, self._untouched = self.vault, set()
        untouched = set() if columns else self._untouched

        def visit(scalar: Json, path: Path | None) -> Json:
            text = scalar if type(scalar) is str else spelled(scalar)
            if has_columns and path and (cell := self._in_column(scalar, path, readable, delivery)):
                return cell
            if is_clean(text, path) and text not in detected and not (columns and path is None):
                return scalar
            if (text, path) in untouched:
                return scalar
            hits = self._known(text, path, finished=True)
            hits = self._ordered(
                text, path, hits + self._in_cells(text, path, columns if path is None else ())
            )
            if not (hits or self.vault.may_restore(text)):
                untouched.add((text, path))
                return scalar
            edits = self.edits(text, hits, readable, delivery, 0, None if path is None else scalar)
            return _edited(text, edits, path) if edits else scalar

        if self.vault:
            spell = functools.partial(exact_token, self.vault, delivery.mentions)
            delivery.content = rewrite(content, visit, columns=columns, spell=spell)
        else:
            delivery.content = plain(content, 256)
        return delivery

    def hide(self, content: Json) -> Json:
        """Content for nobody in particular: for the log, a reason or an export."""
        if type(content) is str and not self._detected and self.vault.is_clean(content, None):
            return content  # As most names and reasons are.
        return self.deliver(content, ()).content

    def restore(self, content: Json) -> Json:
        def visit(scalar: Json, path: Path | None) -> Json:
            if not isinstance(scalar, str) or not (found := self.vault.placeholders(scalar)):
                return scalar
            return _edited(scalar, [_restoration(scalar, *each) for each in found], path)

        return rewrite(content, visit, spell=functools.partial(exact_token, self.vault, []))


def _by_cell(text: str, hits: list[Hit]) -> Iterator[Hit]:
    """A hit that runs through several cells is masked in each, so that their layout still parses."""
    if not (spans := [hit[:2] for hit in hits if not _PROSE.fullmatch(text, hit.start, hit.end)]):
        yield from hits
        return
    split = dict(zip(spans, pieces(text, spans), strict=True))
    for hit in hits:
        for span in split.get(hit[:2], [hit[:2]]):
            yield hit if span == hit[:2] else Hit(*span, hit.secret, partial=True)


def _under(label: str, known: list[Secret]) -> Secret:
    """Under a second label a value keeps its name, and with that its placeholder."""
    return next((each for each in known if each.label == label), None) or replace(known[0], label=label)


def _edited(text: str, edits: list[Edit], path: Path | None) -> Json:
    fills_field = path is not None and edits[0].end - edits[0].start == len(text)
    return edits[0].value if fills_field else apply(text, edits)


def _restoration(text: str, start: int, end: int, secret: Secret) -> Edit:
    """In a record inside prose, a number loses the quotes that its placeholder stands in."""
    if not isinstance(secret.value, str):
        key = _AFTER_QUOTED_KEY.search(text, max(0, start - 12), start)
        if key and key[2] and text.startswith(key[2], end):
            bare = secret.text if _BARE_SCALAR.fullmatch(secret.text) else spelled(secret.value)
            return Edit(key.start(2), end + len(key[2]), bare, secret.value)
    return Edit(start, end, secret.text, secret.value)


def _clear_of(placeholders: list[Span], hit: Hit) -> Hit | None:
    """No hit if it lies within one of the sorted placeholders; else one that cuts none of them in two."""
    start, end = hit.start, hit.end
    for position in (hit.start, hit.end - 1):
        index = bisect_right(placeholders, position, key=lambda span: span[0]) - 1
        if index >= 0 and position < (span := placeholders[index])[1]:
            if span[0] <= hit.start and hit.end <= span[1]:
                return None
            start, end = min(start, span[0]), max(end, span[1])
    return hit._replace(start=start, end=end)
