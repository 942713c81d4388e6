"""Whose each protected value is, and what a person may read because it is theirs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

from govern._util.values import Path
from govern.sensitive.forms import Mention, Secret
from govern.sensitive.telling import Hit
from govern.sensitive.vault import Vault


class Basis(IntEnum):
    """What says whose a value is. A better source replaces a worse one. The numbers are stored."""

    CLAIM = 0  # The words of an agent, a model or the user. They never add an owner to a known value.
    DOCUMENT = 1  # It was detected in a text of theirs.
    RECORD = 2


@dataclass(frozen=True, slots=True)
class Ownership:
    """A value of a label belongs to these people, who may be none."""

    label: str
    text: str
    people: tuple[str, ...]
    source: Basis


Key = tuple[str, str]


def key_of(secret: Secret) -> Key:
    return secret.label, (secret.whole if isinstance(secret, Mention) else secret).text


class Owners:
    """The owners of each value whose label has a subject. It may add to others, and leave them unchanged."""

    def __init__(self, below: "Owners | None" = None) -> None:
        self._below = below
        self._known: dict[Key, tuple[set[str], Basis]] = {}
        #: For each person, the values that are or were theirs.
        self._values: dict[str, dict[Key, None]] = {}
        #: For each person, the search for their values as it was last built.
        self._searches: dict[str, tuple[list[Key], Vault]] = below._searches if below else {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_searches": {}}

    def _source(self, key: Key) -> Basis | None:
        if known := self._known.get(key):
            return known[1]
        return self._below._source(key) if self._below else None

    def _layers(self, key: Key) -> Iterator[set[str]]:
        if known := self._known.get(key):
            yield known[0]
        if self._below and (not known or self._below._source(key) == known[1]):
            yield from self._below._layers(key)

    def of(self, key: Key) -> frozenset[str]:
        return frozenset().union(*self._layers(key))

    def owns(self, person: str, key: Key) -> bool:
        return any(person in people for people in self._layers(key))

    def stated(self, key: Key) -> Ownership | None:
        source = self._source(key)
        return None if source is None else Ownership(*key, tuple(sorted(self.of(key))), source)

    def new(self, found: Iterable[Ownership]) -> list[Ownership]:
        """What some findings add, with each value once."""
        merged, added = Owners(), []
        merged.add(found)
        for key, (people, source) in merged._known.items():
            if (known := self._source(key)) is None or source > known:
                added.append(Ownership(*key, tuple(sorted(people)), source))
            elif source == known != Basis.CLAIM and (more := [p for p in people if not self.owns(p, key)]):
                added.append(Ownership(*key, tuple(sorted(more)), source))
        return added

    def add(self, found: Iterable[Ownership]) -> None:
        for each in found:
            key, people, source = (each.label, each.text), each.people, Basis(each.source)
            if (known := self._known.get(key)) is None or source > known[1]:
                known = self._known[key] = set(), source
            if source == known[1]:
                known[0].update(people)
                for person in people:
                    self._values.setdefault(person, {})[key] = None

    def values(self, person: str) -> list[Key]:
        earlier = self._below.values(person) if self._below else ()
        return [
            key for key in dict.fromkeys([*earlier, *self._values.get(person, ())]) if self.owns(person, key)
        ]

    def are_all(self, person: str, label: str) -> bool:
        """Whether every value of a label is one person's."""
        return all(self.owns(person, key) for key in self._keys() if key[0] == label)

    def _keys(self) -> Iterator[Key]:
        yield from self._known
        if self._below:
            yield from self._below._keys()

    def search(self, person: str, vault: Vault) -> Vault:
        """A vault of one person's values."""
        values, (built, search) = self.values(person), self._searches.get(person) or ([], Vault(b""))
        if values != built:
            if values[: len(built)] != built:
                built, search = [], Vault(b"")
            added = values[len(built) :]
            search = search.learning(
                s for label, text in added for s in vault.spelled_as(text) if s.label == label
            )
            self._searches[person] = values, search
        return search


class Personal(frozenset[str]):
    """The labels that a person may read whole, and `own`: those of which they may read their own values.

    Whatever takes this for a plain set of labels errs towards masking.
    """

    own: frozenset[str]
    person: str
    owners: Owners

    def __new__(cls, whole: Iterable[str], own: frozenset[str], person: str, owners: Owners) -> Self:
        made = super().__new__(cls, whole)
        made.own, made.person, made.owners = own, person, owners
        return made

    def __sub__(self, labels: Iterable[object]) -> "Personal":
        return Personal(self.difference(labels), self.own.difference(labels), self.person, self.owners)

    def owns(self, secret: Secret) -> bool:
        return secret.label in self.own and self.owners.owns(self.person, key_of(secret))


class OwnText:
    """Finds the stretches of texts that a person may read as their own."""

    def __init__(self, reader: Personal, vault: Vault) -> None:
        self.reader, self._vault = reader, vault
        self._search: Vault | None = None
        self._found: tuple[str, dict[Path, dict[int, list[Hit]]]] = "", {}

    def covers(self, text: str, hit: Hit) -> bool:
        """Whether a hit is of their value, or only of words that their value has too, such as a surname."""
        if hit.secret.label not in self.reader.own:
            return False
        if self.reader.owns(hit.secret):
            return True
        return any(_within(hit, own, text) for own in self._hits(text, hit.secret.fields[:1], hit.start))

    def _hits(self, text: str, path: Path, at: int) -> list[Hit]:
        """Those of their own hits that may reach over a place."""
        if self._search is None:
            self._search = self.reader.owners.search(self.reader.person, self._vault)
        if self._found[0] is not text:
            self._found = text, {}
        if (blocks := self._found[1].get(path)) is None:
            blocks = self._found[1][path] = {}
            for own in self._search.find(text, path, None):
                for block in range(own.start >> 6, (own.end >> 6) + 1):
                    blocks.setdefault(block, []).append(own)
        return blocks.get(at >> 6, [])


def _within(hit: Hit, own: Hit, text: str) -> bool:
    if own.secret.label != hit.secret.label or not (own.start <= hit.start and hit.end <= own.end):
        return False
    if hit.partial or own.partial:
        return hit.partial
    if own[:2] == hit[:2]:  # Two values can look alike to a search, as `a.b@` and `ab@` do.
        return text[own.start : own.end].casefold() == own.secret.text.casefold()
    return own.secret.name == hit.secret.name
