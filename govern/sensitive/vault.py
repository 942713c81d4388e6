"""The values that a run has learned, and their placeholders."""

import hmac
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, filterfalse
from string import ascii_lowercase

from govern._util.values import Path, spelled
from govern.policy.model import Label
from govern.sensitive.content import JSON_OPENING
from govern.sensitive.decoding import views
from govern.sensitive.folding import Folded
from govern.sensitive.forms import Mention, Secret, identity
from govern.sensitive.lexicon import Lexicon
from govern.sensitive.placeholders import (
    PLACEHOLDER,
    broken_up,
    candidates,
    format_1_parts,
    lookalikes,
    placeholder_name,
)
from govern.sensitive.records import has_layout
from govern.sensitive.telling import Doubt, Hit, is_undecided, judged, may_be_routine

__all__ = ["PLACEHOLDER", "Vault", "placeholder_name"]

_LETTERS = (ascii_lowercase * 10)[:256].encode()
SHORT, _KEPT = 128, 1024  # What a vault remembers of earlier texts: their length, and how many.
_SMALL = 16  # A layer of this size is quicker to build again than to search by itself from now on.


@dataclass(eq=False)
class _Layer:
    #: The placeholder of each value, in the order of learning; and the reverse.
    placeholders: dict[Secret, str] = field(default_factory=dict)
    secrets: dict[str, Secret] = field(default_factory=dict)
    #: The folded text of values that are allowed.
    public: Sequence[str] = ()
    #: For each name that was asked for, the placeholders that format 1 gave to the parts of its values.
    format_1: dict[str, dict[str, Secret]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.placeholders) + len(self.public)

    @cached_property
    def lexicon(self) -> Lexicon:
        return Lexicon(self.placeholders, self.public)

    @cached_property
    def by_text(self) -> dict[str, tuple[Secret, ...]]:
        found: dict[str, tuple[Secret, ...]] = {}
        for secret in self.placeholders:
            found[secret.text] = (*found.get(secret.text, ()), secret)
        return found

    def merged(self, newer: "_Layer") -> "_Layer":
        return _Layer(
            self.placeholders | newer.placeholders,
            newer.secrets | self.secrets,
            [*self.public, *newer.public],
        )


class _Common:
    """What all the vaults of one run share."""

    def __init__(self, salt: bytes, labels: Mapping[str, Label]) -> None:
        self.salt = salt
        self.everywhere = frozenset(name for name, label in labels.items() if label.everywhere)
        self.excepted = {
            name: {identity(spelled(value)).casefold() for value in label.except_}
            for name, label in labels.items()
            if label.except_
        }
        #: Each mention that was given a placeholder, and those of them that a stored step holds.
        self.mentions: dict[str, Mention] = {}
        self.stored: set[str] = set()


class Vault:
    """Learning values gives a new vault, and leaves this one as it is.

    A search automaton cannot be added to, so values are kept in layers that merge as they reach a like
    size. Learning one value at a time then costs O(n log n) in all, not O(n²).
    """

    def __init__(self, salt: bytes, labels: Mapping[str, Label] | None = None) -> None:
        self._common = _Common(salt, labels or {})
        self._begin((), (), frozenset(), frozenset())

    def _begin(
        self, layers: Sequence[_Layer], names: tuple[str, ...], labels: frozenset[str], fields: frozenset[str]
    ) -> None:
        self._layers, self._names = layers, names
        self._size = sum(len(layer.placeholders) for layer in layers)
        #: The labels of its values, and the keys of those that may count only under their key.
        self.labels, self.fields = labels, fields
        # Keys and ids come again and again: whether each short text is clean, and the keys of no field.
        self._clean: dict[str, bool] = {}
        self._other_keys: set[str] = set()
        #: What short detected values turned out to be, by value, entity and label.
        self.recognised: dict[tuple[str, str, str], Secret] = {}
        self._successor: tuple[list[Secret], Sequence[str], Vault] | None = None

    def under(self, labels: Mapping[str, Label]) -> "Vault":
        """The same values and placeholders, with another policy's settings for their labels."""
        vault, old = Vault(self._common.salt, labels), self._common
        vault._common.mentions, vault._common.stored = old.mentions, old.stored
        vault._common.everywhere |= old.everywhere
        vault._begin(self._layers, self._names, self.labels, self.fields)
        return vault

    def __bool__(self) -> bool:
        return bool(self._names)

    def __len__(self) -> int:
        return self._size

    def protects(self, label: str, text: str) -> bool:
        """False for a value that its label lists under `except`."""
        excepted = self._common.excepted.get(label)
        return not excepted or identity(text.strip()).casefold() not in excepted

    def unknown(self, secrets: Iterable[Secret]) -> list[Secret]:
        """Those that a step has to store."""
        new = list(secrets)
        for layer in self._layers:
            new = list(filterfalse(layer.placeholders.__contains__, new))
        if not new:
            return new
        new = list(dict.fromkeys(new))
        if self._common.excepted:
            new = [secret for secret in new if self.protects(secret.label, secret.text)]
        stored = self._common.stored
        return [each for each in new if type(each) is not Mention or self.placeholder(each) not in stored]

    def learning(self, secrets: Iterable[Secret], public: Sequence[str] = ()) -> "Vault":
        """Mentions among the secrets have to come from a stored step."""
        new = []
        for secret in self.unknown(secrets):
            if type(secret) is Mention:
                self._common.stored.add(self.placeholder(secret))
            else:
                new.append(secret)
        if not (new or public):
            return self
        # A decision learns values, and the state then learns the same ones: build their automaton once.
        if (successor := self._successor) and successor[:2] == (new, public or ()):
            return successor[2]
        layers = [*self._layers, layer := _Layer(public=public)]
        vault = object.__new__(Vault)
        vault._common = self._common
        vault._begin(
            layers,
            tuple(sorted({*self._names, *(secret.name for secret in new)}, key=len, reverse=True)),
            self.labels.union(secret.label for secret in new),
            self.fields.union(*{secret.fields for secret in new if may_be_routine(secret)}),
        )
        for secret in new:
            layer.placeholders[secret] = placeholder = vault._drawn(secret)
            layer.secrets.setdefault(placeholder, secret)
        vault._size += len(new)
        while len(layers) > 1 and len(layers[-2]) <= max(2 * len(layers[-1]), _SMALL):
            layers[-2:] = [layers[-2].merged(layers[-1])]
        self._successor = new, public or (), vault
        return vault

    def placeholder(self, secret: Secret) -> str:
        """From now on a mention's placeholder restores it, though only here until a step stores it."""
        if type(secret) is Mention:
            kind = "text" if isinstance(secret.value, str) else isinstance(secret.value, float)
            label = secret.label if secret.partial else ""
            spelling = f"{secret.written}\0{secret.in_json}" if secret.in_json else secret.written
            letters = self._letters(f"{secret.name}\0{label}\0{kind}\0{spelling}")
            # Another spelling of a value begins like the value's own, so that a model can tell they are one.
            placeholder = (
                f"[{secret.name}_{letters[:10]}]"
                if secret.partial
                else f"{self.placeholder(secret.whole)[:-1]}{letters[:4]}]"
            )
            self._common.mentions.setdefault(placeholder, secret)
            return placeholder
        for layer in self._layers:
            if known := layer.placeholders.get(secret):
                return known
        return self._drawn(secret)

    def _letters(self, text: str) -> str:
        digest = hmac.digest(self._common.salt, text.encode(errors="surrogatepass"), "sha256")
        return digest.translate(_LETTERS).decode()

    def _drawn(self, secret: Secret) -> str:
        text = secret.text
        letters = self._letters(f"{secret.name} {text}")
        for length in count(6):  # Among thousands of values two can draw the same six letters.
            candidate = f"[{secret.name}_{letters[:length]}]"
            if (holder := self._issued(candidate)) is None or holder.text == text:
                break
        return candidate

    def _issued(self, placeholder: str) -> Secret | None:
        for layer in self._layers:
            if known := layer.secrets.get(placeholder):
                return known
        return self._common.mentions.get(placeholder)

    def secret(self, placeholder: str) -> Secret | None:
        if (known := self._issued(placeholder)) or not PLACEHOLDER.fullmatch(placeholder):
            return known
        if (name := placeholder[1:].rpartition("_")[0]) in self._names:
            for layer in self._layers:
                if name not in layer.format_1:
                    layer.format_1[name] = dict(reversed(list(self._format_1(layer, name))))
                if known := layer.format_1[name].get(placeholder):
                    return known
        return None

    def _format_1(self, layer: _Layer, name: str) -> Iterator[tuple[str, Secret]]:
        for secret in layer.placeholders:
            if secret.name != name:
                continue
            for value in secret.value, *format_1_parts(secret):
                part = secret.mention(value, spelled(value), partial=True)
                letters = self._letters(f"{name} {part.text}")
                yield from ((f"[{name}_{letters[:length]}]", part) for length in (6, 7))

    def placeholders(self, text: str) -> list[tuple[int, int, Secret]]:
        """Where a text holds this run's placeholders, however they are spelled, and what each stands for."""
        found: list[tuple[int, int, Secret]] = []
        if "_" not in text:
            return found
        for start, end, placeholder in candidates(text, self._names):
            is_exact = text.startswith(placeholder, start)
            secret = self.secret(placeholder) if is_exact else self._issued(placeholder)
            if secret and (not found or found[-1][1] <= start):
                found.append((start, end, secret))
        return found

    def may_restore(self, text: str) -> bool:
        """Whether a text may hold a placeholder, now or later: a vault takes in mentions as it is."""
        return "_" in text and any(candidates(text, self._names))

    def made_up(self, text: str) -> list[str]:
        """The placeholders in a text that have a name which this run issued, and letters which it did not."""
        found = lookalikes(text, self._names) if any(name[:2] in text for name in self._names) else ()
        return [each.placeholder for each in found if not self.secret(each.placeholder)]

    def damaged(self, text: str) -> list[str]:
        """The placeholders of this run that a text has broken up into words. Those are not restored."""
        found = (written for written, placeholder in broken_up(text) if self._issued(placeholder))
        return [written for written in found if not self.placeholders(written)]

    def whole(self, secret: Secret) -> Secret:
        return secret.whole if isinstance(secret, Mention) else secret

    def spelled_as(self, text: str) -> list[Secret]:
        """The values with exactly this text. No search is built for that."""
        return [secret for layer in self._layers for secret in layer.by_text.get(text, ())]

    def is_clean(self, text: str, path: Path | None) -> bool:
        """True only if no reading of a text holds a value, or a placeholder. It is quick, for short texts."""
        if (is_clean := self._clean.get(text)) is None:
            if len(text) > SHORT:
                return False
            if len(self._clean) >= _KEPT:
                self._clean.clear()
            is_clean = self._clean[text] = not self._may_hold(text)
        return is_clean and (not path or self._other_keys.issuperset(path) or self._is_no_field(path))

    def _may_hold(self, text: str) -> bool:
        for view in views(text):
            for layer in self._layers:
                if layer.lexicon.may_hold(view.text):
                    return True
        # JSON text is searched by its scalars, each under its keys.
        return has_layout(text) or bool(JSON_OPENING.match(text)) or self.may_restore(text)

    def _is_no_field(self, path: Path) -> bool:
        if len(self._other_keys) >= _KEPT:
            self._other_keys.clear()
        for key in path:
            if key not in self._other_keys:
                if len(key) > SHORT or any(layer.lexicon.has_field(key) for layer in self._layers):
                    return False
                self._other_keys.add(key)
        return True

    def find(self, text: str, path: Path, shortest_cut: int | None) -> list[Hit]:
        hits = self._judged(Folded(text), path, shortest_cut)
        return [hit for hit in hits if hit.doubt is Doubt.NONE] if hits else hits

    def _judged(self, text: Folded, path: Path, shortest_cut: int | None) -> list[Hit]:
        hits = []
        for layer in self._layers:
            hits += layer.lexicon.find(text, path, shortest_cut)
        if hits and self._common.excepted:
            hits = [hit for hit in hits if self.protects(hit.secret.label, text.text[hit.start : hit.end])]
        return judged(hits, text.text, path, self._common.everywhere) if hits else hits

    def unfinished(self, text: str) -> int:
        """Where the earliest stretch starts that more text could turn into a hit."""
        if not self:
            return len(text)
        folded = Folded(text)
        undecided = [hit.start for hit in self._judged(folded, (), None) if is_undecided(hit, text)]
        return min(undecided + [layer.lexicon.unfinished(folded) for layer in self._layers])
